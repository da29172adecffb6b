/* How many threads this process can keep busy. */
#include "base/pool.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if defined(__APPLE__)
#include <sys/sysctl.h>

static long usable_cores(void)
{
    int cores = 0;
    size_t size = sizeof cores;
    if (sysctlbyname("hw.perflevel0.physicalcpu", &cores, &size, NULL, 0) == 0 && cores > 0)
        return cores;
    return sysconf(_SC_NPROCESSORS_ONLN);
}

#elif defined(__linux__)
#include <sched.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

/* The first two numbers of a file; 0 for what is missing or is a word, such as "max". */
static void read_numbers(const char *folder, const char *name, long numbers[2])
{
    char path[PATH_MAX + 64];
    char line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }
    char *rest = line;
    numbers[0] = strtol(line, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

static long limit_by_quota(long cores, long quota, long period)
{
    if (quota <= 0 || period <= 0)
        return cores;
    long allowed = quota / period + (quota % period != 0);
    return allowed < cores ? allowed : cores;
}

/* In cgroup v2 the quota of each ancestor applies too. */
static long limit_by_cgroups(long cores)
{
    char folder[PATH_MAX + 32] = CGROUP_ROOT;
    char line[PATH_MAX];
    FILE *file = fopen("/proc/self/cgroup", "re");
    while (file && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        if (strncmp(line, "0::/", 4) == 0)
            snprintf(folder, sizeof folder, CGROUP_ROOT "%s", line + 3);
    }
    if (file)
        fclose(file);
    long quota[2];
    long period[2];
    while (strlen(folder) >= strlen(CGROUP_ROOT)) {
        read_numbers(folder, "cpu.max", quota);
        cores = limit_by_quota(cores, quota[0], quota[1]);
        *strrchr(folder, '/') = '\0';
    }
    read_numbers(CGROUP_ROOT "/cpu", "cpu.cfs_quota_us", quota);
    read_numbers(CGROUP_ROOT "/cpu", "cpu.cfs_period_us", period);
    return limit_by_quota(cores, quota[0], period[0]);
}

static long usable_cores(void)
{
    cpu_set_t set;
    bool known = sched_getaffinity(0, sizeof set, &set) == 0;
    return limit_by_cgroups(known ? CPU_COUNT(&set) : sysconf(_SC_NPROCESSORS_ONLN));
}

#else
static long usable_cores(void)
{
    return sysconf(_SC_NPROCESSORS_ONLN);
}
#endif

int ak_default_threads(void)
{
    long cores = usable_cores();
    if (cores < 1)
        return 1;
    return cores > AK_POOL_MAX_THREADS ? AK_POOL_MAX_THREADS : (int)cores;
}
