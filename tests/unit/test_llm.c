/* Generation through the C API. tests/conformance compares its values with transformers'. */
#include "base/random.h"
#include "formats/safetensors.h"
#include "llm/generate/llm.h"
#include "support/workspace.h"

#include <glob.h>
#include <math.h>

enum {
    VOCABULARY = 40,
    CONTEXT = 24,
    WIDTH = 16
};

static const char config_text[] =
    "{\"model_type\": \"qwen2\", \"vocab_size\": 40, \"hidden_size\": 16, \"rope_theta\": 100,"
    "\"intermediate_size\": 24, \"num_hidden_layers\": 3, \"num_attention_heads\": 4,"
    "\"num_key_value_heads\": 2, \"max_position_embeddings\": 24}";
static const int32_t text[CONTEXT + 1] = {3, 1, 4,  15, 9, 26, 5, 35, 8,  9, 7,  9, 32,
                                          3, 8, 14, 6,  2, 6,  4, 33, 38, 3, 27, 9};

static void ok(workspace *space, anekit_status status)
{
    if (status != ANEKIT_OK)
        fail_msg("%s", anekit_diags_text(space->diags));
}

static void write_model(workspace *space)
{
    ak_llm_config config;
    ak_llm_params params;
    ok(space, ak_file_save(workspace_path(space, "config.json"), config_text, strlen(config_text),
                           true, space->diags));
    ok(space, ak_llm_config_load(space->folder, &config, space->diags));
    ok(space, ak_llm_params_init(&params, &config, space->diags));
    ak_safetensors_entry *entries = AK_NEW(&space->arena, ak_safetensors_entry, params.count);
    for (size_t i = 0; i < params.count; i++)
        entries[i] = (ak_safetensors_entry){params.items[i].name, params.items[i].type};
    ak_draft draft;
    ak_safetensors_writer writer;
    ok(space,
       ak_draft_begin(&draft, workspace_path(space, "model.safetensors"), true, space->diags));
    ok(space, ak_safetensors_begin(&writer, &draft, NULL,
                                   &(ak_safetensors_layout){entries, params.count}, space->diags));
    for (uint64_t i = 0, seed = 1; i < params.element_count; i++)
        ak_safetensors_write(&writer, ANEKIT_FP64, &(double){2 * ak_random_uniform(&seed) - 1}, 1);
    ok(space, ak_draft_end(&draft, ak_safetensors_end(&writer, space->diags), space->diags));
    ak_llm_params_free(&params);
}

static anekit_device *open_device(const char *name)
{
    anekit_device *device = NULL;
    anekit_device_options options = {sizeof options, .threads = 1};
    if (name)
        assert_int_equal(anekit_device_open(name, &options, &device, NULL), ANEKIT_OK);
    return device;
}

static anekit_llm *open_model(workspace *space, const char *name, const char *prefill_name,
                              anekit_llm_options options)
{
    write_model(space);
    anekit_device *device = open_device(name);
    options.size = sizeof options;
    options.prefill_device = open_device(prefill_name);
    anekit_llm *llm;
    ok(space, anekit_llm_open(device, space->folder, &options, &llm, space->diags));
    anekit_device_destroy(options.prefill_device);
    anekit_device_destroy(device);
    return llm;
}

static void expect_close(const float *a, const float *b, size_t count, float tolerance)
{
    for (size_t i = 0; i < count; i++)
        assert_float_equal(a[i], b[i], tolerance);
}

static void expect_logits(workspace *space, anekit_llm *llm, const float *expected, float tolerance)
{
    float logits[VOCABULARY];
    ok(space, anekit_llm_logits(llm, logits, VOCABULARY, space->diags));
    expect_close(logits, expected, VOCABULARY, tolerance);
}

/* Pieces of every length, across both devices and up to the cache's last row. */
static void test_any_way_of_feeding_gives_the_same_logits(void **state)
{
    workspace *space = *state;
    float expected[CONTEXT][VOCABULARY];
    anekit_llm *plain = open_model(space, "ref", NULL, (anekit_llm_options){.chunk = 1});
    for (size_t i = 0; i < CONTEXT; i++) {
        ok(space, anekit_llm_feed(plain, text + i, 1, space->diags));
        ok(space, anekit_llm_logits(plain, expected[i], VOCABULARY, space->diags));
    }
    anekit_llm_destroy(plain);
    const char *const devices[][2] = {{"cpu"}, {"sim:m1"}, {"cpu", "sim:m4"}, {"sim:m4", "cpu"}};
    for (size_t i = 0; i < AK_COUNT(devices); i++) {
        anekit_llm *llm =
            open_model(space, devices[i][0], devices[i][1], (anekit_llm_options){.chunk = 16});
        float tolerance = i == 0 ? 1e-4F : 0.05F; /* fp16, on logits of about 2 */
        for (size_t first = 2; first < CONTEXT; first += 7) {
            anekit_llm_truncate(llm, 0);
            ok(space, anekit_llm_feed(llm, text, first, space->diags));
            ok(space, anekit_llm_feed(llm, text + first, 1, space->diags));
            ok(space, anekit_llm_feed(llm, text + first + 1, CONTEXT - first - 1, space->diags));
            expect_logits(space, llm, expected[CONTEXT - 1], tolerance);
            anekit_llm_truncate(llm, first);
            expect_logits(space, llm, expected[first - 1], tolerance);
        }
        float scores[CONTEXT];
        ok(space, anekit_llm_score(llm, text, CONTEXT + 1, scores, space->diags));
        for (size_t at = 0; at < CONTEXT; at++)
            assert_float_equal(scores[at],
                               ak_log_probability(expected[at], VOCABULARY, text[at + 1]),
                               2 * tolerance);
        anekit_llm_destroy(llm);
    }
}

