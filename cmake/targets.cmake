# How every target of the project is declared.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)  # CMake 3.25.1 does not know this flag.
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${LOSSCHECK_TESTS})
# The compiler and clang-tidy spend most of their time on library headers, so a target's files are compiled together.
# Their private names must therefore differ.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# Without contraction, generated inputs and emulated kernels have the same bits on every machine.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-ffp-contract=off;-fno-math-errno;-fno-trapping-math>")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-march=x86-64-v3>)  # AVX2 and FMA: servers from 2014 on.
endif()

function(losscheck_library name)
  if(ARGV1 STREQUAL "INTERFACE")
    add_library(losscheck_${name} INTERFACE)
  else()
    add_library(losscheck_${name} STATIC ${ARGN})
    target_include_directories(losscheck_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  endif()
  add_library(losscheck::${name} ALIAS losscheck_${name})
  set_target_properties(losscheck_${name} PROPERTIES EXPORT_NAME ${name})
endfunction()

# The library losscheck::FOLDER, from the C++ files in that folder below the current one.
function(losscheck_folder folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  losscheck_library(${folder} ${sources})
endfunction()

if(LOSSCHECK_TESTS)
  enable_testing()
  find_package(Catch2 REQUIRED)
  # Catch2 2 and 3 differ in their header and in where main comes from. Tests include "catch.h".
  if(Catch2_VERSION VERSION_LESS 3)
    set(catch_header catch2/catch.hpp)
  else()
    set(catch_header catch2/catch_all.hpp)
  endif()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/catch/catch.h CONTENT "#include <${catch_header}>\n")
endif()

# One program, NAME_tests, from the C++ files in the folder's tests/.
function(losscheck_tests name)
  if(NOT LOSSCHECK_TESTS)
    return()
  endif()
  file(GLOB sources CONFIGURE_DEPENDS tests/*.cpp)
  add_executable(${name}_tests ${sources})
  target_include_directories(${name}_tests SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/catch)
  target_link_libraries(${name}_tests PRIVATE Catch2::Catch2WithMain ${ARGN})
  target_compile_options(${name}_tests PRIVATE -O1)
  add_test(NAME ${name} COMMAND ${name}_tests)
endfunction()

# Builds FILE's text into TARGET as the string literal that "NAME.inc" holds.
function(losscheck_embed target name file)
  file(READ ${file} text)
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/embedded/${name}.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()

# The same for several files below FOLDER: "NAME.inc" holds a pair {path, text} for each.
function(losscheck_embed_files target name folder)
  foreach(path IN LISTS ARGN)
    file(READ ${folder}/${path} text)
    string(APPEND pairs "{\"${path}\", R\"embedded(${text})embedded\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${path})
  endforeach()
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/embedded/${name}.inc CONTENT "@pairs@" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()
