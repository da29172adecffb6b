/* anekit export */
#include "fetch.h"

#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

static volatile sig_atomic_t is_interrupted;

static void on_signal(int number)
{
    is_interrupted = number;
}

static bool goes_on(void *context, const char *step, uint64_t done, uint64_t total)
{
    (void)context, (void)step, (void)done, (void)total;
    return !is_interrupted;
}

/* The last part of a path or a hub name, if it is plain ASCII. */
static const char *short_name(cli_context *cli, const char *model)
{
    size_t end = strlen(model);
    while (end > 0 && model[end - 1] == '/')
        end--;
    size_t begin = end;
    for (; begin > 0 && model[begin - 1] != '/'; begin--)
        if (model[begin - 1] & 0x80)
            return NULL;
    return begin < end && model[begin] != '.'
               ? cli_format(cli, "%.*s", (int)(end - begin), model + begin)
               : NULL;
}

static int run_export(cli_context *cli)
{
    const char *model = cli_value(cli, "model"), *path = cli_value(cli, "output"), *folder;
    const char *type = cli_has(cli, "type") ? cli_value(cli, "type") : "f16";
    if (!model || !path)
        return cli_usage(cli, "'export' needs --model and -o FILE.gguf");
    if (strcasecmp(type, "f16") != 0 && strcasecmp(type, "q8_0") != 0)
        return cli_usage(cli, "--type takes f16 or q8_0, not '%s'", type);
    if (strlen(path) < 5 || strcasecmp(path + strlen(path) - 5, ".gguf") != 0)
        return cli_usage(cli, "the output's name must end in .gguf");
    anekit_gguf_options options = {sizeof options, type, .name = short_name(cli, model),
                                   .overwrite = cli_has(cli, "force"), .progress = goes_on};
    CLI_TRY(cli_fetch(cli, model, ANEKIT_HUB_MODEL, &folder));
    if (cli_has(cli, "adapter"))
        CLI_TRY(cli_fetch(cli, cli_value(cli, "adapter"), ANEKIT_HUB_ADAPTER, &options.adapter));
    /* So that Ctrl-C leaves no part of the file behind. */
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    anekit_status status = anekit_gguf_export(folder, path, &options, cli->diags);
    CLI_TRY(status == ANEKIT_ERROR_CANCELLED ? CLI_SIGNALLED + is_interrupted : cli_status(status));
    struct stat info = {0};
    (void)stat(path, &info);
    if (cli->json)
        return cli_print_json(cli, json_pack("{so sI}", "output", cli_json_string(path),
                                             "size_bytes", (json_int_t)info.st_size));
    printf("wrote %s (%.1f MB)\n", path, (double)info.st_size / 1e6);
    return CLI_OK;
}

static const cli_flag flags[] = {
    {"model", "M", "a Hugging Face folder or a hub name"},
    {"output", "FILE", "the .gguf file to write", 'o'},
    {"adapter", "DIR", "a PEFT LoRA adapter to merge into the weights"},
    {"type", "TYPE", "how matrices are stored: f16 (default) or q8_0"},
    {"force", NULL, "replace what is at FILE"},
    {0},
};

const cli_command cli_export_command = {
    .name = "export",
    .operands = "",
    .summary = "Write a language model as GGUF, for llama.cpp and Ollama",
    .example = "anekit export --model tuned -o tuned.gguf --type q8_0",
    .flags = {flags},
    .run = run_export,
};
