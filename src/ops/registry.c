#include "ops/registry.h"

#include "ir/builder.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    MAX_DESCRIPTORS = 512
};

static const ak_op_def *sorted[MAX_DESCRIPTORS];
static size_t sorted_count;
static pthread_once_t sorted_once = PTHREAD_ONCE_INIT;

static int compare_descriptors(const void *left, const void *right)
{
    const ak_op_def *a = *(const ak_op_def *const *)left, *b = *(const ak_op_def *const *)right;
    int order = strcmp(a->name, b->name);
    return order ? order : a->since - b->since;
}

static void sort_descriptors(void)
{
    static const ak_op_def *const families[] = {
#define AK_FAMILY(name) ak_ops_##name,
#include "ops/families.inc"
#undef AK_FAMILY
    };
    for (size_t i = 0; i < AK_COUNT(families); i++) {
        for (const ak_op_def *def = families[i]; def->name; def++) {
            assert(sorted_count < MAX_DESCRIPTORS && ak_param_count(def) <= AK_MAX_PARAMS);
            sorted[sorted_count++] = def;
        }
    }
    qsort(sorted, sorted_count, sizeof(const ak_op_def *), compare_descriptors);
}

const ak_op_def *ak_op_at(size_t index)
{
    pthread_once(&sorted_once, sort_descriptors);
    return index < sorted_count ? sorted[index] : NULL;
}

const ak_op_def *ak_op_find(const char *name, int opset)
{
    pthread_once(&sorted_once, sort_descriptors);
    size_t low = 0, high = sorted_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(sorted[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    const ak_op_def *found = NULL;
    for (; low < sorted_count && ak_streq(sorted[low]->name, name); low++)
        if (!found || sorted[low]->since <= opset)
            found = sorted[low];
    return found;
}

const char *anekit_op_at(size_t index)
{
    for (size_t i = 0; ak_op_at(i); i++)
        if ((i == 0 || !ak_streq(sorted[i]->name, sorted[i - 1]->name)) && index-- == 0)
            return sorted[i]->name;
    return NULL;
}

bool anekit_op_param(const char *op, const char *opset, size_t index, anekit_param *out)
{
    int number = opset ? ak_opset_from_name(opset) : AK_OPSET_DEFAULT;
    const ak_op_def *def = op && out && number ? ak_op_find(op, number) : NULL;
    if (!def || def->since > number)
        return false;
    for (const ak_param *param = def->params; param->name; param++) {
        if (param->since > number || index-- > 0)
            continue;
        *out = (anekit_param){
            .name = param->name,
            .dtypes = param->dtypes,
            .is_optional = (param->flags & AK_OPTIONAL) || param->fallback,
            .is_variadic = param->flags & AK_VARIADIC,
            .is_constant = param->flags & (AK_CONST | AK_KNOWN),
            .shares_dtype = param->flags & AK_SAME,
        };
        return true;
    }
    return false;
}

anekit_builder *anekit_builder_create(void)
{
    return ak_builder_create(ak_op_find);
}
