/* Plain text. However it was saved, the model sees the same: lines end in "\n", and the text in
 * exactly one. A file that is so already is taken byte for byte. */
#include "train/intake.h"

#include <stdlib.h>

/* A longer run of white space is text like any other, so that memory stays bounded. */
#define MOST_HELD_BYTES ((size_t)1 << 20)

typedef struct text_reader {
    ak_loc loc;
    ak_text clean; /* ready for the tokenizer */
    ak_text held;  /* the white space since the last other character */
    bool has_begun, after_return;
    /* Of the UTF-8 character under way: the bytes to come, and the range of the next. */
    int missing;
    uint8_t least, most;
} text_reader;

static bool continues_utf8(text_reader *reader, uint8_t byte)
{
    if (reader->missing > 0) {
        bool fits = byte >= reader->least && byte <= reader->most;
        reader->missing--;
        reader->least = 0x80;
        reader->most = 0xbf;
        return fits;
    }
    if (byte < 0x80)
        return byte != 0;
    reader->missing = 1 + (byte >= 0xe0) + (byte >= 0xf0);
    reader->least = byte == 0xe0 ? 0xa0 : byte == 0xf0 ? 0x90 : 0x80;
    reader->most = byte == 0xed ? 0x9f : byte == 0xf4 ? 0x8f : 0xbf;
    return byte >= 0xc2 && byte <= 0xf4;
}

static anekit_status fail_encoding(const text_reader *reader, bool is_nul, anekit_diags *diags)
{
    return ak_fail(
        diags, ANEKIT_ERROR_INVALID, "bad-utf8", &reader->loc,
        "%s; save the file as UTF-8 text, or give token ids a name that ends in .npy or .bin",
        is_nul ? "this is a NUL byte" : "this is not UTF-8");
}

static void release_held(text_reader *reader)
{
    ak_text_append(&reader->clean, reader->held.data, reader->held.length);
    reader->held.length = 0;
    reader->has_begun = true;
}

static void take_space(text_reader *reader, char space)
{
    ak_text_append(&reader->held, &space, 1);
    if (reader->held.length >= MOST_HELD_BYTES)
        release_held(reader);
}

static anekit_status clean_chunk(text_reader *reader, const char *chunk, size_t length,
                                 anekit_diags *diags)
{
    for (size_t i = 0; i < length; i++) {
        char next = chunk[i];
        if (!continues_utf8(reader, (uint8_t)next))
            return fail_encoding(reader, next == 0, diags);
        reader->loc.column += reader->loc.column < UINT32_MAX;
        bool ends_crlf = reader->after_return && next == '\n';
        reader->after_return = next == '\r';
        if (next == '\r' || next == '\n') {
            reader->loc.column = 1;
            reader->loc.line += !ends_crlf && reader->loc.line < UINT32_MAX;
            if (!ends_crlf)
                take_space(reader, '\n');
        } else if (next == ' ' || next == '\t') {
            take_space(reader, next);
        } else {
            if (reader->held.length)
                release_held(reader);
            ak_text_append(&reader->clean, &next, 1);
            reader->has_begun = true;
        }
    }
    return ANEKIT_OK;
}

static anekit_status clean_end(text_reader *reader, anekit_diags *diags)
{
    if (reader->missing > 0)
        return fail_encoding(reader, false, diags);
    size_t length = reader->held.length;
    while (length > 0 && reader->held.data[length - 1] == '\n')
        length--;
    if (length > 0)
        ak_text_append(&reader->clean, reader->held.data, length);
    ak_text_puts(&reader->clean, "\n");
    return ANEKIT_OK;
}

static anekit_status encode_stream(ak_intake *intake, text_reader *reader, FILE *stream,
                                   anekit_encoder *encoder, char *chunk, anekit_diags *diags)
{
    const char *path = reader->loc.source->path;
    for (bool is_first = true, is_last = false; !is_last; is_first = false) {
        size_t length;
        AK_TRY(ak_intake_chunk(intake, stream, path, is_first, chunk, &length, diags));
        is_last = length == 0;
        AK_TRY(is_last ? clean_end(reader, diags) : clean_chunk(reader, chunk, length, diags));
        if (reader->clean.failed || reader->held.failed)
            return ak_fail_memory(diags);
        if (reader->has_begun) {
            const anekit_tokens *tokens;
            AK_TRY(anekit_encoder_push(encoder, ak_text_string(&reader->clean),
                                       reader->clean.length, is_last, &tokens, diags));
            AK_TRY(ak_intake_add(intake, tokens, AK_IN_FILE(path), diags));
        }
        reader->clean.length = 0;
    }
    return ANEKIT_OK;
}

anekit_status ak_intake_text(ak_intake *intake, FILE *stream, const char *path, bool is_document,
                             anekit_diags *diags)
{
    anekit_encode_options options = {sizeof options, .add_special = is_document};
    anekit_encoder *encoder;
    AK_TRY(anekit_encoder_create(intake->vocabulary->tokenizer, &options, &encoder, diags));
    text_reader reader = {{&(ak_source){.path = path}, 1, 1}};
    char *chunk = malloc(AK_INTAKE_CHUNK_BYTES);
    anekit_status status = chunk ? encode_stream(intake, &reader, stream, encoder, chunk, diags)
                                 : ak_fail_memory(diags);
    if (status == ANEKIT_OK && is_document && reader.has_begun)
        status = ak_intake_end_document(intake, diags);
    free(chunk);
    ak_text_free(&reader.clean);
    ak_text_free(&reader.held);
    anekit_encoder_destroy(encoder);
    return status;
}
