find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(HDF5 REQUIRED COMPONENTS C)
add_compile_definitions(LOSSCHECK_VERSION="${PROJECT_VERSION}")

foreach(folder IN ITEMS judging candidates workers specimens checks diagnosis running)
  losscheck_folder(${folder})
endforeach()
target_include_directories(losscheck_candidates PUBLIC include)
target_link_libraries(losscheck_judging PUBLIC losscheck::generate losscheck::reference losscheck::reports)
target_link_libraries(losscheck_candidates PUBLIC losscheck::judging losscheck::devices
                      PRIVATE losscheck::binding ${CMAKE_DL_LIBS})
target_link_libraries(losscheck_workers PUBLIC losscheck::candidates)
target_link_libraries(losscheck_specimens PUBLIC losscheck::candidates)
target_link_libraries(losscheck_checks PUBLIC losscheck::candidates)
target_link_libraries(losscheck_diagnosis PUBLIC losscheck::checks)
target_link_libraries(losscheck_running PUBLIC losscheck::diagnosis losscheck::specimens losscheck::workers)

string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
set_property(SOURCE running/environment.cpp PROPERTY COMPILE_DEFINITIONS
             LOSSCHECK_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
             LOSSCHECK_FLAGS="${CMAKE_CXX_FLAGS_${build_type}}"
             LOSSCHECK_LIBRARIES="Eigen ${Eigen3_VERSION}, HDF5 ${HDF5_VERSION}")

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/workers workers/losscheck_worker/*.py)
losscheck_embed_files(losscheck_workers python_modules ${CMAKE_CURRENT_SOURCE_DIR}/workers ${modules})

file(GLOB commands CONFIGURE_DEPENDS commands/*.cpp)
add_executable(verify ${commands})
target_link_libraries(verify PRIVATE losscheck::running CLI11::CLI11)
losscheck_embed(verify fingerprints ${CMAKE_CURRENT_SOURCE_DIR}/fingerprints.txt)

losscheck_tests(harness losscheck::running)
