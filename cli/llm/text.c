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
            text[kept++] = (char)(text[at] == '\r' ? '\n' : text[at]);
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
