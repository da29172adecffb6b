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
option(ANEKIT_LLM "Build language models and training (needs PCRE2 and utf8proc)" ON)
option(ANEKIT_MPI "Build training over MPI, where MPI is found" ON)
option(ANEKIT_BUILD_SHARED "Build the shared library too" ON)
option(ANEKIT_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(ANEKIT_BUILD_TESTS "Build the unit tests (needs cmocka)" ${anekit_tests_default})
option(ANEKIT_BUILD_BENCH "Build the benchmarks" OFF)
option(ANEKIT_BUILD_FUZZ "Build the fuzzers (needs Clang; see scripts/build.sh)" OFF)
option(ANEKIT_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(ANEKIT_WERROR "Treat warnings as errors" ${anekit_werror_default})
option(ANEKIT_SIMDE "Emulate the AVX-512 kernels on AVX2 through SIMDe, for tests" OFF)
option(ANEKIT_DOUBLE "Make the ane device talk to the test double (needs GNUstep)" OFF)
option(ANEKIT_CCACHE "Compile through ccache when it is installed" ${PROJECT_IS_TOP_LEVEL})
set(ANEKIT_SANITIZE "" CACHE STRING "Sanitizers: address,undefined (or ON), or thread")

include(cmake/Dependencies.cmake)
include(cmake/Flags.cmake)
if(ANEKIT_DOUBLE)
  find_program(CMAKE_OBJC_COMPILER gcc REQUIRED) # GNUstep is built for its runtime
  enable_language(OBJC)
  add_compile_definitions(AK_ANE_DOUBLE
                          AK_ANE_DOUBLE_LIBRARY="${PROJECT_BINARY_DIR}/libane_double.so")
endif()
include(cmake/Library.cmake)

file(GLOB_RECURSE anekit_cli_sources CONFIGURE_DEPENDS cli/*.c)
anekit_select_llm_sources(anekit_cli_sources)
list(FILTER anekit_cli_sources EXCLUDE REGEX "/cli/llm/mpi/[^/]*$") # see Mpi.cmake
if(ANEKIT_BUILD_CLI AND anekit_cli_sources)
  anekit_add_program(anekit_cli ${anekit_cli_sources})
  target_link_libraries(anekit_cli PRIVATE anekit_jansson)
  include(cmake/RuleCases.cmake)
  set_target_properties(anekit_cli PROPERTIES OUTPUT_NAME anekit)
  add_dependencies(anekit_products anekit_cli)
endif()

if(ANEKIT_MPI AND ANEKIT_LLM AND TARGET anekit_cli AND NOT CMAKE_CROSSCOMPILING)
  include(cmake/Mpi.cmake)
endif()

if(ANEKIT_ANE AND TARGET anekit_cli AND (APPLE OR ANEKIT_DOUBLE))
  include(cmake/Tracer.cmake)
endif()

if(ANEKIT_INSTALL AND NOT ANEKIT_DOUBLE)
  include(cmake/Install.cmake)
endif()

if(ANEKIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(ANEKIT_DOUBLE)
  add_subdirectory(tests/double)
endif()
if(ANEKIT_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(ANEKIT_BUILD_BENCH AND EXISTS "${PROJECT_SOURCE_DIR}/bench/CMakeLists.txt")
  add_subdirectory(bench)
endif()
if(ANEKIT_BUILD_FUZZ)
  add_subdirectory(fuzz)
endif()

# The conformance tests of training drive the engine through this program. They need no cmocka.
if(ANEKIT_LLM AND PROJECT_IS_TOP_LEVEL)
  anekit_add_private_program(train_driver EXCLUDE_FROM_ALL tests/conformance/train_driver.c)
  target_link_libraries(train_driver PRIVATE anekit_static)
endif()
