# Compiler settings. All are set per target or per directory, so none reaches an embedder's code.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers)
if(ANEKIT_WERROR)
  add_compile_options(-Werror)
endif()

# The reference and the simulator must round each operation; the cpu backend opts back in.
add_compile_options(-ffp-contract=off)

if(APPLE)
  add_compile_definitions(_DARWIN_C_SOURCE)
else()
  add_compile_definitions(_GNU_SOURCE)
endif()

set(anekit_kernel_optimization $<$<NOT:$<CONFIG:Debug>>:-O3>)
if(ANEKIT_SANITIZE)
  set(anekit_sanitizers ${ANEKIT_SANITIZE})
  if(NOT ANEKIT_SANITIZE MATCHES "address|undefined|thread")
    set(anekit_sanitizers address,undefined)
  endif()
  add_compile_options(-fsanitize=${anekit_sanitizers} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1 -g1 -UNDEBUG)
  add_link_options(-fsanitize=${anekit_sanitizers})
  set(anekit_kernel_optimization "")
endif()

# Each instruction set that this target has: its flags go to the files named *_<isa>.c.
set(anekit_known_isas avx2 avx512 neon)
set(anekit_processor "${CMAKE_SYSTEM_PROCESSOR}")
if(APPLE AND CMAKE_OSX_ARCHITECTURES)
  set(anekit_processor "${CMAKE_OSX_ARCHITECTURES}")
endif()
set(anekit_isas "")
if(anekit_processor MATCHES "^(x86_64|amd64|AMD64)$")
  set(anekit_isas avx2 avx512)
  if(ANEKIT_BUILD_FUZZ OR NOT ANEKIT_AVX512)
    set(anekit_isas avx2) # the kernels share their source, and are slow to instrument
  endif()
  set(anekit_avx2_flags -mavx2 -mfma -mf16c)
  set(anekit_avx512_flags -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
  if(ANEKIT_SIMDE)
    # Only static functions pass 512-bit vectors, so the note on their ABI does not apply.
    set(anekit_avx512_flags ${anekit_avx2_flags} -Wno-psabi)
    add_compile_definitions(AK_USE_SIMDE)
  endif()
elseif(anekit_processor MATCHES "^(aarch64|arm64|ARM64)$")
  set(anekit_isas neon)
  set(anekit_neon_flags "")
endif()
foreach(isa IN LISTS anekit_isas)
  string(TOUPPER ${isa} isa_macro)
  add_compile_definitions(AK_HAVE_${isa_macro})
endforeach()

if(ANEKIT_CCACHE AND NOT CMAKE_C_COMPILER_LAUNCHER)
  find_program(ANEKIT_CCACHE_PROGRAM ccache)
  if(ANEKIT_CCACHE_PROGRAM)
    # Paths relative to the checkout let checkouts in different folders share results.
    set(CMAKE_C_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1
                                  "${ANEKIT_CCACHE_PROGRAM}")
  endif()
endif()

# Drops from the list `sources_var` the units of instruction sets that this target lacks, and
# gives the others their flags.
function(anekit_select_isa_sources sources_var)
  set(sources ${${sources_var}})
  foreach(isa IN LISTS anekit_known_isas)
    if(isa IN_LIST anekit_isas)
      set(units ${sources})
      list(FILTER units INCLUDE REGEX "_${isa}\\.c$")
      set_property(SOURCE ${units} APPEND PROPERTY COMPILE_OPTIONS ${anekit_${isa}_flags}
                                                   ${anekit_kernel_optimization})
    else()
      list(FILTER sources EXCLUDE REGEX "_${isa}\\.c$")
    endif()
  endforeach()
  set(${sources_var} ${sources} PARENT_SCOPE)
endfunction()

if(NOT ANEKIT_LLM)
  add_compile_definitions(AK_WITHOUT_LLM)
endif()

# Without ANEKIT_LLM, drops the files of language models and training from the list `sources_var`.
function(anekit_select_llm_sources sources_var)
  set(sources "")
  foreach(source IN LISTS ${sources_var})
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE name)
    if(ANEKIT_LLM OR NOT name MATCHES "/(test_)?(llm|train)[/_.]")
      list(APPEND sources "${source}")
    endif()
  endforeach()
  set(${sources_var} ${sources} PARENT_SCOPE)
endfunction()
