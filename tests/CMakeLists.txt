# Each unit/test_*.c is one cmocka program and one ctest. unit/support/ holds what they share.

anekit_find_dependency(cmocka cmocka.h libcmocka-dev cmocka)

add_library(anekit_test_settings INTERFACE)
target_include_directories(anekit_test_settings INTERFACE unit "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(anekit_test_settings INTERFACE anekit_static anekit_cmocka
                                                     ${anekit_private_libraries})

set(test_libraries anekit_test_settings)
file(GLOB_RECURSE support_sources CONFIGURE_DEPENDS unit/support/*.c)
if(support_sources)
  add_library(anekit_test_support STATIC ${support_sources})
  target_link_libraries(anekit_test_support PUBLIC anekit_test_settings)
  set(test_libraries anekit_test_support)
endif()

# Subsets for the builds that run only some of the tests.
add_custom_target(unit_tests)
add_custom_target(thread_tests)

file(GLOB test_sources CONFIGURE_DEPENDS unit/test_*.c)
foreach(source IN LISTS test_sources)
  cmake_path(GET source STEM name)
  anekit_add_program(${name} "${source}")
  target_link_libraries(${name} PRIVATE ${test_libraries})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
  add_dependencies(unit_tests ${name})
  if(name MATCHES thread)
    add_dependencies(thread_tests ${name})
  endif()
endforeach()
