/* Tokenizers and chat templates. */
#include "fuzz.h"

#include "base/random.h"
#include "base/text.h"
#include "llm/chat/chat.h"

#include <utf8proc.h>

static bool is_utf8(const char *text, size_t length)
{
    for (size_t at = 0; at < length;) {
        utf8proc_int32_t code;
        utf8proc_ssize_t size =
            utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(length - at), &code);
        if (size <= 0)
            return false;
        at += (size_t)size;
    }
    return true;
}

static void require_same(ak_text *pieces, const void *whole, size_t size, const char *promise)
{
    fuzz_require(pieces->length == size && (size == 0 || memcmp(pieces->data, whole, size) == 0),
                 promise, NULL);
}

static void decode(const anekit_tokenizer *tokenizer, const int32_t *ids, size_t count,
                   uint64_t state, anekit_diags *diags)
{
    const anekit_decode_options options = {sizeof options, state >> 2 & 1, state >> 3 & 1};
    anekit_decoded *whole = NULL;
    anekit_decoder *decoder = NULL;
    ak_text pieces = {0};
    bool is_good =
        fuzz_succeeded(anekit_tokenizer_decode(tokenizer, ids, count, &options, &whole, diags),
                       diags) &&
        fuzz_succeeded(anekit_decoder_create(tokenizer, &options, &decoder, diags), diags);
    for (size_t i = 0; is_good && i < count; i++) {
        const anekit_decoded *piece = NULL;
        is_good = fuzz_succeeded(
            anekit_decoder_push(decoder, ids + i, 1, i + 1 == count, &piece, diags), diags);
        if (is_good) {
            fuzz_require(is_utf8(piece->text, piece->length), "decoding gives UTF-8", NULL);
            ak_text_append(&pieces, piece->text, piece->length);
        }
    }
    if (is_good)
        require_same(&pieces, whole->text, whole->length, "pieces decode as the whole does");
    ak_text_free(&pieces);
    anekit_decoder_destroy(decoder);
    anekit_decoded_destroy(whole);
}

static void encode(const anekit_tokenizer *tokenizer, const char *text, size_t length,
                   uint64_t state, anekit_diags *diags)
{
    const anekit_encode_options options = {sizeof options, state & 1, state >> 1 & 1};
    anekit_tokens *whole = NULL;
    anekit_encoder *encoder = NULL;
    ak_text pieces = {0};
    bool is_good =
        fuzz_succeeded(anekit_tokenizer_encode(tokenizer, text, length, &options, &whole, diags),
                       diags) &&
        fuzz_succeeded(anekit_encoder_create(tokenizer, &options, &encoder, diags), diags);
    for (size_t at = 0, size = 0; is_good && at <= length; at += size) {
        size = 1 + ak_random_next(&state) % (8 + length / 16);
        const anekit_tokens *piece = NULL;
        is_good = fuzz_succeeded(anekit_encoder_push(encoder, text + at, AK_MIN(size, length - at),
                                                     at + size > length, &piece, diags),
                                 diags);
        if (is_good && piece->count)
            ak_text_append(&pieces, piece->ids, piece->count * sizeof *piece->ids);
    }
    if (is_good) {
        require_same(&pieces, whole->ids, whole->count * sizeof *whole->ids,
                     "pieces encode as the whole does");
        decode(tokenizer, whole->ids, AK_MIN(whole->count, 256), state, diags);
    }
    ak_text_free(&pieces);
    anekit_encoder_destroy(encoder);
    anekit_tokens_destroy(whole);
}

/* A tokenizer.json, a NUL and a text. */
void fuzz_tokenizer(const uint8_t *data, size_t size, anekit_diags *diags)
{
    fuzz_parts parts = fuzz_split(data, size);
    anekit_tokenizer *tokenizer = NULL;
    if (!fuzz_succeeded(anekit_tokenizer_parse(parts.first, parts.first_size, &tokenizer, diags),
                        diags))
        return;
    uint64_t state = fuzz_hash(data, size);
    encode(tokenizer, parts.second, parts.second_size, state, diags);
    int32_t ids[24];
    for (size_t i = 0; i < AK_COUNT(ids); i++) {
        ids[i] = (int32_t)(ak_random_next(&state) % (anekit_tokenizer_size(tokenizer) + 1));
        fuzz_touch_text(anekit_tokenizer_token(tokenizer, ids[i], NULL));
    }
    decode(tokenizer, ids, AK_COUNT(ids), state, diags);
    anekit_tokenizer_destroy(tokenizer);
}

static void require_spans(const anekit_span *spans, size_t count, size_t length)
{
    for (size_t i = 0; i < count; i++)
        fuzz_require(spans[i].begin <= spans[i].end && spans[i].end <= length &&
                         (i == 0 || spans[i - 1].end <= spans[i].begin),
                     "spans are in order, and inside the text", NULL);
}

static void render(const anekit_chat_template *chat, const json_t *variables, uint64_t state,
                   anekit_diags *diags)
{
    ak_arena arena = {0};
    anekit_message *messages = NULL;
    size_t count = 0;
    anekit_chat_text *text = NULL;
    char *dumped = json_dumps(json_object_get(variables, "variables"), 0);
    const anekit_chat_options options = {sizeof options, state & 1, state % 3, dumped};
    if (fuzz_succeeded(ak_messages_from_json(json_object_get(variables, "messages"),
                                             AK_IN_FILE("messages"), &arena, &messages, &count,
                                             diags),
                       diags) &&
        fuzz_succeeded(anekit_chat_render(chat, messages, count, &options, &text, diags), diags)) {
        fuzz_require(is_utf8(text->text, text->length + 1), "rendering gives UTF-8", NULL);
        require_spans(text->answers, text->answer_count, text->length);
        require_spans(text->contents, text->content_count, text->length);
    }
    anekit_chat_text_destroy(text);
    free(dumped);
    ak_arena_free(&arena);
}

/* A template, a NUL, and a JSON object of "messages", "variables" and "tokens". */
void fuzz_chat(const uint8_t *data, size_t size, anekit_diags *diags)
{
    fuzz_parts parts = fuzz_split(data, size);
    const ak_source source = {"template", parts.first, parts.first_size};
    json_t *variables = NULL;
    anekit_chat_template *chat = NULL;
    fuzz_succeeded(ak_json_parse(parts.second, parts.second_size, NULL, 1, &variables, diags),
                   diags);
    json_t *tokens = json_object_get(variables, "tokens");
    if (fuzz_succeeded(
            ak_chat_template_parse(&source, json_is_object(tokens) ? tokens : NULL, &chat, diags),
            diags))
        render(chat, variables, fuzz_hash(data, size), diags);
    anekit_chat_template_destroy(chat);
    json_decref(variables);
}
