/* anekit trace. Starts a program with the tracer inserted, and follows the tracer's log. */
#include "child.h"
#include "files.h"
#include "trace_report.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
extern char **environ;
#define TRACER "libanekit_trace.dylib"
#define INSERT_VARIABLE "DYLD_INSERT_LIBRARIES"
#define SEPARATORS ":"
#else
#define TRACER "libanekit_trace.so"
#define INSERT_VARIABLE "LD_PRELOAD"
#define SEPARATORS ": "
#endif

enum {
    POLL_NS = 20000000,
    LINES_PER_TURN = 4096,
    EXIT_NOT_RUNNABLE = 126, /* these three as in a shell */
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNALLED = 128,
};

typedef struct session {
    trace_report report;
    FILE *log;
    char *log_path, *line;
    size_t line_capacity;
    const char *output;
    cli_draft *draft; /* what becomes the output, or NULL */
} session;

static volatile sig_atomic_t signal_to_pass_on;

static void close_session(void *object)
{
    session *s = object;
    if (s->log) {
        fclose(s->log);
        unlink(s->log_path);
    }
    if (s->report.out && !s->draft)
        fclose(s->report.out);
    free(s->line);
}

static int set_variable(cli_context *cli, const char *name, const char *value)
{
    return setenv(name, value, true) == 0 ? CLI_OK : cli_fail(cli, "out of memory");
}

/* The program may change its working folder. */
static int set_path_variable(cli_context *cli, const char *name, const char *path)
{
    char absolute[PATH_MAX];
    if (!realpath(path, absolute))
        return cli_fail(cli, "%s: %s", path, strerror(errno));
    return set_variable(cli, name, absolute);
}

static int insert_tracer(cli_context *cli)
{
    char link[PATH_MAX], self[PATH_MAX], tracer[PATH_MAX];
    if (!cli_find_executable(link) || !realpath(link, self))
        return cli_fail(cli, "cannot find anekit's own file: %s", strerror(errno));
    *strrchr(self, '/') = '\0';
    if (!realpath(cli_format(cli, "%s/" TRACER, self), tracer) &&
        !realpath(cli_format(cli, "%s/../lib/" TRACER, self), tracer))
        return cli_fail(cli, TRACER " is neither in %s nor in %s/../lib", self, self);
    if (strpbrk(tracer, SEPARATORS))
        return cli_fail(cli, "%s: " INSERT_VARIABLE " cannot name a path with any of '%s'", tracer,
                        SEPARATORS);
    const char *others = getenv(INSERT_VARIABLE);
    return set_variable(cli, INSERT_VARIABLE,
                        others && *others ? cli_format(cli, "%s:%s", others, tracer) : tracer);
}

static int prepare_mil_folder(cli_context *cli)
{
    const char *folder = cli_value(cli, "save-mil");
    unsetenv(ANEKIT_TRACE_MIL_VARIABLE);
    if (!folder)
        return CLI_OK;
    if (!*folder)
        return cli_usage(cli, "--save-mil needs a folder");
    CLI_TRY(cli_make_folder(cli, folder));
    if (access(folder, W_OK) != 0)
        return cli_fail(cli, "%s: cannot write to this folder: %s", folder, strerror(errno));
    return set_path_variable(cli, ANEKIT_TRACE_MIL_VARIABLE, folder);
}

/* Takes the descriptor, which may be -1, and hides it from the program. */
static FILE *private_stream(int descriptor, const char *mode)
{
    return descriptor >= 0 && fcntl(descriptor, F_SETFD, FD_CLOEXEC) == 0 ? fdopen(descriptor, mode)
                                                                          : NULL;
}

static int open_log(cli_context *cli, session *s)
{
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";
    s->log_path = cli_format(cli, "%s/anekit-trace-XXXXXX", folder);
    s->log = private_stream(mkstemp(s->log_path), "r");
    if (!s->log)
        return cli_fail(cli, "%s: cannot create the tracer's log: %s", folder, strerror(errno));
    return set_path_variable(cli, ANEKIT_TRACE_LOG_VARIABLE, s->log_path);
}

