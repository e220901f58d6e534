# It links no kernels: the caller hands it the GPU's or the emulator's.
losscheck_library(binding plan.cpp)
target_link_libraries(losscheck_binding PUBLIC losscheck::problem losscheck::kernels_header)

losscheck_tests(binding losscheck::binding losscheck::emulated_kernels)
