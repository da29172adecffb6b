# libanekit: src/ is compiled once and linked as anekit::static and anekit::shared.

file(GLOB_RECURSE anekit_sources CONFIGURE_DEPENDS src/*.c)
anekit_select_isa_sources(anekit_sources)
anekit_select_llm_sources(anekit_sources)
list(FILTER anekit_sources EXCLUDE REGEX "/src/probe/tracer/[^/]*$") # see Tracer.cmake
if(NOT ANEKIT_ANE)
  list(FILTER anekit_sources EXCLUDE REGEX "/src/(backend/ane/[^/]*|runtime/ane_[^/]*|probe/(apple|tracer)/[^/]*)$")
  list(APPEND anekit_sources src/backend/ane/absent.c)
  set_property(SOURCE src/backend/ane/absent.c APPEND PROPERTY COMPILE_DEFINITIONS AK_WITHOUT_ANE)
endif()

file(GLOB_RECURSE anekit_cpu_sources src/backend/cpu/*.c)
set_property(SOURCE ${anekit_cpu_sources} APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=fast)

# Its loops visit every weight of a model, and vectorize only with these flags.
set_property(SOURCE src/llm/generate/bake.c APPEND
             PROPERTY COMPILE_OPTIONS ${anekit_kernel_optimization} -fno-trapping-math)

add_library(anekit_objects OBJECT ${anekit_sources})
target_include_directories(anekit_objects PRIVATE include src)
target_link_libraries(anekit_objects PRIVATE ${anekit_private_libraries} Threads::Threads)

# What `make` builds: everything but the tests and benchmarks.
add_custom_target(anekit_products)

function(anekit_add_library kind)
  string(TOUPPER ${kind} type)
  add_library(anekit_${kind} ${type} $<TARGET_OBJECTS:anekit_objects>)
  add_dependencies(anekit_products anekit_${kind})
  add_library(anekit::${kind} ALIAS anekit_${kind})
  set_target_properties(anekit_${kind} PROPERTIES OUTPUT_NAME anekit)
  target_include_directories(anekit_${kind}
                             PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  target_link_libraries(anekit_${kind} PRIVATE ${anekit_private_libraries}
                                               ${anekit_system_libraries})
endfunction()

anekit_add_library(static)
add_library(anekit::anekit ALIAS anekit_static)
if(ANEKIT_BUILD_SHARED)
  anekit_add_library(shared)
  set_target_properties(anekit_shared PROPERTIES VERSION ${PROJECT_VERSION}
                                                 SOVERSION ${PROJECT_VERSION_MAJOR})
endif()

# A program that sees the public headers only.
function(anekit_add_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE anekit_static ${anekit_system_libraries})
endfunction()

# A test or benchmark that also sees the private headers.
function(anekit_add_private_program name)
  anekit_add_program(${name} ${ARGN})
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(${name} PRIVATE ${anekit_private_libraries})
endfunction()
