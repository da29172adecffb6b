#include "chip/layer.h"

#include "chip/patterns.h"

#define MAX_OPS_SEARCHED 12

/* Converters name a parameter after its module, then add suffixes of their own. */
static size_t layer_length(const char *name)
{
    static const char *const marks[] = {"_weight", "_bias",  "_kernel",      "_gamma",
                                        "_beta",   "_alpha", "_running_mean"};
    for (size_t i = 0; i < AK_COUNT(marks); i++) {
        size_t length = 0;
        for (const char *at = strstr(name, marks[i]); at; at = strstr(at + 1, marks[i])) {
            char next = at[strlen(marks[i])];
            length = next == '\0' || next == '_' ? (size_t)(at - name) : length;
        }
        if (length == 0)
            continue;
        /* "linear_3_bias_0" is a default that the converter made up for its own op. */
        const char *rest = name + length + strlen(marks[i]);
        return strncmp(rest, "_0", 2) == 0 || strncmp(rest, "_sizes", 6) == 0 ? 0 : length;
    }
    return 0;
}

static const char *weight_layer(const ak_value *value, size_t *length)
{
    const ak_value *source = ak_value_source(value);
    *length = source->name && ak_value_is_float(source) ? layer_length(source->name) : 0;
    return *length ? source->name : NULL;
}

static const char *search(const ak_op *op, bool joins, size_t *length);

/* Attention belongs to the module that holds both projections, and to neither of them. */
static const char *common_layer(const ak_op *op, size_t *length)
{
    if (!ak_op_among(op, "matmul scaled_dot_product_attention"))
        return NULL;
    const char *names[2];
    size_t lengths[2];
    for (int i = 0; i < 2; i++) {
        const ak_value *operand = ak_operand(op, i);
        names[i] =
            operand->op && !operand->is_constant ? search(operand->op, false, &lengths[i]) : NULL;
        if (!names[i])
            return NULL;
    }
    *length = 0;
    for (size_t i = 0; i <= AK_MIN(lengths[0], lengths[1]) && names[0][i] == names[1][i]; i++)
        *length = names[0][i] == '_' ? i : *length;
    return *length ? names[0] : NULL;
}

static const char *search(const ak_op *op, bool joins, size_t *length)
{
    const ak_op *queue[MAX_OPS_SEARCHED] = {op};
    size_t count = 1;
    for (size_t next = 0; next < count; next++) {
        op = queue[next];
        const char *common = joins ? common_layer(op, length) : NULL;
        if (common)
            return common;
        for (size_t param = 0; op->def->params[param].name; param++) {
            const ak_value *value = op->args[param].count ? ak_operand(op, (int)param) : NULL;
            const char *layer = value && value->is_constant ? weight_layer(value, length) : NULL;
            if (layer)
                return layer;
            if (value && !value->is_constant && value->op && count < MAX_OPS_SEARCHED)
                queue[count++] = value->op;
        }
    }
    return NULL;
}

const char *ak_guess_layer(const ak_op *op, size_t *length)
{
    return search(op, true, length);
}
