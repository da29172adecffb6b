/* anekit perplexity */
#include "language.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum {
    DEFAULT_WINDOW = 512
};

static const cli_flag flags[] = {
    {"file", "FILE", "text, or token ids as .npy or uint16 .bin; - is standard input"},
    {"seq", "N",
     "the tokens that each window predicts (default: 512, or the model's limit if lower)"},
    {0},
};

CLI_RELEASER(release_array, anekit_array_destroy)

static bool ends_with(const char *path, const char *ending)
{
    size_t length = strlen(path);
    return length >= strlen(ending) && strcasecmp(path + length - strlen(ending), ending) == 0;
}

static int read_npy(cli_context *cli, const char *path, anekit_tokens *out)
{
    anekit_array *stored;
    CLI_TRY(cli_status(anekit_npy_load(path, &stored, cli->diags)));
    cli_defer(cli, release_array, stored);
    size_t count = anekit_type_count(&stored->type);
    anekit_array ids = {stored->type, cli_alloc(cli, count + 1, sizeof(int32_t))};
    ids.type.dtype = ANEKIT_INT32;
    if (anekit_array_copy(&ids, stored, cli->diags) != ANEKIT_OK)
        return cli_fail(cli, "%s does not hold token ids", path);
    *out = (anekit_tokens){ids.data, count};
    return CLI_OK;
}

static int read_bin(cli_context *cli, const char *path, anekit_tokens *out)
{
    cli_bytes file;
    CLI_TRY(cli_read_bytes(cli, path, &file));
    if (file.length % 2)
        return cli_fail(cli, "%s has an odd number of bytes, so it does not hold uint16 ids", path);
    int32_t *ids = cli_alloc(cli, file.length / 2 + 1, sizeof *ids);
    const unsigned char *bytes = (const unsigned char *)file.data;
    for (size_t i = 0; i < file.length / 2; i++)
        ids[i] = bytes[2 * i] | bytes[2 * i + 1] << 8;
    *out = (anekit_tokens){ids, file.length / 2};
    return CLI_OK;
}

/* The context is the window, which without --seq gives way to the model's limit. */
static int open_for_window(cli_language *model, uint64_t *window)
{
    cli_context *cli = model->cli;
    model->options.context = *window;
    model->options.scoring = 1;
    int code = cli_language_open(model);
    const anekit_diag *cause = anekit_diags_at(cli->diags, anekit_diags_count(cli->diags) - 1);
    if (code == CLI_OK || !cause || strcmp(cause->code, "context-too-long") != 0)
        return code;
    if (cli_has(cli, "seq"))
        return cli_fail(cli, "a window must fit the context; lower --seq");
    anekit_diags_clear(cli->diags);
    model->options.context = 0;
    CLI_TRY(cli_language_open(model));
    *window = anekit_llm_describe(model->llm)->context;
    return CLI_OK;
}

static int run_perplexity(cli_context *cli)
{
    const char *path = cli_value(cli, "file");
    if (!path)
        return cli_usage(cli, "'perplexity' needs --file");
    uint64_t window = DEFAULT_WINDOW;
    CLI_TRY(cli_integer(cli, "seq", 1, INT32_MAX, &window));
    bool is_npy = ends_with(path, ".npy"), is_text = !is_npy && !ends_with(path, ".bin");
    cli_bytes text = {0};
    anekit_tokens tokens = {0};
    CLI_TRY(is_text ? cli_read_text(cli, path, &text)
                    : (is_npy ? read_npy : read_bin)(cli, path, &tokens));
    cli_language *model;
    CLI_TRY(cli_language_find(cli, is_text, &model));
    if (is_text)
        CLI_TRY(cli_encode(model, path, text, false, &tokens));
    if (ends_with(path, ".jsonl") || ends_with(path, ".ndjson"))
        cli_note(cli,
                 "%s is scored as plain text, with its keys and quotes; train --eval-data scores "
                 "records",
                 path);
    CLI_TRY(open_for_window(model, &window));
    size_t windows = tokens.count && window ? (tokens.count - 1) / window : 0;
    if (windows == 0)
        return cli_fail(cli, "%s has %zu tokens, and one window needs %zu; see --seq", path,
                        tokens.count, (size_t)window + 1);

    double perplexity, start = cli_now_ms();
    anekit_status status = anekit_llm_perplexity(model->llm, tokens.ids, tokens.count, window,
                                                 &perplexity, cli->diags);
    cli_language_quiet(model);
    if (status != ANEKIT_OK)
        return cli_fail(cli, "cannot score %s", path);
    size_t count = windows * window;
    const char *device = anekit_device_name(model->device);
    if (cli->json)
        return cli_print_json(
            cli, json_pack("{ss so so sI sI so}", "device", device, "perplexity",
                           cli_json_number(perplexity), "loss", cli_json_number(log(perplexity)),
                           "tokens", (json_int_t)count, "windows", (json_int_t)windows, "tok_s",
                           cli_json_number((double)count * 1e3 / (cli_now_ms() - start))));
    printf("perplexity %.4f (loss %.4f) over %zu tokens in windows of %zu, on %s\n", perplexity,
           log(perplexity), count, (size_t)window, device);
    return CLI_OK;
}

const cli_command cli_perplexity_command = {
    .name = "perplexity",
    .operands = "",
    .summary = "Measure how well a language model predicts a text",
    .example = "anekit perplexity --model openai-community/gpt2 --file README.md --seq 256",
    .flags = {cli_language_flags, flags, cli_device_flags, cli_cache_flags},
    .run = run_perplexity,
};
