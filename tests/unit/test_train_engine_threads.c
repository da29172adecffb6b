/* What the run loop relies on in the engine. tests/conformance judges its mathematics. */
#include "support/compiled.h"
#include "support/train_rig.h"

#include <math.h>

static const struct {
    const char *device;
    ak_engine_options options;
} setups[] = {
    {"cpu"},
    {"cpu", {.precision = ANEKIT_BF16, .lora_rank = 2, .recompute = true}},
    {"sim:m1"},
};

static const ak_engine_tensor *tensor_named(const ak_engine *engine, const char *name)
{
    for (size_t i = 0; i < ak_engine_state_count(engine); i++)
        if (ak_streq(ak_engine_state(engine, i)->name, name))
            return ak_engine_state(engine, i);
    fail_msg("there is no tensor '%s'", name);
    return NULL;
}

static void copy_state(ak_engine *to, const ak_engine *from)
{
    for (size_t i = 0; i < ak_engine_state_count(from); i++) {
        const anekit_array *array = &ak_engine_state(from, i)->array;
        memcpy(ak_engine_state(to, i)->array.data, array->data, anekit_type_bytes(&array->type));
    }
    assert_int_equal(ak_engine_state_changed(to, NULL), ANEKIT_OK);
}

static void a_resumed_run_gives_the_same_bytes(void **state)
{
    (void)state;
    for (size_t i = 0; i < AK_COUNT(setups); i++) {
        ak_engine_options options = setups[i].options;
        ak_engine *whole = tiny_engine(setups[i].device, options);
        options.threads = 3;
        ak_engine *resumed = tiny_engine(setups[i].device, options);
        double first = tiny_train(whole, 0, 2);
        tiny_train(resumed, 7, 8);
        assert_false(tiny_states_equal(whole, resumed));
        copy_state(resumed, whole);

        /* Neither an evaluation nor an update that fails halfway leaves a trace. */
        tiny_batch storage;
        ak_engine_batch batch = tiny_draw(&storage, 9);
        double loss;
        assert_int_equal(ak_engine_evaluate(resumed, &batch, &loss, NULL), ANEKIT_OK);
        assert_int_equal(ak_engine_accumulate(resumed, &batch, &loss, NULL), ANEKIT_OK);
        storage.targets[3] = TINY_VOCABULARY;
        assert_int_equal(ak_engine_accumulate(resumed, &batch, &loss, NULL), ANEKIT_ERROR_ARGUMENT);

        double later = tiny_train(whole, 2, 4);
        assert_true(later < first);
        assert_true(tiny_train(resumed, 2, 4) == later);
        assert_true(tiny_states_equal(whole, resumed));
        ak_engine_destroy(whole);
        ak_engine_destroy(resumed);
    }
}

/* A second rank with the same batch: it doubles each gradient, and asks for lower scales. */
static anekit_status double_values(void *context, float *values, size_t count, anekit_diags *diags)
{
    (void)diags;
    ++*(size_t *)context;
    for (size_t i = 0; i < count; i++)
        values[i] *= 2;
    return ANEKIT_OK;
}

static anekit_status finish(void *context, anekit_diags *diags)
{
    (void)context, (void)diags;
    return ANEKIT_OK;
}

static anekit_status add_one(void *context, float *values, size_t count, anekit_diags *diags)
{
    (void)context, (void)diags;
    for (size_t i = 0; i < count; i++)
        values[i] += 1;
    return ANEKIT_OK;
}

static void two_micro_batches(ak_engine *engine, size_t ranks)
{
    for (uint64_t i = 0; i < 2; i++) {
        tiny_batch storage;
        ak_engine_batch batch = tiny_draw(&storage, i);
        batch.update_targets *= 2 * ranks;
        batch.last = i == 1;
        double loss;
        assert_int_equal(ak_engine_accumulate(engine, &batch, &loss, NULL), ANEKIT_OK);
    }
    ak_engine_result result;
    assert_int_equal(ak_engine_update(engine, &(ak_engine_step){0}, &result, NULL), ANEKIT_OK);
}

static void peers_get_each_gradient_once_it_is_final(void **state)
{
    (void)state;
    for (size_t i = 0; i < AK_COUNT(setups); i++) {
        size_t groups = 0;
        ak_engine_options options = setups[i].options;
        ak_engine *alone = tiny_engine(setups[i].device, options);
        options.peers = &(ak_engine_peers){&groups, double_values, finish, add_one};
        ak_engine *rank = tiny_engine(setups[i].device, options);
        two_micro_batches(alone, 1);
        two_micro_batches(rank, 2);
        assert_int_equal(groups, tiny_llama.layers + (options.lora_rank ? 0 : 2));
        for (size_t j = 0; ak_engine_state(alone, j)->gradient; j++)
            assert_memory_equal(ak_engine_state(alone, j)->gradient,
                                ak_engine_state(rank, j)->gradient,
                                anekit_type_bytes(&ak_engine_state(alone, j)->array.type));
        if (!ak_streq(setups[i].device, "cpu")) {
            const int32_t *own = tensor_named(alone, "scale_exponents")->array.data;
            const int32_t *agreed = tensor_named(rank, "scale_exponents")->array.data;
            assert_int_equal(agreed[2], own[2] - 1);
        }
        ak_engine_destroy(alone);
        ak_engine_destroy(rank);
    }
}

