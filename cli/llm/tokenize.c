/* anekit tokenize */
#include "fetch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PIECE_BYTES = 1 << 16
};

CLI_RELEASER(release_tokenizer, anekit_tokenizer_destroy)
CLI_RELEASER(release_encoder, anekit_encoder_destroy)
CLI_RELEASER(release_decoded, anekit_decoded_destroy)
CLI_RELEASER(release_stream, (void)fclose)

typedef struct input {
    const char *name;
    FILE *stream;     /* or NULL for --text */
    const char *data; /* the latest piece */
    size_t length;
    bool has_ended;
    char buffer[PIECE_BYTES];
} input;

/* Results wait here, so that a failure leaves nothing on standard output. */
typedef struct list {
    void *items;
    size_t size_bytes, capacity;
} list;

static void release_list(void *object)
{
    free(((list *)object)->items);
}

static list *create_list(cli_context *cli)
{
    list *created = cli_alloc(cli, 1, sizeof *created);
    cli_defer(cli, release_list, created);
    return created;
}

static int append(cli_context *cli, list *to, const void *items, size_t size_bytes)
{
    if (size_bytes >= to->capacity - to->size_bytes) {
        size_t capacity = 2 * to->capacity + size_bytes + 1;
        void *grown = realloc(to->items, capacity);
        if (!grown)
            return cli_fail(cli, "out of memory");
        to->items = grown;
        to->capacity = capacity;
    }
    memcpy((char *)to->items + to->size_bytes, items, size_bytes);
    to->size_bytes += size_bytes;
    return CLI_OK;
}

static int open_input(cli_context *cli, input *in)
{
    const char *path = cli_value(cli, "file"), *text = cli_value(cli, "text");
    if (cli_value_count(cli, "file") + cli_value_count(cli, "text") > 1)
        return cli_usage(cli, "give one --file or one --text");
    if (text) {
        *in = (input){"--text", NULL, text, strlen(text)};
        return CLI_OK;
    }
    if (!path && isatty(STDIN_FILENO))
        return cli_usage(cli, "give --file or --text, or pipe the input in");
    bool is_piped = !path || strcmp(path, "-") == 0;
    in->name = is_piped ? "standard input" : path;
    in->stream = is_piped ? stdin : fopen(path, "rb");
    if (!in->stream)
        return cli_fail(cli, "cannot read %s: %s", path, strerror(errno));
    if (!is_piped)
        cli_defer(cli, release_stream, in->stream);
    return CLI_OK;
}

static int read_piece(cli_context *cli, input *in)
{
    if (in->stream) {
        in->data = in->buffer;
        in->length = fread(in->buffer, 1, sizeof in->buffer, in->stream);
        if (ferror(in->stream))
            return cli_fail(cli, "cannot read %s: %s", in->name, strerror(errno));
    }
    in->has_ended = !in->stream || in->length < sizeof in->buffer;
    return CLI_OK;
}

