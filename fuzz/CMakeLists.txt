# Each fuzz_NAME.c is a libFuzzer program. scripts/fuzz.sh runs them.

add_custom_target(fuzzers)
foreach(name blob mil npy package)
  anekit_add_private_program(fuzz_${name} fuzz_${name}.c follow.c)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()

target_sources(fuzz_mil PRIVATE mutate_mil.c)
target_link_options(fuzz_mil PRIVATE -Wl,--wrap=ak_builder_append)

# With all three instruments the unrolled kernels take minutes to compile, so they keep ASan alone.
file(GLOB_RECURSE kernels "${PROJECT_SOURCE_DIR}/src/backend/*.c")
list(FILTER kernels INCLUDE REGEX "_(scalar|avx2|neon)\\.c$")
set_property(SOURCE ${kernels} DIRECTORY "${PROJECT_SOURCE_DIR}" APPEND
             PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link,undefined)
