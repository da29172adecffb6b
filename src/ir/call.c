/* What `infer` and `eval` functions share. */
#include "base/text.h"
#include "ir/ir.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

/* More than any real `split` has, and few enough to allocate without asking. */
enum {
    MAX_RESULTS = 1 << 16
};

size_t ak_param_count(const ak_op_def *def)
{
    size_t count = 0;
    while (def->params[count].name)
        count++;
    return count;
}

int ak_param_index(const ak_op_def *def, const char *name)
{
    for (int i = 0; def->params[i].name; i++)
        if (ak_streq(def->params[i].name, name))
            return i;
    return -1;
}

/* By hand, because strtod follows the caller's locale. */
static double parse_decimal(const char *text)
{
    double digits = 0;
    long exponent = 0;
    bool negative = *text == '-', after_point = false;
    for (text += negative; (*text >= '0' && *text <= '9') || *text == '.'; text++) {
        if (*text == '.') {
            after_point = true;
        } else {
            digits = 10 * digits + (*text - '0');
            exponent -= after_point;
        }
    }
    if (*text == 'e')
        exponent += strtol(text + 1, NULL, 10);
    double scale = pow(10, (double)labs(exponent));
    double value = ak_streq(text, "inf") ? INFINITY
                   : exponent < 0        ? digits / scale
                                         : digits * scale;
    return negative ? -value : value;
}

double ak_param_default(const ak_param *param)
{
    if (!param->fallback)
        return 0;
    return ak_streq(param->fallback, "true") ? 1 : parse_decimal(param->fallback);
}

void ak_call_report(const ak_call *call, const char *code, const char *format, ...)
{
    if (!call->diags)
        return;
    ak_text message = {0};
    va_list args;
    va_start(args, format);
    ak_text_vprintf(&message, format, args);
    va_end(args);
    const ak_loc *loc = call->op ? &call->op->loc : NULL;
    const char *label = call->op ? ak_op_label(call->op) : call->def->name;
    /* Without a line, the op's name is the only way to find it. */
    if (loc && loc->line == 0 && !ak_streq(label, call->def->name))
        ak_report(call->diags, ANEKIT_SEVERITY_ERROR, code, loc, "%s '%s': %s", call->def->name,
                  label, ak_text_string(&message));
    else
        ak_report(call->diags, ANEKIT_SEVERITY_ERROR, code, loc, "%s: %s", call->def->name,
                  ak_text_string(&message));
    ak_text_free(&message);
}

anekit_status ak_call_set_result_count(ak_call *call, size_t count)
{
    if (count > MAX_RESULTS)
        return ak_call_invalid(call, "%zu results are more than the limit of %d", count,
                               MAX_RESULTS);
    call->results = ak_call_scratch(call, count, sizeof *call->results);
    call->result_count = call->results ? count : 0;
    return call->results ? ANEKIT_OK : ANEKIT_ERROR_MEMORY;
}

static const ak_tensor *readable_arg(const ak_call *call, int param)
{
    const ak_tensor *arg = call->args[param];
    return arg && arg->data && ak_count(arg) > 0 ? arg : NULL;
}

double ak_call_float(const ak_call *call, int param)
{
    const ak_tensor *arg = readable_arg(call, param);
    return arg ? ak_get(arg, 0) : ak_param_default(&call->def->params[param]);
}

int64_t ak_call_int(const ak_call *call, int param)
{
    const ak_tensor *arg = readable_arg(call, param);
    return arg ? ak_get_int(arg, 0) : (int64_t)ak_param_default(&call->def->params[param]);
}

bool ak_call_bool(const ak_call *call, int param)
{
    return ak_call_float(call, param) != 0;
}

const char *ak_call_string(const ak_call *call, int param)
{
    const ak_tensor *arg = readable_arg(call, param);
    if (arg && arg->type.dtype == ANEKIT_STRING)
        return *(const char *const *)arg->data;
    const char *fallback = call->def->params[param].fallback;
    return fallback ? fallback : "";
}

