#include "formats/coreml_schema.h"
#include "formats/model_description.h"

/* Writes one function's signature. */
typedef struct writer {
    ak_text *out;
    const ak_func *func;
    const ak_op *classifier;
    ak_map flexible;  /* by name */
    ak_map unwritten; /* ports of one kind, by name */
    anekit_diags *diags;
} writer;

static void put_shape(ak_text *out, const anekit_type *shape)
{
    size_t packed = ak_proto_begin(out, PB_ARRAY_SHAPE);
    for (int axis = 0; axis < shape->rank; axis++)
        ak_proto_put_varint(out, (uint64_t)shape->dims[axis]);
    ak_proto_end(out, packed);
}

/* What the module says of a flexible input, completed: without a word, any size from 1 up. */
static ak_flexible_input complete_shapes(const writer *w, const anekit_port *port)
{
    const ak_flexible_input *known = ak_map_get_name(&w->flexible, port->name);
    ak_flexible_input shapes = known ? *known : (ak_flexible_input){0};
    bool has_default = shapes.default_shape.dtype != ANEKIT_DTYPE_INVALID;
    if (!has_default)
        shapes.default_shape = shapes.enumerated_count ? shapes.enumerated[0] : port->type;
    for (int axis = 0; axis < port->type.rank; axis++) {
        int64_t *size = &shapes.default_shape.dims[axis];
        if (!shapes.has_range) {
            shapes.greatest[axis] = port->type.dims[axis];
            shapes.least[axis] = port->type.dims[axis] < 0 ? 1 : port->type.dims[axis];
        }
        if (*size < 0)
            *size = AK_MAX(shapes.least[axis], 1);
    }
    return shapes;
}

static void put_flexible_shapes(const writer *w, const anekit_port *port)
{
    ak_text *out = w->out;
    ak_flexible_input shapes = complete_shapes(w, port);
    put_shape(out, &shapes.default_shape);
    size_t list =
        ak_proto_begin(out, shapes.enumerated_count ? PB_SHAPES_ENUMERATED : PB_SHAPES_RANGE);
    for (size_t i = 0; i < shapes.enumerated_count; i++) {
        size_t item = ak_proto_begin(out, PB_ONLY);
        put_shape(out, &shapes.enumerated[i]);
        ak_proto_end(out, item);
    }
    for (int axis = 0; !shapes.enumerated_count && axis < port->type.rank; axis++) {
        size_t item = ak_proto_begin(out, PB_ONLY);
        ak_proto_put_uint(out, PB_RANGE_LEAST, (uint64_t)shapes.least[axis]);
        ak_proto_put_uint(out, PB_RANGE_GREATEST, (uint64_t)shapes.greatest[axis]);
        ak_proto_end(out, item);
    }
    ak_proto_end(out, list);
}

static anekit_status put_array(const writer *w, uint32_t number, const anekit_port *port)
{
    uint32_t code = ak_coreml_dtypes[port->type.dtype].array;
    if (code == 0)
        return ak_fail(w->diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported", &w->func->loc,
                       "the port '%s' is %s, and a Core ML model's ports must be fp16, fp32, int32 "
                       "or int8; add a cast",
                       port->name, anekit_dtype_name(port->type.dtype));
    size_t array = ak_proto_begin(w->out, number);
    bool is_output = port->kind == ANEKIT_PORT_OUTPUT;
    if (port->type.rank == 0 && !is_output)
        put_shape(w->out, &(anekit_type){.rank = 1, .dims = {1}});
    else if (ak_type_is_static(&port->type))
        put_shape(w->out, &port->type);
    else if (!is_output)
        put_flexible_shapes(w, port);
    ak_proto_put_uint(w->out, PB_ARRAY_DTYPE, code);
    ak_proto_end(w->out, array);
    return ANEKIT_OK;
}

static bool is_classifier_result(const writer *w, const anekit_port *port, size_t index)
{
    return w->classifier && index < w->classifier->result_count &&
           ak_streq(w->classifier->results[index]->name, port->name);
}

static anekit_status put_feature(const writer *w, uint32_t number, const anekit_port *port,
                                 const char *text)
{
    ak_text *out = w->out;
    bool has_words = w->classifier && w->classifier->results[0]->tensor.type.dtype == ANEKIT_STRING;
    size_t feature = ak_proto_begin(out, number);
    ak_proto_put_string(out, PB_FEATURE_NAME, port->name);
    if (text[0])
        ak_proto_put_string(out, PB_FEATURE_TEXT, text);
    size_t type = ak_proto_begin(out, PB_FEATURE_TYPE);
    if (is_classifier_result(w, port, 0)) {
        ak_proto_put_string(out, has_words ? PB_FEATURE_STRING : PB_FEATURE_INT64, "");
    } else if (is_classifier_result(w, port, 1)) {
        size_t dict = ak_proto_begin(out, PB_FEATURE_DICT);
        ak_proto_put_string(out, has_words ? PB_DICT_STRING_KEYS : PB_DICT_INT64_KEYS, "");
        ak_proto_end(out, dict);
    } else if (port->kind == ANEKIT_PORT_STATE) {
        size_t state = ak_proto_begin(out, PB_FEATURE_STATE);
        AK_TRY(put_array(w, PB_ONLY, port));
        ak_proto_end(out, state);
    } else {
        AK_TRY(put_array(w, PB_FEATURE_ARRAY, port));
    }
    ak_proto_end(out, type);
    ak_proto_end(out, feature);
    return ANEKIT_OK;
}