static bool starts_with(const char *text, size_t length, const char *prefix)
{
    return length >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

static void print_ids(const int32_t *ids, size_t count, const char *separator)
{
    for (size_t i = 0; i < count; i++)
        printf("%s%d", i > 0 ? separator : "", ids[i]);
}

static void print_table(cli_context *cli, const anekit_tokenizer *tokenizer, const int32_t *ids,
                        size_t count)
{
    cli_table table = {cli, "rl"};
    cli_cells(&table, "id\ttoken");
    for (size_t i = 0; i < count; i++) {
        const char *token = anekit_tokenizer_token(tokenizer, ids[i], NULL);
        cli_cell(&table, "%d", ids[i]);
        cli_cell(&table, "%s", token ? token : "");
    }
    cli_print_table(&table);
}

static int print_result(cli_context *cli, const anekit_tokenizer *tokenizer, const int32_t *ids,
                        size_t count)
{
    if (cli_has(cli, "count")) {
        printf(cli->json ? "{\"count\": %zu}\n" : "%zu\n", count);
    } else if (cli->json) { /* by hand, since Jansson's tree would take ten times the memory */
        printf("{\"count\": %zu, \"ids\": [", count);
        print_ids(ids, count, ", ");
        puts("]}");
    } else if (cli_has(cli, "table")) {
        print_table(cli, tokenizer, ids, count);
    } else {
        print_ids(ids, count, " ");
        puts("");
    }
    cli->has_printed_json = cli->json;
    return CLI_OK;
}

static int encode(cli_context *cli, const anekit_tokenizer *tokenizer, input *in)
{
    anekit_encode_options options = {sizeof options, cli_has(cli, "add-special"),
                                     cli_has(cli, "special-as-text")};
    anekit_encoder *encoder;
    CLI_TRY(cli_status(anekit_encoder_create(tokenizer, &options, &encoder, cli->diags)));
    cli_defer(cli, release_encoder, encoder);
    list *ids = create_list(cli);
    size_t count = 0;
    for (bool is_first = true; !in->has_ended; is_first = false) {
        CLI_TRY(read_piece(cli, in));
        if (is_first && (starts_with(in->data, in->length, "\xFF\xFE") ||
                         starts_with(in->data, in->length, "\xFE\xFF")))
            return cli_fail(cli, "%s is UTF-16; save it as UTF-8", in->name);
        if (is_first && starts_with(in->data, in->length, "\xEF\xBB\xBF"))
            cli_note(cli, "%s starts with a byte order mark, which is tokenized too", in->name);
        const anekit_tokens *tokens;
        if (anekit_encoder_push(encoder, in->data, in->length, in->has_ended, &tokens,
                                cli->diags) != ANEKIT_OK)
            return cli_fail(cli, "cannot tokenize %s", in->name);
        count += tokens->count;
        if (!cli_has(cli, "count"))
            CLI_TRY(append(cli, ids, tokens->ids, tokens->count * sizeof *tokens->ids));
    }
    return print_result(cli, tokenizer, ids->items, count);
}

/* Takes numbers between white space, commas and brackets, or what --json printed. */
static int parse_ids(cli_context *cli, const anekit_tokenizer *tokenizer, const char *name,
                     const char *text, size_t length, list *ids)
{
    static const char separators[] = " \t\r\n,[]";
    const char *end = text + length;
    text += starts_with(text, length, "\xEF\xBB\xBF") ? 3 : 0;
    if (text[strspn(text, separators)] == '{') {
        const char *key = strstr(text, "\"ids\"");
        text = key ? strchr(key, '[') : NULL;
        end = text ? strchr(text, ']') : NULL;
        if (!end)
            return cli_fail(cli, "%s has no list named \"ids\"", name);
    }
    while ((text += strspn(text, separators)) < end) {
        size_t size = strcspn(text, separators), place = ids->size_bytes / sizeof(int32_t) + 1;
        long long id =
            size > 0 && strspn(text, "0123456789") == size ? strtoll(text, NULL, 10) : -1;
        if (id > INT32_MAX || !anekit_tokenizer_token(tokenizer, (int32_t)id, NULL))
            return cli_fail(
                cli, "%s: item %zu, '%s', is not the id of a token; they are below %zu", name,
                place, cli_printable(cli_format(cli, "%.*s", size < 24 ? (int)size : 24, text)),
                anekit_tokenizer_size(tokenizer));
        CLI_TRY(append(cli, ids, &(int32_t){(int32_t)id}, sizeof(int32_t)));
        text += size;
    }
    return CLI_OK;
}

static int decode(cli_context *cli, const anekit_tokenizer *tokenizer, input *in)
{
    list *text = create_list(cli), *ids = create_list(cli);
    while (!in->has_ended) {
        CLI_TRY(read_piece(cli, in));
        CLI_TRY(append(cli, text, in->data, in->length));
    }
    CLI_TRY(append(cli, text, "", 1));
    CLI_TRY(parse_ids(cli, tokenizer, in->name, text->items, text->size_bytes - 1, ids));
    anekit_decode_options options = {sizeof options, .skip_special = cli_has(cli, "skip-special")};
    anekit_decoded *decoded;
    CLI_TRY(cli_status(anekit_tokenizer_decode(
        tokenizer, ids->items, ids->size_bytes / sizeof(int32_t), &options, &decoded, cli->diags)));
    cli_defer(cli, release_decoded, decoded);
    if (cli->json)
        return cli_print_json(cli, json_pack("{ss%}", "text", decoded->text, decoded->length));
    (void)fwrite(decoded->text, 1, decoded->length, stdout); /* main reports a failed write */
    if (isatty(STDOUT_FILENO))
        puts("");
    return CLI_OK;
}

static int check_flags(cli_context *cli)
{
    static const char *const for_encoding[] = {"add-special", "special-as-text", "count", "table"};
    if (!cli_has(cli, "model"))
        return cli_usage(cli, "'tokenize' needs --model");
    for (size_t i = 0; i < CLI_COUNT(for_encoding); i++)
        if (cli_has(cli, "decode") && cli_has(cli, for_encoding[i]))
            return cli_usage(cli, "--%s does not go with --decode", for_encoding[i]);
    if (cli_has(cli, "skip-special") && !cli_has(cli, "decode"))
        return cli_usage(cli, "--skip-special needs --decode");
    return CLI_OK;
}

static int run_tokenize(cli_context *cli)
{
    CLI_TRY(check_flags(cli));
    input *in = cli_alloc(cli, 1, sizeof *in);
    CLI_TRY(open_input(cli, in));
    const char *path = cli_value(cli, "model");
    struct stat status;
    if (stat(path, &status) != 0)
        CLI_TRY(cli_fetch(cli, path, ANEKIT_HUB_TOKENIZER, &path));
    anekit_tokenizer *tokenizer;
    CLI_TRY(cli_status(anekit_tokenizer_load(path, &tokenizer, cli->diags)));
    cli_defer(cli, release_tokenizer, tokenizer);
    return cli_has(cli, "decode") ? decode(cli, tokenizer, in) : encode(cli, tokenizer, in);
}

static const cli_flag flags[] = {
    {"model", "M", "a model's folder, its hub name or a tokenizer.json"},
    {"file", "FILE", "the input, byte for byte (default: standard input)"},
    {"text", "TEXT", "the input itself"},
    {"add-special", NULL, "add what the model puts around a text, such as <s>"},
    {"special-as-text", NULL, "treat special tokens in the text as plain text"},
    {"count", NULL, "print only the number of tokens"},
    {"table", NULL, "print each id beside its token"},
    {"decode", NULL, "turn ids into text"},
    {"skip-special", NULL, "with --decode, leave special tokens out"},
    {0},
};

const cli_command cli_tokenize_command = {
    .name = "tokenize",
    .operands = "",
    .summary = "Turn text into a language model's token ids, or back",
    .example = "anekit tokenize --model openai-community/gpt2 --text \"Hello, world\" --table",
    .flags = {flags},
    .run = run_tokenize,
};
