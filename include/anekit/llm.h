/* Language models: Llama, Qwen2, Qwen3 and GPT-2, from a Hugging Face folder, on any device.
 *
 * A model holds one sequence of tokens, with its keys and values on the device. Text becomes tokens
 * through anekit/tokenizer.h. A model is for one thread at a time, and keeps its devices alive. */
#ifndef ANEKIT_LLM_H
#define ANEKIT_LLM_H

#include <anekit/device.h>
#include <anekit/estimate.h>

typedef struct anekit_llm anekit_llm;

typedef struct anekit_llm_options {
    size_t size;
    size_t context;      /* the most tokens held; 0: 2048, or the model's limit if that is lower */
    size_t chunk;        /* the most tokens in one pass over a prompt; 0: what suits the device */
    const char *weights; /* "fp16" or "int8"; NULL: as stored, and fp16 on `sim` and `ane` */
    const char *adapter; /* the folder of a PEFT LoRA adapter, which is merged in memory */
    anekit_device *prefill_device; /* reads prompts and scores text; NULL: the model's device */
    uint32_t scoring;              /* not 0: also compile what makes anekit_llm_score fast */
    uint32_t fp16_cache;           /* not 0: keys and values are fp16 on `cpu` too, not fp32 */

    /* Called on the caller's thread between the steps of opening, and between the passes over a
     * prompt or a text, for as long as the model lives. Returning false cancels that call. */
    bool (*progress)(void *context, const char *step, uint64_t done, uint64_t total);
    void *progress_context;
} anekit_llm_options;

/* Loads the weights and compiles every program. No later call compiles. anekit/hub.h gives the
 * folder for a name on the hub. */
ANEKIT_API anekit_status anekit_llm_open(anekit_device *device, const char *folder,
                                         const anekit_llm_options *options, anekit_llm **out,
                                         anekit_diags *diags);
ANEKIT_API void anekit_llm_destroy(anekit_llm *llm);

typedef struct anekit_llm_info {
    const char *architecture; /* "llama", "qwen2", "qwen3" or "gpt2" */
    uint64_t parameter_count;
    size_t vocabulary, layers, width;
    size_t context, max_context;
    const int32_t *stop_tokens; /* from config.json and generation_config.json */
    size_t stop_count;
    size_t program_count;
    size_t dispatches_per_token; /* while decoding */
    double open_ms;
    int32_t start_token; /* config.json's bos_token_id; -1 if it has none */
} anekit_llm_info;

/* Valid as long as the model. */
ANEKIT_API const anekit_llm_info *anekit_llm_describe(const anekit_llm *llm);

/* Appends tokens to the sequence. After a failure it holds those that were computed. */
ANEKIT_API anekit_status anekit_llm_feed(anekit_llm *llm, const int32_t *tokens, size_t count,
                                         anekit_diags *diags);
/* The scores of the token that follows the sequence. `count` must be the vocabulary's size. */
ANEKIT_API anekit_status anekit_llm_logits(anekit_llm *llm, float *logits, size_t count,
                                           anekit_diags *diags);
ANEKIT_API size_t anekit_llm_length(const anekit_llm *llm);
/* Keeps at most the first `length` tokens; 0 starts afresh. */
ANEKIT_API void anekit_llm_truncate(anekit_llm *llm, size_t length);

typedef struct anekit_generate_options {
    size_t size;
    size_t max_tokens;  /* 0: until a stop token, or until the context is full */
    double temperature; /* 0: always the likeliest token */
    size_t top_k;       /* 0: no limit */
    double top_p;       /* 0 or 1: no limit. It applies after top_k. */
    uint64_t seed;
    const int32_t *stop_tokens; /* beside the model's own; for a chat, anekit_chat_stop_token */
    size_t stop_count;
    uint64_t ignore_model_stops; /* not 0: only the tokens above stop it */

    /* Called with each new token but a stop token. Returning false ends the generation, which still
     * succeeds. It must not call the model. */
    bool (*on_token)(void *context, int32_t token);
    void *context;
} anekit_generate_options;

typedef enum anekit_finish {
    ANEKIT_FINISH_STOP_TOKEN = 0,
    ANEKIT_FINISH_MAX_TOKENS = 1,
    ANEKIT_FINISH_CONTEXT = 2,
    ANEKIT_FINISH_CALLBACK = 3,
} anekit_finish;

typedef struct anekit_generation {
    const int32_t *tokens; /* the new ones, with the stop token if one ended them */
    size_t token_count;
    anekit_finish finish;
    size_t reused_tokens;         /* of the prompt, which the model already held */
    size_t prefill_tokens;        /* the rest of it */
    size_t decode_tokens;         /* passes of one token: the first new token needs none */
    double prefill_ms, decode_ms; /* without the callback's time */
} anekit_generation;

/* Makes `prompt` the whole sequence, and continues it. What it has in common with the start of the
 * sequence before is not computed again, so pass the whole conversation each time. `out` may be
 * NULL; the result is valid until the next generation. */
ANEKIT_API anekit_status anekit_llm_generate(anekit_llm *llm, const int32_t *prompt, size_t count,
                                             const anekit_generate_options *options,
                                             const anekit_generation **out, anekit_diags *diags);

/* Starts afresh, and writes the natural logarithm of the probability of each token but the first,
 * given those before it: count - 1 values. `count` is at most the context plus 1. */
ANEKIT_API anekit_status anekit_llm_score(anekit_llm *llm, const int32_t *tokens, size_t count,
                                          float *log_probabilities, anekit_diags *diags);

/* Scores windows of `window` + 1 tokens that start every `window`, and drops a short last one. That
 * predicts (count - 1) / window * window tokens. */
ANEKIT_API anekit_status anekit_llm_perplexity(anekit_llm *llm, const int32_t *tokens, size_t count,
                                               size_t window, double *perplexity,
                                               anekit_diags *diags);

/* Predicted by the cost model (anekit/estimate.h), for the programs that `ane` would run. */
typedef struct anekit_llm_estimate {
    const anekit_chip *chip, *calibrated_on;
    uint64_t parameter_count;
    size_t context, chunk;
    size_t dispatches_per_token;
    double decode_ms; /* for one token, with the head */
    double chunk_ms;  /* for one chunk of a prompt, without it */
    double head_ms;
} anekit_llm_estimate;

/* Needs only config.json. Of the options it reads `context`, `chunk` and `weights`. */
ANEKIT_API anekit_status anekit_llm_estimate_create(const char *folder, const char *chip,
                                                    const anekit_llm_options *options,
                                                    anekit_llm_estimate **out, anekit_diags *diags);
ANEKIT_API void anekit_llm_estimate_destroy(anekit_llm_estimate *estimate);

#endif
