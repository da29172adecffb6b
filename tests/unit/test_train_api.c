#include "base/storage.h"
#include "support/workspace.h"
#include "train/dataset.h"

#include <anekit/train.h>

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define MODEL "tests/checkpoints/version-1"
#define DATA MODEL "/ids.bin"

static anekit_status create_from(const char *model, const anekit_train_options *options,
                                 anekit_trainer **out, anekit_diags *diags)
{
    anekit_device *device;
    assert_int_equal(anekit_device_open("cpu", NULL, &device, NULL), ANEKIT_OK);
    anekit_status status = anekit_trainer_create(device, model, DATA, options, out, diags);
    anekit_device_destroy(device);
    return status;
}

static anekit_status create(const anekit_train_options *options, anekit_trainer **out,
                            anekit_diags *diags)
{
    return create_from(MODEL, options, out, diags);
}

static void shuffling_is_a_permutation(void **state)
{
    (void)state;
    for (uint64_t count = 1; count < 300; count++) {
        bool is_taken[300] = {false};
        for (uint64_t i = 0; i < count; i++) {
            uint64_t place = ak_permute(i, count, count * 7);
            assert_true(place < count && !is_taken[place]);
            is_taken[place] = true;
        }
    }
    /* Over many keys, the first sequence is each of ten about as often: 1000, give or take 30. */
    unsigned firsts[10] = {0};
    for (uint64_t key = 0; key < 10000; key++)
        firsts[ak_permute(0, 10, key)]++;
    for (size_t i = 0; i < 10; i++)
        assert_in_range(firsts[i], 850, 1150);
    assert_true(ak_permute(UINT64_MAX - 1, UINT64_MAX, 1) < UINT64_MAX);
}

static void steps_by_hand_without_a_folder(void **state)
{
    workspace *space = *state;
    anekit_train_options options = {sizeof options, .eval_data = DATA,     .steps = 20,
                                    .seq = 8,       .learning_rate = 0.02, .scratch = 1};
    anekit_trainer *trainer;
    assert_int_equal(create(&options, &trainer, space->diags), ANEKIT_OK);
    double before, after;
    assert_int_equal(anekit_trainer_evaluate(trainer, &before, NULL), ANEKIT_OK);
    double last = NAN;
    for (uint64_t step = 1; step <= options.steps; step++) {
        const anekit_train_update *update;
        assert_int_equal(anekit_trainer_step(trainer, &update, NULL), ANEKIT_OK);
        assert_int_equal(anekit_trainer_describe(trainer)->step, step);
        assert_true(step == 1 ? update->initial_eval_loss == before
                              : isnan(update->initial_eval_loss));
        last = update->eval_loss;
    }
    assert_int_equal(anekit_trainer_evaluate(trainer, &after, NULL), ANEKIT_OK);
    assert_true(after == last && after < 0.8 * before);
    workspace_expect(space, anekit_trainer_step(trainer, NULL, space->diags), ANEKIT_ERROR_ARGUMENT,
                     "updates left");
    workspace_expect(space, anekit_trainer_save(trainer, space->diags), ANEKIT_ERROR_ARGUMENT,
                     "output folder");
    anekit_trainer_destroy(trainer);
}

static bool stop_at_three(void *context, const anekit_train_update *update)
{
    (void)context;
    return update->step != 3;
}

static void a_callback_saves_and_stops(void **state)
{
    workspace *space = *state;
    anekit_train_options options = {sizeof options, .out = workspace_path(space, "out"), .steps = 5,
                                    .seq = 8, .scratch = 1};
    anekit_trainer *trainer, *second;
    assert_int_equal(create(&options, &trainer, NULL), ANEKIT_OK);
    workspace_expect(space, create(&options, &second, space->diags), ANEKIT_ERROR_IO,
                     "another run");
    assert_int_equal(anekit_trainer_run(trainer, stop_at_three, NULL, NULL),
                     ANEKIT_ERROR_CANCELLED);
    assert_int_equal(anekit_trainer_describe(trainer)->saved_step, 3);
    assert_int_equal(anekit_trainer_run(trainer, NULL, NULL, NULL), ANEKIT_OK);
    assert_int_equal(anekit_trainer_describe(trainer)->saved_step, 5);
    anekit_trainer_destroy(trainer);
}

