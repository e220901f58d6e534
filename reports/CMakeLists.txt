find_package(pugixml REQUIRED)

losscheck_library(reports explain.cpp html.cpp json.cpp junit.cpp known.cpp record.cpp report.cpp summary.cpp table.cpp
                  text.cpp)
losscheck_embed(losscheck_reports page_style ${CMAKE_CURRENT_SOURCE_DIR}/page.css)
losscheck_embed(losscheck_reports page_script ${CMAKE_CURRENT_SOURCE_DIR}/page.js)
target_link_libraries(losscheck_reports PUBLIC losscheck::cases PRIVATE pugixml::pugixml)

losscheck_tests(reports losscheck::reports)
