/* One training step on any device: the gradients of micro-batches, then an AdamW update.
 *
 *     for each update:
 *         for each micro-batch: ak_engine_accumulate(engine, &batch, &loss_sum, diags);
 *         ak_engine_update(engine, &update, &result, diags);
 *
 * An engine is for one thread at a time. The same calls give the same bytes on every run. */
#ifndef AK_TRAIN_ENGINE_H
#define AK_TRAIN_ENGINE_H

#include <anekit/device.h>

struct ak_llm_config;
struct ak_llm_weights;

typedef struct ak_engine ak_engine;

/* A target that does not count: a prompt's or padding's position. */
#define AK_ENGINE_IGNORE (-100)

/* How the processes of a data-parallel run meet. Every rank makes the same calls in the same
 * order, on the thread that called the engine. A call that fails reports why. */
typedef struct ak_engine_peers {
    void *context;
    /* Starts to sum `values` over all ranks, in place. It is called as each group of gradients
     * becomes final, during the last micro-batch, and may return before the sum is there. */
    anekit_status (*start_sum)(void *context, float *values, size_t count, anekit_diags *diags);
    /* Waits for every sum that was started. */
    anekit_status (*finish_sums)(void *context, anekit_diags *diags);
    /* Replaces `values` by their maximum over all ranks, and waits. It keeps the scales equal. */
    anekit_status (*maximum)(void *context, float *values, size_t count, anekit_diags *diags);
} ak_engine_peers;

typedef struct ak_engine_options {
    const struct ak_llm_config *config;
    /* Borrowed for the engine's life. NULL: initialised from `seed`, as transformers does it. */
    const struct ak_llm_weights *weights;
    uint64_t seed; /* also of LoRA's A matrices */

    anekit_device *device; /* borrowed for the engine's life */
    size_t threads;        /* of the optimizer; 0: one per core */
    size_t seq, batch;     /* a micro-batch is `batch` sequences of `seq` tokens */
    /* Of the products: ANEKIT_FP32 or ANEKIT_BF16 on cpu and ref, ANEKIT_FP16 on sim and ane.
     * 0: the first of those. Master weights and moments are always fp32. */
    anekit_dtype precision;
    bool recompute;  /* keep only each layer's input, and compute the rest again going back */
    bool no_scaling; /* on sim and ane, leave every scale at 1 */

    size_t lora_rank; /* 0: train every weight */
    float lora_alpha; /* 0: twice the rank */
    /* Module names as PEFT takes them, with commas between: "q_proj,v_proj". NULL: every
     * projection of the layers. */
    const char *lora_targets;

    const ak_engine_peers *peers; /* copied; NULL for a single process */
} ak_engine_options;

anekit_status ak_engine_create(const ak_engine_options *options, ak_engine **out,
                               anekit_diags *diags);
void ak_engine_destroy(ak_engine *engine);

typedef struct ak_engine_batch {
    const int32_t *tokens;  /* [batch, seq]; pad at the end of a sequence, with any valid id */
    const int32_t *targets; /* [batch, seq]: the id that should follow each, or AK_ENGINE_IGNORE */
    /* Only for ak_engine_accumulate. */
    size_t update_targets; /* those that count, in all micro-batches and ranks of this update */
    bool last;             /* this rank's last micro-batch of the update */
} ak_engine_batch;

/* Adds the gradient of *loss_sum / update_targets, where *loss_sum is the cross-entropy in nats,
 * summed over this micro-batch's targets that count. After a failure the update's gradients are
 * dropped, and the state is that of the last update. */
anekit_status ak_engine_accumulate(ak_engine *engine, const ak_engine_batch *batch,
                                   double *loss_sum, anekit_diags *diags);

/* The same sum without gradients. It changes no state, and calls no peer. Not between the
 * micro-batches of an update and its ak_engine_update. */
anekit_status ak_engine_evaluate(ak_engine *engine, const ak_engine_batch *batch, double *loss_sum,
                                 anekit_diags *diags);