typedef struct watcher {
    anekit_trainer *trainer;
    uint64_t stop_step, shown;
} watcher;

static bool evaluates_until_stopped(void *context, const char *step, uint64_t done, uint64_t total)
{
    (void)step, (void)done, (void)total;
    const watcher *w = context;
    return !w->trainer || anekit_trainer_describe(w->trainer)->step != w->stop_step;
}

static bool count_update(void *context, const anekit_train_update *update)
{
    (void)update;
    ((watcher *)context)->shown++;
    return true;
}

/* Of four updates, where an evaluation follows every second. Returns those that were shown. */
static uint64_t run_until(workspace *space, const char *out, uint64_t stop_step)
{
    watcher w = {NULL, stop_step};
    anekit_train_options options = {sizeof options,
                                    .eval_data = DATA,
                                    .out = workspace_path(space, out),
                                    .steps = 4,
                                    .seq = 8,
                                    .eval_every = 2,
                                    .scratch = 1,
                                    .resume = 1,
                                    .progress = evaluates_until_stopped,
                                    .progress_context = &w};
    anekit_trainer *trainer;
    assert_int_equal(create(&options, &trainer, NULL), ANEKIT_OK);
    w.trainer = trainer;
    assert_int_equal(anekit_trainer_run(trainer, count_update, &w, NULL),
                     stop_step <= options.steps ? ANEKIT_ERROR_CANCELLED : ANEKIT_OK);
    anekit_trainer_destroy(trainer);
    return w.shown;
}

static void a_cancelled_evaluation_is_made_on_resuming(void **state)
{
    workspace *space = *state;
    assert_int_equal(run_until(space, "whole", UINT64_MAX), 4);
    assert_int_equal(run_until(space, "broken", 2), 2);
    assert_int_equal(run_until(space, "broken", 2), 0);
    assert_int_equal(run_until(space, "broken", 4), 2);
    assert_int_equal(run_until(space, "broken", UINT64_MAX), 0);
    static const char *const names[] = {"train_log.jsonl", "loss.svg", "checkpoint/state.json"};
    for (size_t i = 0; i < AK_COUNT(names); i++)
        assert_string_equal(
            workspace_read(space, ak_path_join(&space->arena, "broken", names[i]), NULL),
            workspace_read(space, ak_path_join(&space->arena, "whole", names[i]), NULL));
}

static bool edit_the_model(void *context, const anekit_train_update *update)
{
    (void)update;
    assert_int_equal(
        ak_file_save(workspace_path(context, "model/config.json"), "{}", 2, true, NULL), ANEKIT_OK);
    ak_path_remove(workspace_path(context, "model/merges.txt"));
    return true;
}

static void the_result_has_the_files_that_the_run_began_with(void **state)
{
    workspace *space = *state;
    const char *model = workspace_path(space, "model");
    ak_storage *config;
    assert_int_equal(ak_storage_map_file(MODEL "/config.json", &config, NULL), ANEKIT_OK);
    assert_int_equal(ak_folder_create(model, NULL), ANEKIT_OK);
    assert_int_equal(ak_file_save(workspace_path(space, "model/config.json"), config->data,
                                  config->size_bytes, false, NULL),
                     ANEKIT_OK);
    assert_int_equal(ak_file_save(workspace_path(space, "model/merges.txt"), "a b", 3, false, NULL),
                     ANEKIT_OK);
    ak_storage_release(config);
    anekit_train_options options = {sizeof options, .out = workspace_path(space, "out"), .steps = 2,
                                    .seq = 8, .scratch = 1};
    anekit_trainer *trainer;
    assert_int_equal(create_from(model, &options, &trainer, NULL), ANEKIT_OK);
    assert_int_equal(anekit_trainer_run(trainer, edit_the_model, space, NULL), ANEKIT_OK);
    anekit_trainer_destroy(trainer);
    assert_non_null(strstr(workspace_read(space, "out/config.json", NULL), "\"hidden_size\": 8"));
    assert_string_equal(workspace_read(space, "out/merges.txt", NULL), "a b");
}

