/* Models by their names on the Hugging Face hub, kept in the cache that huggingface_hub uses.
 *
 * Any number of threads and processes may fetch at once. The environment applies: HF_HOME,
 * HF_HUB_CACHE, HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE. */
#ifndef ANEKIT_HUB_H
#define ANEKIT_HUB_H

#include <anekit/status.h>

typedef enum anekit_hub_files {
    ANEKIT_HUB_MODEL = 0,     /* those of the next, and the safetensors weights */
    ANEKIT_HUB_TOKENIZER = 1, /* those of the next, the tokenizer and the chat template */
    ANEKIT_HUB_CONFIG = 2,    /* config.json and generation_config.json */
    ANEKIT_HUB_ADAPTER = 3,   /* a PEFT adapter's configuration and weights */
} anekit_hub_files;

typedef struct anekit_hub_options {
    size_t size;
    uint32_t files;           /* an anekit_hub_files */
    uint32_t offline;         /* not 0: use only the cache */
    const char *cache_folder; /* NULL: the standard one */
    /* Called on the caller's thread as a file arrives, and at least once a second while waiting.
     * `file` may be "", and `total_bytes` is 0 while unknown. Returning false cancels; the next
     * fetch resumes. */
    bool (*progress)(void *context, const char *file, uint64_t done_bytes, uint64_t total_bytes);
    void *progress_context;
} anekit_hub_options;

typedef struct anekit_snapshot {
    const char *folder;
    const char *commit; /* NULL where the model was given as a folder */
} anekit_snapshot;

/* `model` is a folder, which is returned as it is, or a name such as "openai-community/gpt2" or
 * "openai-community/gpt2@REVISION". Only what the cache lacks is downloaded. Where the hub cannot
 * be reached, a cached copy is used, with a note. */
ANEKIT_API anekit_status anekit_hub_fetch(const char *model, const anekit_hub_options *options,
                                          anekit_snapshot **out, anekit_diags *diags);
/* Frees the struct. The files stay. */
ANEKIT_API void anekit_snapshot_destroy(anekit_snapshot *snapshot);

#endif
