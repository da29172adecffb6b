#include "system/blocks.h"

#include "core/ledger.h"

#include <stdlib.h>
#include <string.h>

#define HAS_SIGNATURE (1 << 30)

void *_NSConcreteStackBlock[32];
static const char heap_block;

static bool is_block(const dbl_block *block)
{
    return (block && (block->isa == _NSConcreteStackBlock || block->isa == &heap_block) &&
            block->flags == HAS_SIGNATURE && block->descriptor->size_bytes >= sizeof *block) ||
           dbl_violation("%p is not a live block with a signature", (const void *)block);
}

bool dbl_check_block(const dbl_block *block, const char *signature)
{
    return is_block(block) && (strcmp(block->descriptor->signature, signature) == 0 ||
                               dbl_violation("a block has the signature %s instead of %s",
                                             block->descriptor->signature, signature));
}

void *_Block_copy(const void *address)
{
    dbl_block *block = (dbl_block *)address;
    if (!is_block(block))
        return NULL;
    if (block->isa == &heap_block) {
        __atomic_add_fetch(&block->references, 1, __ATOMIC_RELAXED);
        return block;
    }
    size_t size_bytes = block->descriptor->size_bytes;
    dbl_block *copy = memcpy(dbl_need(malloc(size_bytes)), block, size_bytes);
    copy->isa = &heap_block;
    copy->references = 1;
    dbl_count(DBL_BLOCKS, 1);
    return copy;
}

void _Block_release(const void *address)
{
    dbl_block *block = (dbl_block *)address;
    if (!block || !is_block(block) || block->isa != &heap_block ||
        __atomic_sub_fetch(&block->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    explicit_bzero(block, block->descriptor->size_bytes);
    free(block);
    dbl_count(DBL_BLOCKS, -1);
}
