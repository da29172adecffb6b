/* One generation: its settings, its stream of text, and its report. */
#include "language.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t is_interrupted;

static void interrupt(int signal_number)
{
    (void)signal_number;
    is_interrupted = 1;
}

bool cli_reply_is_interrupted(void)
{
    return is_interrupted;
}

static int read_stops(cli_replier *replier, const anekit_chat_template *chat)
{
    cli_context *cli = replier->model->cli;
    size_t count = cli_value_count(cli, "stop");
    int32_t *tokens = cli_alloc(cli, count + 1, sizeof *tokens);
    anekit_generate_options *options = &replier->options;
    options->stop_tokens = tokens;
    options->ignore_model_stops = cli_has(cli, "ignore-eos");
    replier->stop_texts = cli_alloc(cli, count + 1, sizeof *replier->stop_texts);
    for (size_t i = 0; i < count; i++) {
        const char *text = cli_value_at(cli, "stop", i);
        if (!*text)
            return cli_usage(cli, "--stop needs some text");
        int32_t id = anekit_tokenizer_find(replier->model->tokenizer, text, strlen(text));
        if (anekit_tokenizer_is_special(replier->model->tokenizer, id))
            tokens[options->stop_count++] = id;
        else
            replier->stop_texts[replier->stop_text_count++] = text;
    }
    if (chat && !options->ignore_model_stops)
        tokens[options->stop_count++] = anekit_chat_stop_token(chat, replier->model->tokenizer);
    return CLI_OK;
}

int cli_replier_init(cli_replier *replier, cli_language *model, const anekit_chat_template *chat,
                     size_t default_max_tokens)
{
    cli_context *cli = model->cli;
    *replier = (cli_replier){model, {sizeof replier->options}, .continues = !chat};
    anekit_generate_options *options = &replier->options;
    uint64_t max_tokens = default_max_tokens, top_k = 0;
    CLI_TRY(cli_integer(cli, "max-tokens", 1, INT32_MAX, &max_tokens));
    CLI_TRY(cli_integer(cli, "top-k", 0, INT32_MAX, &top_k));
    CLI_TRY(cli_integer(cli, "seed", 0, UINT64_MAX, &options->seed));
    CLI_TRY(cli_number(cli, "top-p", 1e-9, 1, &options->top_p));
    options->max_tokens = max_tokens;
    options->top_k = top_k;
    options->temperature = cli_has(cli, "top-k") || cli_has(cli, "top-p");
    CLI_TRY(cli_number(cli, "temperature", 0, 1000, &options->temperature));
    return read_stops(replier, chat);
}

typedef struct stream {
    const cli_replier *replier;
    anekit_decoder *decoder;
    char *text;
    size_t length, capacity, shown;
    bool met_stop_text;
    int code;
} stream;

static bool append(stream *s, const anekit_decoded *piece)
{
    if (piece->length >= s->capacity - s->length) {
        size_t capacity = 2 * s->capacity + piece->length + 1;
        char *grown = realloc(s->text, capacity);
        if (!grown)
            return false;
        s->text = grown;
        s->capacity = capacity;
    }
    memcpy(s->text + s->length, piece->text, piece->length + 1);
    s->length += piece->length;
    return true;
}

/* Where the text that is certain ends: at a stop text, or at what may yet become one. */
static size_t certain_end(stream *s, bool is_last)
{
    size_t end = s->length;
    for (size_t at = s->shown; at < s->length; at++) {
        for (size_t i = 0; i < s->replier->stop_text_count; i++) {
            const char *stop = s->replier->stop_texts[i];
            size_t length = strlen(stop), left = s->length - at;
            if (memcmp(s->text + at, stop, left < length ? left : length) != 0)
                continue;
            if (left >= length) {
                s->met_stop_text = true;
                s->text[at] = '\0';
                return s->length = at;
            }
            end = !is_last && at < end ? at : end;
        }
    }
    return end;
}

/* A model's text must not drive the terminal. */
static void show(const char *text, size_t length)
{
    bool is_terminal = isatty(STDOUT_FILENO);
    const unsigned char *bytes = (const unsigned char *)text;
    for (size_t i = 0; i < length; i++) {
        if (is_terminal && bytes[i] == 0xc2 && bytes[i + 1] < 0xa0)
            i++; /* U+0080 to U+009F are controls too */
        else if (!is_terminal || bytes[i] >= ' ' || bytes[i] == '\n' || bytes[i] == '\t')
            putchar(bytes[i]);
    }
}

/* NULL ends the text. */
static bool push(stream *s, const int32_t *token)
{
    cli_context *cli = s->replier->model->cli;
    char number[16] = "";
    const anekit_decoded *piece = &(anekit_decoded){
        number,
        token ? (size_t)snprintf(number, sizeof number, s->length ? " %d" : "%d", *token) : 0};
    if (s->decoder)
        s->code = cli_status(
            anekit_decoder_push(s->decoder, token, token != NULL, !token, &piece, cli->diags));
    if (s->code == CLI_OK && !append(s, piece))
        s->code = cli_fail(cli, "out of memory");
    if (s->code != CLI_OK)
        return false;
    size_t end = certain_end(s, !token);
    if (!cli->json)
        show(s->text + s->shown, end - s->shown);
    s->shown = end;
    return fflush(stdout) == 0 && !s->met_stop_text && !is_interrupted;
}

