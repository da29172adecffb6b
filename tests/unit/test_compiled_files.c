/* Every truncation and seeded mutations of the HWX and E5 samples. They are parsed from the heap,
 * where AddressSanitizer sees a read past the end that a mapped file's last page would hide. */
#include "base/random.h"
#include "base/storage.h"
#include "formats/e5.h"
#include "formats/hwx.h"
#include "support/workspace.h"

#include <stdlib.h>

enum {
    HWX_HEAD_BYTES = 0x1800, /* the load commands and symbols lie below it */
    HWX_TEXT_OFFSET = 0x4000,
    HWX_TEXT_BYTES = 0x580,
    MUTATIONS = 4000,
};

typedef struct sample {
    uint8_t *data;
    size_t size_bytes;
} sample;

static sample copy_of(const void *data, size_t size_bytes)
{
    sample copy = {malloc(AK_MAX(size_bytes, 1)), size_bytes};
    if (!copy.data)
        abort();
    memcpy(copy.data, data, size_bytes);
    return copy;
}

static sample read_sample(const char *path)
{
    ak_storage *file;
    assert_int_equal(ak_storage_map_file(path, &file, NULL), ANEKIT_OK);
    sample copy = copy_of(file->data, file->size_bytes);
    ak_storage_release(file);
    return copy;
}

static sample read_hwx_sample(workspace *space, const char *name)
{
    const char *corpus = getenv("ANEKIT_CORPUS");
    corpus = corpus ? corpus : "../shared/corpus";
    if (ak_path_kind_of(corpus) != AK_PATH_FOLDER) {
        print_message("no corpus at %s: set ANEKIT_CORPUS\n", corpus);
        assert_null(getenv("CI"));
        skip();
    }
    return read_sample(ak_arena_format(&space->arena, "%s/hwx/h13_%s.hwx", corpus, name));
}

/* Whether there is a message, which must name the file. */
static bool take_message(workspace *space)
{
    const anekit_diag *message = anekit_diags_at(space->diags, 0);
    if (message)
        assert_string_equal(message->file, "sample");
    bool found = message != NULL;
    anekit_diags_clear(space->diags);
    return found;
}

static bool is_hwx_refused(workspace *space, sample file)
{
    anekit_hwx *hwx;
    anekit_status status = ak_hwx_parse("sample", file.data, file.size_bytes, &hwx, space->diags);
    bool has_message = take_message(space);
    assert_true(status == ANEKIT_OK || (status == ANEKIT_ERROR_INVALID && has_message && !hwx));
    for (size_t i = 0; hwx && i < hwx->task_count; i++)
        assert_true(hwx->tasks[i].file_offset + hwx->tasks[i].size_bytes <= file.size_bytes);
    anekit_hwx_destroy(hwx);
    return status != ANEKIT_OK;
}

/* Changes a byte, a bit or a word, the last to a value that tends to break arithmetic. */
static void mutate(uint8_t *bytes, size_t size_bytes, uint64_t *seed)
{
    static const uint32_t edges[] = {0, 1, 4, 8, 0xffff, 0x7fffffff, 0x80000000, 0xfffffffc};
    size_t at = ak_random_next(seed) % size_bytes;
    uint64_t bits = ak_random_next(seed);
    if (bits % 3 == 0)
        bytes[at] = (uint8_t)(bits >> 8);
    else if (bits % 3 == 1)
        bytes[at] ^= 1U << (bits >> 8) % 8;
    else if (at / 4 * 4 + 4 <= size_bytes)
        memcpy(bytes + at / 4 * 4, &edges[(bits >> 8) % AK_COUNT(edges)], 4);
}

static const char *const hwx_names[] = {"concat", "conv", "early", "gemm", "relu", "sum"};

static void test_each_hwx_truncation_is_refused(void **state)
{
    for (size_t i = 0; i < AK_COUNT(hwx_names); i++) {
        sample whole = read_hwx_sample(*state, hwx_names[i]);
        assert_false(is_hwx_refused(*state, whole));
        for (size_t length = 0; length < whole.size_bytes; length++) {
            sample copy = copy_of(whole.data, AK_MIN(length, HWX_HEAD_BYTES));
            sample cut = {length > HWX_HEAD_BYTES ? whole.data : copy.data, length};
            assert_true(is_hwx_refused(*state, cut));
            free(copy.data);
        }
        free(whole.data);
    }
}

static void test_hwx_mutations(void **state)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < AK_COUNT(hwx_names); i++) {
        sample whole = read_hwx_sample(*state, hwx_names[i]);
        sample file = copy_of(whole.data, whole.size_bytes);
        size_t refused = 0;
        for (size_t turn = 0; turn < MUTATIONS; turn++) {
            memcpy(file.data, whole.data, HWX_TEXT_OFFSET + HWX_TEXT_BYTES);
            if (turn % 4 == 0)
                file.data[8] = 7; /* H16, for its task array */
            for (size_t count = 1 + turn % 7; count > 0; count--)
                mutate(file.data, HWX_HEAD_BYTES, &seed);
            mutate(file.data + HWX_TEXT_OFFSET, HWX_TEXT_BYTES, &seed);
            refused += is_hwx_refused(*state, file);
        }
        assert_in_range(refused, MUTATIONS / 50, MUTATIONS - MUTATIONS / 50);
        free(file.data);
        free(whole.data);
    }
}

/* NULL, after a message, unless the schema fits. */
static anekit_e5 *parse_e5(workspace *space, sample file)
{
    anekit_e5 *e5;
    anekit_status status =
        ak_e5_parse("sample", file.data, file.size_bytes, true, &e5, space->diags);
    bool fits = status == ANEKIT_OK && !e5->misfit;
    assert_true(status == ANEKIT_OK ? e5->dump != NULL : status == ANEKIT_ERROR_INVALID);
    assert_int_equal(take_message(space), !fits);
    if (!fits)
        anekit_e5_destroy(e5);
    return fits ? e5 : NULL;
}

static void test_each_e5_truncation_gives_a_message(void **state)
{
    sample whole = read_sample("tests/e5/sample.e5");
    for (size_t length = 0; length <= whole.size_bytes; length++) {
        sample cut = copy_of(whole.data, length);
        anekit_e5 *e5 = parse_e5(*state, cut);
        assert_int_equal(e5 != NULL, length == whole.size_bytes);
        anekit_e5_destroy(e5);
        free(cut.data);
    }
    free(whole.data);
}

static void test_e5_mutations(void **state)
{
    sample whole = read_sample("tests/e5/sample.e5");
    uint64_t seed = 1;
    size_t fitting = 0;
    for (size_t turn = 0; turn < MUTATIONS; turn++) {
        sample file = copy_of(whole.data, whole.size_bytes);
        for (size_t count = 1 + turn % 4; count > 0; count--)
            mutate(file.data, file.size_bytes, &seed);
        anekit_e5 *e5 = parse_e5(*state, file);
        fitting += e5 != NULL;
        anekit_e5_destroy(e5);
        free(file.data);
    }
    assert_in_range(fitting, MUTATIONS / 50, MUTATIONS - MUTATIONS / 50);
    free(whole.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(test_each_hwx_truncation_is_refused),
        WORKSPACE_TEST(test_hwx_mutations),
        WORKSPACE_TEST(test_each_e5_truncation_gives_a_message),
        WORKSPACE_TEST(test_e5_mutations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
