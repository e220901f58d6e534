find_package(Eigen3 REQUIRED NO_MODULE)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
losscheck_library(reference ${sources})
target_link_libraries(losscheck_reference PUBLIC losscheck::problem PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen> TBB::tbb)
target_compile_options(losscheck_reference PRIVATE -O3)
set_target_properties(losscheck_reference PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)  # Eigen is slow to parse.

if(LOSSCHECK_TESTS)
  pkg_check_modules(mpfr REQUIRED IMPORTED_TARGET mpfr)
  losscheck_tests(reference losscheck::reference PkgConfig::mpfr)
endif()
