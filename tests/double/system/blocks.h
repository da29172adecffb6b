/* The block ABI, which the GNU runtime lacks. */
#ifndef DOUBLE_BLOCKS_H
#define DOUBLE_BLOCKS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct dbl_block {
    const void *isa;
    int32_t flags, references;
    void (*invoke)(void);
    const struct {
        uintptr_t reserved, size_bytes;
        const char *signature;
    } * descriptor;
} dbl_block;

void *_Block_copy(const void *address);
void _Block_release(const void *address);

/* False after a violation. */
bool dbl_check_block(const dbl_block *block, const char *signature);

#endif