/* Core ML converts between float types at a port, so those need not be equal. */
static bool still_holds(const ak_feature *feature, const anekit_port *port)
{
    const anekit_type *shape = &feature->shapes.default_shape;
    bool dtype_holds =
        feature->dtype == ANEKIT_DTYPE_INVALID || feature->dtype == port->type.dtype ||
        (anekit_dtype_is_float(feature->dtype) && anekit_dtype_is_float(port->type.dtype));
    return dtype_holds && (shape->dtype == ANEKIT_DTYPE_INVALID || port->type.rank == 0 ||
                           ak_shape_compatible(shape, &port->type));
}

/* The ports of one kind: first those that the source describes, in its order. */
static anekit_status put_features(writer *w, const ak_signature *source, anekit_port_kind kind,
                                  uint32_t number)
{
    const anekit_function_info *info = &w->func->info;
    const anekit_port *const *ports = kind == ANEKIT_PORT_OUTPUT ? info->outputs : info->inputs;
    size_t count = kind == ANEKIT_PORT_OUTPUT ? info->output_count : info->input_count;
    for (size_t i = 0; i < count; i++) {
        if (ports[i]->kind == kind &&
            !ak_map_put_name(&w->unwritten, ports[i]->name, (void *)ports[i]))
            return ak_fail_memory(w->diags);
    }
    for (size_t i = 0; i < source->counts[kind] + count; i++) {
        const ak_feature *feature = i < source->counts[kind] ? &source->features[kind][i] : NULL;
        const char *name = feature ? feature->shapes.name : ports[i - source->counts[kind]]->name;
        const anekit_port *port = ak_map_get_name(&w->unwritten, name);
        if (!port)
            continue;
        if (feature && still_holds(feature, port))
            ak_proto_put_copy(w->out, number, feature->message);
        else
            AK_TRY(put_feature(w, number, port, feature ? feature->text : ""));
        if (!ak_map_put_name(&w->unwritten, port->name, NULL))
            return ak_fail_memory(w->diags);
    }
    return ANEKIT_OK;
}

static anekit_status put_signature(ak_text *out, const ak_func *func, const ak_signature *source,
                                   const ak_signature_fields *fields, anekit_diags *diags)
{
    writer w = {out, func, ak_func_classifier(func), .diags = diags};
    anekit_status status = ANEKIT_OK;
    for (size_t i = 0; status == ANEKIT_OK && i < func->flexible_count; i++) {
        if (!ak_map_put_name(&w.flexible, func->flexible[i].name, &func->flexible[i]))
            status = ak_fail_memory(diags);
    }
    for (int kind = 0; status == ANEKIT_OK && kind < AK_PORT_KINDS; kind++)
        status = put_features(&w, source, (anekit_port_kind)kind, fields->features[kind]);
    for (size_t i = 0; w.classifier && i < w.classifier->result_count; i++)
        ak_proto_put_string(out, i ? fields->probabilities : fields->label,
                            w.classifier->results[i]->name);
    ak_map_free(&w.flexible);
    ak_map_free(&w.unwritten);
    return status;
}

static anekit_status put_function(ak_text *out, const ak_func *func,
                                  const ak_model_description *source, anekit_diags *diags)
{
    size_t signature = ak_proto_begin(out, PB_DESCRIPTION_FUNCTIONS);
    ak_proto_put_string(out, PB_SIGNATURE_NAME, func->info.name);
    AK_TRY(put_signature(out, func, ak_model_description_find(source, func->info.name),
                         &ak_multifunction_fields, diags));
    ak_proto_end(out, signature);
    return ANEKIT_OK;
}

/* Again in the source's order first. `unwritten` holds the functions by name. */
static anekit_status put_functions(ak_text *out, const ak_module *module,
                                   const ak_model_description *source, ak_map *unwritten,
                                   anekit_diags *diags)
{
    for (size_t i = 0; i < module->func_count; i++) {
        if (!ak_map_put_name(unwritten, module->funcs[i]->info.name, module->funcs[i]))
            return ak_fail_memory(diags);
    }
    for (size_t i = 0; i < source->signature_count + module->func_count; i++) {
        const ak_func *func =
            ak_map_get_name(unwritten, i < source->signature_count
                                           ? source->signatures[i].name
                                           : module->funcs[i - source->signature_count]->info.name);
        if (!func)
            continue;
        AK_TRY(put_function(out, func, source, diags));
        if (!ak_map_put_name(unwritten, func->info.name, NULL))
            return ak_fail_memory(diags);
    }
    const ak_func *chosen;
    AK_TRY(ak_module_find(module, NULL, &chosen, diags));
    ak_proto_put_string(out, PB_DESCRIPTION_DEFAULT, chosen->info.name);
    return ANEKIT_OK;
}

anekit_status ak_model_description_write(ak_text *out, const ak_module *module,
                                         bool *is_multifunction, anekit_diags *diags)
{
    ak_model_description source;
    ak_map unwritten = {0};
    anekit_status status =
        ak_model_description_parse(&source, module->description, module->description_bytes,
                                   &(ak_loc){.source = module->source}, diags);
    *is_multifunction = source.is_multifunction || module->func_count != 1 ||
                        !ak_streq(module->funcs[0]->info.name, "main");
    if (status == ANEKIT_OK && *is_multifunction)
        status = put_functions(out, module, &source, &unwritten, diags);
    else if (status == ANEKIT_OK)
        status = put_signature(out, module->funcs[0], ak_model_description_find(&source, "main"),
                               &ak_single_function_fields, diags);
    if (status == ANEKIT_OK)
        ak_proto_put_copy(out, PB_DESCRIPTION_METADATA,
                          ak_proto_get(source.message, PB_DESCRIPTION_METADATA));
    ak_map_free(&unwritten);
    ak_model_description_free(&source);
    return status;
}
