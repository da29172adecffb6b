/* Storage that gives up its pages as it is read. */
#include "base/read_once.h"

#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

static void a_drop_spares_the_bytes_around_it(void **state)
{
    (void)state;
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    ak_storage *storage;
    assert_int_equal(ak_read_once_alloc(4 * page, "a test", &storage, NULL), ANEKIT_OK);
    char *data = storage->data;
    memset(data, 7, 4 * page);
    ak_storage_drop_pages(storage, data + 1, page);
    assert_false(ak_read_once_is_spent(storage));
    ak_storage_drop_pages(storage, data + 1, 3 * page - 2);
    assert_true(ak_read_once_is_spent(storage));
    assert_int_equal(data[0], 7);
    assert_int_equal(data[3 * page - 1], 7);
    ak_storage_release(storage);
}

static void ordinary_storage_keeps_its_bytes(void **state)
{
    (void)state;
    const size_t size = (size_t)1 << 18;
    ak_storage *storage;
    assert_int_equal(ak_storage_alloc(size, "a test", &storage, NULL), ANEKIT_OK);
    memset(storage->data, 7, size);
    ak_storage_drop_pages(storage, storage->data, size);
    assert_false(ak_read_once_is_spent(storage));
    assert_int_equal(((char *)storage->data)[size / 2], 7);
    ak_storage_release(storage);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_drop_spares_the_bytes_around_it),
                                       cmocka_unit_test(ordinary_storage_keeps_its_bytes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