static void wrong_scales_cost_repeats_but_no_step(void **state)
{
    (void)state;
    ak_engine *exact = tiny_engine("cpu", (ak_engine_options){0});
    ak_engine *chip = tiny_engine("sim:m4", (ak_engine_options){0});
    two_micro_batches(exact, 1);
    const anekit_array *exponents = &tensor_named(chip, "scale_exponents")->array;
    for (int32_t wrong = -40; wrong <= 40; wrong += 80) {
        for (int64_t i = 1; i < exponents->type.dims[0]; i++)
            ((int32_t *)exponents->data)[i] = wrong;
        assert_int_equal(ak_engine_state_changed(chip, NULL), ANEKIT_OK);
        uint64_t redone = ak_engine_counted(chip).redone;
        two_micro_batches(chip, 1);
        assert_true(ak_engine_counted(chip).redone > redone);
        for (size_t i = 0; ak_engine_state(exact, i)->gradient; i++) {
            const ak_engine_tensor *a = ak_engine_state(exact, i), *b = ak_engine_state(chip, i);
            double error = 0, norm = 0;
            for (size_t j = 0; j < anekit_type_count(&a->array.type); j++) {
                error += pow((double)a->gradient[j] - b->gradient[j], 2);
                norm += pow(a->gradient[j], 2);
            }
            if (!(sqrt(error) < 0.01 * sqrt(norm)))
                fail_msg("%s is off by %g from 2^%d", a->name, sqrt(error / norm), (int)wrong);
        }
    }
    ak_engine_destroy(exact);
    ak_engine_destroy(chip);
}

static void divergence_changes_no_weight(void **state)
{
    (void)state;
    anekit_diags *diags = anekit_diags_create();
    tiny_batch storage;
    ak_engine_batch batch = tiny_draw(&storage, 0);
    for (int on_chip = 0; on_chip < 2; on_chip++) {
        ak_engine *engine = tiny_engine(on_chip ? "sim:m4" : "cpu", (ak_engine_options){0});
        *(float *)tensor_named(engine, "model.layers.1.mlp.up_proj.weight")->array.data = INFINITY;
        assert_int_equal(ak_engine_state_changed(engine, NULL), ANEKIT_OK);
        double loss;
        anekit_status status = ak_engine_accumulate(engine, &batch, &loss, diags);
        ak_engine_result result;
        if (on_chip) {
            expect_failure(diags, status, ANEKIT_ERROR_RUN, "in layer 1: values exceed");
        } else {
            assert_int_equal(ak_engine_update(engine, &(ak_engine_step){1}, &result, NULL), 0);
            assert_true(result.skipped);
        }
        assert_true(*(float *)tensor_named(engine, "model.norm.weight")->array.data == 1);
        ak_engine_destroy(engine);
    }
    anekit_diags_destroy(diags);
}

static void bad_options_are_named(void **state)
{
    (void)state;
    static const struct {
        const char *device;
        ak_engine_options options;
        anekit_status status;
        const char *words;
    } cases[] = {
        {"cpu", {.precision = ANEKIT_FP16}, ANEKIT_ERROR_UNSUPPORTED, "fp32 or bf16"},
        {"sim:m4", {.precision = ANEKIT_BF16}, ANEKIT_ERROR_UNSUPPORTED, "trains in fp16"},
        {"cpu", {.lora_rank = 1, .lora_targets = "q_proj,proj"}, ANEKIT_ERROR_ARGUMENT, "'proj'"},
        {"cpu", {.lora_rank = 1, .lora_targets = " ,"}, ANEKIT_ERROR_ARGUMENT, "is empty"},
        {"cpu", {.lora_rank = SIZE_MAX}, ANEKIT_ERROR_ARGUMENT, "at most"},
    };
    anekit_diags *diags = anekit_diags_create();
    for (size_t i = 0; i < AK_COUNT(cases); i++) {
        ak_engine_options options = tiny_options(cases[i].device, cases[i].options);
        ak_engine *engine;
        expect_failure(diags, ak_engine_create(&options, &engine, diags), cases[i].status,
                       cases[i].words);
        assert_null(engine);
        anekit_device_destroy(options.device);
    }
    anekit_diags_destroy(diags);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_resumed_run_gives_the_same_bytes),
        cmocka_unit_test(peers_get_each_gradient_once_it_is_final),
        cmocka_unit_test(wrong_scales_cost_repeats_but_no_step),
        cmocka_unit_test(divergence_changes_no_weight),
        cmocka_unit_test(bad_options_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
