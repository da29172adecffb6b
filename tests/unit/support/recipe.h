/* Programs in a few words, without the types that MIL text spells out:
 *
 *     input fp16[1,4,9]; conv x=% weight=w[2,4,3] strides=[2] pad_type='same; add x=% y=0.5
 *
 * `%` is the latest result and `%2` the third. `w[...]` is a random weight of that shape, `b[...]`
 * lists bools, and a number with a point is a float; those take the dtype of the latest float
 * input. `state` is like `input`. The last result is the output, unless there is a `return %N`. */
#ifndef AK_TESTS_RECIPE_H
#define AK_TESTS_RECIPE_H

#include "support/mil_text.h"

#include "ir/builder.h"

#define RECIPE_MOST_VALUES 256

typedef struct recipe {
    ak_builder *builder;
    ak_value *values[RECIPE_MOST_VALUES];
    size_t count;
    anekit_dtype floats;
    uint64_t seed;
    bool has_output;
} recipe;

/* Any failure fails the test. */
void recipe_begin(recipe *r);
void recipe_add(recipe *r, const char *statements);
ak_module *recipe_finish(recipe *r);
ak_module *recipe_build(const char *statements);

#endif
