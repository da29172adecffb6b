/* Parsing the command line, and --help. */
#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const cli_flag common_flags[] = {
    {"json", NULL, "print JSON for scripts"},
    {"help", NULL, "show this text", 'h'},
    {0},
};

const cli_flag *cli_flag_at(const cli_command *command, size_t index)
{
    for (size_t group = 0; group <= CLI_COUNT(command->flags); group++) {
        const cli_flag *flag =
            group < CLI_COUNT(command->flags) ? command->flags[group] : common_flags;
        for (; flag && flag->name; flag++)
            if (index-- == 0)
                return flag;
    }
    return NULL;
}

static const cli_flag *find_flag(const cli_command *command, const char *word, size_t length)
{
    const cli_flag *flag;
    for (size_t i = 0; (flag = cli_flag_at(command, i)); i++) {
        bool is_long = word[1] == '-' && strlen(flag->name) == length - 2 &&
                       strncmp(word + 2, flag->name, length - 2) == 0;
        if (is_long || (length == 2 && flag->letter == word[1]))
            return flag;
    }
    return NULL;
}

static int parse_flag(cli_context *cli, int argc, char **argv, int *at)
{
    const char *word = argv[*at];
    size_t length = strcspn(word, "=");
    const cli_flag *flag = length >= 2 ? find_flag(cli->command, word, length) : NULL;
    if (!flag)
        return cli_usage(cli, "'%s' has no option %.*s", cli->command->name, (int)length, word);
    const char *value = word[length] ? word + length + 1 : NULL;
    if (value && !flag->value)
        return cli_usage(cli, "--%s takes no value", flag->name);
    if (!value && flag->value && *at + 1 == argc)
        return cli_usage(cli, "--%s needs a value: %s", flag->name, flag->value);
    if (!value)
        value = flag->value ? argv[++*at] : "";
    cli->settings[cli->setting_count++] = (struct cli_setting){flag, value};
    return CLI_OK;
}

int cli_parse(cli_context *cli, int argc, char **argv)
{
    const cli_command *command = cli->command;
    cli->operands = cli_alloc(cli, (size_t)argc + 1, sizeof *cli->operands);
    cli->settings = cli_alloc(cli, (size_t)argc, sizeof *cli->settings);
    /* Known first, so that a wrong option is reported as JSON too. */
    for (int at = 0; at < argc && strcmp(argv[at], "--") != 0; at++)
        cli->json |= strcmp(argv[at], "--json") == 0;
    bool flags_ended = false;
    for (int at = 0; at < argc; at++) {
        if (flags_ended || argv[at][0] != '-' || argv[at][1] == '\0')
            cli->operands[cli->operand_count++] = argv[at];
        else if (strcmp(argv[at], "--") == 0)
            flags_ended = true;
        else
            CLI_TRY(parse_flag(cli, argc, argv, &at));
    }
    cli->json = cli_has(cli, "json");
    if (cli_has(cli, "help"))
        return CLI_OK;
    if (cli->operand_count < command->least_operands)
        return cli_usage(cli, "'%s' needs %s", command->name, command->operands);
    if (cli->operand_count > command->most_operands)
        return cli_usage(cli, "'%s' does not expect '%s'", command->name,
                         cli->operands[command->most_operands]);
    return CLI_OK;
}

const char *cli_usage_line(cli_context *cli, const cli_command *command)
{
    /* Nothing after "--" is an option of ours. */
    if (strncmp(command->operands, "-- ", 3) == 0)
        return cli_format(cli, "anekit %s [OPTIONS] %s", command->name, command->operands);
    return cli_format(cli, "anekit %s %s%s[OPTIONS]", command->name, command->operands,
                      *command->operands ? " " : "");
}

void cli_print_help(cli_context *cli)
{
    const cli_command *command = cli->command;
    printf("%s\n\nUsage: %s\n\nOptions:\n", command->summary, cli_usage_line(cli, command));
    const cli_flag *flag;
    for (size_t i = 0; (flag = cli_flag_at(command, i)); i++) {
        int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("  ");
        width += printf("--%s %s", flag->name, flag->value ? flag->value : "");
        printf("%*s %s\n", width < 28 ? 28 - width : 0, "", flag->help);
    }
    printf("\nExample:\n  %s\n", command->example);
}

const char *cli_value_at(const cli_context *cli, const char *flag, size_t index)
{
    for (size_t i = 0; i < cli->setting_count; i++)
        if (strcmp(cli->settings[i].flag->name, flag) == 0 && index-- == 0)
            return cli->settings[i].value;
    return NULL;
}

size_t cli_value_count(const cli_context *cli, const char *flag)
{
    size_t count = 0;
    for (size_t i = 0; i < cli->setting_count; i++)
        count += strcmp(cli->settings[i].flag->name, flag) == 0;
    return count;
}

bool cli_has(const cli_context *cli, const char *flag)
{
    return cli_value_count(cli, flag) > 0;
}

const char *cli_value(const cli_context *cli, const char *flag)
{
    size_t count = cli_value_count(cli, flag);
    return count ? cli_value_at(cli, flag, count - 1) : NULL;
}

int cli_integer(cli_context *cli, const char *flag, uint64_t least, uint64_t most, uint64_t *out)
{
    const char *text = cli_value(cli, flag);
    if (!text)
        return CLI_OK;
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno || value < least || value > most)
        return cli_usage(cli,
                         "--%s is '%s', but must be a whole number from %" PRIu64 " to %" PRIu64,
                         flag, text, least, most);
    *out = value;
    return CLI_OK;
}

int cli_number(cli_context *cli, const char *flag, double least, double most, double *out)
{
    const char *text = cli_value(cli, flag);
    if (!text)
        return CLI_OK;
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= least && value <= most))
        return cli_usage(cli, "--%s is '%s', but must be a number from %g to %g", flag, text, least,
                         most);
    *out = value;
    return CLI_OK;
}
