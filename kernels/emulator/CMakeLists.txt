find_package(Boost REQUIRED CONFIG COMPONENTS context)

# The very files that nvcc compiles, as C++. A source property holds only in the folder that sets it.
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
losscheck_library(emulated_kernels emulator.cpp memory.cpp ${kernel_sources})
set_target_properties(losscheck_emulated_kernels PROPERTIES UNITY_BUILD OFF)  # Each file on its own, as under nvcc.
target_link_libraries(losscheck_emulated_kernels PUBLIC losscheck::kernels_header PRIVATE Boost::context TBB::tbb)
# Kernels read rows as packs, which nvcc allows. Fibers switch stacks, which control-flow protection does not.
target_compile_options(losscheck_emulated_kernels PRIVATE -fno-strict-aliasing -fcf-protection=none)
