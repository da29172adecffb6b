#include "base/lock.h"
#include "base/reader.h"
#include "support/workspace.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static void paths_are_taken_apart(void **state)
{
    ak_arena *arena = &((workspace *)*state)->arena;
    assert_string_equal(ak_path_join(arena, "a//", "b"), "a/b");
    assert_string_equal(ak_path_join(arena, "/", "b"), "/b");
    assert_string_equal(ak_path_parent(arena, "a/b.mlmodelc/"), "a");
    assert_string_equal(ak_path_parent(arena, "/a"), "/");
    assert_string_equal(ak_path_parent(arena, "a"), ".");
    assert_true(ak_path_ends_with("A.MLPackage//", ".mlpackage"));
    assert_false(ak_path_ends_with("mil", ".mil"));
    assert_true(ak_path_stays_inside("a/../..b/./c"));
    assert_false(ak_path_stays_inside("a/./../../a"));
    assert_false(ak_path_stays_inside("/a"));
}

static void a_file_is_replaced_only_on_request(void **state)
{
    workspace *space = *state;
    const char *path = workspace_path(space, "file");
    workspace_expect(space, ak_file_save(path, "one", 3, false, space->diags), ANEKIT_OK, "");
    workspace_expect(space, ak_file_save(path, "two", 3, false, space->diags), ANEKIT_ERROR_IO,
                     "already exists");
    assert_string_equal(workspace_read(space, "file", NULL), "one");
    workspace_expect(space, ak_file_save(path, "two", 3, true, space->diags), ANEKIT_OK, "");
    assert_string_equal(workspace_read(space, "file", NULL), "two");
    workspace_expect(space,
                     ak_file_save(workspace_path(space, "no/file"), "", 0, true, space->diags),
                     ANEKIT_ERROR_IO, "/no does not exist");
    assert_int_equal(workspace_entry_count(space), 1);
}

static anekit_status save_folder(workspace *space, const char *relative, anekit_status outcome)
{
    ak_draft draft;
    assert_int_equal(ak_draft_begin(&draft, workspace_path(space, "tree/"), true, NULL), ANEKIT_OK);
    assert_int_equal(ak_draft_put(&draft, relative, "data", 4, NULL), ANEKIT_OK);
    return ak_draft_end(&draft, outcome, space->diags);
}

static void a_folder_is_replaced_whole_or_not_at_all(void **state)
{
    workspace *space = *state;
    assert_int_equal(save_folder(space, "a/old", ANEKIT_OK), ANEKIT_OK);
    assert_int_equal(save_folder(space, "b/new", ANEKIT_ERROR_INVALID), ANEKIT_ERROR_INVALID);
    workspace_expect(space, save_folder(space, NULL, ANEKIT_OK), ANEKIT_ERROR_IO,
                     "not a regular file");
    assert_string_equal(workspace_read(space, "tree/a/old", NULL), "data");
    assert_int_equal(save_folder(space, "b/new", ANEKIT_OK), ANEKIT_OK);
    assert_string_equal(workspace_read(space, "tree/b/new", NULL), "data");
    assert_int_equal(ak_path_kind_of(workspace_path(space, "tree/a")), AK_PATH_MISSING);
    assert_int_equal(workspace_entry_count(space), 1);
}

/* A limit on file sizes fails a write as a full disk does. */
static void a_failed_write_keeps_the_old_file(void **state)
{
    workspace *space = *state;
    const char *path = workspace_path(space, "file");
    assert_int_equal(ak_file_save(path, "old", 3, false, NULL), ANEKIT_OK);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    (void)signal(SIGXFSZ, SIG_IGN);
    for (size_t size_bytes = 200; size_bytes < 1000000; size_bytes *= 1000) {
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max}), 0);
        anekit_status status = ak_file_save(path, NULL, size_bytes, true, space->diags);
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
        workspace_expect(space, status, ANEKIT_ERROR_IO, "cannot write: File too large");
    }
    assert_string_equal(workspace_read(space, "file", NULL), "old");
    assert_int_equal(workspace_entry_count(space), 1);
}

static void removal_does_not_follow_links(void **state)
{
    workspace *space = *state;
    assert_int_equal(save_folder(space, "kept", ANEKIT_OK), ANEKIT_OK);
    assert_int_equal(ak_folder_create(workspace_path(space, "a/b"), NULL), ANEKIT_OK);
    assert_int_equal(symlink("../../tree", workspace_path(space, "a/b/link")), 0);
    assert_true(ak_path_remove(workspace_path(space, "a")));
    assert_string_equal(workspace_read(space, "tree/kept", NULL), "data");
    workspace_expect(space, ak_folder_create(workspace_path(space, "tree/kept"), space->diags),
                     ANEKIT_ERROR_IO, "Not a directory");
}

static void the_reader_stops_at_the_end(void **state)
{
    (void)state;
    ak_reader reader = ak_reader_make("\1\2\3\4\5", 5);
    assert_int_equal(ak_read_u16(&reader), 0x0201);
    ak_reader slice = ak_read_slice(&reader, 2);
    assert_int_equal(ak_read_u32(&slice), 0);
    assert_true(slice.failed && !reader.failed);
    assert_null(ak_read_bytes(&reader, UINT64_MAX));
    assert_int_equal(ak_read_u8(&reader), 0);
}

static void a_lock_has_one_holder_until_it_is_released(void **state)
{
    workspace *space = *state;
    const char *path = workspace_path(space, "lock");
    int first, second;
    assert_int_equal(ak_lock_file(path, &first), AK_LOCK_TAKEN);
    assert_int_equal(ak_lock_file(path, &second), AK_LOCK_BUSY);
    assert_int_equal(second, -1);
    int copy = dup(first); /* as a forked child has */
    ak_lock_release(first);
    assert_int_equal(ak_lock_file(path, &second), AK_LOCK_TAKEN);
    assert_int_equal(ak_lock_try(copy, AK_LOCK_SHARED), AK_LOCK_BUSY);
    ak_lock_release(second);
    ak_lock_release(copy);
    assert_int_equal(ak_lock_file(workspace_path(space, "no/lock"), &first), AK_LOCK_FAILED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(paths_are_taken_apart),
        WORKSPACE_TEST(a_file_is_replaced_only_on_request),
        WORKSPACE_TEST(a_folder_is_replaced_whole_or_not_at_all),
        WORKSPACE_TEST(a_failed_write_keeps_the_old_file),
        WORKSPACE_TEST(removal_does_not_follow_links),
        WORKSPACE_TEST(a_lock_has_one_holder_until_it_is_released),
        cmocka_unit_test(the_reader_stops_at_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
