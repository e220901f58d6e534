losscheck_library(problem errors.cpp ops.cpp options.cpp problem.cpp tensor.cpp transform.cpp validate.cpp)
target_compile_features(losscheck_problem PUBLIC cxx_std_20)
target_compile_options(losscheck_problem PRIVATE -O3)

if(NOT LOSSCHECK_HARNESS)
  return()
endif()

find_package(HDF5 REQUIRED COMPONENTS C)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)

losscheck_library(cases catalogue.cpp generate.cpp random_recipe.cpp files/document.cpp files/fingerprint.cpp
                  files/hdf5_read.cpp files/hdf5_write.cpp files/npz.cpp files/problem_file.cpp files/safetensors.cpp
                  files/whole_file.cpp)
losscheck_embed(losscheck_cases catalogue ${CMAKE_CURRENT_SOURCE_DIR}/catalogue.toml)
target_link_libraries(losscheck_cases PUBLIC losscheck::problem fmt::fmt nlohmann_json::nlohmann_json TBB::tbb
                      tomlplusplus::tomlplusplus PkgConfig::xxhash PRIVATE HDF5::HDF5 PkgConfig::zip)

losscheck_tests(cases losscheck::cases)
