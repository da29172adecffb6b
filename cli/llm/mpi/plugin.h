/* What `train` needs of MPI. It lives in a library of its own, opened only under mpirun, so that
 * anekit starts on machines without MPI. Calls come from one thread at a time. */
#ifndef ANEKIT_CLI_LLM_MPI_PLUGIN_H
#define ANEKIT_CLI_LLM_MPI_PLUGIN_H

#include <stdbool.h>

/* The number changes with the table. */
#define MPI_PLUGIN_SYMBOL "anekit_mpi_plugin_1"

typedef struct mpi_plugin {
    bool (*join)(int *rank, int *count);
    /* Starts to sum, or take the maximum, in place. One is under way at a time. */
    bool (*start)(float *values, int count, bool is_maximum);
    /* Moves it on. */
    bool (*poll)(bool *is_done);
    /* Waits for all ranks. */
    void (*leave)(void);
} mpi_plugin;

#endif
