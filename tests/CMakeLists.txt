# Each unit/test_*.c is one cmocka program and one ctest. unit/support/ holds what they share.

anekit_find_dependency(cmocka cmocka.h libcmocka-dev cmocka)

add_library(anekit_test_settings INTERFACE)
target_include_directories(anekit_test_settings INTERFACE unit "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(anekit_test_settings INTERFACE anekit_static anekit_cmocka
                                                     ${anekit_private_libraries})

set(test_libraries anekit_test_settings)
file(GLOB_RECURSE support_sources CONFIGURE_DEPENDS unit/support/*.c)
anekit_select_isa_sources(support_sources)
anekit_select_llm_sources(support_sources)
if(support_sources)
  add_library(anekit_test_support STATIC ${support_sources})
  target_link_libraries(anekit_test_support PUBLIC anekit_test_settings)
  set(test_libraries anekit_test_support)
endif()

# A test's name puts it in the subsets that the slow builds run: each is a label and a target.
set(thread_pattern "thread")
set(isa_pattern "cpu|kernel|gemm|simd|fp16")
add_custom_target(thread_tests)
add_custom_target(isa_tests)

file(GLOB test_sources CONFIGURE_DEPENDS unit/test_*.c)
anekit_select_llm_sources(test_sources)
if(NOT ANEKIT_ANE)
  list(FILTER test_sources EXCLUDE REGEX "/test_ane_[^/]*$")
endif()
foreach(source IN LISTS test_sources)
  cmake_path(GET source STEM name)
  anekit_add_program(${name} "${source}")
  target_link_libraries(${name} PRIVATE ${test_libraries})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
  foreach(subset thread isa)
    if(name MATCHES "${${subset}_pattern}")
      add_dependencies(${subset}_tests ${name})
      set_property(TEST ${name} APPEND PROPERTY LABELS ${subset})
    endif()
  endforeach()
endforeach()
