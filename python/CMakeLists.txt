find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_ROOT)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
find_package(nanobind REQUIRED CONFIG)

# An extension module, with a copy of its own of each static library that it links.
function(losscheck_module name)
  # A domain keeps our settings of nanobind from other packages that use it.
  nanobind_add_module(${name} NB_DOMAIN losscheck NB_SUPPRESS_WARNINGS ${ARGN})
  # Keeps our copy of the CUDA runtime apart from PyTorch's.
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
endfunction()

# All that training needs.
losscheck_module(_core arrays.cpp core.cpp kernels.cpp reference.cpp solve.cpp tables.cpp)
# These need no HDF5, but the library that holds them would bring it along.
target_sources(_core PRIVATE ../cases/files/boundary.cpp ../cases/files/packing.cpp ../cases/files/reduction.cpp)
target_link_libraries(_core PRIVATE losscheck::binding losscheck::reference TBB::tbb)
target_compile_definitions(_core PRIVATE LOSSCHECK_VERSION="${PROJECT_VERSION}")
if(LOSSCHECK_CUDA)
  target_link_libraries(_core PRIVATE losscheck::kernels)
  target_compile_definitions(_core PRIVATE LOSSCHECK_HAS_CUDA)
endif()
target_compile_options(nanobind-static PRIVATE -w)  # Its warnings are not ours to fix.
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)

# Apart, so that only `save` loads HDF5, of which the process may hold another version.
losscheck_module(_files arrays.cpp files.cpp)
target_link_libraries(_files PRIVATE losscheck::files)

if(LOSSCHECK_TESTS)
  losscheck_module(_emulator emulator.cpp)
  target_link_libraries(_emulator PRIVATE losscheck::emulated_kernels)
  install(TARGETS _emulator DESTINATION losscheck COMPONENT python EXCLUDE_FROM_ALL OPTIONAL)  # A bundle skips it.
endif()

install(TARGETS _core _files DESTINATION losscheck COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS verify DESTINATION losscheck/bin COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY losscheck ../harness/workers/losscheck_worker DESTINATION . COMPONENT python EXCLUDE_FROM_ALL
        PATTERN __pycache__ EXCLUDE)
