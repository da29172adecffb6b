/* MPI moves data only while it is being called, so a thread of its own carries out the reductions,
 * in order, while the trainer goes on with the backward pass. */
#include "../child.h"
#include "mpi/plugin.h"
#include "train.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define PLUGIN "libanekit_mpi.so"
#define QUEUE_LENGTH 4096
#define PIECE_FLOATS ((size_t)1 << 20) /* MPI allocates as much again for each */
#define POLLS_PER_PAUSE 64
/* mpirun announces a lost rank with SIGTERM, and kills a second later. */
#define PATIENCE_MS 100

typedef struct reduction {
    float *values;
    size_t count;
    bool is_maximum;
} reduction;

struct train_team {
    anekit_train_peers peers;
    const mpi_plugin *mpi;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    reduction queue[QUEUE_LENGTH];
    size_t added, finished;
    bool is_lost;
    atomic_bool is_leaving;
};

static bool await_piece(train_team *team)
{
    double deadline_ms = 0;
    for (unsigned polls = 1;; polls++) {
        bool is_done;
        if (!team->mpi->poll(&is_done))
            return false;
        if (is_done)
            return true;
        if (polls % POLLS_PER_PAUSE)
            continue;
        if (deadline_ms == 0 && train_signal() == SIGTERM)
            deadline_ms = cli_now_ms() + PATIENCE_MS;
        if (atomic_load(&team->is_leaving) || (deadline_ms > 0 && cli_now_ms() > deadline_ms))
            return false;
        /* The cores are the trainer's. */
        nanosleep(&(struct timespec){.tv_nsec = polls < 1000 * POLLS_PER_PAUSE ? 20000 : 1000000},
                  NULL);
    }
}

static bool carry_out(train_team *team, reduction job)
{
    for (size_t done = 0; done < job.count; done += PIECE_FLOATS) {
        size_t count = job.count - done < PIECE_FLOATS ? job.count - done : PIECE_FLOATS;
        if (!team->mpi->start(job.values + done, (int)count, job.is_maximum) || !await_piece(team))
            return false;
    }
    return true;
}

static void *serve(void *context)
{
    train_team *team = context;
    pthread_mutex_lock(&team->lock);
    while (!team->is_lost && !atomic_load(&team->is_leaving)) {
        if (team->finished == team->added) {
            pthread_cond_wait(&team->changed, &team->lock);
            continue;
        }
        reduction job = team->queue[team->finished % QUEUE_LENGTH];
        pthread_mutex_unlock(&team->lock);
        bool is_done = carry_out(team, job);
        pthread_mutex_lock(&team->lock);
        team->is_lost = !is_done;
        team->finished++;
        pthread_cond_broadcast(&team->changed);
    }
    pthread_mutex_unlock(&team->lock);
    return NULL;
}

/* Waits until at most `pending` reductions are left, then adds the job, if there is one. */
static bool drain(train_team *team, size_t pending, const reduction *job)
{
    pthread_mutex_lock(&team->lock);
    while (!team->is_lost && team->added - team->finished > pending)
        pthread_cond_wait(&team->changed, &team->lock);
    bool is_fine = !team->is_lost;
    if (is_fine && job) {
        team->queue[team->added++ % QUEUE_LENGTH] = *job;
        pthread_cond_broadcast(&team->changed);
    }
    pthread_mutex_unlock(&team->lock);
    return is_fine;
}

static bool start_sum(void *team, float *values, size_t count)
{
    return drain(team, QUEUE_LENGTH - 1, &(reduction){values, count, false});
}

static bool finish_sums(void *team)
{
    return drain(team, 0, NULL);
}

static bool maximum(void *team, float *values, size_t count)
{
    return drain(team, QUEUE_LENGTH - 1, &(reduction){values, count, true}) && finish_sums(team);
}

/* As Open MPI's launcher, MPICH's and Slurm's tell it. */
static long launched_ranks(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < CLI_COUNT(names); i++) {
        const char *value = getenv(names[i]);
        if (value)
            return strtol(value, NULL, 10);
    }
    return 1;
}

static int open_plugin(cli_context *cli, long ranks, const mpi_plugin **out)
{
    char link[PATH_MAX], self[PATH_MAX], path[PATH_MAX];
    if (!cli_find_executable(link) || !realpath(link, self))
        return cli_fail(cli, "cannot find anekit's own file, to load MPI");
    *strrchr(self, '/') = '\0';
    if (!realpath(cli_format(cli, "%s/" PLUGIN, self), path) &&
        !realpath(cli_format(cli, "%s/../lib/" PLUGIN, self), path))
        return cli_fail(cli,
                        "started as one of %ld ranks, but this anekit was built without MPI (there "
                        "is no " PLUGIN " in %s); install Open MPI and build again, or run one "
                        "process",
                        ranks, self);
    /* Open MPI's own components look for its symbols globally. */
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    *out = library ? dlsym(library, MPI_PLUGIN_SYMBOL) : NULL;
    return *out ? CLI_OK : cli_fail(cli, "cannot load MPI: %s", dlerror());
}

int train_team_join(cli_context *cli, train_team **out)
{
    *out = NULL;
    long ranks = launched_ranks();
    if (ranks <= 1)
        return CLI_OK;
    train_team *team = cli_alloc(cli, 1, sizeof *team);
    CLI_TRY(open_plugin(cli, ranks, &team->mpi));
    int rank, count;
    if (!team->mpi->join(&rank, &count))
        return cli_fail(cli, "cannot start MPI with support for threads");
    if (count != ranks)
        return cli_fail(cli,
                        "started as one of %ld ranks, but MPI sees %d; use the mpirun of the MPI "
                        "that anekit was built with",
                        ranks, count);
    team->peers = (anekit_train_peers){sizeof team->peers, (size_t)rank, (size_t)count, start_sum,
                                       finish_sums,        maximum,      team};
    if (pthread_mutex_init(&team->lock, NULL) != 0 ||
        pthread_cond_init(&team->changed, NULL) != 0 ||
        pthread_create(&team->thread, NULL, serve, team) != 0)
        return cli_fail(cli, "cannot start a thread for MPI");
    *out = team;
    return CLI_OK;
}

const anekit_train_peers *train_team_peers(const train_team *team)
{
    return team ? &team->peers : NULL;
}

bool train_team_leave(train_team *team, bool ends_together)
{
    if (!team)
        return true;
    pthread_mutex_lock(&team->lock);
    atomic_store(&team->is_leaving, true);
    pthread_cond_broadcast(&team->changed);
    pthread_mutex_unlock(&team->lock);
    pthread_join(team->thread, NULL);
    /* Otherwise the exit itself makes mpirun end the others. */
    if (!ends_together || team->is_lost)
        return false;
    team->mpi->leave();
    return true;
}
