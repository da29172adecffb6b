/* Training a language model, from data files to a Hugging Face folder. docs/training.md explains
 * the data, the defaults and the checkpoints.
 *
 * A trainer is for one thread at a time. Callbacks run on that thread, and must not call it. */
#ifndef ANEKIT_TRAIN_H
#define ANEKIT_TRAIN_H

#include <anekit/device.h>

typedef struct anekit_trainer anekit_trainer;

/* How the processes of a data-parallel run meet. Each makes the same calls to its trainer, and only
 * rank 0 writes. A function returns false when a process is lost, and then none of them may touch
 * the values any more. Every rank must get the same bytes. */
typedef struct anekit_train_peers {
    size_t size;
    size_t rank, count;
    /* Starts to sum `values` over all ranks, in place. It may return before the sum is there. */
    bool (*start_sum)(void *context, float *values, size_t count);
    /* Waits for every sum that was started. */
    bool (*finish_sums)(void *context);
    /* Replaces `values` by their maximum over all ranks, and waits. */
    bool (*maximum)(void *context, float *values, size_t count);
    void *context;
} anekit_train_peers;

/* Stands for 0 as the learning rate, warm-up, weight decay or clip, where 0 means the default. */
#define ANEKIT_TRAIN_OFF (-1)

typedef struct anekit_train_options {
    size_t size;
    const char *model_name;    /* what an adapter calls its base model; NULL: its folder */
    const char *eval_data;     /* for the held-out loss; NULL: none */
    double holdout;            /* or the share of the data, from its end, to keep for that */
    const char *chat_template; /* a Jinja file to use and save in place of the model's */
    const char *out;           /* the folder to write; NULL: nothing is saved */
    const char *out_dtype;     /* of the saved model: "fp32" (or NULL), "bf16" or "fp16" */

    /* The run ends at the first of these. With neither: one epoch, or three short ones. */
    uint64_t steps;
    double epochs;
    /* An update takes `accumulate` times `batch` sequences of `seq` tokens, on each rank. */
    size_t seq, batch; /* 0: what suits the data */
    size_t accumulate; /* 0: 1 */

    double learning_rate;  /* 0: 5e-5, or 3e-4 with LoRA, or 1e-3 from scratch */
    const char *schedule;  /* "cosine" (or NULL) or "constant" */
    int64_t warmup;        /* updates; 0: a twentieth of a cosine run, and none of a constant one */
    double weight_decay;   /* 0: 0.1 */
    double clip;           /* the largest norm of all gradients together; 0: 1 */
    const char *precision; /* "fp32" (or NULL) or "bf16"; `sim` and `ane` compute in "fp16" */
    uint64_t seed;

    size_t lora_rank;         /* 0: train every weight */
    double lora_alpha;        /* 0: twice the rank */
    const char *lora_targets; /* such as "q_proj,v_proj"; NULL: every projection of the layers */

    uint64_t save_every; /* updates; 0: every quarter of an hour. The last is always saved. */
    uint64_t eval_every; /* updates; 0: only before the first and after the last */

    /* Switches: not 0 is on. */
    uint32_t scratch;    /* start from random weights, so the model needs only config.json */
    uint32_t no_shuffle; /* read the data in order */
    uint32_t recompute;  /* keep fewer activations, and compute them again going back */
    uint32_t no_scaling; /* on `sim` and `ane`, leave every scale at 1 */
    /* Go on from the checkpoint in `out`, if there is one. Its settings replace the defaults. */
    uint32_t resume;
    uint32_t overwrite; /* write into `out` although it holds other work */

    const anekit_train_peers *peers; /* copied; NULL for a single process */

    /* Called while data is read and while the held-out loss is computed. `total` is 0 where it is
     * unknown. Returning false cancels that call. An update's held-out loss that is cancelled is
     * computed when the run goes on, and added to the log. */
    bool (*progress)(void *context, const char *step, uint64_t done, uint64_t total);
    void *progress_context;
} anekit_train_options;

