/* Text to token ids and back, as the `tokenizers` library reads a tokenizer.json.
 *
 * Text is UTF-8 of a given length, and may hold NULs. It is taken as it is: a byte order mark and
 * carriage returns are characters like any other. Text that is not UTF-8 is refused.
 *
 * Threads: any number may use a tokenizer at once. An encoder or a decoder is for one thread at a
 * time. Each keeps its tokenizer alive, so handles may be destroyed in any order. */
#ifndef ANEKIT_TOKENIZER_H
#define ANEKIT_TOKENIZER_H

#include <anekit/status.h>

typedef struct anekit_tokenizer anekit_tokenizer;
typedef struct anekit_encoder anekit_encoder;
typedef struct anekit_decoder anekit_decoder;

/* `path` is a tokenizer.json, or a model's folder that holds one. */
ANEKIT_API anekit_status anekit_tokenizer_load(const char *path, anekit_tokenizer **out,
                                               anekit_diags *diags);
/* The same for the file's contents, which are not kept. */
ANEKIT_API anekit_status anekit_tokenizer_parse(const void *json, size_t size_bytes,
                                                anekit_tokenizer **out, anekit_diags *diags);
ANEKIT_API void anekit_tokenizer_destroy(anekit_tokenizer *tokenizer);

/* One more than the highest id, added tokens included. A model's embedding may have more rows. */
ANEKIT_API size_t anekit_tokenizer_size(const anekit_tokenizer *tokenizer);
/* The id of a token as the file spells it, such as "<|im_end|>"; -1 if there is none. */
ANEKIT_API int32_t anekit_tokenizer_find(const anekit_tokenizer *tokenizer, const char *token,
                                         size_t length);
/* That spelling, ending in a NUL; NULL if no token has the id. `length` may be NULL. */
ANEKIT_API const char *anekit_tokenizer_token(const anekit_tokenizer *tokenizer, int32_t id,
                                              size_t *length);
ANEKIT_API bool anekit_tokenizer_is_special(const anekit_tokenizer *tokenizer, int32_t id);

typedef struct anekit_encode_options {
    size_t size;
    uint32_t add_special; /* not 0: add what the file puts around a text, such as "<s>" */
    /* Not 0: "<|im_end|>" in the text is plain text, as it should be when a stranger wrote it. */
    uint32_t special_as_text;
} anekit_encode_options;

typedef struct anekit_tokens {
    const int32_t *ids;
    size_t count;
} anekit_tokens;

ANEKIT_API anekit_status anekit_tokenizer_encode(const anekit_tokenizer *tokenizer,
                                                 const char *text, size_t length,
                                                 const anekit_encode_options *options,
                                                 anekit_tokens **out, anekit_diags *diags);
/* Frees what anekit_tokenizer_encode made. */
ANEKIT_API void anekit_tokens_destroy(anekit_tokens *tokens);

/* Encodes a text that arrives in pieces, cut anywhere, to the ids of the whole. It holds back only
 * the end of the text, whose ids may still change. */
ANEKIT_API anekit_status anekit_encoder_create(const anekit_tokenizer *tokenizer,
                                               const anekit_encode_options *options,
                                               anekit_encoder **out, anekit_diags *diags);
ANEKIT_API void anekit_encoder_destroy(anekit_encoder *encoder);
/* *out has the ids that are now certain, often none, until the next call with this encoder. After
 * the `last` piece, which may be empty, or after a failure, the next piece starts a new text. */
ANEKIT_API anekit_status anekit_encoder_push(anekit_encoder *encoder, const char *text,
                                             size_t length, bool last, const anekit_tokens **out,
                                             anekit_diags *diags);

typedef struct anekit_decode_options {
    size_t size;
    uint32_t skip_special; /* not 0: leave special tokens out */
    /* Not 0: the ids continue a text, such as a prompt, so their leading space is kept. */
    uint32_t continues;
} anekit_decode_options;

/* Always UTF-8: bytes that form no character become U+FFFD. */
typedef struct anekit_decoded {
    const char *text; /* ends in a NUL */
    size_t length;
} anekit_decoded;

/* An id that no token has gives no text, since a model may have more rows than tokens. A negative
 * one is refused. */
ANEKIT_API anekit_status anekit_tokenizer_decode(const anekit_tokenizer *tokenizer,
                                                 const int32_t *ids, size_t count,
                                                 const anekit_decode_options *options,
                                                 anekit_decoded **out, anekit_diags *diags);
/* Frees what anekit_tokenizer_decode made. */
ANEKIT_API void anekit_decoded_destroy(anekit_decoded *decoded);

/* Decodes ids as they arrive, to the text of the whole, and never splits a character. */
ANEKIT_API anekit_status anekit_decoder_create(const anekit_tokenizer *tokenizer,
                                               const anekit_decode_options *options,
                                               anekit_decoder **out, anekit_diags *diags);
ANEKIT_API void anekit_decoder_destroy(anekit_decoder *decoder);
/* *out has the new text, perhaps empty, until the next call with this decoder. After the `last`
 * ids, which may be none, or after a failure, the next ones start a new text. */
ANEKIT_API anekit_status anekit_decoder_push(anekit_decoder *decoder, const int32_t *ids,
                                             size_t count, bool last, const anekit_decoded **out,
                                             anekit_diags *diags);

#endif
