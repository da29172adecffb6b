cmake_minimum_required(VERSION 3.21)

# The library is tuned and measured at -O2; cmake/Flags.cmake raises the kernels to -O3.
if(NOT DEFINED PROJECT_NAME)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, RelWithDebInfo or Debug")
  set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "C flags of a release build")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

project(anekit VERSION 0.1.0 LANGUAGES C)

# A newer compiler brings new warnings, which must not stop a user's build.
set(anekit_werror_default OFF)
if(PROJECT_IS_TOP_LEVEL AND "${CMAKE_C_COMPILER_ID}-${CMAKE_C_COMPILER_VERSION}" MATCHES
                            "^(GNU-12|Clang-14)\\.")
  set(anekit_werror_default ON)
endif()

set(anekit_tests_default OFF)
if(PROJECT_IS_TOP_LEVEL)
  find_path(ANEKIT_CMOCKA_INCLUDE_DIR cmocka.h)
  if(ANEKIT_CMOCKA_INCLUDE_DIR)
    set(anekit_tests_default ON)
  endif()
endif()

option(ANEKIT_BUILD_CLI "Build the anekit command" ${PROJECT_IS_TOP_LEVEL})
option(ANEKIT_ANE "Build the ane device, which calls Apple's private interfaces" ON)
option(ANEKIT_BUILD_SHARED "Build the shared library too" ON)
option(ANEKIT_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(ANEKIT_BUILD_TESTS "Build the unit tests (needs cmocka)" ${anekit_tests_default})
option(ANEKIT_BUILD_BENCH "Build the benchmarks" OFF)
option(ANEKIT_WERROR "Treat warnings as errors" ${anekit_werror_default})
option(ANEKIT_SIMDE "Emulate the AVX-512 kernels on AVX2 through SIMDe, for tests" OFF)
option(ANEKIT_CCACHE "Compile through ccache when it is installed" ${PROJECT_IS_TOP_LEVEL})
set(ANEKIT_SANITIZE "" CACHE STRING "Sanitizers: address,undefined (or ON), or thread")

include(cmake/Dependencies.cmake)
include(cmake/Flags.cmake)
include(cmake/Library.cmake)

file(GLOB_RECURSE anekit_cli_sources CONFIGURE_DEPENDS cli/*.c)
if(ANEKIT_BUILD_CLI AND anekit_cli_sources)
  anekit_add_program(anekit_cli ${anekit_cli_sources})
  target_link_libraries(anekit_cli PRIVATE anekit_jansson)
  set_target_properties(anekit_cli PROPERTIES OUTPUT_NAME anekit)
  add_dependencies(anekit_products anekit_cli)
endif()

if(ANEKIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(ANEKIT_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(ANEKIT_BUILD_BENCH AND EXISTS "${PROJECT_SOURCE_DIR}/bench/CMakeLists.txt")
  add_subdirectory(bench)
endif()
