/* The legalizer: it rewrites a program into one that a chip accepts and computes well. It has two
 * steps, so that a caller can partition between them. */
#ifndef AK_PASSES_LEGALIZE_H
#define AK_PASSES_LEGALIZE_H

#include "chip/ranges.h"
#include "chip/rules.h"

typedef struct ak_change {
    ak_rule_id rule;
    const char *function;
    const char *op;   /* its kind, such as "conv"; "input" or "output" for a port */
    const char *name; /* what the original program calls it */
    uint32_t line;    /* 0 where the source has none */
    const char *what; /* such as "added the bias separately" */
} ak_change;

/* Starts zeroed. It owns its strings, and each step appends to it. */
typedef struct ak_changes {
    ak_change *items;
    size_t count;
    ak_arena arena;
} ak_changes;

void ak_changes_release(ak_changes *changes);

typedef struct ak_legalize_options {
    ak_target target;
    /* Ranges measured on samples, for this function or another shape of it: values are matched by
     * name. Without them, an op is rescaled only where an input can attain the bound. */
    const ak_ranges *measured; /* may be NULL */
    ak_changes *changes;       /* may be NULL */
} ak_legalize_options;

/* Rewrites the ops of a function, which on a direct route should be specialized and folded. Its
 * ports keep their names and types, so on a direct route an fp32 port is read or written through a
 * `cast`. What no rewrite can save is left as it is, for the checker to flag. On the Core ML route
 * only the ops that give wrong values change. The new module holds the one function. */
anekit_status ak_legalize_ops(const ak_func *func, const ak_legalize_options *options,
                              ak_module **out, anekit_diags *diags);

/* A port of the lowered function that holds some or all of an original one. */
typedef struct ak_port_piece {
    const char *name;
    anekit_type type; /* the view, but for its extent on the axis and for the dtype */
    int64_t offset;   /* along the axis of the view */
} ak_port_piece;

typedef enum ak_port_role {
    AK_PORT_INPUT,
    AK_PORT_OUTPUT,
    AK_PORT_STATE_BEFORE, /* the pieces are inputs, which take the state's contents */
    AK_PORT_STATE_AFTER,  /* the pieces are outputs; there is none of this role if never written */
} ak_port_role;

/* The caller's tensor, seen as `view` (the same elements in the same order), is cut along `axis`
 * into the pieces, and each element is converted to the piece's dtype. */
typedef struct ak_port_mapping {
    ak_port_role role;
    size_t index;     /* among the original function's inputs (states too), or its outputs */
    const char *name; /* the original's */
    anekit_type type; /* the original's */
    anekit_type view;
    int axis;
    const ak_port_piece *pieces;
    size_t piece_count; /* the pieces of an input that nothing reads are left out */
    bool is_changed;    /* false: one piece, of the same name and type */
} ak_port_mapping;

/* The inputs in their order, then the outputs, then the states that are written. */
typedef struct ak_port_map {
    const ak_port_mapping *ports;
    size_t count;
} ak_port_map;

/* For a direct route, and a function that has been through ak_legalize_ops: gives it ports that the
 * chip takes. They are fp16 in place of fp32, bool and small integers; ranks and extents fit; a
 * state is an input and an output; and no output is an input or a constant. The map lives in the
 * new module's arena. */
anekit_status ak_legalize_ports(const ak_func *func, const ak_legalize_options *options,
                                ak_module **out, ak_port_map *map, anekit_diags *diags);

#endif
