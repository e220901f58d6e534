file(GLOB kernel_sources CONFIGURE_DEPENDS api/*.cu lattices/*.cu ops/*.cu)

losscheck_library(kernels_header INTERFACE)
target_include_directories(losscheck_kernels_header INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

if(LOSSCHECK_CUDA)
  losscheck_library(kernels ${kernel_sources})
  target_link_libraries(losscheck_kernels PUBLIC losscheck::kernels_header CUDA::cudart_static INTERFACE stdc++ m)
  # So that a project in plain C can link it, without enabling CUDA itself.
  set_target_properties(losscheck_kernels PROPERTIES LINKER_LANGUAGE C CUDA_RUNTIME_LIBRARY None)
  # The same bits everywhere: nothing is fused, flushed or approximated unless the source says so.
  target_compile_options(losscheck_kernels PRIVATE --fmad=false --ftz=false --prec-div=true --expt-relaxed-constexpr)
  # Machine code for six architectures would not fit the bundle otherwise.
  target_compile_options(losscheck_kernels PRIVATE -Xfatbin=-compress-all)
  if(LOSSCHECK_TESTS)
    # For the audit, which reads the PTX.
    target_compile_options(losscheck_kernels PRIVATE --keep --keep-dir=${CMAKE_CURRENT_BINARY_DIR}/intermediate)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/intermediate)
  endif()
endif()

if(LOSSCHECK_HARNESS)
  add_subdirectory(emulator)
  losscheck_library(devices runtime/emulated_device.cpp)
  target_link_libraries(losscheck_devices PUBLIC losscheck::emulated_kernels)
  if(LOSSCHECK_CUDA)
    list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
    target_sources(losscheck_devices PRIVATE runtime/gpu.cpp)
    target_compile_definitions(losscheck_devices PRIVATE LOSSCHECK_ARCHITECTURES="${architectures}")
    target_link_libraries(losscheck_devices PUBLIC losscheck::kernels)
  else()
    target_sources(losscheck_devices PRIVATE runtime/no_gpu.cpp)
  endif()
endif()

losscheck_tests(kernels losscheck::devices losscheck::problem)