/* A second rank that adds nothing, and is lost after so many calls. */
static bool answers(void *calls_left)
{
    return (*(int *)calls_left)-- > 0;
}

static bool answers_with(void *calls_left, float *values, size_t count)
{
    (void)values, (void)count;
    return answers(calls_left);
}

static void a_rank_lost_at_any_call_leaves_the_last_update(void **state)
{
    workspace *space = *state;
    for (int calls = 0; calls < 30; calls++) {
        int left = calls;
        anekit_train_peers peers = {sizeof peers, 0, 2, answers_with, answers, answers_with, &left};
        const char *out = workspace_path(space, ak_arena_format(&space->arena, "%d", calls));
        anekit_train_options options = {sizeof options, .out = out,  .steps = 9,     .seq = 8,
                                        .scratch = 1,   .resume = 1, .peers = &peers};
        anekit_trainer *trainer;
        assert_int_equal(create(&options, &trainer, NULL), ANEKIT_OK);
        workspace_expect(space, anekit_trainer_run(trainer, NULL, NULL, space->diags),
                         ANEKIT_ERROR_CANCELLED, "was lost");
        uint64_t step = anekit_trainer_describe(trainer)->step;
        anekit_trainer_destroy(trainer);
        assert_true(calls < 20 || step > 0);
        assert_int_equal(create(&options, &trainer, NULL), ANEKIT_OK);
        assert_int_equal(anekit_trainer_describe(trainer)->step, step);
        anekit_trainer_destroy(trainer);
    }
}

static void wrong_calls_are_refused(void **state)
{
    (void)state;
    const anekit_train_peers silent = {sizeof silent, 0, 2}, beyond = {sizeof beyond, 3, 2};
    const size_t size = sizeof(anekit_train_options);
    const anekit_train_options wrong[] = {
        {size, .learning_rate = NAN}, {size, .epochs = -1},        {size, .batch = SIZE_MAX},
        {size, .warmup = INT64_MIN},  {size, .schedule = ""},      {size, .out = ""},
        {size, .holdout = 2},         {size, .lora_alpha = 4},     {size, .peers = &silent},
        {size, .peers = &beyond},     {size, .precision = "fp16"},
    };
    anekit_trainer *trainer;
    for (size_t i = 0; i < AK_COUNT(wrong); i++) {
        assert_int_equal(create(&wrong[i], &trainer, NULL), ANEKIT_ERROR_ARGUMENT);
        assert_null(trainer);
    }
    anekit_train_plan *plan;
    assert_int_equal(anekit_trainer_create(NULL, MODEL, DATA, NULL, &trainer, NULL),
                     ANEKIT_ERROR_ARGUMENT);
    assert_int_equal(anekit_train_plan_create(NULL, NULL, NULL, NULL, &plan, NULL),
                     ANEKIT_ERROR_ARGUMENT);
    assert_int_equal(anekit_trainer_step(NULL, NULL, NULL), ANEKIT_ERROR_ARGUMENT);
    assert_int_equal(anekit_trainer_evaluate(NULL, NULL, NULL), ANEKIT_ERROR_ARGUMENT);
    assert_int_equal(anekit_trainer_save(NULL, NULL), ANEKIT_ERROR_ARGUMENT);
    assert_int_equal(anekit_trainer_run(NULL, NULL, NULL, NULL), ANEKIT_ERROR_ARGUMENT);
    assert_null(anekit_trainer_describe(NULL));
    anekit_trainer_destroy(NULL);
    anekit_train_plan_destroy(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shuffling_is_a_permutation),
        WORKSPACE_TEST(steps_by_hand_without_a_folder),
        WORKSPACE_TEST(a_callback_saves_and_stops),
        WORKSPACE_TEST(a_cancelled_evaluation_is_made_on_resuming),
        WORKSPACE_TEST(the_result_has_the_files_that_the_run_began_with),
        WORKSPACE_TEST(a_rank_lost_at_any_call_leaves_the_last_update),
        cmocka_unit_test(wrong_calls_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
