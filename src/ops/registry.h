/* Every op that anekit knows. Each family's file defines one table. */
#ifndef AK_OPS_REGISTRY_H
#define AK_OPS_REGISTRY_H

#include "ops/grad/rules.h"

/* A table ends with {0}. To add a family, name it in families.inc. */
#define AK_FAMILY(name) extern const ak_op_def ak_ops_##name[];
#include "ops/families.inc"
#undef AK_FAMILY

/* The descriptor that holds in `opset`; failing that, the op's earliest one; else NULL. */
const ak_op_def *ak_op_find(const char *name, int opset);

/* All descriptors, sorted by name and then by opset. NULL past the end. */
const ak_op_def *ak_op_at(size_t index);

#endif
