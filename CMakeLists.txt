# Unit tests, fuzzers and compile_commands.json. The extension itself is built by the Makefile.
cmake_minimum_required(VERSION 3.20)
project(service_broker CXX)

option(BROKER_FUZZ "Build the libFuzzer targets in test/fuzz (needs clang)" OFF)
option(BROKER_SANITIZE "Build the unit tests with AddressSanitizer and UBSan" OFF)
set(PG_CONFIG pg_config CACHE STRING "The server whose headers compile_commands.json names")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-unused-parameter -fno-strict-aliasing -fwrapv)
include_directories(src)

find_package(LibXml2 REQUIRED)
link_libraries(LibXml2::LibXml2)

# The pure sources get no path to the server's headers, so including one fails to compile.
file(GLOB core_sources CONFIGURE_DEPENDS src/core/*.cpp)

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)

find_package(GTest REQUIRED)
file(GLOB unit_sources CONFIGURE_DEPENDS test/unit/*.cpp)
add_executable(unit_tests ${unit_sources} ${core_sources})
target_compile_definitions(unit_tests PRIVATE _GLIBCXX_ASSERTIONS)
target_link_libraries(unit_tests PRIVATE GTest::gmock GTest::gtest_main)
if(BROKER_SANITIZE)
    target_compile_options(unit_tests PRIVATE ${sanitizers})
    target_link_options(unit_tests PRIVATE ${sanitizers})
endif()

file(GLOB backend_sources CONFIGURE_DEPENDS src/*.cpp src/*/*.cpp)
list(FILTER backend_sources EXCLUDE REGEX "/src/core/[^/]*$")
if(backend_sources)
    execute_process(COMMAND ${PG_CONFIG} --includedir-server --includedir
                    OUTPUT_VARIABLE server_includes OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    string(REPLACE "\n" ";" server_includes "${server_includes}")
    add_library(backend OBJECT EXCLUDE_FROM_ALL ${backend_sources})
    target_include_directories(backend SYSTEM PRIVATE ${server_includes})
    target_compile_options(backend PRIVATE -fno-exceptions -fno-rtti
                           "-DPGDLLEXPORT=__attribute__((visibility(\"default\")))")
endif()

if(BROKER_FUZZ)
    list(APPEND sanitizers -fsanitize=fuzzer)
    file(GLOB fuzz_sources CONFIGURE_DEPENDS test/fuzz/*.cpp)
    add_library(fuzzed_core STATIC ${core_sources})
    target_compile_options(fuzzed_core PUBLIC -g -O1 ${sanitizers})
    target_link_options(fuzzed_core PUBLIC ${sanitizers})
    add_custom_target(fuzzers)
    foreach(source IN LISTS fuzz_sources)
        cmake_path(GET source STEM name)
        add_executable(fuzz_${name} ${source})
        target_link_libraries(fuzz_${name} PRIVATE fuzzed_core)
        add_dependencies(fuzzers fuzz_${name})
    endforeach()
endif()
