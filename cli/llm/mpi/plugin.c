#include "plugin.h"

#include <mpi.h>
#include <stddef.h>

static MPI_Request request;

static bool join(int *rank, int *count)
{
    int level;
    return MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level) == MPI_SUCCESS &&
           level >= MPI_THREAD_SERIALIZED &&
           MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN) == MPI_SUCCESS &&
           MPI_Comm_rank(MPI_COMM_WORLD, rank) == MPI_SUCCESS &&
           MPI_Comm_size(MPI_COMM_WORLD, count) == MPI_SUCCESS;
}

static bool start(float *values, int count, bool is_maximum)
{
    return MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_FLOAT, is_maximum ? MPI_MAX : MPI_SUM,
                          MPI_COMM_WORLD, &request) == MPI_SUCCESS;
}

static bool poll(bool *is_done)
{
    int flag = 0;
    bool is_fine = MPI_Test(&request, &flag, MPI_STATUS_IGNORE) == MPI_SUCCESS;
    *is_done = flag != 0;
    return is_fine;
}

static void leave(void)
{
    MPI_Finalize();
}

__attribute__((visibility("default")))
const mpi_plugin anekit_mpi_plugin_1 = {join, start, poll, leave};
