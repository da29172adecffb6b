# The C parts of the benchmarks, which run.py loads beside the shared library.

# The probe must keep up with memory on the machine that builds it, so it uses all that CPU has.
add_library(anekit_bandwidth SHARED bandwidth.c)
target_compile_options(anekit_bandwidth PRIVATE -O3)
if(anekit_processor MATCHES "^(x86_64|amd64|AMD64)$")
  target_compile_options(anekit_bandwidth PRIVATE -march=native)
endif()
target_link_libraries(anekit_bandwidth PRIVATE Threads::Threads)