static void test_layers_split_over_programs_give_the_same_bits(void **state)
{
    workspace *space = *state;
    write_model(space);
    anekit_device *device = open_device("sim:m4");
    ak_llm_source source;
    ok(space, ak_llm_source_open(&source, space->folder, NULL, space->diags));
    ok(space, ak_llm_weights_load(&source.weights, &source.params, space->folder, space->diags));
    ak_runner runners[2];
    for (size_t i = 0, taken; i < 2; i++) {
        ok(space, ak_runner_open(&runners[i], &source, device, AK_DUTY_PREFILL | AK_DUTY_DECODE,
                                 space->folder, space->diags));
        ok(space, ak_runner_step(&runners[i], text, 9, &taken, space->diags));
        ok(space, ak_runner_step(&runners[i], text + 9, 1, &taken, space->diags));
        assert_int_equal(runners[i].dispatches_per_token, 2 + i);
        source.body_bytes = 9000; /* two layers */
    }
    assert_memory_equal(runners[0].rows, runners[1].rows, WIDTH * sizeof(float));
    ak_runner_close(&runners[0]);
    ak_runner_close(&runners[1]);
    ak_llm_source_close(&source);
    anekit_device_destroy(device);
}

static bool count_down(void *left, int32_t token)
{
    (void)token;
    return --*(int *)left > 0;
}

static void test_a_generation_reuses_its_start_and_says_why_it_ended(void **state)
{
    workspace *space = *state;
    anekit_llm *llm = open_model(space, "cpu", NULL, (anekit_llm_options){0});
    const anekit_generation *result;
    ok(space, anekit_llm_generate(llm, text, 10, NULL, &result, space->diags));
    assert_int_equal(result->finish, ANEKIT_FINISH_CONTEXT);
    assert_int_equal(result->token_count, CONTEXT - 10 + 1);
    int32_t all[CONTEXT + 1];
    memcpy(all, text, 10 * sizeof *all);
    memcpy(all + 10, result->tokens, result->token_count * sizeof *all);

    anekit_generate_options options = {sizeof options, .max_tokens = 3};
    ok(space, anekit_llm_generate(llm, all, 14, &options, &result, space->diags));
    assert_int_equal(result->finish, ANEKIT_FINISH_MAX_TOKENS);
    assert_int_equal(result->reused_tokens, 13);
    assert_memory_equal(result->tokens, all + 14, 3 * sizeof *all);

    int left = 2;
    options = (anekit_generate_options){sizeof options, .on_token = count_down, .context = &left};
    ok(space, anekit_llm_generate(llm, text, 12, &options, &result, space->diags));
    assert_int_equal(result->finish, ANEKIT_FINISH_CALLBACK);
    assert_int_equal(result->token_count, 2);

    options.stop_tokens = all + 10;
    options.stop_count = 1;
    ok(space, anekit_llm_generate(llm, text, 10, &options, &result, space->diags));
    assert_int_equal(result->finish, ANEKIT_FINISH_STOP_TOKEN);
    assert_int_equal(result->token_count, 1);
    assert_int_equal(left, 0);
    anekit_llm_destroy(llm);
}

static bool go_on_unless(void *cancelled_step, const char *step, uint64_t done, uint64_t total)
{
    assert_true(done < total);
    return !ak_streq(step, *(const char **)cancelled_step);
}

