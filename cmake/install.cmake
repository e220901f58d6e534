# cmake --install, find_package(losscheck) and CPack.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/losscheck)
configure_package_config_file(cmake/losscheck-config.cmake.in losscheck-config.cmake INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(losscheck-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/losscheck-config.cmake ${PROJECT_BINARY_DIR}/losscheck-config-version.cmake
        DESTINATION ${package_folder})
install(FILES kernels/include/losscheck/kernels.h harness/include/losscheck/plugin.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/losscheck)

# Each component has a targets file of its own, so that a user of one needs nothing of the other.
if(LOSSCHECK_CUDA)
  install(TARGETS losscheck_kernels losscheck_kernels_header EXPORT kernels INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT kernels NAMESPACE losscheck:: DESTINATION ${package_folder})
endif()
if(TARGET losscheck_reference)
  set(headers ${CMAKE_INSTALL_INCLUDEDIR}/losscheck)
  install(TARGETS losscheck_reference losscheck_problem EXPORT reference INCLUDES DESTINATION ${headers})
  install(EXPORT reference NAMESPACE losscheck:: DESTINATION ${package_folder})
  install(FILES cases/array_names.h cases/errors.h cases/ops.h cases/options.h cases/problem.h cases/tensor.h
          DESTINATION ${headers}/cases)
  install(FILES reference/reference.h DESTINATION ${headers}/reference)
endif()
if(LOSSCHECK_HARNESS)
  install(TARGETS verify)
  install(PROGRAMS ci/gate DESTINATION ${CMAKE_INSTALL_DATADIR}/losscheck/ci)
  install(FILES ci/common.sh DESTINATION ${CMAKE_INSTALL_DATADIR}/losscheck/ci)
  install(DIRECTORY ci/templates DESTINATION ${CMAKE_INSTALL_DATADIR}/losscheck/ci)
endif()
install(FILES LICENSE README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The losscheck maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libtbb-dev, python3-numpy")
include(CPack)
