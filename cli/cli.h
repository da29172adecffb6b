/* The frame that every command shares: flags, errors, memory and output. */
#ifndef ANEKIT_CLI_H
#define ANEKIT_CLI_H

#include <anekit/anekit.h>

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>

#define CLI_PURPOSE "run, check and train models for the Apple Neural Engine, on any machine"
#define CLI_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CLI_PRINTF(string, first) __attribute__((format(printf, string, first)))

enum {
    CLI_OK = 0,
    CLI_FAILED = 1,
    CLI_USAGE = 2,
    CLI_NO_DEVICE = 3,
    CLI_SIGNALLED = 128 /* plus the number of the signal that stopped the work */
};

/* Returns the exit code from the caller on failure. */
#define CLI_TRY(expression)                                                                        \
    do {                                                                                           \
        int cli_try_code = (expression);                                                           \
        if (cli_try_code != CLI_OK)                                                                \
            return cli_try_code;                                                                   \
    } while (0)

typedef struct cli_flag {
    const char *name;  /* without the dashes */
    const char *value; /* what --help calls its value; NULL for a switch */
    const char *help;
    char letter; /* of a short form, or 0 */
} cli_flag;

typedef struct cli_context cli_context;

typedef struct cli_command {
    const char *name;
    const char *operands; /* as in the usage line, such as "MODEL" */
    size_t least_operands, most_operands;
    const char *summary;
    const char *example;
    const cli_flag *flags[8]; /* groups, each ending with {0}; --json and --help are implied */
    int (*run)(cli_context *cli);
} cli_command;

struct cli_context {
    const cli_command *command;
    const char **operands;
    size_t operand_count;
    struct cli_setting {
        const cli_flag *flag;
        const char *value;
    } * settings;
    size_t setting_count;
    bool json, has_printed_json;
    anekit_diags *diags; /* shown on standard error when the command ends */
    struct cli_cleanup *cleanups;
};

#define CLI_COMMAND(name) extern const cli_command cli_##name##_command;
#include "commands.inc"
#undef CLI_COMMAND
/* Ends with NULL. */
extern const cli_command *const cli_commands[];

/* flags.c */
int cli_parse(cli_context *cli, int argc, char **argv);
/* The command's flags, then the common ones, then NULL. */
const cli_flag *cli_flag_at(const cli_command *command, size_t index);
const char *cli_usage_line(cli_context *cli, const cli_command *command);
void cli_print_help(cli_context *cli);
bool cli_has(const cli_context *cli, const char *flag);
/* The last value given, or NULL. */
const char *cli_value(const cli_context *cli, const char *flag);
/* Each value of a repeated flag, until NULL. */
const char *cli_value_at(const cli_context *cli, const char *flag, size_t index);
size_t cli_value_count(const cli_context *cli, const char *flag);
/* These leave *out alone when the flag is absent. */
int cli_integer(cli_context *cli, const char *flag, uint64_t least, uint64_t most, uint64_t *out);
int cli_number(cli_context *cli, const char *flag, double least, double most, double *out);

/* context.c. What a command takes is released when it ends, last first, so it may return at any
 * point. These end the process with a message when memory runs out. */
void *cli_alloc(cli_context *cli, size_t count, size_t size_bytes);
char *cli_format(cli_context *cli, const char *format, ...) CLI_PRINTF(2, 3);
char *cli_vformat(cli_context *cli, const char *format, va_list args) CLI_PRINTF(2, 0);
void cli_defer(cli_context *cli, void (*release)(void *object), void *object);
void cli_release(cli_context *cli);
/* Defines NAME(void *), which calls a typed destructor, for cli_defer. */
#define CLI_RELEASER(name, destroy)                                                                \
    static void name(void *object)                                                                 \
    {                                                                                              \
        destroy(object);                                                                           \
    }

/* The exit code for a library call that reported to cli->diags. */
int cli_status(anekit_status status);
/* Prints a message after the pending diagnostics. CLI_OK makes it a note. */
void cli_message(cli_context *cli, int code, const char *format, ...) CLI_PRINTF(3, 4);
#define cli_fail(cli, ...) (cli_message((cli), CLI_FAILED, __VA_ARGS__), CLI_FAILED)
#define cli_usage(cli, ...) (cli_message((cli), CLI_USAGE, __VA_ARGS__), CLI_USAGE)
#define cli_note(cli, ...) cli_message((cli), CLI_OK, __VA_ARGS__)
/* Prints and clears the diagnostics. */
void cli_flush_diags(cli_context *cli);

double cli_now_ms(void);
/* Sorts the samples. */
double cli_median(double *samples, size_t count);

/* output.c */
bool cli_colour(FILE *stream);
/* Blanks control characters in place, since names come from files. */
char *cli_printable(char *text);
/* Prints the value on standard output and drops it. NULL stands for a lack of memory. */
int cli_print_json(cli_context *cli, json_t *value);
/* Text that is not UTF-8, as a path may be, is repaired. NULL gives null. */
json_t *cli_json_string(const char *text);
/* Takes the item. After a failure *array is NULL, which json_pack refuses in turn. */
void cli_json_append(json_t **array, json_t *item);
/* null for what JSON cannot hold. */
json_t *cli_json_number(double value);
/* An unknown dimension is null. */
json_t *cli_json_shape(const anekit_type *type);
/* name, dtype and shape. */
json_t *cli_json_port(const char *name, const anekit_type *type);
/* Such as "1x3x?", or "scalar". */
const char *cli_shape_text(cli_context *cli, const anekit_type *type);

/* Aligned columns. `alignment` has an 'l' or an 'r' per column; the first row is the heading. */
typedef struct cli_table {
    cli_context *cli;
    const char *alignment;
    const char **cells;
    size_t count;
} cli_table;
void cli_cell(cli_table *table, const char *format, ...) CLI_PRINTF(2, 3);
/* One cell for each tab-separated part. */
void cli_cells(cli_table *table, const char *parts);
void cli_print_table(cli_table *table);

#endif
