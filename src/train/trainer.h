/* What the parts of a trainer share. */
#ifndef AK_TRAIN_TRAINER_H
#define AK_TRAIN_TRAINER_H

#include "llm/weights.h"
#include "train/dataset.h"
#include "train/engine.h"
#include "train/folder.h"
#include "train/vocabulary.h"

#include <anekit/train.h>

/* A file that the result takes over from the model. */
typedef struct ak_kept_file {
    const void *data; /* NULL: there is none */
    size_t size_bytes;
} ak_kept_file;

struct anekit_trainer {
    ak_arena arena;
    anekit_device *device;
    bool is_chip;
    const char *model;
    anekit_train_options options; /* once settled, without defaults: 0 means 0 */
    anekit_train_info info;

    ak_llm_params params;
    ak_llm_weights weights;
    uint64_t weights_checksum;
    ak_vocabulary vocabulary;
    ak_dataset data, held_out;
    ak_engine *engine;
    int32_t *tokens, *targets; /* of one micro-batch */

    anekit_train_peers peers;
    ak_engine_peers engine_peers;
    float *exchange; /* AK_EXCHANGED_FLOATS for each rank */
    bool has_lost_peer;

    /* With the step and the engine's tensors, these are all that a checkpoint restores. */
    uint64_t position; /* sequences read */
    double first_loss;
    uint64_t bad_updates; /* in a row */
    uint64_t log_bytes;
    bool is_evaluation_due; /* the last update's was cancelled */

    ak_run_folder folder;
    json_t *resumed; /* state.json, or NULL */
    json_t *model_config;
    ak_kept_file *model_files;
    FILE *log;
    bool is_log_aside; /* since the folder's is still an earlier run's */
    bool has_started, has_published;
    bool has_checkpoint; /* that is right for info.saved_step */
    bool is_torn;        /* an update failed half-way */
    double saved_at_ms;
    anekit_train_update update;
};

static inline bool ak_trainer_writes(const anekit_trainer *trainer)
{
    return trainer->folder.path && trainer->peers.rank == 0;
}

static inline uint64_t ak_sequences_per_update(const anekit_train_info *info)
{
    return (uint64_t)info->batch * info->accumulate * info->ranks;
}

/* trainer.c. All but the engine. Destroy *out even after a failure. */
anekit_status ak_trainer_prepare(anekit_device *device, const char *model, const char *data,
                                 const anekit_train_options *options, bool is_plan,
                                 anekit_trainer **out, anekit_diags *diags);
ak_engine_options ak_trainer_engine_options(const anekit_trainer *trainer);

/* settings.c */
#define AK_MOST_STEPS ((uint64_t)1 << 40)
anekit_status ak_settings_check(const anekit_trainer *trainer, anekit_diags *diags);
/* The length that examples are cut to, before the data has been seen. */
size_t ak_settings_longest(const anekit_trainer *trainer);
/* Fills in the defaults, and the info, once the data is read. */
anekit_status ak_settings_settle(anekit_trainer *trainer, anekit_diags *diags);
/* `step` is from 1. */
double ak_learning_rate(const anekit_trainer *trainer, uint64_t step);

/* plan.c. Refuses a run that would not fit in memory. */
anekit_status ak_plan_check_fit(const anekit_trainer *trainer, anekit_diags *diags);

/* identity.c. What must be the same for a run to go on: "model", "data" and "options". NULL without
 * memory. */
json_t *ak_identity_create(const anekit_trainer *trainer);
/* Compares one of those three with the resumed checkpoint's. */
anekit_status ak_identity_check(const anekit_trainer *trainer, const char *part,
                                anekit_diags *diags);
/* Takes the options that were left out from that checkpoint. */
void ak_identity_inherit(anekit_trainer *trainer);

/* checkpoint.c */
/* Reads state.json, if it is there. */
anekit_status ak_checkpoint_open(anekit_trainer *trainer, anekit_diags *diags);
/* Checks a state.json's format, version and fields. */
anekit_status ak_checkpoint_check(const json_t *state, const char *path, anekit_diags *diags);
anekit_status ak_checkpoint_restore(anekit_trainer *trainer, anekit_diags *diags);
anekit_status ak_checkpoint_save(anekit_trainer *trainer, anekit_diags *diags);

/* publish.c */
/* Reads the model's configuration and its tokenizer's files, which may change during a long run. */
anekit_status ak_publish_prepare(anekit_trainer *trainer, anekit_diags *diags);
/* The Hugging Face folder, and any adapter. */
anekit_status ak_publish(anekit_trainer *trainer, anekit_diags *diags);

/* log.c and plot.c */
anekit_status ak_log_append(anekit_trainer *trainer, anekit_diags *diags);
/* Gives the last line the held-out loss that it lacks, or with NaN none. */
anekit_status ak_log_amend(anekit_trainer *trainer, double eval_loss, anekit_diags *diags);
/* Before a checkpoint counts its bytes: puts it on the disk, in place of an earlier run's. */
anekit_status ak_log_commit(anekit_trainer *trainer, anekit_diags *diags);
void ak_log_close(anekit_trainer *trainer);
anekit_status ak_log_plot(anekit_trainer *trainer, anekit_diags *diags);

/* peers.c. All do nothing in a single process. */
#define AK_EXCHANGED_VALUES 3
#define AK_EXCHANGED_FLOATS ((size_t)2 * AK_EXCHANGED_VALUES)
anekit_status ak_peers_init(anekit_trainer *trainer, anekit_diags *diags);
/* Sums over all ranks, with nearly a double's precision. It waits for the gradients' sums too. */
anekit_status ak_peers_sum(anekit_trainer *trainer, double values[AK_EXCHANGED_VALUES],
                           anekit_diags *diags);
/* Fails unless every rank has the same model, data, options and step. */
anekit_status ak_peers_agree(anekit_trainer *trainer, anekit_diags *diags);

#endif
