/* `anekit reference`: the commands' own tables as a manual, JSON or shell completions. */
#include "cli.h"

#include <string.h>
#include <strings.h>

#define EACH_COMMAND(command)                                                                      \
    for (const cli_command *const *at = cli_commands, *(command); ((command) = *at); at++)

static const char exit_codes[] = "0 on success, 1 if the input was refused or the work failed, 2 "
                                 "for wrong usage, and 3 if this machine has no such device.";

/* Writes `before` ahead of each character that is in `special`. */
static void print_escaped(const char *text, const char *special, const char *before)
{
    for (; *text; text++)
        printf("%s%c", strchr(special, *text) ? before : "", *text);
}

static void print_roff(const char *text)
{
    fputs("\\&", stdout);
    for (; *text; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\\' ? "\\e"
                             : *text == '\'' ? "\\(aq"
                                             : NULL;
        escape ? fputs(escape, stdout) : putchar(*text);
    }
    putchar('\n');
}

static const char *flag_text(cli_context *cli, const cli_flag *flag)
{
    return cli_format(cli, "%s--%s%s%s", flag->letter ? cli_format(cli, "-%c, ", flag->letter) : "",
                      flag->name, flag->value ? " " : "", flag->value ? flag->value : "");
}

static bool is_common(const cli_flag *flag)
{
    return strcmp(flag->name, "json") == 0 || strcmp(flag->name, "help") == 0;
}

static int print_man(cli_context *cli)
{
    printf(".TH ANEKIT 1 \"\" \"anekit %s\"\n.nh\n.ad l\n.SH NAME\nanekit \\- " CLI_PURPOSE "\n"
           ".SH SYNOPSIS\n.B anekit\n.I COMMAND\n.RI [ OPTIONS ]\n.SH DESCRIPTION\n"
           "Every command takes\n.B \\-\\-help\nand\n.BR \\-\\-json ,\n"
           "with which standard output holds only JSON.\n.SH COMMANDS\n",
           anekit_version());
    const cli_flag *flag;
    EACH_COMMAND (command) {
        puts(".SS");
        print_roff(cli_usage_line(cli, command));
        print_roff(command->summary);
        for (size_t i = 0; (flag = cli_flag_at(command, i)) && !is_common(flag); i++) {
            puts(".TP\n.B");
            print_roff(flag_text(cli, flag));
            print_roff(flag->help);
        }
        puts(".PP\nExample:\n.RS");
        print_roff(command->example);
        puts(".RE");
    }
    printf(".SH EXIT STATUS\n%s\n", exit_codes);
    return CLI_OK;
}

static int print_markdown(cli_context *cli)
{
    printf("# Commands\n\n`anekit reference markdown` writes this page.\n\nEvery command takes "
           "`--help` and `--json`, with which standard output holds only JSON. Progress and\n"
           "messages go to standard error.\n\nThe exit code is %s\n",
           exit_codes);
    const cli_flag *flag;
    EACH_COMMAND (command) {
        printf("\n## %s\n\n`%s`\n\n%s\n", command->name, cli_usage_line(cli, command),
               command->summary);
        for (size_t i = 0; (flag = cli_flag_at(command, i)) && !is_common(flag); i++) {
            fputs(i == 0 ? "\n| Option | Meaning |\n|---|---|\n| `" : "| `", stdout);
            print_escaped(flag_text(cli, flag), "|", "\\");
            fputs("` | ", stdout);
            print_escaped(flag->help, "|<*", "\\");
            puts(" |");
        }
        printf("\nExample: `%s`\n", command->example);
    }
    return CLI_OK;
}

static int print_json(cli_context *cli)
{
    json_t *commands = json_array();
    const cli_flag *flag;
    EACH_COMMAND (command) {
        json_t *flags = json_array();
        for (size_t i = 0; (flag = cli_flag_at(command, i)); i++)
            cli_json_append(&flags,
                            json_pack("{ss ss? ss? ss}", "name", flag->name, "letter",
                                      flag->letter ? cli_format(cli, "%c", flag->letter) : NULL,
                                      "value", flag->value, "help", flag->help));
        cli_json_append(&commands, json_pack("{ss ss ss ss so}", "name", command->name, "operands",
                                             command->operands, "summary", command->summary,
                                             "example", command->example, "flags", flags));
    }
    return cli_print_json(cli, json_pack("{so}", "commands", commands));
}

