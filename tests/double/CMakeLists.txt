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
