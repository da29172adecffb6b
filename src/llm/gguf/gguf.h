/* GGUF version 3: a header of keys and tensor descriptions, then the tensors' aligned bytes. */
#ifndef AK_LLM_GGUF_GGUF_H
#define AK_LLM_GGUF_GGUF_H

#include "base/file.h"
#include "base/text.h"
#include "llm/weights.h"

#include <anekit/gguf.h>

#define AK_GGUF_ALIGNMENT 32

typedef enum ak_gguf_kind {
    AK_GGUF_UINT32 = 4,
    AK_GGUF_INT32 = 5,
    AK_GGUF_FLOAT32 = 6,
    AK_GGUF_BOOL = 7,
    AK_GGUF_STRING = 8,
    AK_GGUF_ARRAY = 9,
} ak_gguf_kind;

typedef struct ak_gguf_header {
    ak_text bytes;
    uint64_t key_count;
} ak_gguf_header;

/* header.c. Bare values, then keys with their values. */
void ak_gguf_put(ak_gguf_header *header, uint64_t value, size_t size_bytes);
void ak_gguf_put_string(ak_gguf_header *header, const char *text, size_t length);
void ak_gguf_uint(ak_gguf_header *header, const char *key, int64_t value);
void ak_gguf_float(ak_gguf_header *header, const char *key, double value);
void ak_gguf_bool(ak_gguf_header *header, const char *key, bool value);
void ak_gguf_string(ak_gguf_header *header, const char *key, const char *text);
/* `count` bare values must follow. */
void ak_gguf_array(ak_gguf_header *header, const char *key, ak_gguf_kind kind, size_t count);

/* vocabulary.c. Adds the tokenizer's keys. */
anekit_status ak_gguf_add_vocabulary(ak_gguf_header *header, const char *folder,
                                     const ak_llm_config *config, anekit_diags *diags);

typedef enum ak_ggml_type {
    AK_GGML_F32 = 0,
    AK_GGML_F16 = 1,
    AK_GGML_Q8_0 = 8,
} ak_ggml_type;

/* A vector is one column. */
typedef struct ak_gguf_tensor {
    char name[64];
    ak_llm_tensor source;
    size_t rows, columns;
    bool is_transposed; /* the source is [columns, rows] */
    /* Not 0: a head's rows, whose two halves are to be interleaved. llama.cpp's Llama turns
     * neighbouring elements, where transformers' pairs one from each half. */
    size_t interleaved_rows;
    size_t scaled_rows; /* the first rows are multiplied by `scale` */
    float scale;
    ak_ggml_type type;
} ak_gguf_tensor;

/* tensors.c. Lists the model's tensors as llama.cpp wants them, with matrices of `type`. */
anekit_status ak_gguf_plan(const ak_llm_params *params, const ak_llm_weights *weights,
                           ak_ggml_type type, ak_arena *arena, ak_gguf_tensor **tensors,
                           size_t *count, anekit_diags *diags);
/* With the padding that follows it. */
size_t ak_gguf_tensor_bytes(const ak_gguf_tensor *tensor);
/* Converts and writes a few rows at a time. */
anekit_status ak_gguf_write_tensors(ak_file *file, const ak_gguf_tensor *tensors, size_t count,
                                    const anekit_gguf_options *options, anekit_diags *diags);

#endif
