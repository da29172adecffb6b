/* The gradients gathered so far, while a block is differentiated from its last op to its first. */
#ifndef AK_OPS_GRAD_TAPE_H
#define AK_OPS_GRAD_TAPE_H

#include "ir/grad.h"

typedef struct ak_tape_piece {
    ak_value *gradient;
    int axis;
    int64_t begin;
} ak_tape_piece;

typedef struct ak_tape_entry {
    bool is_asked;         /* the gradient is taken by it */
    bool is_varied;        /* it is asked, or depends on a value that is */
    ak_value *sum;         /* of the value's dtype; it broadcasts to the value's shape */
    ak_tape_piece *pieces; /* from slices, which join without any sum where they lie apart */
    size_t piece_count;
} ak_tape_entry;

struct ak_tape {
    ak_tape_entry *entries; /* by the id of each value of the forward pass */
    ak_arena arena;
};

/* These two take values of the forward pass, or NULL. A rule may look through an op that made its
 * argument, unless that would skip a value that is asked for. */
bool ak_g_wants(const ak_grad *g, const ak_value *value);
bool ak_g_is_asked(const ak_grad *g, const ak_value *value);

/* Adds to the gradient of `value`. The term broadcasts to its shape, and may have another dtype. */
void ak_g_give(ak_grad *g, const ak_value *value, ak_value *term);
/* The same for a term that covers only part of one axis. */
void ak_g_give_piece(ak_grad *g, const ak_value *value, ak_value *term, int axis, int64_t begin);
/* The whole gradient of a value, with its type. NULL where it has been given none. */
ak_value *ak_g_take(ak_grad *g, const ak_value *value);

#endif
