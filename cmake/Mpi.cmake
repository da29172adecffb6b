# The library through which `anekit train` reaches MPI under mpirun. The command looks for it beside
# itself, then in ../lib.

set(MPI_C_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_library(anekit_mpi MODULE cli/llm/mpi/plugin.c)
  target_link_libraries(anekit_mpi PRIVATE MPI::MPI_C)
  add_dependencies(anekit_cli anekit_mpi)
else()
  message(STATUS "MPI was not found, so training runs in one process only")
endif()
