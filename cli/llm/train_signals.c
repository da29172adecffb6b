#include "train.h"

#include <signal.h>
#include <stdatomic.h>

/* Wrappers such as timeout(1) deliver one signal twice. */
#define REPEAT_MS 500

static atomic_int caught;
static atomic_llong interrupted_ms;

static void on_signal(int number)
{
    atomic_store(&caught, number);
    if (number != SIGINT)
        return;
    long long now_ms = (long long)cli_now_ms(), first_ms = 0;
    if (!atomic_compare_exchange_strong(&interrupted_ms, &first_ms, now_ms) &&
        now_ms > first_ms + REPEAT_MS) {
        (void)signal(SIGINT, SIG_DFL);
        (void)raise(SIGINT);
    }
}

void train_catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, old;
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < CLI_COUNT(numbers); i++) {
        bool is_nohup =
            numbers[i] == SIGHUP && sigaction(SIGHUP, NULL, &old) == 0 && old.sa_handler == SIG_IGN;
        if (!is_nohup)
            sigaction(numbers[i], &action, NULL);
    }
    /* Ctrl-C also ends the reader of a pipe, and the run must still be saved. */
    (void)signal(SIGPIPE, SIG_IGN);
}

int train_signal(void)
{
    return atomic_load(&caught);
}
