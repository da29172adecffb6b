/* The ane device on a fresh pretended Mac. A test fails if it leaves anything alive there. */
#ifndef DOUBLE_TESTS_RIG_H
#define DOUBLE_TESTS_RIG_H

#include "control.h"

#include <anekit/anekit.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define RIG_ELEMENTS (3 * 19)
#define PATIENCE_MS 20000

typedef struct rig {
    struct workspace *space; /* its header has atomics, which GCC refuses in Objective-C */
    anekit_diags *diags;
    anekit_device *device;
    anekit_compile_options options;
} rig;

/* The test's state is a rig. */
#define RIG_TEST(test, route)                                                                      \
    ((struct CMUnitTest){#test " " route, test, rig_open, rig_close, route})
#define ON_TWO_ROUTES(test) RIG_TEST(test, "client"), RIG_TEST(test, "memory")
#define ON_EACH_ROUTE(test) ON_TWO_ROUTES(test), RIG_TEST(test, "e5rt")
int rig_open(void **state);
int rig_close(void **state);

/* In the test's own folder. Valid until the rig closes. */
const char *rig_path(const rig *on, const char *name);
void rig_require(const rig *on, anekit_status status);
/* Waits for a counter of the double's to have this value. */
void rig_await(const char *counter, int64_t value);

/* y = x + addend, for 1 x 3 x 1 x 19 values. The addend is a baked weight, whole and under 2000. */
anekit_status rig_try_compile(const rig *on, int addend, anekit_program **out);
anekit_program *rig_compile(const rig *on, int addend);
/* The request is the program's only owner. */
anekit_request *rig_request(const rig *on, int addend);

/* These two fail no test, so any thread may call them. Each salt gives other values. */
bool rig_fill(anekit_request *request, size_t salt);
bool rig_holds(anekit_request *request, size_t salt, int addend);

void rig_expect_run(const rig *on, anekit_request *request, size_t salt, int addend);
/* Compiles and runs a program that the machine has not seen. */
void rig_expect_working(const rig *on);

#endif
