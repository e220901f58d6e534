# Built with the tests, so that the examples compile without warnings and are linted.
add_library(ctc_plugin MODULE ctc_plugin.c)
target_include_directories(ctc_plugin PRIVATE ../harness/include)
target_link_libraries(ctc_plugin PRIVATE m)

if(LOSSCHECK_CUDA)
  add_executable(forward_backward forward_backward.c)
  target_link_libraries(forward_backward PRIVATE losscheck::kernels)
endif()