/* AdamW with betas 0.9 and 0.95 and epsilon 1e-8. Biases and norms' gains do not decay. */
typedef struct ak_engine_step {
    float learning_rate;
    float weight_decay;
    float clip; /* the largest norm of all gradients together; 0: no limit */
} ak_engine_step;

typedef struct ak_engine_result {
    double gradient_norm; /* before clipping */
    bool skipped;         /* that norm is not finite, so no weight or moment changed */
} ak_engine_result;

/* Applies the accumulated gradients. The next micro-batch starts a new sum. */
anekit_status ak_engine_update(ak_engine *engine, const ak_engine_step *step,
                               ak_engine_result *result, anekit_diags *diags);

typedef enum ak_engine_role {
    AK_ENGINE_WEIGHT,  /* trained whole; Hugging Face's name and layout */
    AK_ENGINE_ADAPTER, /* a LoRA matrix; the name and layout of PEFT's adapter_model.safetensors */
    AK_ENGINE_MOMENT,  /* "adam_m." or "adam_v.", and the name of one of those */
    AK_ENGINE_OTHER,   /* counters */
    /* Their number follows the programs. Left as they are, they are found again in the next step.
     */
    AK_ENGINE_SCALES,
} ak_engine_role;

/* A dense tensor in the engine's own memory. */
typedef struct ak_engine_tensor {
    const char *name;
    ak_engine_role role;
    anekit_array array;
    /* Of a weight or an adapter, from the last micro-batch until the next update's first. With
     * peers, it is whole only after ak_engine_update. */
    const float *gradient;
} ak_engine_tensor;

/* All that changes in training, in a fixed order and at fixed addresses; so not the frozen weights
 * under LoRA. To resume: create an engine with the same options, write each tensor's data, and call
 * ak_engine_state_changed. Read and write only between updates. */
size_t ak_engine_state_count(const ak_engine *engine);
const ak_engine_tensor *ak_engine_state(const ak_engine *engine, size_t index);
anekit_status ak_engine_state_changed(ak_engine *engine, anekit_diags *diags);

/* The whole model under Hugging Face's names, with any adapter merged in. A tied head is left out.
 * ak_engine_model_tensor gives the name and the fp32 type; ak_engine_model_read fills that many. */
size_t ak_engine_model_count(const ak_engine *engine);
const char *ak_engine_model_tensor(const ak_engine *engine, size_t index, anekit_type *type);
anekit_status ak_engine_model_read(ak_engine *engine, size_t index, float *to, anekit_diags *diags);
/* The tensor where it lies, in the type that it has there. No data if an adapter must be merged. */
anekit_array ak_engine_model_view(const ak_engine *engine, size_t index);

/* For adapter_config.json: the modules that have an adapter ("q_proj"), then NULL. */
const char *ak_engine_lora_target(const ak_engine *engine, size_t index);

/* Totals since the engine was created. */
typedef struct ak_engine_counts {
    uint64_t compiles; /* all in ak_engine_create */
    uint64_t dispatches;
    uint64_t host_bytes; /* that the host wrote to or read from a chip's buffers; 0 on cpu */
    uint64_t redone;     /* dispatches that were repeated at another scale */
} ak_engine_counts;

ak_engine_counts ak_engine_counted(const ak_engine *engine);

typedef struct ak_engine_plan {
    uint64_t parameters, trained_parameters;
    uint64_t memory_bytes; /* at the peak */
    double flops;          /* of one micro-batch */
    uint64_t dispatches;   /* likewise */
    /* On sim and ane; otherwise 0. */
    double device_ms;               /* the cost model's prediction for one micro-batch */
    uint64_t host_bytes_per_batch;  /* moved for each micro-batch */
    uint64_t host_bytes_per_update; /* moved besides, once an update */
} ak_engine_plan;

/* What an engine with these options would need. It allocates no tensor and compiles nothing, and
 * reads only the types of `weights`. */
anekit_status ak_engine_predict(const ak_engine_options *options, ak_engine_plan *plan,
                                anekit_diags *diags);

#endif
