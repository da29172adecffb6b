#include "llm/tokenizer/stages.h"

#include <anekit/chat.h>
#include <inttypes.h>
#include <stdlib.h>

/* Text goes through the stages in slices, so that their buffers stay in the processor's cache. */
enum {
    SLICE_BYTES = 1 << 16
};

struct anekit_encoder {
    anekit_tokenizer *tokenizer;
    bool adds_special, has_started;
    char partial[4]; /* a character that the last piece cut */
    size_t partial_length;
    uint64_t offset; /* of the next character in the text */
    anekit_tokens tokens;
    ak_run run;
};

typedef struct owned_tokens {
    anekit_tokens tokens;
    ak_text ids;
} owned_tokens;

anekit_status anekit_encoder_create(const anekit_tokenizer *tokenizer,
                                    const anekit_encode_options *options, anekit_encoder **out,
                                    anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!tokenizer || !out)
        return ak_fail_argument(diags, "encoding needs a tokenizer and a place for the result");
    anekit_encode_options settings;
    AK_TRY(ak_options_read(&settings, sizeof settings, options, diags));
    anekit_encoder *encoder = calloc(1, sizeof *encoder);
    if (!encoder)
        return ak_fail_memory(diags);
    encoder->run.tokenizer = encoder->tokenizer = ak_tokenizer_retain(tokenizer);
    encoder->run.special_as_text = settings.special_as_text != 0;
    encoder->adds_special = settings.add_special != 0;
    *out = encoder;
    return ANEKIT_OK;
}

void anekit_encoder_destroy(anekit_encoder *encoder)
{
    if (!encoder)
        return;
    ak_run_free(&encoder->run);
    anekit_tokenizer_destroy(encoder->tokenizer);
    free(encoder);
}

static anekit_status refuse_byte(const anekit_encoder *encoder, char byte, anekit_diags *diags)
{
    return ak_fail(diags, ANEKIT_ERROR_INVALID, "invalid-utf8", NULL,
                   "the text is not UTF-8: byte 0x%02X at offset %" PRIu64
                   " starts no whole character",
                   (unsigned char)byte, encoder->offset);
}

/* Feeds the whole characters, and keeps a cut one. `text` may be encoder->partial. */
static anekit_status feed(anekit_encoder *encoder, const char *text, size_t length, bool ends,
                          anekit_diags *diags)
{
    size_t broken, valid = ak_utf8_prefix(text, length, &broken);
    encoder->offset += valid;
    if (broken > 0 || (ends && valid < length))
        return refuse_byte(encoder, text[valid], diags);
    ak_run_feed(&encoder->run, 0, text, valid, ends);
    encoder->partial_length = length - valid;
    memmove(encoder->partial, text + valid, length - valid);
    return ak_run_status(&encoder->run, diags);
}

static anekit_status push(anekit_encoder *encoder, const char *text, size_t length, bool last,
                          anekit_diags *diags)
{
    const ak_text *before = &encoder->tokenizer->before, *after = &encoder->tokenizer->after;
    if (!encoder->has_started) {
        ak_run_reset(&encoder->run);
        encoder->offset = encoder->partial_length = 0;
    }
    ak_text_clear(&encoder->run.out);
    if (!encoder->has_started && encoder->adds_special)
        ak_text_append(&encoder->run.out, ak_text_string(before), before->length);
    size_t at = 0;
    do {
        size_t size = AK_MIN(length - at, encoder->partial_length > 0 ? 1 : (size_t)SLICE_BYTES);
        bool ends = last && at + size == length;
        if (encoder->partial_length > 0) {
            memcpy(encoder->partial + encoder->partial_length, text + at, size);
            AK_TRY(feed(encoder, encoder->partial, encoder->partial_length + size, ends, diags));
        } else {
            AK_TRY(feed(encoder, text + at, size, ends, diags));
        }
        at += size;
    } while (at < length);
    if (last && encoder->adds_special)
        ak_text_append(&encoder->run.out, ak_text_string(after), after->length);
    return ak_run_status(&encoder->run, diags);
}

