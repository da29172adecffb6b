/* Writing a language model as a GGUF file, for llama.cpp and Ollama. */
#ifndef ANEKIT_GGUF_H
#define ANEKIT_GGUF_H

#include <anekit/status.h>

typedef struct anekit_gguf_options {
    size_t size;
    const char *type;    /* of the matrices: "f16" (or NULL) or "q8_0", in any letter case */
    const char *adapter; /* NULL, or the folder of a PEFT LoRA adapter to merge */
    const char *name;    /* for listings; NULL leaves it out */
    uint64_t overwrite;  /* not 0: replace a file that is already there */
    /* Called on the caller's thread every few rows, with a tensor's name and the bytes of all
     * tensors. Returning false cancels. */
    bool (*progress)(void *context, const char *step, uint64_t done, uint64_t total);
    void *progress_context;
} anekit_gguf_options;

/* Writes the Hugging Face folder's weights, tokenizer, chat template and stop tokens to `path`,
 * whole or not at all. The same input gives the same bytes. */
ANEKIT_API anekit_status anekit_gguf_export(const char *folder, const char *path,
                                            const anekit_gguf_options *options,
                                            anekit_diags *diags);

#endif
