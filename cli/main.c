#include "cli.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

const cli_command *const cli_commands[] = {
#define CLI_COMMAND(name) &cli_##name##_command,
#include "commands.inc"
#undef CLI_COMMAND
    NULL,
};

static void print_overview(FILE *stream)
{
    fputs("anekit: " CLI_PURPOSE ".\n\n"
          "Usage: anekit COMMAND [OPTIONS]\n\nCommands:\n",
          stream);
    for (size_t i = 0; cli_commands[i]; i++)
        fprintf(stream, "  %-11s %s\n", cli_commands[i]->name, cli_commands[i]->summary);
    fprintf(stream, "\nExample:\n  %s\n\n'anekit COMMAND --help' lists a command's options.\n",
            cli_run_command.example);
}

static const cli_command *find_command(const char *name)
{
    for (size_t i = 0; cli_commands[i]; i++)
        if (strcmp(cli_commands[i]->name, name) == 0)
            return cli_commands[i];
    return NULL;
}

static int dispatch(cli_context *cli, int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return CLI_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "--version") == 0 || strcmp(word, "version") == 0) {
        printf("anekit %s\n", anekit_version());
        return CLI_OK;
    }
    bool wants_help =
        strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
    if (wants_help && argc == 2) {
        print_overview(stdout);
        return CLI_OK;
    }
    word = wants_help ? argv[2] : word;
    cli->command = find_command(word);
    if (!cli->command && strcmp(word, "numpy") == 0)
        return cli_usage(cli, "'numpy' comes with the Python package; install that with pip");
    if (!cli->command)
        return cli_usage(cli, "there is no command '%s'", word);
    if (!wants_help)
        CLI_TRY(cli_parse(cli, argc - 2, argv + 2));
    if (wants_help || cli_has(cli, "help")) {
        cli_print_help(cli);
        return CLI_OK;
    }
    return cli->command->run(cli);
}

int main(int argc, char **argv)
{
    /* A write past the limit on file size then fails like any other, and its draft is removed. */
    (void)signal(SIGXFSZ, SIG_IGN);
    cli_context cli = {.diags = anekit_diags_create()};
    int code = dispatch(&cli, argc, argv);
    cli_flush_diags(&cli);
    if (fflush(stdout) != 0 || ferror(stdout))
        code = cli_fail(&cli, "cannot write to standard output: %s", strerror(errno));
    cli_release(&cli);
    anekit_diags_destroy(cli.diags);
    return code;
}