/* A plain file is replaced only by a whole trace. */
static int open_output(cli_context *cli, session *s)
{
    struct stat existing;
    if (!s->output) {
        s->report.out = private_stream(dup(cli->json ? STDOUT_FILENO : STDERR_FILENO), "w");
    } else if (lstat(s->output, &existing) == 0 && !S_ISREG(existing.st_mode)) {
        s->report.out = private_stream(open(s->output, O_WRONLY | O_TRUNC), "w");
    } else {
        errno = cli_draft_open(cli, s->output, &s->draft);
        s->report.out = s->draft->stream;
    }
    if (!s->report.out)
        return cli_fail(cli, "%s: cannot be written: %s", s->output ? s->output : "the trace",
                        strerror(errno));
    return CLI_OK;
}

static int close_output(cli_context *cli, session *s)
{
    int error = ferror(s->report.out) ? EIO : 0;
    if (s->draft)
        error = cli_draft_publish(s->draft);
    else if (fclose(s->report.out) != 0)
        error = errno;
    s->report.out = NULL;
    if (error)
        return cli_fail(cli, "%s: cannot be written: %s", s->output ? s->output : "the trace",
                        strerror(error));
    return CLI_OK;
}

/* The terminal sends its own signals to the program too. */
static void on_signal(int number)
{
    if (number == SIGTERM || number == SIGHUP)
        signal_to_pass_on = number;
}

/* We outlive the program, to finish its trace. It does not inherit a handler. */
static void catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGPIPE, SIGCHLD};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, before;
    for (size_t i = 0; i < CLI_COUNT(numbers); i++) {
        sigaction(numbers[i], NULL, &before);
        if (before.sa_handler != SIG_IGN || numbers[i] == SIGCHLD)
            sigaction(numbers[i], &action, NULL);
    }
}

