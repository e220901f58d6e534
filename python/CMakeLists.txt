find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_ROOT)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
find_package(nanobind REQUIRED CONFIG)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS arrays.cpp module.cpp)
target_compile_options(nanobind-static PRIVATE -w)  # Its warnings are not ours to fix.
target_link_libraries(_core PRIVATE losscheck::cases losscheck::reference losscheck::kernels_header)
target_compile_definitions(_core PRIVATE LOSSCHECK_VERSION="${PROJECT_VERSION}")
if(LOSSCHECK_CUDA)
  target_sources(_core PRIVATE cuda.cpp)
  target_link_libraries(_core PRIVATE losscheck::kernels)
else()
  target_sources(_core PRIVATE no_cuda.cpp)
endif()
# Keeps our copy of the CUDA runtime apart from PyTorch's.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

install(TARGETS _core DESTINATION losscheck COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS verify DESTINATION losscheck/bin COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY losscheck ../harness/python/losscheck_worker DESTINATION . COMPONENT python EXCLUDE_FROM_ALL
        PATTERN __pycache__ EXCLUDE)
