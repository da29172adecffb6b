/* From files, flags and chats to tokens. */
#include "language.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

CLI_RELEASER(release_tokens, anekit_tokens_destroy)

/* Returns 0 or an errno value. */
static int read_stream(FILE *stream, cli_bytes *out)
{
    for (size_t capacity = 1 << 16;; capacity *= 2) {
        char *grown = realloc(out->data, capacity + 1);
        if (!grown)
            return ENOMEM;
        out->data = grown;
        out->length += fread(grown + out->length, 1, capacity - out->length, stream);
        grown[out->length] = '\0';
        if (out->length < capacity)
            return ferror(stream) ? errno : 0;
        if (capacity > INT32_MAX)
            return EFBIG;
    }
}

int cli_read_bytes(cli_context *cli, const char *path, cli_bytes *out)
{
    *out = (cli_bytes){0};
    FILE *stream = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    int error = stream ? read_stream(stream, out) : errno;
    if (stream && stream != stdin)
        (void)fclose(stream);
    cli_defer(cli, free, out->data);
    return error || !out->data ? cli_fail(cli, "cannot read %s: %s", path, strerror(error))
                               : CLI_OK;
}

int cli_read_text(cli_context *cli, const char *path, cli_bytes *out)
{
    CLI_TRY(cli_read_bytes(cli, path, out));
    char *text = out->data;
    if (strncmp(text, "\xFF\xFE", 2) == 0 || strncmp(text, "\xFE\xFF", 2) == 0)
        return cli_fail(cli, "%s is UTF-16; save it as UTF-8", path);
    size_t kept = 0;
    for (size_t at = strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0; at < out->length; at++)
        if (text[at] != '\r' || text[at + 1] != '\n')
            text[kept++] = text[at];
    text[kept] = '\0';
    out->length = kept;
    return CLI_OK;
}

int cli_encode(const cli_language *model, const char *name, cli_bytes text, bool adds_special,
               anekit_tokens *out)
{
    cli_context *cli = model->cli;
    anekit_encode_options options = {sizeof options, .add_special = adds_special};
    anekit_tokens *tokens;
    if (anekit_tokenizer_encode(model->tokenizer, text.data, text.length, &options, &tokens,
                                cli->diags) != ANEKIT_OK)
        return cli_fail(cli, "cannot tokenize %s", name);
    cli_defer(cli, release_tokens, tokens);
    *out = *tokens;
    return CLI_OK;
}

static bool spells_special_token(const cli_language *model, const char *text, size_t length)
{
    anekit_tokens *tokens;
    anekit_tokenizer_encode(model->tokenizer, text, length, NULL, &tokens, NULL);
    bool found = false;
    for (size_t i = 0; tokens && i < tokens->count; i++)
        found |= anekit_tokenizer_is_special(model->tokenizer, tokens->ids[i]);
    anekit_tokens_destroy(tokens);
    return found;
}

static int append_encoded(const cli_language *model, const char *text, size_t length, bool is_plain,
                          anekit_tokens *out)
{
    anekit_encode_options options = {sizeof options, .special_as_text = is_plain};
    anekit_tokens *tokens;
    CLI_TRY(cli_status(anekit_tokenizer_encode(model->tokenizer, text, length, &options, &tokens,
                                               model->cli->diags)));
    int32_t *ids = realloc((void *)out->ids, (out->count + tokens->count + 1) * sizeof *ids);
    if (ids) {
        for (size_t i = 0; i < tokens->count; i++)
            ids[out->count++] = tokens->ids[i];
        out->ids = ids;
    }
    anekit_tokens_destroy(tokens);
    return ids ? CLI_OK : cli_fail(model->cli, "out of memory");
}

int cli_encode_chat(const cli_language *model, const anekit_chat_text *chat, anekit_tokens *out)
{
    /* A cut changes the tokens around it, so the text is cut only where it has to be. */
    *out = (anekit_tokens){0};
    size_t done = 0;
    for (size_t i = 0; i < chat->content_count; i++) {
        anekit_span span = chat->contents[i];
        if (!spells_special_token(model, chat->text + span.begin, span.end - span.begin))
            continue;
        CLI_TRY(append_encoded(model, chat->text + done, span.begin - done, false, out));
        CLI_TRY(append_encoded(model, chat->text + span.begin, span.end - span.begin, true, out));
        done = span.end;
    }
    return append_encoded(model, chat->text + done, chat->length - done, false, out);
}

int cli_parse_ids(cli_context *cli, const char *flag, anekit_tokens *out)
{
    const char *text = cli_value(cli, flag);
    int32_t *ids = cli_alloc(cli, strlen(text) + 1, sizeof *ids);
    *out = (anekit_tokens){ids};
    while (*(text += strspn(text, ", []\n"))) {
        size_t digits = strspn(text, "0123456789");
        if (digits == 0 || digits > 9)
            return cli_usage(cli, "--%s takes token ids between commas, not '%.20s'", flag, text);
        ids[out->count++] = (int32_t)strtol(text, NULL, 10);
        text += digits;
    }
    return CLI_OK;
}
