/* The cache on disk, and the hash behind its keys. */
#include "base/cache.h"
#include "support/workspace.h"

#include <anekit/cache.h>

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ENTRY_BYTES = 10000
};

static ak_digest key_of(const char *text, size_t repeats)
{
    ak_sha256 hash;
    ak_sha256_begin(&hash);
    for (size_t i = 0; i < repeats; i++)
        ak_sha256_add(&hash, text, strlen(text));
    return ak_sha256_end(&hash);
}

/* The examples of FIPS 180-2. */
static void sha256_matches_the_standard(void **state)
{
    (void)state;
    assert_string_equal(key_of("abc", 1).hex,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_string_equal(key_of("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq", 1).hex,
                        "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
    char run[101] = "";
    memset(run, 'a', 100);
    assert_string_equal(key_of(run, 10000).hex,
                        "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}

static anekit_status write_files(void *name, ak_draft *draft, anekit_diags *diags)
{
    static const char zeros[ENTRY_BYTES];
    AK_TRY(ak_draft_put(draft, "model.mil", name, strlen(name), diags));
    if (ak_streq(name, "killed"))
        (void)raise(SIGKILL);
    if (ak_streq(name, "failing"))
        return ak_fail(diags, ANEKIT_ERROR_IO, "test", NULL, "the disk is full");
    return ak_draft_put(draft, "weights/weight.bin", zeros, sizeof zeros, diags);
}

static anekit_status acquire(workspace *space, const char *name, ak_cache_entry *entry)
{
    ak_cache cache;
    ak_digest key = key_of(name, 1);
    AK_TRY(ak_cache_open(&cache, space->folder, 3 * ENTRY_BYTES + 1000, space->diags));
    return ak_cache_acquire(&cache, &key, name, write_files, (void *)name, entry, space->diags);
}

static bool use_is_new(workspace *space, const char *name)
{
    ak_cache_entry entry = {0};
    assert_int_equal(acquire(space, name, &entry), ANEKIT_OK);
    ak_cache_release(&entry);
    return entry.is_new;
}

static void expect_labels(workspace *space, const char *expected)
{
    anekit_cache_listing *listing;
    assert_int_equal(anekit_cache_list(space->folder, &listing, NULL), ANEKIT_OK);
    const char *labels = "";
    for (size_t i = 0; i < listing->entry_count; i++)
        labels = ak_arena_format(&space->arena, "%s%s", labels, listing->entries[i]->label);
    anekit_cache_listing_destroy(listing);
    assert_string_equal(labels, expected);
}

static void the_least_recent_entry_goes_unless_held(void **state)
{
    workspace *space = *state;
    ak_cache_entry held;
    assert_int_equal(acquire(space, "a", &held), ANEKIT_OK);
    assert_true(use_is_new(space, "b") && use_is_new(space, "c") && !use_is_new(space, "b"));
    assert_true(use_is_new(space, "d"));
    expect_labels(space, "dba");

    size_t removed, kept;
    assert_int_equal(anekit_cache_clear(space->folder, &removed, &kept, NULL), ANEKIT_OK);
    assert_true(removed == 2 && kept == 1);
    expect_labels(space, "a");
    ak_cache_release(&held);
}

static void a_damaged_entry_is_written_again(void **state)
{
    workspace *space = *state;
    static const char *const files[] = {"model.mil", "weights/weight.bin", "anekit-manifest"};
    assert_true(use_is_new(space, "a"));
    for (size_t i = 0; i < AK_COUNT(files); i++) {
        const char *path = workspace_path(
            space, ak_arena_format(&space->arena, "programs/%s/%s", key_of("a", 1).hex, files[i]));
        assert_int_equal(ak_file_save(path, "b", 1, true, NULL), ANEKIT_OK);
        assert_true(use_is_new(space, "a"));
        assert_false(use_is_new(space, "a"));
        assert_true(ak_path_remove(path));
        assert_true(use_is_new(space, "a"));
    }
}

static void a_kill_or_a_failure_leaves_no_entry(void **state)
{
    workspace *space = *state;
    ak_cache_entry entry;
    pid_t child = fork();
    if (child == 0)
        _exit(acquire(space, "killed", &entry));
    int outcome;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_true(WIFSIGNALED(outcome));
    workspace_expect(space, acquire(space, "failing", &entry), ANEKIT_ERROR_IO, "disk is full");
    assert_true(use_is_new(space, "a"));
    expect_labels(space, "a");
    assert_int_equal(ak_path_kind_of(workspace_path(space, "programs/.work")), AK_PATH_MISSING);
}

static void racing_processes_write_an_entry_once(void **state)
{
    enum {
        PROCESSES = 6
    };
    for (int i = 0; i < PROCESSES; i++) {
        ak_cache_entry entry = {0};
        if (fork() == 0)
            _exit(acquire(*state, "a", &entry) == ANEKIT_OK ? entry.is_new : 100);
    }
    int writers = 0, outcome;
    while (wait(&outcome) > 0)
        writers += WIFEXITED(outcome) ? WEXITSTATUS(outcome) : 100;
    assert_int_equal(writers, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sha256_matches_the_standard),
        WORKSPACE_TEST(the_least_recent_entry_goes_unless_held),
        WORKSPACE_TEST(a_damaged_entry_is_written_again),
        WORKSPACE_TEST(a_kill_or_a_failure_leaves_no_entry),
        WORKSPACE_TEST(racing_processes_write_an_entry_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
