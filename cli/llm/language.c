#include "language.h"

#include "fetch.h"

#include <inttypes.h>
#include <strings.h>
#include <unistd.h>

const cli_flag cli_language_flags[] = {
    {"model", "M", "a Hugging Face folder, or a name on the hub"},
    {"adapter", "DIR", "a PEFT LoRA adapter to apply"},
    {"weights", "TYPE", "fp16 or int8 (default: as stored, and fp16 on a chip)"},
    {"fp16-cache", NULL, "keep keys and values in fp16 on cpu, not fp32"},
    {"chunk", "N", "the most tokens in one pass over a text (default: 128)"},
    {0},
};

CLI_RELEASER(release_tokenizer, anekit_tokenizer_destroy)
CLI_RELEASER(release_llm, anekit_llm_destroy)

static bool show_progress(void *context, const char *step, uint64_t done, uint64_t total)
{
    cli_language *model = context;
    model->shows_progress = isatty(STDERR_FILENO);
    if (model->shows_progress)
        (void)fprintf(stderr, "\r%s: %" PRIu64 " of %" PRIu64 "\033[K", step, done, total);
    return !cli_reply_is_interrupted();
}

void cli_language_quiet(cli_language *model)
{
    if (model->shows_progress)
        (void)fputs("\r\033[K", stderr);
    model->shows_progress = false;
}

int cli_language_sizes(cli_context *cli, anekit_llm_options *options)
{
    uint64_t context = 0, chunk = 0;
    CLI_TRY(cli_integer(cli, "context", 1, INT32_MAX, &context));
    CLI_TRY(cli_integer(cli, "chunk", 1, 4096, &chunk));
    const char *weights = cli_value(cli, "weights");
    if (weights && strcasecmp(weights, "fp16") != 0 && strcasecmp(weights, "int8") != 0)
        return cli_usage(cli, "--weights takes fp16 or int8, not '%s'", weights);
    *options = (anekit_llm_options){sizeof *options, context, chunk, weights};
    return CLI_OK;
}

int cli_language_find(cli_context *cli, bool needs_tokenizer, cli_language **out)
{
    if (!cli_has(cli, "model"))
        return cli_usage(cli, "'%s' needs --model", cli->command->name);
    cli_language *model = *out = cli_alloc(cli, 1, sizeof *model);
    model->cli = cli;
    anekit_llm_options *options = &model->options;
    CLI_TRY(cli_language_sizes(cli, options));
    options->fp16_cache = cli_has(cli, "fp16-cache");
    options->progress = show_progress;
    options->progress_context = model;
    CLI_TRY(cli_open_device(cli, NULL, &model->device));
    if (cli_has(cli, "prefill-device"))
        CLI_TRY(cli_open_device(cli, cli_value(cli, "prefill-device"), &options->prefill_device));
    model->prefill_device = options->prefill_device ? options->prefill_device : model->device;

    CLI_TRY(cli_fetch(cli, cli_value(cli, "model"), ANEKIT_HUB_MODEL, &model->folder));
    if (cli_has(cli, "adapter"))
        CLI_TRY(cli_fetch(cli, cli_value(cli, "adapter"), ANEKIT_HUB_ADAPTER, &options->adapter));
    if (access(cli_format(cli, "%s/tokenizer.json", model->folder), F_OK) != 0) {
        if (!needs_tokenizer)
            return CLI_OK;
        /* A model of another kind often has none either, and that is the better message. */
        CLI_TRY(cli_language_open(model));
    }
    CLI_TRY(cli_status(anekit_tokenizer_load(model->folder, &model->tokenizer, cli->diags)));
    cli_defer(cli, release_tokenizer, model->tokenizer);
    return CLI_OK;
}

int cli_language_open(cli_language *model)
{
    cli_context *cli = model->cli;
    anekit_status status =
        anekit_llm_open(model->device, model->folder, &model->options, &model->llm, cli->diags);
    cli_language_quiet(model);
    CLI_TRY(cli_status(status));
    cli_defer(cli, release_llm, model->llm);
    size_t known = anekit_llm_describe(model->llm)->vocabulary;
    if (anekit_tokenizer_size(model->tokenizer) > known)
        cli_note(
            cli,
            "the tokenizer has %zu tokens, but the model only %zu, so some texts will be refused",
            anekit_tokenizer_size(model->tokenizer), known);
    cli_flush_diags(cli);
    return CLI_OK;
}
