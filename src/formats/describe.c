#include <anekit/description.h>

#include "formats/coreml_schema.h"
#include "formats/model_description.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct kept {
    anekit_description shown; /* first, so that the caller's pointer is ours */
    ak_module *module;
    ak_model_description model; /* its arena holds the rest */
    ak_map features;            /* by name; an input hides an output */
} kept;

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const anekit_metadata_entry *)a)->key, ((const anekit_metadata_entry *)b)->key);
}

static void read_metadata(kept *d)
{
    ak_arena *arena = &d->model.arena;
    ak_proto metadata = ak_proto_get(d->model.message, PB_DESCRIPTION_METADATA);
    d->shown.text = ak_proto_string(metadata, PB_METADATA_TEXT, arena);
    d->shown.author = ak_proto_string(metadata, PB_METADATA_AUTHOR, arena);
    d->shown.license = ak_proto_string(metadata, PB_METADATA_LICENSE, arena);
    d->shown.version = ak_proto_string(metadata, PB_METADATA_VERSION, arena);
    anekit_metadata_entry *entries = ak_proto_array(metadata, PB_METADATA_USER, arena,
                                                    sizeof *entries, &d->shown.user_defined_count);
    size_t count = 0;
    for (ak_proto item; ak_proto_each(&metadata, PB_METADATA_USER, &item);)
        entries[count++] = (anekit_metadata_entry){ak_proto_string(item, PB_KEY, arena),
                                                   ak_proto_string(item, PB_MAPPED, arena)};
    if (count > 0)
        qsort(entries, count, sizeof *entries, compare_entries);
    d->shown.user_defined = entries;
}

static bool list_ports(kept *d, const anekit_function_info *info)
{
    size_t count = info->input_count + info->output_count;
    anekit_feature *features = AK_NEW(&d->model.arena, anekit_feature, count);
    const anekit_feature **pointers = AK_NEW(&d->model.arena, const anekit_feature *, count);
    if (!features || !pointers)
        return false;
    for (size_t i = count; i-- > 0;) {
        const anekit_port *port =
            i < info->input_count ? info->inputs[i] : info->outputs[i - info->input_count];
        features[i] = (anekit_feature){.port = port, .text = ""};
        if (ak_type_is_static(&port->type))
            features[i].default_shape = &port->type;
        pointers[i] = &features[i];
        if (!ak_map_put_name(&d->features, port->name, &features[i]))
            return false;
    }
    d->shown.features = pointers;
    d->shown.feature_count = count;
    return true;
}

static void describe_ports(kept *d, const ak_func *func)
{
    const ak_signature *signature = ak_model_description_find(&d->model, func->info.name);
    for (int kind = 0; kind < AK_PORT_KINDS; kind++) {
        for (size_t i = 0; i < signature->counts[kind]; i++) {
            const ak_feature *from = &signature->features[kind][i];
            anekit_feature *to = ak_map_get_name(&d->features, from->shapes.name);
            if (!to || to->port->kind != (anekit_port_kind)kind)
                continue;
            to->text = from->text;
            to->color_space = from->color_space;
            to->is_optional = from->is_optional;
            to->default_value = from->default_value;
        }
    }
    for (size_t i = 0; i < func->flexible_count; i++) {
        const ak_flexible_input *from = &func->flexible[i];
        anekit_feature *to = ak_map_get_name(&d->features, from->name);
        if (!to)
            continue;
        if (from->default_shape.dtype != ANEKIT_DTYPE_INVALID)
            to->default_shape = &from->default_shape;
        to->least = from->has_range ? from->least : NULL;
        to->greatest = from->has_range ? from->greatest : NULL;
        to->enumerated = from->enumerated;
        to->enumerated_count = from->enumerated_count;
    }
}

static bool list_labels(kept *d, const ak_op *classifier)
{
    const ak_value *classes = classifier ? ak_op_arg(classifier, "classes") : NULL;
    if (!classes || !classes->tensor.data)
        return true;
    const ak_tensor *tensor = &classes->tensor;
    d->shown.probabilities = classifier->results[classifier->result_count - 1]->name;
    d->shown.label_count = ak_count(tensor);
    if (tensor->type.dtype == ANEKIT_STRING) {
        d->shown.labels = (const char *const *)tensor->data;
        return true;
    }
    const char **labels = AK_NEW(&d->model.arena, const char *, d->shown.label_count);
    for (size_t i = 0; labels && i < d->shown.label_count; i++) {
        labels[i] = ak_arena_format(&d->model.arena, "%" PRId64, ak_get_int(tensor, i));
        if (!labels[i])
            return false;
    }
    d->shown.labels = labels;
    return labels != NULL;
}

static anekit_status describe(kept *d, const ak_func *func, anekit_diags *diags)
{
    const ak_loc loc = {.source = d->module->source};
    AK_TRY(ak_model_description_parse(&d->model, d->module->description,
                                      d->module->description_bytes, &loc, diags));
    read_metadata(d);
    AK_TRY(ak_proto_check(&d->model.fault, "the model's description", &loc, diags));
    if (!list_ports(d, &func->info) || !list_labels(d, ak_func_classifier(func)))
        return ak_fail_memory(diags);
    describe_ports(d, func);
    return ANEKIT_OK;
}

anekit_status anekit_module_describe(const anekit_module *module, const char *function,
                                     anekit_description **out, anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!module || !out)
        return ak_fail_argument(diags, "anekit_module_describe needs a module and a place for the "
                                       "description");
    const ak_func *func;
    AK_TRY(ak_module_find(module, function, &func, diags));
    kept *d = calloc(1, sizeof *d);
    if (!d)
        return ak_fail_memory(diags);
    d->module = ak_module_retain(module);
    anekit_status status = describe(d, func, diags);
    if (status == ANEKIT_OK)
        *out = &d->shown;
    else
        anekit_description_destroy(&d->shown);
    return status;
}

void anekit_description_destroy(anekit_description *description)
{
    kept *d = (kept *)description;
    if (!d)
        return;
    ak_map_free(&d->features);
    ak_model_description_free(&d->model);
    anekit_module_destroy(d->module);
    free(d);
}

const anekit_feature *anekit_description_find(const anekit_description *description,
                                              const char *port)
{
    return description && port ? ak_map_get_name(&((const kept *)description)->features, port)
                               : NULL;
}