anekit_status anekit_encoder_push(anekit_encoder *encoder, const char *text, size_t length,
                                  bool last, const anekit_tokens **out, anekit_diags *diags)
{
    static const int32_t none[1];
    if (out)
        *out = NULL;
    anekit_status status =
        encoder && out && (text || length == 0)
            ? push(encoder, text ? text : "", length, last, diags)
            : ak_fail_argument(diags,
                               "encoding needs an encoder, a text and a place for the result");
    if (encoder)
        encoder->has_started = status == ANEKIT_OK && !last;
    AK_TRY(status);
    const ak_text *ids = &encoder->run.out;
    encoder->tokens =
        (anekit_tokens){ids->data ? (const void *)ids->data : none, ids->length / sizeof(int32_t)};
    *out = &encoder->tokens;
    return ANEKIT_OK;
}

anekit_status anekit_tokenizer_encode(const anekit_tokenizer *tokenizer, const char *text,
                                      size_t length, const anekit_encode_options *options,
                                      anekit_tokens **out, anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "encoding needs a place for the result");
    *out = NULL;
    anekit_encoder *encoder;
    AK_TRY(anekit_encoder_create(tokenizer, options, &encoder, diags));
    const anekit_tokens *tokens;
    anekit_status status = anekit_encoder_push(encoder, text, length, true, &tokens, diags);
    owned_tokens *owned = status == ANEKIT_OK ? malloc(sizeof *owned) : NULL;
    if (owned) {
        *owned = (owned_tokens){*tokens, encoder->run.out};
        encoder->run.out = (ak_text){0};
        *out = &owned->tokens;
    }
    anekit_encoder_destroy(encoder);
    return status == ANEKIT_OK && !owned ? ak_fail_memory(diags) : status;
}

void anekit_tokens_destroy(anekit_tokens *tokens)
{
    if (tokens)
        ak_text_free(&((owned_tokens *)tokens)->ids);
    free(tokens);
}

static anekit_status append_encoded(const anekit_tokenizer *tokenizer, const char *text,
                                    anekit_span span, bool is_plain, ak_text *ids,
                                    anekit_diags *diags)
{
    anekit_encode_options options = {sizeof options, .special_as_text = is_plain};
    anekit_tokens *tokens;
    AK_TRY(anekit_tokenizer_encode(tokenizer, text + span.begin, span.end - span.begin, &options,
                                   &tokens, diags));
    if (tokens->count > 0)
        ak_text_append(ids, (const char *)tokens->ids, tokens->count * sizeof *tokens->ids);
    anekit_tokens_destroy(tokens);
    return ids->failed ? ak_fail_memory(diags) : ANEKIT_OK;
}

/* A cut changes the tokens around it, so the text is cut only where it has to be. */
static anekit_status encode_chat(const anekit_chat_text *chat, const anekit_tokenizer *tokenizer,
                                 ak_text *ids, anekit_diags *diags)
{
    size_t done = 0;
    for (size_t i = 0; i < chat->content_count; i++) {
        anekit_span span = chat->contents[i];
        anekit_tokens *alone;
        AK_TRY(anekit_tokenizer_encode(tokenizer, chat->text + span.begin, span.end - span.begin,
                                       NULL, &alone, diags));
        bool spells_special = false;
        for (size_t at = 0; at < alone->count; at++)
            spells_special |= anekit_tokenizer_is_special(tokenizer, alone->ids[at]);
        anekit_tokens_destroy(alone);
        if (!spells_special)
            continue;
        anekit_span before = {done, span.begin};
        AK_TRY(append_encoded(tokenizer, chat->text, before, false, ids, diags));
        AK_TRY(append_encoded(tokenizer, chat->text, span, true, ids, diags));
        done = span.end;
    }
    anekit_span rest = {done, chat->length};
    return append_encoded(tokenizer, chat->text, rest, false, ids, diags);
}

anekit_status anekit_chat_encode(const anekit_chat_text *text, const anekit_tokenizer *tokenizer,
                                 anekit_tokens **out, anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || !text)
        return ak_fail_argument(diags, "encoding a chat needs its text and a place for the result");
    owned_tokens *owned = calloc(1, sizeof *owned);
    if (!owned)
        return ak_fail_memory(diags);
    anekit_status status = encode_chat(text, tokenizer, &owned->ids, diags);
    owned->tokens =
        (anekit_tokens){(const int32_t *)owned->ids.data, owned->ids.length / sizeof(int32_t)};
    if (status == ANEKIT_OK)
        *out = &owned->tokens;
    else
        anekit_tokens_destroy(&owned->tokens);
    return status;
}