/* The run, with its defaults filled in. */
typedef struct anekit_train_info {
    uint64_t step; /* updates made so far, those before a resume included */
    uint64_t steps;
    uint64_t saved_step; /* of the checkpoint in `out`; 0: none */
    size_t seq, batch, accumulate, ranks;
    double learning_rate;
    uint64_t warmup;
    const char *precision;
    uint64_t parameter_count, trained_parameter_count;
    uint64_t data_tokens;
    uint64_t sequences, eval_sequences; /* windows and examples; the first is one epoch */
    uint64_t cut_examples;              /* longer than `seq` */
    uint64_t dropped_examples;          /* those of them that kept none of their answer */
} anekit_train_info;

typedef struct anekit_train_update {
    uint64_t step; /* from 1 */
    double loss;   /* before the update, in nats per token */
    double learning_rate;
    double gradient_norm;     /* before clipping. If it is not finite, no weight changed. */
    double eval_loss;         /* after the update; NaN where it was not computed */
    double initial_eval_loss; /* before update 1; NaN on the others */
    double epoch;             /* how many have been read */
    double ms;                /* with the optimizer, but without evaluating and saving */
    uint64_t tokens;          /* that the loss counts, on all ranks */
    uint64_t dispatches, compiles;
    uint64_t host_bytes; /* moved to and from a chip's buffers */
} anekit_train_update;

/* Reads the data, claims `out` and compiles every program. `model` is a Hugging Face folder, which
 * anekit/hub.h finds by name. `data` is text, a folder of it, .jsonl, or token ids as .npy or
 * uint16 .bin. The trainer keeps the device alive, computes with as many threads, and copies the
 * options. */
ANEKIT_API anekit_status anekit_trainer_create(anekit_device *device, const char *model,
                                               const char *data,
                                               const anekit_train_options *options,
                                               anekit_trainer **out, anekit_diags *diags);
/* Saves nothing. */
ANEKIT_API void anekit_trainer_destroy(anekit_trainer *trainer);

/* Valid as long as the trainer, and kept up to date. */
ANEKIT_API const anekit_train_info *anekit_trainer_describe(const anekit_trainer *trainer);

/* Makes the next update, then evaluates and saves if that is due. `out` may be NULL; the result is
 * valid until the next update. A loss that diverges gives ANEKIT_ERROR_RUN, with the code
 * "diverged". */
ANEKIT_API anekit_status anekit_trainer_step(anekit_trainer *trainer,
                                             const anekit_train_update **out, anekit_diags *diags);

/* The loss on the held-out data, in nats per token. */
ANEKIT_API anekit_status anekit_trainer_evaluate(anekit_trainer *trainer, double *loss,
                                                 anekit_diags *diags);

/* Writes the checkpoint, then the model and the plot. Weights that have diverged are refused. */
ANEKIT_API anekit_status anekit_trainer_save(anekit_trainer *trainer, anekit_diags *diags);

/* Makes the remaining updates, and calls `on_update`, which may be NULL, after each. If that
 * returns false on any rank, or a rank is lost, the run is saved and gives ANEKIT_ERROR_CANCELLED.
 */
ANEKIT_API anekit_status anekit_trainer_run(anekit_trainer *trainer,
                                            bool (*on_update)(void *context,
                                                              const anekit_train_update *update),
                                            void *context, anekit_diags *diags);

typedef struct anekit_train_plan {
    const anekit_train_info *run;
    uint64_t memory_bytes, available_bytes; /* of one process, at the peak */
    /* What the run would need with LoRA of rank 8 and recomputation; 0 if it has both. */
    uint64_t lora_memory_bytes;
    /* Of one update. On `cpu` and `ref`, one layer is timed here and scaled to the model. On `sim`
     * and `ane` it is device_ms, and the host's time comes on top. 0: a layer does not fit. */
    double update_ms;
    double flops;
    uint64_t dispatches;
    /* On `sim` and `ane`; otherwise 0. */
    double device_ms; /* predicted by the cost model */
    uint64_t host_bytes;
} anekit_train_plan;

/* What a run would need. It writes nothing and needs no weights, and `data` may be NULL. */
ANEKIT_API anekit_status anekit_train_plan_create(anekit_device *device, const char *model,
                                                  const char *data,
                                                  const anekit_train_options *options,
                                                  anekit_train_plan **out, anekit_diags *diags);
ANEKIT_API void anekit_train_plan_destroy(anekit_train_plan *plan);

#endif
