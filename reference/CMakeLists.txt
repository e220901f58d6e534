find_package(Eigen3 REQUIRED NO_MODULE)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
losscheck_library(reference ${sources})
target_link_libraries(losscheck_reference PUBLIC losscheck::problem PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen> TBB::tbb)
target_compile_options(losscheck_reference PRIVATE -O3)

if(LOSSCHECK_TESTS)
  pkg_check_modules(mpfr REQUIRED IMPORTED_TARGET mpfr)
  losscheck_tests(reference losscheck::reference PkgConfig::mpfr)
endif()
