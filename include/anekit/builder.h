/* Building a module op by op.
 *
 * Ops and their parameters have MIL's names. A builder keeps its first error: later calls do
 * nothing and return NULL, NULL is accepted for any builder or value, and anekit_builder_finish
 * reports the error, so model code checks once. A builder is for one thread at a time. Values
 * belong to it, and are valid until it is finished or destroyed. Names are copied. */
#ifndef ANEKIT_BUILDER_H
#define ANEKIT_BUILDER_H

#include <anekit/module.h>

typedef struct anekit_builder anekit_builder;
typedef struct anekit_value anekit_value;

ANEKIT_API anekit_builder *anekit_builder_create(void);
ANEKIT_API void anekit_builder_destroy(anekit_builder *builder);

/* Hands over the module, or reports the first error. The builder is still to be destroyed. */
ANEKIT_API anekit_status anekit_builder_finish(anekit_builder *builder, anekit_module **out,
                                               anekit_diags *diags);

/* Reports the first error so far, which the builder keeps. */
ANEKIT_API anekit_status anekit_builder_status(const anekit_builder *builder, anekit_diags *diags);

/* Ends the current function and begins another. `opset` is "ios15" or later; NULL means "ios18".
 * Without this call, the builder makes one function named "main". */
ANEKIT_API void anekit_builder_function(anekit_builder *builder, const char *name,
                                        const char *opset);

/* Ports. Their names are MIL identifiers: letters, digits and underscores. An input's dimensions
 * may be ANEKIT_DIM_UNKNOWN. */
ANEKIT_API anekit_value *anekit_builder_input(anekit_builder *builder, const char *name,
                                              const anekit_type *type);
ANEKIT_API anekit_value *anekit_builder_state(anekit_builder *builder, const char *name,
                                              const anekit_type *type);
ANEKIT_API void anekit_builder_output(anekit_builder *builder, const char *name,
                                      anekit_value *value);

/* A constant copied from dense row-major data. `name` is a hint, and may be NULL. */
ANEKIT_API anekit_value *anekit_builder_constant(anekit_builder *builder, const char *name,
                                                 const anekit_type *type, const void *data);

/* A constant that stays in the caller's memory, aligned to its element size. The memory must stay
 * unchanged until `release(context)` is called, which happens exactly once, on any thread, even if
 * this call fails. With a NULL `release`, keep it until the builder, the module and every program
 * compiled from it are destroyed. */
ANEKIT_API anekit_value *anekit_builder_borrow(anekit_builder *builder, const char *name,
                                               const anekit_type *type, const void *data,
                                               void (*release)(void *context), void *context);

/* Small constants, for parameters. */
ANEKIT_API anekit_value *anekit_builder_scalar(anekit_builder *builder, anekit_dtype dtype,
                                               double value);
ANEKIT_API anekit_value *anekit_builder_int(anekit_builder *builder, int64_t value);
ANEKIT_API anekit_value *anekit_builder_bool(anekit_builder *builder, bool value);
ANEKIT_API anekit_value *anekit_builder_string(anekit_builder *builder, const char *value);
ANEKIT_API anekit_value *anekit_builder_ints(anekit_builder *builder, const int64_t *values,
                                             size_t count);

/* One argument. Repeat the name for a parameter that takes several values, as concat's does. */
typedef struct anekit_arg {
    const char *name;
    anekit_value *value;
} anekit_arg;

/* Appends an op, infers its types and returns its first result; NULL if it has none. */
ANEKIT_API anekit_value *anekit_builder_op(anekit_builder *builder, const char *op,
                                           const anekit_arg *args, size_t arg_count);

/* The names of all ops, sorted. NULL past the end. */
ANEKIT_API const char *anekit_op_at(size_t index);

typedef struct anekit_param {
    const char *name; /* static */
    uint32_t dtypes;  /* bit 1 << dtype for each that it takes */
    bool is_optional;
    bool is_variadic;
    bool is_constant;  /* must not depend on an input */
    bool shares_dtype; /* with the op's other parameters that say so */
} anekit_param;

/* Describes an op's parameter as it is in `opset` (NULL: "ios18"). False past the last one, and for
 * an op that the opset lacks. */
ANEKIT_API bool anekit_op_param(const char *op, const char *opset, size_t index, anekit_param *out);

/* Result `index` of the op that made `value`, or NULL. */
ANEKIT_API anekit_value *anekit_value_result(const anekit_value *value, size_t index);
ANEKIT_API const anekit_type *anekit_value_type(const anekit_value *value);

/* Nested blocks, for `cond` (then, else) and `while_loop` (condition, body): begin and end each
 * block in turn, then append the op, which takes the blocks that have just ended. A block gets one
 * parameter with the type of each of `like`, written to `params`, and sees the values around it. */
ANEKIT_API void anekit_builder_begin_block(anekit_builder *builder, anekit_value *const *like,
                                           size_t count, anekit_value **params);
ANEKIT_API void anekit_builder_end_block(anekit_builder *builder, anekit_value *const *results,
                                         size_t count);

#ifndef __cplusplus
/* ANEKIT_OP(b, "softmax", {"x", x}, {"axis", anekit_builder_int(b, -1)}) */
#define ANEKIT_OP(builder, op, ...)                                                                \
    anekit_builder_op((builder), (op), (const anekit_arg[]){__VA_ARGS__},                          \
                      sizeof((const anekit_arg[]){__VA_ARGS__}) / sizeof(anekit_arg))
/* ANEKIT_INTS(b, 0, 2, 1) */
#define ANEKIT_INTS(builder, ...)                                                                  \
    anekit_builder_ints((builder), (const int64_t[]){__VA_ARGS__},                                 \
                        sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
#else
/* The same two for C++11, which has no compound literals. The namespace is private. */
extern "C++" {
namespace anekit_detail
{
template <size_t count>
anekit_value *append(anekit_builder *builder, const char *name, const anekit_arg (&args)[count])
{
    return anekit_builder_op(builder, name, args, count);
}

template <typename... Integers> anekit_value *ints(anekit_builder *builder, Integers... integers)
{
    const int64_t values[] = {static_cast<int64_t>(integers)...};
    return anekit_builder_ints(builder, values, sizeof...(integers));
}
} // namespace anekit_detail
}
#define ANEKIT_OP(builder, op, ...) ::anekit_detail::append((builder), (op), {__VA_ARGS__})
#define ANEKIT_INTS(builder, ...) ::anekit_detail::ints((builder), __VA_ARGS__)
#endif

#endif