/* The words that a flag's value can be, where there is a list of them; else "". */
static const char *choices(cli_context *cli, const cli_flag *flag)
{
    bool is_device = strstr(flag->name, "device") || strcmp(flag->name, "compare") == 0;
    is_device &= flag->value && !strstr(flag->value, ".json");
    if (is_device)
        return "auto ane cpu ref sim:m1 sim:m2 sim:m3 sim:m4 sim:m5";
    const char *words = "";
    if (flag->value && strncmp(flag->value, "CHIP", 4) == 0)
        for (size_t i = 0; anekit_chip_at(i); i++)
            words = cli_format(cli, "%s%s%s", words, i ? " " : "", anekit_chip_at(i)->name);
    return words;
}

static int print_bash(cli_context *cli)
{
    fputs("_anekit() {\n    local word=${COMP_WORDS[COMP_CWORD]} words=\n"
          "    case $COMP_CWORD,${COMP_WORDS[1]},${COMP_WORDS[COMP_CWORD - 1]},$word in\n"
          "    1,*) words='help",
          stdout);
    EACH_COMMAND (command)
        printf(" %s", command->name);
    puts("' ;;");
    const cli_flag *flag;
    EACH_COMMAND (command) {
        printf("    *,%s,*,-*) words='", command->name);
        for (size_t i = 0; (flag = cli_flag_at(command, i)); i++)
            printf("%s--%s", i ? " " : "", flag->name);
        puts("' ;;");
        for (size_t i = 0; (flag = cli_flag_at(command, i)); i++)
            if (*choices(cli, flag))
                printf("    *,%s,--%s,*) words='%s' ;;\n", command->name, flag->name,
                       choices(cli, flag));
    }
    puts("    esac\n    # Bash breaks words at a colon.\n"
         "    case ${COMP_LINE:0:COMP_POINT} in\n"
         "    *' sim:' | *' sim:m') words='m1 m2 m3 m4 m5' word=${word#:} ;;\n    esac\n"
         "    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\n"
         "complete -o default -F _anekit anekit");
    return CLI_OK;
}

static int print_zsh(cli_context *cli)
{
    puts("#compdef anekit\nif ((CURRENT == 2)); then\n    local -a names=(");
    EACH_COMMAND (command) {
        printf("        \"%s:", command->name);
        print_escaped(command->summary, "\"\\`$", "\\");
        puts("\"");
    }
    puts("    )\n    _describe command names\n    return\nfi\nshift words\n((CURRENT--))\n"
         "case $words[1] in");
    const cli_flag *flag;
    EACH_COMMAND (command) {
        printf("%s) _arguments \\\n", command->name);
        for (size_t i = 0; (flag = cli_flag_at(command, i)); i++) {
            printf("    \"*--%s%s[", flag->name, flag->value ? "=" : "");
            print_escaped(flag->help, "\"\\`$[]", "\\");
            const char *words = choices(cli, flag);
            printf("]%s\" \\\n", *words        ? cli_format(cli, ":value:(%s)", words)
                                 : flag->value ? ":value:_files"
                                               : "");
        }
        puts("    '*:file:_files' ;;");
    }
    puts("esac");
    return CLI_OK;
}

static int print_fish(cli_context *cli)
{
    const cli_flag *flag;
    EACH_COMMAND (command) {
        printf("complete -c anekit -n __fish_use_subcommand -f -a %s -d '", command->name);
        print_escaped(command->summary, "'\\", "\\");
        puts("'");
        for (size_t i = 0; (flag = cli_flag_at(command, i)); i++) {
            const char *words = choices(cli, flag);
            printf("complete -c anekit -n '__fish_seen_subcommand_from %s' -l %s%s -d '",
                   command->name, flag->name,
                   *words        ? cli_format(cli, " -x -a '%s'", words)
                   : flag->value ? " -r"
                                 : "");
            print_escaped(flag->help, "'\\", "\\");
            puts("'");
        }
    }
    return CLI_OK;
}

static int reference(cli_context *cli)
{
    static const struct {
        const char *name;
        int (*print)(cli_context *cli);
    } forms[] = {{"man", print_man},   {"markdown", print_markdown}, {"json", print_json},
                 {"bash", print_bash}, {"zsh", print_zsh},           {"fish", print_fish}};
    const char *form = cli->operand_count ? cli->operands[0] : cli->json ? "json" : "markdown";
    if (cli->json && strcasecmp(form, "json") != 0)
        return cli_usage(cli, "--json and the form '%s' exclude each other", form);
    for (size_t i = 0; i < CLI_COUNT(forms); i++)
        if (strcasecmp(form, forms[i].name) == 0)
            return forms[i].print(cli);
    return cli_usage(cli, "'%s' is none of markdown, man, json, bash, zsh and fish", form);
}

const cli_command cli_reference_command = {
    .name = "reference",
    .operands = "[markdown|man|json|bash|zsh|fish]",
    .most_operands = 1,
    .summary = "Print every command and option, as a manual or as shell completions.",
    .example = "anekit reference bash",
    .run = reference,
};
