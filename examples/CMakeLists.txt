# Each NAME.c becomes examples/NAME in the build folder.

file(GLOB example_sources CONFIGURE_DEPENDS *.c)
anekit_select_llm_sources(example_sources)
foreach(source IN LISTS example_sources)
  cmake_path(GET source STEM name)
  anekit_add_program(anekit_example_${name} "${source}")
  set_target_properties(anekit_example_${name} PROPERTIES OUTPUT_NAME ${name})
  add_dependencies(anekit_products anekit_example_${name})
endforeach()