anekit_status ak_call_choice(const ak_call *call, int param, const char *const *choices, int *out)
{
    const char *given = ak_call_string(call, param);
    for (*out = 0; choices[*out]; ++*out)
        if (strcasecmp(given, choices[*out]) == 0)
            return ANEKIT_OK;
    *out = 0;
    ak_text list = {0};
    for (size_t i = 0; choices[i]; i++)
        ak_text_printf(&list, "%s\"%s\"", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    ak_call_report(call, "invalid-op", "'%s' is \"%s\", but must be %s",
                   call->def->params[param].name, given, ak_text_string(&list));
    ak_text_free(&list);
    return ANEKIT_ERROR_INVALID;
}

static anekit_status require_data(const ak_call *call, int param)
{
    if (call->args[param]->data)
        return ANEKIT_OK;
    return ak_call_invalid(call, "'%s' must be a constant", call->def->params[param].name);
}

anekit_status ak_call_ints(const ak_call *call, int param, int count, int64_t fallback,
                           int64_t *out)
{
    const ak_tensor *arg = call->args[param];
    if (arg) {
        AK_TRY(require_data(call, param));
        if (ak_count(arg) != (size_t)count)
            return ak_call_invalid(call, "'%s' has %zu elements, but must have %d",
                                   call->def->params[param].name, ak_count(arg), count);
    }
    for (int i = 0; i < count; i++)
        out[i] = arg ? ak_get_int(arg, (size_t)i) : fallback;
    return ANEKIT_OK;
}

anekit_status ak_call_axis(const ak_call *call, int64_t axis, int rank, int *out)
{
    *out = 0;
    if (axis < -rank || axis >= rank)
        return ak_call_invalid(call, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    *out = (int)(axis < 0 ? axis + rank : axis);
    return ANEKIT_OK;
}

anekit_status ak_call_axes(const ak_call *call, int param, int rank, uint32_t fallback,
                           uint32_t *out)
{
    const ak_tensor *arg = call->args[param];
    *out = arg ? 0 : fallback;
    if (!arg)
        return ANEKIT_OK;
    AK_TRY(require_data(call, param));
    if (rank > ANEKIT_MAX_RANK)
        return ak_call_invalid(call, "rank %d is above the limit of %d", rank, ANEKIT_MAX_RANK);
    for (size_t i = 0; i < ak_count(arg); i++) {
        int axis;
        AK_TRY(ak_call_axis(call, ak_get_int(arg, i), rank, &axis));
        if (*out >> axis & 1)
            return ak_call_invalid(call, "'%s' names axis %d twice", call->def->params[param].name,
                                   axis);
        *out |= 1U << axis;
    }
    return ANEKIT_OK;
}

anekit_status ak_call_broadcast(const ak_call *call, anekit_type *shape, const anekit_type *other)
{
    anekit_type result = {shape->dtype, AK_MAX(shape->rank, other->rank)};
    for (int back = 1; back <= result.rank; back++) {
        int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
        if (a != b && a != 1 && b != 1 && a >= 0 && b >= 0)
            return ak_call_invalid(call, "the shapes %s and %s do not broadcast",
                                   ak_shape_text(shape).text, ak_shape_text(other).text);
        result.dims[result.rank - back] = a == 1 || (a < 0 && b != 1) ? b : a;
    }
    *shape = result;
    return ANEKIT_OK;
}

void *ak_call_scratch(const ak_call *call, size_t count, size_t size_bytes)
{
    void *memory = ak_arena_alloc(call->scratch, count, size_bytes);
    if (!memory)
        ak_call_report(call, "out-of-memory", "out of memory for %.1f MB of scratch space",
                       (double)count * (double)size_bytes / 1e6);
    return memory;
}

double *ak_call_doubles(const ak_call *call, const ak_tensor *tensor)
{
    double *values = ak_call_scratch(call, ak_count(tensor), sizeof *values);
    if (values)
        ak_convert(ANEKIT_FP64, values, tensor->type.dtype, tensor->data, ak_count(tensor));
    return values;
}

anekit_status ak_call_infer(ak_call *call)
{
    AK_TRY(ak_call_set_result_count(call, 1));
    AK_TRY(call->def->infer(call));
    for (size_t i = 0; i < call->result_count; i++) {
        call->results[i].data = NULL;
        anekit_status status = ak_tensor_check(&call->results[i], NULL, call->diags);
        if (status != ANEKIT_OK) {
            if (call->op)
                ak_diags_add_context(call->diags, &call->op->loc, "the result of %s '%s'",
                                     call->def->name, ak_op_label(call->op));
            return status;
        }
    }
    return ANEKIT_OK;
}

anekit_status ak_call_eval(ak_call *call)
{
    bool has_work = call->result_count == 0 || call->def->op_class == AK_CLASS_WRITE_STATE;
    for (size_t i = 0; i < call->result_count; i++)
        has_work = has_work || ak_count(&call->results[i]) > 0;
    return has_work ? call->def->eval(call) : ANEKIT_OK;
}
