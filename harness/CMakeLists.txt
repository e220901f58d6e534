find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(HDF5 REQUIRED COMPONENTS C)

file(GLOB sources CONFIGURE_DEPENDS candidates/*.cpp checks/*.cpp diagnosis/*.cpp judging/*.cpp running/*.cpp specimens/*.cpp)
losscheck_library(harness ${sources})
target_include_directories(losscheck_harness PUBLIC include)
target_link_libraries(losscheck_harness PUBLIC losscheck::devices losscheck::reference losscheck::reports
                      PRIVATE ${CMAKE_DL_LIBS})

string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
target_compile_definitions(losscheck_harness PUBLIC LOSSCHECK_VERSION="${PROJECT_VERSION}")
set_property(SOURCE running/environment.cpp PROPERTY COMPILE_DEFINITIONS
             LOSSCHECK_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
             LOSSCHECK_FLAGS="${CMAKE_CXX_FLAGS_${build_type}}"
             LOSSCHECK_LIBRARIES="Eigen ${Eigen3_VERSION}, HDF5 ${HDF5_VERSION}")

# The Python worker's modules as one text: a form feed, a module's name and a newline stand before each.
file(GLOB modules CONFIGURE_DEPENDS python/losscheck_worker/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${modules})
string(ASCII 12 form_feed)
foreach(module IN LISTS modules)
  cmake_path(GET module STEM name)
  string(REPLACE ".__init__" "" name losscheck_worker.${name})
  file(READ ${module} source)
  string(APPEND joined "${form_feed}${name}\n${source}")
endforeach()
file(CONFIGURE OUTPUT python_sources.txt CONTENT "@joined@" @ONLY)
losscheck_embed(losscheck_harness python_sources ${CMAKE_CURRENT_BINARY_DIR}/python_sources.txt)
losscheck_embed(losscheck_harness python_bootstrap ${CMAKE_CURRENT_SOURCE_DIR}/python/bootstrap.py)

file(GLOB commands CONFIGURE_DEPENDS commands/*.cpp)
add_executable(verify ${commands})
target_link_libraries(verify PRIVATE losscheck::harness CLI11::CLI11)
losscheck_embed(verify fingerprints ${CMAKE_CURRENT_SOURCE_DIR}/fingerprints.txt)

losscheck_tests(harness losscheck::harness)
