/* Reading a tokenizer.json. The vocabulary and the merges, nearly all of the file, are read
 * straight from its text: as Jansson's tree they would take ten times their size. */
#ifndef AK_LLM_TOKENIZER_LOADER_H
#define AK_LLM_TOKENIZER_LOADER_H

#include "llm/tokenizer/tokenizer.h"

#include <jansson.h>

typedef struct ak_span {
    size_t start, end; /* equal where there is none */
} ak_span;

typedef struct ak_loader {
    anekit_tokenizer *tokenizer;
    ak_source source;
    ak_span vocabulary, merges;
    size_t next_id; /* for an added token */
    size_t growth;  /* how many times longer the parts so far can make a text */
    bool is_fused;  /* whether the decoder so far has joined its tokens */
    anekit_diags *diags;
} ak_loader;

#define ak_loader_invalid(loader, ...)                                                             \
    ak_fail((loader)->diags, ANEKIT_ERROR_INVALID, "bad-tokenizer", NULL, __VA_ARGS__)
#define ak_loader_unsupported(loader, ...)                                                         \
    ak_fail((loader)->diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported-tokenizer", NULL, __VA_ARGS__)

/* scan.c */
/* Finds the two large values, and parses the file with a 0 in place of each. */
anekit_status ak_loader_parse(ak_loader *loader, json_t **out);
anekit_status ak_loader_read_vocabulary(ak_loader *loader);
anekit_status ak_loader_read_merges(ak_loader *loader);

/* tokenizer.c. Gives an id to a new token; NULL when memory has run out. */
ak_token *ak_tokenizer_add_token(anekit_tokenizer *tokenizer, ak_string text, int32_t id);

/* components.c */
/* *out keeps its default where the key is absent or null. */
anekit_status ak_loader_flag(ak_loader *loader, const json_t *object, const char *key, bool *out);
/* A copy that lives as long as the tokenizer. */
anekit_status ak_loader_string(ak_loader *loader, const json_t *object, const char *key,
                               ak_string *out);
anekit_status ak_loader_add_stage(ak_loader *loader, ak_stage stage);
/* Each takes the file's root. */
anekit_status ak_loader_read_normalizer(ak_loader *loader, const json_t *root);
anekit_status ak_loader_read_pre_tokenizer(ak_loader *loader, const json_t *root);
anekit_status ak_loader_read_post_processor(ak_loader *loader, const json_t *root);
anekit_status ak_loader_read_decoder(ak_loader *loader, const json_t *root);

#endif
