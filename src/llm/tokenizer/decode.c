#include "llm/tokenizer/tokenizer.h"

#include <stdlib.h>

static const char REPLACEMENT[] = "\xEF\xBF\xBD";

typedef struct step_state {
    ak_text bytes, output;
    bool has_seen_token;
    size_t stripped;
} step_state;

struct anekit_decoder {
    anekit_tokenizer *tokenizer;
    bool skips_special, continues, has_started;
    step_state states[AK_MOST_STEPS];
    ak_text text;
    anekit_decoded decoded;
};

typedef struct owned_text {
    anekit_decoded decoded;
    ak_text text;
} owned_text;

static void take_token(anekit_decoder *decoder, size_t index, ak_string token);

static void pass_output(anekit_decoder *decoder, size_t index)
{
    step_state *state = &decoder->states[index];
    decoder->text.failed |= state->output.failed || state->bytes.failed;
    take_token(decoder, index + 1,
               (ak_string){ak_text_string(&state->output), state->output.length});
    ak_text_clear(&state->output);
}

static void append_spelled_bytes(ak_text *bytes, ak_string token)
{
    size_t before = bytes->length;
    for (size_t at = 0; at < token.length;) {
        int byte = ak_symbol_to_byte(ak_utf8_next(token.data, &at));
        if (byte < 0) { /* an added token may be ordinary text */
            bytes->length = before;
            ak_text_append(bytes, token.data, token.length);
            return;
        }
        ak_text_append(bytes, &(unsigned char){(unsigned char)byte}, 1);
    }
}

/* Moves the bytes to the output, but for a last character that more of them may complete. */
static void drain_bytes(step_state *state, bool ends)
{
    size_t at = 0, broken = 1;
    while (at < state->bytes.length && broken > 0) {
        size_t valid = ak_utf8_prefix(state->bytes.data + at, state->bytes.length - at, &broken);
        ak_text_append(&state->output, state->bytes.data + at, valid);
        at += valid;
        broken = broken == 0 && ends ? state->bytes.length - at : broken;
        ak_text_puts(&state->output, broken > 0 ? REPLACEMENT : "");
        at += broken;
    }
    state->bytes.length -= at;
    if (at > 0)
        memmove(state->bytes.data, state->bytes.data + at, state->bytes.length);
}

/* One bad byte spoils its whole run of byte tokens, so nothing of a run is certain before its end.
 */
static void end_fallback_run(anekit_decoder *decoder, size_t index)
{
    ak_text *bytes = &decoder->states[index].bytes;
    decoder->text.failed |= bytes->failed;
    size_t broken;
    if (ak_utf8_prefix(bytes->data, bytes->length, &broken) < bytes->length) {
        for (size_t i = 0; i < bytes->length; i++)
            take_token(decoder, index + 1, (ak_string){REPLACEMENT, sizeof REPLACEMENT - 1});
    } else if (bytes->length > 0) {
        take_token(decoder, index + 1, (ak_string){bytes->data, bytes->length});
    }
    ak_text_clear(bytes);
}

static bool has_at(ak_string text, size_t at, ak_string part)
{
    return text.length - at >= part.length && memcmp(text.data + at, part.data, part.length) == 0;
}

static void replace(const ak_step *step, ak_string token, bool is_first, ak_text *out)
{
    size_t content_length = is_first && step->deletes_in_first ? 0 : step->content.length;
    for (size_t at = 0; at < token.length;) {
        bool is_match = has_at(token, at, step->pattern);
        ak_text_append(out, is_match ? step->content.data : token.data + at,
                       is_match ? content_length : 1);
        at += is_match ? step->pattern.length : 1;
    }
}

static void strip(const ak_step *step, step_state *state, ak_string token)
{
    size_t at = 0;
    state->stripped = step->is_fused ? state->stripped : 0;
    for (; state->stripped < step->strip_count && has_at(token, at, step->pattern);
         state->stripped++)
        at += step->pattern.length;
    state->stripped = at < token.length ? SIZE_MAX : state->stripped;
    ak_text_append(&state->output, token.data + at, token.length - at);
}

static void take_token(anekit_decoder *decoder, size_t index, ak_string token)
{
    if (index == decoder->tokenizer->step_count) {
        ak_text_append(&decoder->text, token.data, token.length);
        return;
    }
    const ak_step *step = &decoder->tokenizer->steps[index];
    step_state *state = &decoder->states[index];
    bool is_first = !state->has_seen_token;
    state->has_seen_token = true;
    int byte;
    switch (step->kind) {
    case AK_STEP_JOIN:
        ak_text_puts(&state->output, is_first ? "" : " ");
        ak_text_append(&state->output, token.data, token.length);
        break;
    case AK_STEP_BYTE_LEVEL:
        append_spelled_bytes(&state->bytes, token);
        drain_bytes(state, false);
        break;
    case AK_STEP_BYTE_FALLBACK:
        if ((byte = ak_bpe_fallback_byte(token.data, token.length)) >= 0) {
            ak_text_append(&state->bytes, &(unsigned char){(unsigned char)byte}, 1);
            return;
        }
        end_fallback_run(decoder, index);
        ak_text_append(&state->output, token.data, token.length);
        break;
    case AK_STEP_REPLACE:
        replace(step, token, is_first, &state->output);
        break;
    case AK_STEP_STRIP:
        strip(step, state, token);
        break;
    }
    pass_output(decoder, index);
}

