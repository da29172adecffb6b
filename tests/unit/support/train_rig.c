#include "support/train_rig.h"

#include "base/random.h"
#include "support/mil_text.h"

const ak_llm_config tiny_llama = {.family = AK_LLM_LLAMA,
                                  .model_type = "llama",
                                  .vocabulary = TINY_VOCABULARY,
                                  .width = 20,
                                  .ffn_width = 36,
                                  .layers = 4,
                                  .heads = 2,
                                  .kv_heads = 1,
                                  .head_width = 10,
                                  .max_positions = 32,
                                  .norm_epsilon = 1e-5,
                                  .initializer_range = 0.02,
                                  .scales_by_width = true,
                                  .rope = {.theta = 1e4, .factor = 1}};

ak_engine_options tiny_options(const char *device, ak_engine_options options)
{
    options.config = &tiny_llama;
    options.seq = TINY_SEQ;
    options.batch = TINY_BATCH;
    options.threads = AK_MAX(options.threads, 1);
    anekit_device_options threads = {sizeof threads, .threads = options.threads};
    assert_int_equal(anekit_device_open(device, &threads, &options.device, NULL), ANEKIT_OK);
    return options;
}

ak_engine *tiny_engine(const char *device, ak_engine_options options)
{
    ak_engine *engine;
    anekit_diags *diags = anekit_diags_create();
    options = tiny_options(device, options);
    if (ak_engine_create(&options, &engine, diags) != ANEKIT_OK)
        fail_msg("%s", anekit_diags_text(diags));
    anekit_device_destroy(options.device);
    anekit_diags_destroy(diags);
    return engine;
}

ak_engine_batch tiny_draw(tiny_batch *storage, uint64_t seed)
{
    for (size_t i = 0; i < TINY_ROWS; i++) {
        storage->tokens[i] = (int32_t)(ak_random_next(&seed) % 8);
        storage->targets[i] = TINY_VOCABULARY - 1 - storage->tokens[i];
    }
    storage->targets[0] = AK_ENGINE_IGNORE;
    return (ak_engine_batch){storage->tokens, storage->targets, TINY_ROWS - 1, true};
}

double tiny_train(ak_engine *engine, uint64_t first, uint64_t end)
{
    double total = 0;
    anekit_diags *diags = anekit_diags_create();
    for (uint64_t step = first; step < end; step++) {
        tiny_batch storage;
        ak_engine_batch batch = tiny_draw(&storage, step);
        ak_engine_result result = {0};
        double loss;
        if (ak_engine_accumulate(engine, &batch, &loss, diags) != ANEKIT_OK ||
            ak_engine_update(engine, &(ak_engine_step){0.01F, 0.1F, 1}, &result, diags) !=
                ANEKIT_OK)
            fail_msg("%s", anekit_diags_text(diags));
        assert_false(result.skipped);
        total += loss / (double)batch.update_targets;
    }
    anekit_diags_destroy(diags);
    return total;
}

bool tiny_states_equal(const ak_engine *a, const ak_engine *b)
{
    assert_int_equal(ak_engine_state_count(a), ak_engine_state_count(b));
    for (size_t i = 0; i < ak_engine_state_count(a); i++) {
        const anekit_array *x = &ak_engine_state(a, i)->array, *y = &ak_engine_state(b, i)->array;
        if (memcmp(x->data, y->data, anekit_type_bytes(&x->type)) != 0)
            return false;
    }
    return true;
}
