/* Running a step in a new process. It is a new image, not a fork, since Objective-C and Apple's
 * frameworks do not survive one. */
#include "child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
extern char **environ;
#endif

enum {
    MESSAGE_BYTES = 1 << 20,
    LOG_BYTES = 16384,
    FIRST_PRIVATE_DESCRIPTOR = 10, /* above any that the child's are copied to */
    POLL_MS = 100,
    DYING_MS = 2000, /* a process that is stuck in a driver may outlive SIGKILL */
};

typedef struct stream {
    int ends[2];
    char *text;
    size_t length, capacity;
    bool has_lost_start;
} stream;

bool cli_find_executable(char path[PATH_MAX])
{
#ifdef __APPLE__
    uint32_t size_bytes = PATH_MAX;
    errno = ENAMETOOLONG;
    return _NSGetExecutablePath(path, &size_bytes) == 0;
#else
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    return length > 0;
#endif
}

static void close_end(stream *s, int end)
{
    if (s->ends[end] >= 0)
        close(s->ends[end]);
    s->ends[end] = -1;
}

static bool open_stream(stream *s)
{
    int ends[2];
    if (pipe(ends) != 0)
        return false;
    for (int i = 0; i < 2; i++) {
        s->ends[i] = fcntl(ends[i], F_DUPFD_CLOEXEC, FIRST_PRIVATE_DESCRIPTOR);
        close(ends[i]);
    }
    return s->ends[0] >= 0 && s->ends[1] >= 0 && fcntl(s->ends[0], F_SETFL, O_NONBLOCK) == 0;
}

static void drop_start(stream *s, size_t length)
{
    s->length -= length;
    memmove(s->text, s->text + length, s->length + 1);
}

/* Whether there was anything to read. A full stream loses its older half. */
static bool read_some(stream *s)
{
    if (s->ends[0] < 0)
        return false;
    if (s->length == s->capacity) {
        drop_start(s, s->capacity / 2);
        s->has_lost_start = true;
    }
    ssize_t count = read(s->ends[0], s->text + s->length, s->capacity - s->length);
    if (count == 0)
        close_end(s, 0);
    s->length += count > 0 ? (size_t)count : 0;
    s->text[s->length] = '\0';
    return count > 0;
}

static bool deliver(stream *messages, const cli_child *child)
{
    bool has_delivered = false;
    for (const char *end; (end = memchr(messages->text, '\n', messages->length));) {
        size_t length = (size_t)(end - messages->text);
        json_t *message = json_loadb(messages->text, length, 0, NULL);
        if (message)
            child->on_message(child->context, message);
        json_decref(message);
        drop_start(messages, length + 1);
        has_delivered = true;
    }
    return has_delivered;
}

static int start(const char **arguments, const stream *messages, const stream *log, pid_t *pid)
{
    char path[PATH_MAX];
    posix_spawn_file_actions_t actions;
    if (!cli_find_executable(path))
        return errno;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    const int copies[][2] = {{log->ends[1], STDOUT_FILENO},
                             {log->ends[1], STDERR_FILENO},
                             {messages->ends[1], CLI_CHILD_CHANNEL}};
    for (size_t i = 0; i < CLI_COUNT(copies) && !error; i++)
        error = posix_spawn_file_actions_adddup2(&actions, copies[i][0], copies[i][1]);
    if (!error)
        error = posix_spawn(pid, path, &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static const char *describe_end(cli_context *cli, int status)
{
    if (WIFSIGNALED(status))
        return cli_format(cli, "crashed with signal %d (%s)", WTERMSIG(status),
                          strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) ? cli_format(cli, "ended with exit code %d", WEXITSTATUS(status))
                               : NULL;
}

static void watch(cli_context *cli, pid_t pid, stream *messages, stream *log, cli_child *child)
{
    double patience_ms = child->step_seconds * 1000, deadline_ms = cli_now_ms() + patience_ms;
    int status = 0;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        struct pollfd waits[] = {{messages->ends[0], POLLIN}, {log->ends[0], POLLIN}};
        poll(waits, CLI_COUNT(waits), messages->ends[0] < 0 ? 1 : POLL_MS);
        read_some(log);
        if (read_some(messages) && deliver(messages, child) && !child->mishap)
            deadline_ms = cli_now_ms() + patience_ms;
        if (cli_now_ms() < deadline_ms)
            continue;
        if (child->mishap)
            return;
        child->mishap = cli_format(cli, "timed out after %g s", child->step_seconds);
        kill(pid, SIGKILL);
        deadline_ms = cli_now_ms() + DYING_MS;
    }
    while (read_some(messages))
        deliver(messages, child);
    while (read_some(log))
        continue;
    if (!child->mishap)
        child->mishap = describe_end(cli, status);
}

void cli_run_child(cli_context *cli, const char **arguments, cli_child *child)
{
    stream messages = {{-1, -1}, cli_alloc(cli, MESSAGE_BYTES + 1, 1), 0, MESSAGE_BYTES};
    stream log = {{-1, -1}, cli_alloc(cli, LOG_BYTES + 1, 1), 0, LOG_BYTES};
    pid_t pid = 0;
    /* If it is inherited as ignored, no child can be waited for. */
    (void)signal(SIGCHLD, SIG_DFL);
    int error = open_stream(&messages) && open_stream(&log)
                    ? start(arguments, &messages, &log, &pid)
                    : errno;
    close_end(&messages, 1);
    close_end(&log, 1);
    child->mishap = NULL;
    if (error || pid <= 0)
        child->mishap = cli_format(cli, "could not start its process: %s", strerror(error));
    else
        watch(cli, pid, &messages, &log, child);
    close_end(&messages, 0);
    close_end(&log, 0);
    /* Half of a path could not be recognized as one. */
    child->log = log.text + (log.has_lost_start ? strcspn(log.text, "\n") : 0);
}

void cli_tell_parent(json_t *message)
{
    if (!message || json_dumpfd(message, CLI_CHILD_CHANNEL, JSON_COMPACT) != 0 ||
        write(CLI_CHILD_CHANNEL, "\n", 1) != 1)
        _Exit(CLI_FAILED);
    json_decref(message);
}
