/* A tiny model on a training engine, with seeded batches. Any failure fails the test. */
#ifndef AK_TESTS_TRAIN_RIG_H
#define AK_TESTS_TRAIN_RIG_H

#include "llm/config.h"
#include "train/engine.h"

enum {
    TINY_VOCABULARY = 50,
    TINY_SEQ = 6,
    TINY_BATCH = 2,
    TINY_ROWS = TINY_SEQ * TINY_BATCH
};

/* Four layers, so that the buffers which layers take turns with come round again. */
extern const ak_llm_config tiny_llama;

typedef struct tiny_batch {
    int32_t tokens[TINY_ROWS], targets[TINY_ROWS];
} tiny_batch;

/* Fills in the model, the shape and the device, which it opens. */
ak_engine_options tiny_options(const char *device, ak_engine_options options);
/* The engine's programs keep the device alive. */
ak_engine *tiny_engine(const char *device, ak_engine_options options);
/* The whole of an update. */
ak_engine_batch tiny_draw(tiny_batch *storage, uint64_t seed);
/* Makes the updates from `first` to before `end`, and returns the sum of their losses. */
double tiny_train(ak_engine *engine, uint64_t first, uint64_t end);
bool tiny_states_equal(const ak_engine *a, const ak_engine *b);

#endif