static int start_program(cli_context *cli, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (!error) {
        /* With --json, standard output holds nothing else. */
        if (cli->json)
            error = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
        if (!error)
            error = posix_spawnp(pid, cli->operands[0], &actions, NULL,
                                 (char *const *)cli->operands, environ);
        posix_spawn_file_actions_destroy(&actions);
    }
    if (!error)
        return CLI_OK;
    cli_message(cli, CLI_FAILED, "cannot run '%s': %s", cli->operands[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE;
}

/* Whether there may be more. A line that is still being written waits for the next turn. */
static bool read_log(session *s)
{
    int count = 0;
    clearerr(s->log);
    for (ssize_t length;
         count < LINES_PER_TURN && (length = getline(&s->line, &s->line_capacity, s->log)) > 0;
         count++) {
        if (s->line[length - 1] != '\n') {
            fseeko(s->log, -length, SEEK_CUR);
            break;
        }
        trace_report_add(&s->report, s->line, (size_t)length);
    }
    fflush(s->report.out);
    return count == LINES_PER_TURN;
}

/* Returns the program's wait status. */
static int follow(session *s, pid_t pid)
{
    int status = 0;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        int number = signal_to_pass_on;
        if (number) {
            signal_to_pass_on = 0;
            kill(pid, number);
        }
        if (!read_log(s))
            nanosleep(&(struct timespec){0, POLL_NS}, NULL);
    }
    /* A descendant that lives on can no longer open the log, so the reading comes to an end. */
    unlink(s->log_path);
    while (read_log(s))
        continue;
    return status;
}

static void print_notes(cli_context *cli, const session *s, int status)
{
    const trace_report *report = &s->report;
    const json_t *faults = json_object_get(report->summary, "faults");
    for (size_t i = 0; i < json_array_size(faults); i++)
        cli_note(cli, "the trace may be incomplete: %s",
                 json_string_value(json_array_get(faults, i)));
    if (WIFSIGNALED(status))
        cli_note(cli, "'%s' was ended by signal %d (%s)", cli->operands[0], WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    if (report->process_count > 0 && report->call_count == 0)
        cli_note(cli, "the tracer was loaded, but saw no compile, load or evaluate call");
    else if (s->output && report->call_count > 0)
        cli_note(cli, "wrote %zu calls to %s%s", report->call_count, s->output,
                 report->is_perfetto ? ", which ui.perfetto.dev opens" : "");
    const json_t *saved = json_object_get(report->summary, "saved");
    if (json_array_size(saved) > 0)
        cli_note(cli, "kept %zu MIL program%s; try: anekit check %s", json_array_size(saved),
                 json_array_size(saved) == 1 ? "" : "s",
                 json_string_value(json_array_get(saved, 0)));
    else if (cli_has(cli, "save-mil") && report->call_count > 0)
        cli_note(cli, "no MIL text passed through these calls");
}

static int conclude(cli_context *cli, session *s, int status)
{
    int code = WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
    json_object_set_new(s->report.summary, "exit_code", json_integer(code));
    trace_report_end(&s->report);
    cli->has_printed_json = cli->json && !s->output;
    int own_code = close_output(cli, s);
    if (cli->json && !cli->has_printed_json)
        own_code = cli_print_json(cli, json_incref(s->report.summary));
    print_notes(cli, s, status);
    if (s->report.process_count == 0)
        own_code = cli_fail(
            cli,
            "the tracer never reported in, so nothing was traced: the system did not load it into "
            "'%s'. macOS refuses it for programs that System Integrity Protection covers (among "
            "them /bin/sh, /usr/bin/env and all that they start) and for those signed with the "
            "hardened runtime; run your own build of the program directly",
            cli->operands[0]);
    return code ? code : own_code;
}

static int choose_format(cli_context *cli, session *s)
{
    const char *format = cli_value(cli, "format");
    const char *ending = s->output ? strrchr(s->output, '.') : NULL;
    bool is_json = s->output ? ending && strcasecmp(ending, ".json") == 0 : cli->json;
    s->report.is_perfetto = format ? strcasecmp(format, "perfetto") == 0 : is_json;
    if (format && !s->report.is_perfetto && strcasecmp(format, "text") != 0)
        return cli_usage(cli, "--format is '%s', but must be text or perfetto", format);
    if (!s->output && s->report.is_perfetto != cli->json)
        return cli_usage(cli, "--format %s needs --output%s", format,
                         cli->json ? " when there is --json" : " or --json");
    return CLI_OK;
}

static int run_trace(cli_context *cli)
{
    session *s = cli_alloc(cli, 1, sizeof *s);
    s->output = cli_value(cli, "output");
    CLI_TRY(choose_format(cli, s));
    CLI_TRY(probe_origin(cli, &s->report.summary));
    CLI_TRY(insert_tracer(cli));
    CLI_TRY(prepare_mil_folder(cli));
    catch_signals();
    int code = open_log(cli, s);
    if (code == CLI_OK)
        code = open_output(cli, s);
    /* After the paths that it needs, since the last to be deferred is released first. */
    cli_defer(cli, close_session, s);
    CLI_TRY(code);
    pid_t pid = 0;
    s->report.began_ms = cli_now_ms();
    CLI_TRY(start_program(cli, &pid));
    trace_report_begin(cli, &s->report);
    return conclude(cli, s, follow(s, pid));
}

static const cli_flag trace_flags[] = {
    {"output", "FILE", "write the trace there, not to standard error", 'o'},
    {"format", "text|perfetto", "perfetto is the default for a FILE that ends in .json"},
    {"save-mil", "DIR", "keep each MIL program that passes through, with its weights"},
    {0},
};

const cli_command cli_trace_command = {
    .name = "trace",
    .operands = "-- COMMAND [ARGUMENT...]",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .summary = "Log what a program of yours compiles, loads and evaluates on the ANE",
    .example = "anekit trace -o trace.json --save-mil programs -- ./my_app --steps 3",
    .flags = {trace_flags},
    .run = run_trace,
};