static void test_wrong_calls_are_refused_and_long_ones_can_be_cancelled(void **state)
{
    workspace *space = *state;
    anekit_diags *diags = space->diags;
    const char *step = "reading the prompt";
    anekit_llm_options options = {sizeof options, .chunk = 4, .progress = go_on_unless,
                                  .progress_context = &step};
    anekit_llm *llm = open_model(space, "cpu", NULL, options), *none;
    float logits[VOCABULARY];
    const anekit_status wrong = ANEKIT_ERROR_ARGUMENT;
    workspace_expect(space, anekit_llm_logits(llm, logits, VOCABULARY, diags), wrong, "empty");
    workspace_expect(space, anekit_llm_logits(llm, logits, 3, diags), wrong, "40 logits");
    workspace_expect(space, anekit_llm_feed(NULL, text, 1, diags), wrong, "NULL");
    workspace_expect(space, anekit_llm_feed(llm, NULL, 1, diags), wrong, "NULL");
    workspace_expect(space, anekit_llm_feed(llm, &(int32_t){-1}, 1, diags), wrong, "vocabulary");
    workspace_expect(space, anekit_llm_feed(llm, text, CONTEXT + 1, diags), wrong, "holds 24");
    workspace_expect(space, anekit_llm_generate(llm, text, 0, NULL, NULL, diags), wrong, "empty");
    anekit_generate_options hot = {sizeof hot, .temperature = NAN};
    workspace_expect(space, anekit_llm_generate(llm, text, 1, &hot, NULL, diags), wrong,
                     "temperature");
    workspace_expect(space, anekit_llm_perplexity(llm, text, 8, 8, &(double){0}, diags), wrong,
                     "needs 9");
    workspace_expect(space, anekit_llm_feed(llm, text, 9, diags), ANEKIT_ERROR_CANCELLED, step);
    assert_int_equal(anekit_llm_length(llm), 4);
    anekit_llm_destroy(llm);

    anekit_device *device = open_device("sim:m4");
    const char *const steps[] = {"calibrating", "preparing weights", "compiling"};
    for (size_t i = 0; i < AK_COUNT(steps); i++) {
        step = steps[i];
        workspace_expect(space, anekit_llm_open(device, space->folder, &options, &none, diags),
                         ANEKIT_ERROR_CANCELLED, step);
        assert_null(none);
    }
    workspace_expect(space, anekit_llm_open(device, NULL, NULL, &none, diags), wrong, "NULL");
    anekit_device_destroy(device);
}

static void expect_shares(anekit_generate_options options, const double *weights)
{
    enum {
        DRAWS = 1000,
        TOKENS = 6
    };
    const float logits[TOKENS] = {logf(2), -INFINITY, logf(8), logf(1), logf(5), logf(4)};
    ak_candidate scratch[TOKENS];
    double counts[TOKENS] = {0}, total = 0;
    for (int i = 0; i < DRAWS; i++)
        counts[ak_sample(logits, TOKENS, &options, (i + 0.5) / DRAWS, scratch)]++;
    for (int i = 0; i < TOKENS; i++)
        total += weights[i];
    for (int i = 0; i < TOKENS; i++)
        assert_float_equal(counts[i], DRAWS * weights[i] / total, weights[i] ? 1 : 0);
}

static void test_draws_follow_the_distribution(void **state)
{
    (void)state;
    expect_shares((anekit_generate_options){0}, (double[]){0, 0, 1, 0, 0, 0});
    expect_shares((anekit_generate_options){.temperature = 1}, (double[]){2, 0, 8, 1, 5, 4});
    expect_shares((anekit_generate_options){.temperature = 0.5}, (double[]){4, 0, 64, 1, 25, 16});
    expect_shares((anekit_generate_options){.temperature = 1e-300}, (double[]){0, 0, 1, 0, 0, 0});
    expect_shares((anekit_generate_options){.temperature = 1, .top_k = 3},
                  (double[]){0, 0, 8, 0, 5, 4});
    expect_shares((anekit_generate_options){.temperature = 1, .top_p = 0.7},
                  (double[]){0, 0, 8, 0, 5, 4});
    expect_shares((anekit_generate_options){.temperature = 1, .top_k = 3, .top_p = 0.7},
                  (double[]){0, 0, 8, 0, 5, 0});
    assert_int_equal(ak_likeliest((float[]){1, NAN, 2}, 3), -1);
}

#ifdef __linux__
static bool note_threads(void *most, const char *step, uint64_t done, uint64_t total)
{
    (void)step, (void)done, (void)total;
    glob_t threads = {0};
    assert_int_equal(glob("/proc/self/task/*", 0, NULL, &threads), 0);
    *(size_t *)most = AK_MAX(*(size_t *)most, threads.gl_pathc);
    globfree(&threads);
    return true;
}

static void test_opening_keeps_to_the_threads_of_the_device(void **state)
{
    size_t before = 0, most = 0;
    note_threads(&before, NULL, 0, 0);
    anekit_llm_options options = {.progress = note_threads, .progress_context = &most};
    anekit_llm_destroy(open_model(*state, "sim:m4", NULL, options));
    assert_int_equal(most, before);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(test_any_way_of_feeding_gives_the_same_logits),
        WORKSPACE_TEST(test_layers_split_over_programs_give_the_same_bits),
        WORKSPACE_TEST(test_a_generation_reuses_its_start_and_says_why_it_ended),
        WORKSPACE_TEST(test_wrong_calls_are_refused_and_long_ones_can_be_cancelled),
#ifdef __linux__
        WORKSPACE_TEST(test_opening_keeps_to_the_threads_of_the_device),
#endif
        cmocka_unit_test(test_draws_follow_the_distribution),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
