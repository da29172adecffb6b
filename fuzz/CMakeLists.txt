# The fuzz targets, as a libFuzzer program (scripts/fuzz.sh) and as a test that replays findings,
# and the test that fails allocations.

file(GLOB target_sources CONFIGURE_DEPENDS targets/*.c)
file(GLOB allocation_sources CONFIGURE_DEPENDS allocations/*.c)
anekit_select_llm_sources(target_sources)
anekit_select_llm_sources(allocation_sources)

add_library(fuzz_targets OBJECT common.c ${target_sources})
target_include_directories(fuzz_targets PUBLIC . "${PROJECT_SOURCE_DIR}/src")
target_compile_definitions(fuzz_targets PUBLIC FUZZ_ROOT="${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzz_targets PUBLIC anekit_static ${anekit_private_libraries})
target_link_options(fuzz_targets INTERFACE -Wl,--wrap=ak_builder_append)

function(anekit_add_fuzz_program name)
  anekit_add_program(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE fuzz_targets)
endfunction()

anekit_add_fuzz_program(test_fuzz_findings replay.c)
anekit_add_fuzz_program(test_allocations ${allocation_sources})
foreach(name malloc calloc realloc aligned_alloc posix_memalign free mmap munmap
             ak_arena_alloc ak_arena_copy ak_arena_strndup ak_arena_strdup ak_arena_grow
             ak_arena_reserve pcre2_compile_context_create_8 pcre2_match_context_create_8
             pcre2_match_data_create_8)
  target_link_options(test_allocations PRIVATE -Wl,--wrap=${name})
endforeach()
foreach(name test_fuzz_findings test_allocations)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endforeach()

if(ANEKIT_BUILD_FUZZ)
  set(mutators mutate_json.c mutate_mil.c mutate_text.c)
  set_property(SOURCE ${mutators} common.c PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
  anekit_add_fuzz_program(fuzzer main.c ${mutators})
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

  # With all three instruments the unrolled kernels take minutes to compile, so they keep ASan alone.
  file(GLOB_RECURSE kernels "${PROJECT_SOURCE_DIR}/src/backend/*.c")
  list(FILTER kernels INCLUDE REGEX "_(scalar|avx2|neon)\\.c$")
  set_property(SOURCE ${kernels} DIRECTORY "${PROJECT_SOURCE_DIR}" APPEND
               PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link,undefined)
endif()