static bool on_token(void *context, int32_t token)
{
    stream *s = context;
    cli_language_quiet(s->replier->model);
    return push(s, &token);
}

static double per_second(size_t tokens, double ms)
{
    return ms > 0 ? (double)tokens / ms * 1e3 : 0;
}

static json_t *ids_json(const int32_t *ids, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        cli_json_append(&list, json_integer(ids[i]));
    return list;
}

static int report(const stream *s, anekit_tokens prompt, const anekit_generation *result)
{
    static const char *const finishes[] = {"stop", "max_tokens", "context", "interrupted"};
    const cli_language *model = s->replier->model;
    cli_context *cli = model->cli;
    const anekit_llm_info *info = anekit_llm_describe(model->llm);
    const char *device = anekit_device_name(model->device),
               *prefill_device = anekit_device_name(model->prefill_device);
    double prefill = per_second(result->prefill_tokens, result->prefill_ms);
    double decode = per_second(result->decode_tokens, result->decode_ms);
    if (cli->json)
        return cli_print_json(
            cli,
            json_pack("{ss ss so so ss so sI sf sf sI sI sf}", "device", device, "prefill_device",
                      prefill_device, "ids", ids_json(result->tokens, result->token_count), "text",
                      s->decoder ? json_stringn(s->text, s->length) : json_null(), "finish",
                      finishes[s->met_stop_text ? ANEKIT_FINISH_STOP_TOKEN : result->finish],
                      "prompt_ids", ids_json(prompt.ids, prompt.count), "reused_tokens",
                      (json_int_t)result->reused_tokens, "prefill_tok_s", prefill, "decode_tok_s",
                      decode, "dispatches_per_token", (json_int_t)info->dispatches_per_token,
                      "programs", (json_int_t)info->program_count, "open_ms", info->open_ms));
    puts("");
    (void)fflush(stdout); /* main reports a failed write */
    if (result->finish == ANEKIT_FINISH_CONTEXT)
        cli_note(cli, "the context of %zu tokens is full; see --context", info->context);
    bool is_faint = cli_colour(stderr);
    (void)fprintf(stderr, "%s[read %zu tokens on %s, %.0f/s; wrote %zu on %s, %.1f/s%s]%s\n",
                  is_faint ? "\033[2m" : "", result->prefill_tokens, prefill_device, prefill,
                  result->token_count, device, decode,
                  result->finish == ANEKIT_FINISH_MAX_TOKENS ? "; reached --max-tokens" : "",
                  is_faint ? "\033[0m" : "");
    return CLI_OK;
}

static int generate(stream *s, anekit_tokens prompt)
{
    cli_language *model = s->replier->model;
    anekit_generate_options options = s->replier->options;
    options.on_token = on_token;
    options.context = s;
    /* Ctrl-C ends the reply and keeps what there is of it. A second one ends the command. */
    struct sigaction action = {.sa_handler = interrupt, .sa_flags = SA_RESETHAND | SA_RESTART},
                     before;
    sigaction(SIGINT, &action, &before);
    const anekit_generation *result;
    anekit_status status = anekit_llm_generate(model->llm, prompt.ids, prompt.count, &options,
                                               &result, model->cli->diags);
    sigaction(SIGINT, &before, NULL);
    int code = is_interrupted ? CLI_SIGNALLED + SIGINT : cli_status(status);
    is_interrupted = 0;
    cli_language_quiet(model);
    if (status != ANEKIT_OK)
        return code;
    if (s->code == CLI_OK && !s->met_stop_text)
        push(s, NULL);
    CLI_TRY(s->code);
    CLI_TRY(report(s, prompt, result));
    return code;
}

static int save_logits(cli_language *model, anekit_tokens prompt)
{
    cli_context *cli = model->cli;
    size_t count = anekit_llm_describe(model->llm)->vocabulary;
    anekit_array logits = {{ANEKIT_FP32, 1, {(int64_t)count}},
                           cli_alloc(cli, count, sizeof(float))};
    anekit_llm_truncate(model->llm, 0);
    anekit_status status = anekit_llm_feed(model->llm, prompt.ids, prompt.count, cli->diags);
    cli_language_quiet(model);
    CLI_TRY(cli_status(status));
    CLI_TRY(cli_status(anekit_llm_logits(model->llm, logits.data, count, cli->diags)));
    return cli_status(anekit_npy_save(&logits, cli_value(cli, "logits"), cli->diags));
}

int cli_reply(cli_replier *replier, anekit_tokens prompt, const char **text)
{
    const cli_language *model = replier->model;
    cli_context *cli = model->cli;
    if (cli_has(cli, "logits"))
        CLI_TRY(save_logits(replier->model, prompt));
    stream s = {replier};
    anekit_decode_options options = {sizeof options, .skip_special = 1,
                                     .continues = replier->continues};
    if (model->tokenizer)
        CLI_TRY(
            cli_status(anekit_decoder_create(model->tokenizer, &options, &s.decoder, cli->diags)));
    int code = generate(&s, prompt);
    anekit_decoder_destroy(s.decoder);
    cli_defer(cli, free, s.text);
    if (text)
        *text = s.text;
    replier->options.seed++;
    return code;
}