static void finish(anekit_decoder *decoder)
{
    for (size_t i = 0; i < decoder->tokenizer->step_count; i++) {
        if (decoder->tokenizer->steps[i].kind == AK_STEP_BYTE_FALLBACK) {
            end_fallback_run(decoder, i);
        } else if (decoder->tokenizer->steps[i].kind == AK_STEP_BYTE_LEVEL) {
            drain_bytes(&decoder->states[i], true);
            pass_output(decoder, i);
        }
    }
}

static void reset(anekit_decoder *decoder)
{
    for (size_t i = 0; i < AK_MOST_STEPS; i++) {
        ak_text_free(&decoder->states[i].bytes);
        ak_text_free(&decoder->states[i].output);
        decoder->states[i] = (step_state){.has_seen_token = decoder->continues,
                                          .stripped = decoder->continues ? SIZE_MAX : 0};
    }
    ak_text_free(&decoder->text);
    decoder->text = (ak_text){0};
}

anekit_status anekit_decoder_create(const anekit_tokenizer *tokenizer,
                                    const anekit_decode_options *options, anekit_decoder **out,
                                    anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!tokenizer || !out)
        return ak_fail_argument(diags, "decoding needs a tokenizer and a place for the result");
    anekit_decode_options settings;
    AK_TRY(ak_options_read(&settings, sizeof settings, options, diags));
    anekit_decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder)
        return ak_fail_memory(diags);
    decoder->tokenizer = ak_tokenizer_retain(tokenizer);
    decoder->skips_special = settings.skip_special != 0;
    decoder->continues = settings.continues != 0;
    *out = decoder;
    return ANEKIT_OK;
}

void anekit_decoder_destroy(anekit_decoder *decoder)
{
    if (!decoder)
        return;
    reset(decoder);
    anekit_tokenizer_destroy(decoder->tokenizer);
    free(decoder);
}

static anekit_status push(anekit_decoder *decoder, const int32_t *ids, size_t count, bool last,
                          anekit_diags *diags)
{
    const anekit_tokenizer *tokenizer = decoder->tokenizer;
    if (!decoder->has_started)
        reset(decoder);
    ak_text_clear(&decoder->text);
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0)
            return ak_fail_argument(diags, "token id %d is negative", ids[i]);
        const ak_token *token = (size_t)ids[i] < tokenizer->size ? tokenizer->tokens[ids[i]] : NULL;
        if (token && !(decoder->skips_special && token->is_special))
            take_token(decoder, 0, (ak_string){token->text, token->length});
    }
    if (last)
        finish(decoder);
    return decoder->text.failed ? ak_fail_memory(diags) : ANEKIT_OK;
}

anekit_status anekit_decoder_push(anekit_decoder *decoder, const int32_t *ids, size_t count,
                                  bool last, const anekit_decoded **out, anekit_diags *diags)
{
    if (out)
        *out = NULL;
    anekit_status status =
        decoder && out && (ids || count == 0)
            ? push(decoder, ids, count, last, diags)
            : ak_fail_argument(diags, "decoding needs a decoder, ids and a place for the result");
    if (decoder)
        decoder->has_started = status == ANEKIT_OK && !last;
    AK_TRY(status);
    decoder->decoded = (anekit_decoded){ak_text_string(&decoder->text), decoder->text.length};
    *out = &decoder->decoded;
    return ANEKIT_OK;
}

anekit_status anekit_tokenizer_decode(const anekit_tokenizer *tokenizer, const int32_t *ids,
                                      size_t count, const anekit_decode_options *options,
                                      anekit_decoded **out, anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "decoding needs a place for the result");
    *out = NULL;
    anekit_decoder *decoder;
    AK_TRY(anekit_decoder_create(tokenizer, options, &decoder, diags));
    const anekit_decoded *decoded;
    anekit_status status = anekit_decoder_push(decoder, ids, count, true, &decoded, diags);
    owned_text *owned = status == ANEKIT_OK ? malloc(sizeof *owned) : NULL;
    if (owned) {
        *owned = (owned_text){*decoded, decoder->text};
        decoder->text = (ak_text){0};
        *out = &owned->decoded;
    }
    anekit_decoder_destroy(decoder);
    return status == ANEKIT_OK && !owned ? ak_fail_memory(diags) : status;
}

void anekit_decoded_destroy(anekit_decoded *decoded)
{
    if (decoded)
        ak_text_free(&((owned_text *)decoded)->text);
    free(decoded);
}
