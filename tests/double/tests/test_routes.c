/* The suite that every device passes, on ane by each route. */
#include "support/backend_suite.h"
#include "support/workspace.h"
#include "tests/rig.h"

static const char *const routes[] = {"client", "memory", "e5rt"};

static int64_t evaluations(const rig *on, const char *route)
{
    return ane_double_count(ak_arena_format(&on->space->arena, "%s_evaluations", route));
}

/* cmocka's groups do not nest, so the rig is opened by hand. */
static int run_suite(const char *route, const char *settings)
{
    void *state = (void *)route;
    rig_open(&state);
    ane_double_set(settings);
    int64_t before = evaluations(state, route);
    int failures = run_backend_suite_by_route("ane", route);
    assert_true(evaluations(state, route) > before);
    rig_close(&state);
    return failures;
}

int main(void)
{
    int failures = 0;
    for (size_t i = 0; i < AK_COUNT(routes); i++) {
        failures += run_suite(routes[i], "");
        /* Only the reported strides can tell of these. */
        failures += run_suite(routes[i], "row-bytes=256,e5rt-row-bytes=64");
    }
    return failures != 0;
}
