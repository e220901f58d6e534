find_package(pugixml REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
losscheck_library(reports ${sources})
losscheck_embed_files(losscheck_reports pages ${CMAKE_CURRENT_SOURCE_DIR}/pages lattice.html page.css page.html page.js
                      report.html)
target_link_libraries(losscheck_reports PUBLIC losscheck::files PRIVATE pugixml::pugixml)

losscheck_tests(reports losscheck::reports)
