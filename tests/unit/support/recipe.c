#include "support/recipe.h"

#include "base/random.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_ARGS 24
#define LONGEST_LIST 128

static size_t parse_list(const char *text, int64_t *values)
{
    size_t count = 0;
    for (char *at = strchr(text, '['); *at != ']' && at[1] != ']';) {
        assert_true(count < LONGEST_LIST);
        values[count++] = strtoll(at + 1, &at, 10);
    }
    return count;
}

static anekit_type parse_shape(const char *text, anekit_dtype dtype)
{
    int64_t dims[LONGEST_LIST];
    anekit_type type = {dtype, (int32_t)parse_list(text, dims)};
    memcpy(type.dims, dims, (size_t)type.rank * sizeof dims[0]);
    return type;
}

/* Sums over it stay near 1, and fp16 holds each element. */
static ak_value *random_weight(recipe *r, anekit_type type)
{
    ak_tensor tensor = {type, .data = malloc(anekit_type_bytes(&type))};
    double size = exp2(-floor(log2((double)ak_dims_product(&type, 1, type.rank)) / 2));
    for (size_t i = 0; i < ak_count(&tensor); i++)
        ak_set(&tensor, i, size * ((double)(ak_random_next(&r->seed) % 129) - 64) / 64);
    ak_value *value = anekit_builder_constant(r->builder, NULL, &type, tensor.data);
    free(tensor.data);
    return value;
}

static ak_value *parse_value(recipe *r, const char *text)
{
    int64_t list[LONGEST_LIST];
    if (text[0] == '%')
        return r->values[text[1] ? strtoul(text + 1, NULL, 10) : r->count - 1];
    if (text[0] == '\'')
        return anekit_builder_string(r->builder, text + 1);
    if (text[0] == '[')
        return anekit_builder_ints(r->builder, list, parse_list(text, list));
    if (text[0] == 'w')
        return random_weight(r, parse_shape(text, r->floats));
    if (text[0] == 'b') {
        bool flags[LONGEST_LIST];
        anekit_type type = {ANEKIT_BOOL, 1, {(int64_t)parse_list(text, list)}};
        for (int64_t i = 0; i < type.dims[0]; i++)
            flags[i] = list[i];
        return anekit_builder_constant(r->builder, NULL, &type, flags);
    }
    if (text[0] == 't' || text[0] == 'f')
        return anekit_builder_bool(r->builder, text[0] == 't');
    return anekit_builder_scalar(r->builder, strpbrk(text, ".i") ? r->floats : ANEKIT_INT32,
                                 strtod(text, NULL));
}

static void add_port(recipe *r, const char *kind, char *text)
{
    char name[32];
    snprintf(name, sizeof name, "%s%zu", kind, r->count);
    if (ak_streq(kind, "return")) {
        snprintf(name, sizeof name, "out%zu", r->builder->func->info.output_count);
        anekit_builder_output(r->builder, name, parse_value(r, text));
        r->has_output = true;
        return;
    }
    anekit_type type = parse_shape(text, ANEKIT_DTYPE_INVALID);
    text[strcspn(text, "[")] = '\0';
    type.dtype = anekit_dtype_from_name(text);
    r->floats = anekit_dtype_is_float(type.dtype) ? type.dtype : r->floats;
    r->values[r->count++] = ak_streq(kind, "state") ? anekit_builder_state(r->builder, name, &type)
                                                    : anekit_builder_input(r->builder, name, &type);
}

static void add_statement(recipe *r, char *text)
{
    char *rest;
    const char *kind = strtok_r(text, " ", &rest);
    if (!kind)
        return;
    assert_true(r->count + 8 < RECIPE_MOST_VALUES);
    if (ak_streq(kind, "input") || ak_streq(kind, "state") || ak_streq(kind, "return")) {
        add_port(r, kind, strtok_r(NULL, " ", &rest));
        return;
    }
    anekit_arg args[MOST_ARGS];
    size_t count = 0;
    for (char *word; count < MOST_ARGS && (word = strtok_r(NULL, " ", &rest));) {
        size_t length = strcspn(word, "=");
        word[length] = '\0';
        args[count++] = (anekit_arg){word, parse_value(r, word + length + 1)};
    }
    ak_value *first = anekit_builder_op(r->builder, kind, args, count);
    for (size_t i = 0; first && i < first->op->result_count; i++)
        r->values[r->count++] = first->op->results[i];
}

void recipe_begin(recipe *r)
{
    *r = (recipe){anekit_builder_create(), .floats = ANEKIT_FP16, .seed = 1};
}

void recipe_add(recipe *r, const char *statements)
{
    char *copy = strdup(statements), *rest;
    for (char *text = strtok_r(copy, ";", &rest); text; text = strtok_r(NULL, ";", &rest))
        add_statement(r, text);
    free(copy);
    if (!ak_builder_ok(r->builder))
        fail_msg("%s: %s", statements, anekit_diags_at(r->builder->diags, 0)->message);
}

ak_module *recipe_finish(recipe *r)
{
    ak_module *module;
    if (!r->has_output)
        recipe_add(r, "return %");
    assert_int_equal(anekit_builder_finish(r->builder, &module, NULL), ANEKIT_OK);
    anekit_builder_destroy(r->builder);
    return module;
}

ak_module *recipe_build(const char *statements)
{
    recipe r;
    recipe_begin(&r);
    recipe_add(&r, statements);
    return recipe_finish(&r);
}
