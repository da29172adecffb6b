# The library that `anekit trace` inserts into a program. The command looks for it beside itself,
# then in ../lib.

file(GLOB anekit_tracer_sources CONFIGURE_DEPENDS src/probe/tracer/*.c)
add_library(anekit_tracer SHARED ${anekit_tracer_sources})
target_include_directories(anekit_tracer PRIVATE src)
target_link_libraries(anekit_tracer PRIVATE anekit_static ${anekit_private_libraries}
                                            ${anekit_system_libraries})
# An exception of Apple's must pass through the replaced methods to the program's handler.
target_compile_options(anekit_tracer PRIVATE -funwind-tables)
if(NOT APPLE)
  # Or its parts of anekit would replace those of a program that uses libanekit.so.
  target_link_options(anekit_tracer PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
endif()
set_target_properties(anekit_tracer PROPERTIES OUTPUT_NAME anekit_trace)
add_dependencies(anekit_cli anekit_tracer)
