/* Training on the ane device: surfaces with padded rows, and the queue. */
#include "support/train_rig.h"
#include "tests/rig.h"

static void test_training_gives_the_bytes_of_sim(void **state)
{
    (void)state;
    for (size_t rank = 0; rank <= 2; rank += 2) {
        ak_engine *ane = tiny_engine("ane", (ak_engine_options){.lora_rank = rank});
        ak_engine *sim = tiny_engine("sim:m4", (ak_engine_options){.lora_rank = rank});
        int64_t compiles = ane_double_count("compiles");
        int64_t evaluations = ane_double_count("client_evaluations");
        assert_true(compiles > 0);
        assert_true(tiny_train(ane, 0, 3) == tiny_train(sim, 0, 3));
        assert_true(tiny_states_equal(ane, sim));
        assert_int_equal(ane_double_count("compiles"), compiles);
        assert_int_equal(ane_double_count("client_evaluations") - evaluations,
                         ak_engine_counted(ane).dispatches);
        ak_engine_destroy(ane);
        ak_engine_destroy(sim);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {RIG_TEST(test_training_gives_the_bytes_of_sim, "client")};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
