/* A temporary folder for one test, and damage to try on a file in it. */
#ifndef AK_TESTS_WORKSPACE_H
#define AK_TESTS_WORKSPACE_H

#include "base/file.h"
#include "support/mil_text.h"

typedef struct workspace {
    ak_arena arena;
    const char *folder;
    anekit_diags *diags;
} workspace;

/* The test's state is a workspace. */
#define WORKSPACE_TEST(test) cmocka_unit_test_setup_teardown(test, workspace_open, workspace_close)
int workspace_open(void **state);
int workspace_close(void **state);

const char *workspace_path(workspace *space, const char *name);
/* A file's contents with a NUL after them. `size_bytes` may be NULL. */
char *workspace_read(workspace *space, const char *name, size_t *size_bytes);
size_t workspace_entry_count(const workspace *space);

/* Fails the test unless `status` is `expected` and the diagnostics hold `words`; then clears them.
 */
void workspace_expect(workspace *space, anekit_status status, anekit_status expected,
                      const char *words);

/* Calls `load` on every truncation of the file, which must fail, and then on seeded mutations. Each
 * failure must name a file. */
void workspace_damage(workspace *space, const char *name, size_t mutation_count,
                      anekit_status (*load)(workspace *space));

#endif
