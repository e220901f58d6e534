file(GLOB sources CONFIGURE_DEPENDS *.cpp ops/*.cpp)
losscheck_library(problem ${sources})
target_compile_features(losscheck_problem PUBLIC cxx_std_20)
target_compile_options(losscheck_problem PRIVATE -O3)

if(NOT LOSSCHECK_HARNESS)
  return()
endif()

find_package(HDF5 REQUIRED COMPONENTS C)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)

losscheck_folder(files)
target_link_libraries(losscheck_files PUBLIC losscheck::problem fmt::fmt nlohmann_json::nlohmann_json
                      tomlplusplus::tomlplusplus PRIVATE HDF5::HDF5 PkgConfig::xxhash PkgConfig::zip)

losscheck_folder(generate)
losscheck_embed(losscheck_generate catalogue ${CMAKE_CURRENT_SOURCE_DIR}/catalogue.toml)
target_link_libraries(losscheck_generate PUBLIC losscheck::files PkgConfig::xxhash TBB::tbb)

losscheck_tests(cases losscheck::generate)
