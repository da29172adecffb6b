/* The memory that prepared weights share. */
#include "backend/cpu/dense/weight_memory.h"
#include "base/common.h"
#include "base/pool.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    BLOCKS = 40
};

typedef struct blocks {
    unsigned char *data[BLOCKS];
} blocks;

/* Together they outgrow a slab, and no size is a whole number of pages. */
static size_t size_of(size_t index)
{
    return index % 3 ? 100 + index * 997 : ((size_t)6 << 20) + index;
}

/* Only both ends are touched, which is where a neighbour could reach. */
static void make_block(void *context, size_t index, int worker)
{
    (void)worker;
    unsigned char *data = ((blocks *)context)->data[index] = ak_weight_memory_alloc(size_of(index));
    if (data)
        data[0] = data[size_of(index) - 1] = (unsigned char)(index + 1);
}

static void free_odd_block(void *context, size_t index, int worker)
{
    (void)worker;
    ak_weight_memory_free(((blocks *)context)->data[2 * index + 1]);
}

static void blocks_outlive_their_neighbours(void **state)
{
    (void)state;
    ak_pool *pool = ak_pool_create(3);
    for (int round = 0; round < 2; round++) {
        blocks all;
        ak_pool_for(pool, BLOCKS, make_block, &all);
        ak_pool_for(pool, BLOCKS / 2, free_odd_block, &all);
        for (size_t i = 0; i < BLOCKS; i += 2) {
            assert_non_null(all.data[i]);
            assert_int_equal((uintptr_t)all.data[i] % 64, 0);
            assert_int_equal(all.data[i][0], i + 1);
            assert_int_equal(all.data[i][size_of(i) - 1], i + 1);
            ak_weight_memory_free(all.data[i]);
        }
    }
    ak_pool_destroy(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(blocks_outlive_their_neighbours)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
