# The test double of Apple's frameworks, and the tests that run the ane device against it.

find_program(ANEKIT_GNUSTEP_CONFIG gnustep-config REQUIRED)
execute_process(COMMAND "${ANEKIT_GNUSTEP_CONFIG}" --variable=GNUSTEP_SYSTEM_HEADERS
                OUTPUT_VARIABLE gnustep_headers OUTPUT_STRIP_TRAILING_WHITESPACE)

add_library(anekit_gnustep INTERFACE)
target_include_directories(anekit_gnustep SYSTEM INTERFACE "${gnustep_headers}")
target_compile_definitions(anekit_gnustep INTERFACE GNUSTEP GNUSTEP_BASE_LIBRARY=1 GNU_RUNTIME=1)
# Methods and Apple's functions keep the parameters that they have there, used or not.
target_compile_options(anekit_gnustep INTERFACE -Wno-unused-parameter -Wno-missing-prototypes
  "$<$<COMPILE_LANGUAGE:OBJC>:-std=gnu11;-O2;-fobjc-exceptions;-fno-strict-aliasing>"
  "$<$<COMPILE_LANGUAGE:OBJC>:-fconstant-string-class=NSConstantString>")
target_link_libraries(anekit_gnustep INTERFACE gnustep-base objc)

file(GLOB double_sources CONFIGURE_DEPENDS core/*.[cm] system/*.[cm] ane/*.[cm] e5rt/*.[cm]
                                           probe/*.[cm])
add_library(ane_double SHARED ${double_sources})
target_include_directories(ane_double PUBLIC . PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(ane_double PRIVATE anekit_static anekit_gnustep ${anekit_system_libraries})
# Its copy of anekit is hidden, so that it shares no state with the one under test.
target_link_options(ane_double PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions
                                       LINKER:--no-undefined)
set_target_properties(ane_double PROPERTIES C_VISIBILITY_PRESET default
                                            LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_dependencies(anekit_products ane_double)

# Each tests/test_* is one cmocka program, with the label "double".
add_library(double_rig STATIC tests/rig.c)
target_link_libraries(double_rig PUBLIC ane_double anekit_test_support)
add_library(double_bare STATIC tests/bare.m)
target_link_libraries(double_bare PUBLIC ane_double anekit_gnustep)
# Outside Apple's systems, CMake gives an Objective-C program no run path.
target_link_options(double_bare INTERFACE "LINKER:-rpath,${PROJECT_BINARY_DIR}")

add_custom_target(double_tests)
file(GLOB test_sources CONFIGURE_DEPENDS tests/test_*.[cm])
foreach(source IN LISTS test_sources)
  cmake_path(GET source STEM name)
  anekit_add_program(double_${name} "${source}")
  target_link_libraries(double_${name} PRIVATE double_rig)
  if(source MATCHES "\\.m$")
    target_link_libraries(double_${name} PRIVATE double_bare)
  endif()
  add_dependencies(double_tests double_${name})
  add_test(NAME double_${name} COMMAND double_${name} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(double_${name} PROPERTIES TIMEOUT 300 LABELS double)
endforeach()

anekit_add_private_program(double_overhead tests/overhead.m)
target_link_libraries(double_overhead PRIVATE double_bare)
foreach(allocator malloc calloc realloc aligned_alloc posix_memalign)
  target_link_options(double_overhead PRIVATE LINKER:--wrap=${allocator})
endforeach()
add_dependencies(double_tests double_overhead)

add_executable(traced_client tests/traced_client.m tests/bare.m)
target_include_directories(traced_client PRIVATE .)
target_link_libraries(traced_client PRIVATE anekit_gnustep ${anekit_system_libraries})
add_dependencies(double_tests traced_client)
