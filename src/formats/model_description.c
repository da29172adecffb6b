#include "formats/model_description.h"

#include "formats/coreml_schema.h"

const ak_signature_fields ak_single_function_fields = {{1, 10, 13}, 11, 12};
const ak_signature_fields ak_multifunction_fields = {{2, 3, 6}, 4, 5};

typedef struct parser {
    ak_arena *arena;
    const ak_loc *loc;
    anekit_diags *diags;
} parser;

/* A rank beyond the limit is kept, for ak_type_check to refuse. */
static anekit_type array_shape(ak_proto message, anekit_dtype dtype)
{
    anekit_type shape = {dtype};
    ak_proto_numbers dims = {message, PB_ARRAY_SHAPE, AK_WIRE_VARINT};
    for (uint64_t dim; shape.rank <= ANEKIT_MAX_RANK && ak_proto_next_number(&dims, &dim);) {
        if (shape.rank < ANEKIT_MAX_RANK)
            shape.dims[shape.rank] = (int64_t)dim;
        shape.rank++;
    }
    return shape;
}

static anekit_type image_shape(ak_proto message, anekit_color_space colors)
{
    int64_t channels = colors == ANEKIT_COLOR_RGB || colors == ANEKIT_COLOR_BGR ? 3 : 1;
    return (anekit_type){ANEKIT_UINT8,
                         4,
                         {1, channels, (int64_t)ak_proto_uint(message, PB_IMAGE_HEIGHT),
                          (int64_t)ak_proto_uint(message, PB_IMAGE_WIDTH)}};
}

static anekit_status read_shape(const parser *p, ak_proto message, const ak_feature *feature,
                                anekit_type *shape)
{
    *shape = feature->color_space ? image_shape(message, feature->color_space)
                                  : array_shape(message, ANEKIT_UINT8);
    AK_TRY(ak_type_check(shape, p->loc, p->diags));
    if (!ak_type_is_static(shape))
        return ak_fail(p->diags, ANEKIT_ERROR_INVALID, "bad-description", p->loc,
                       "a dimension is negative");
    return ANEKIT_OK;
}

static anekit_status check_rank(const parser *p, ak_flexible_input *shapes, size_t rank)
{
    anekit_type *first = &shapes->default_shape;
    if (first->dtype == ANEKIT_DTYPE_INVALID && first->rank == 0 && rank <= ANEKIT_MAX_RANK)
        first->rank = (int32_t)rank;
    if (rank != (size_t)first->rank)
        return ak_fail(p->diags, ANEKIT_ERROR_UNSUPPORTED, "bad-description", p->loc,
                       "its shapes have ranks %d and %zu, and must all have one", first->rank,
                       rank);
    return ANEKIT_OK;
}

static void read_bounds(ak_proto range, ak_flexible_input *shapes, int axis)
{
    int64_t least = (int64_t)ak_proto_uint(range, PB_RANGE_LEAST);
    int64_t greatest = (int64_t)ak_proto_uint(range, PB_RANGE_GREATEST);
    shapes->least[axis] = AK_MAX(least, 0);
    shapes->greatest[axis] = AK_MAX(greatest, -1);
}

static anekit_status read_range(const parser *p, ak_proto ranges, ak_feature *feature)
{
    ak_flexible_input *shapes = &feature->shapes;
    shapes->has_range = true;
    if (feature->color_space) {
        for (int axis = 0; axis < 2; axis++)
            shapes->least[axis] = shapes->greatest[axis] = shapes->default_shape.dims[axis];
        read_bounds(ak_proto_get(ranges, PB_IMAGE_HEIGHT), shapes, 2);
        read_bounds(ak_proto_get(ranges, PB_IMAGE_WIDTH), shapes, 3);
        return ANEKIT_OK;
    }
    AK_TRY(check_rank(p, shapes, ak_proto_count(ranges, PB_ONLY)));
    ak_proto range;
    for (int axis = 0; ak_proto_each(&ranges, PB_ONLY, &range); axis++)
        read_bounds(range, shapes, axis);
    return ANEKIT_OK;
}

static anekit_status read_shapes(const parser *p, ak_proto message, ak_feature *feature)
{
    ak_flexible_input *shapes = &feature->shapes;
    AK_TRY(read_shape(p, message, feature, &shapes->default_shape));
    if (shapes->default_shape.rank == 0)
        shapes->default_shape.dtype = ANEKIT_DTYPE_INVALID;
    ak_proto list = ak_proto_get(message, PB_SHAPES_ENUMERATED);
    shapes->enumerated =
        ak_proto_array(list, PB_ONLY, p->arena, sizeof(anekit_type), &shapes->enumerated_count);
    ak_proto item;
    for (size_t i = 0; ak_proto_each(&list, PB_ONLY, &item); i++) {
        AK_TRY(read_shape(p, item, feature, &shapes->enumerated[i]));
        AK_TRY(check_rank(p, shapes, (size_t)shapes->enumerated[i].rank));
    }
    ak_proto ranges = ak_proto_get(message, PB_SHAPES_RANGE);
    return ak_reader_left(&ranges.bytes) ? read_range(p, ranges, feature) : ANEKIT_OK;
}

static double read_default_value(ak_proto array)
{
    double value = 0;
    for (ak_proto_field field; ak_proto_next(&array, &field);) {
        uint32_t low_bits = (uint32_t)field.value;
        float single;
        memcpy(&single, &low_bits, sizeof single);
        if (field.number == PB_ARRAY_DEFAULT_INT && field.wire == AK_WIRE_VARINT)
            value = (int32_t)low_bits;
        else if (field.number == PB_ARRAY_DEFAULT_FLOAT && field.wire == AK_WIRE_FIXED32)
            value = single;
        else if (field.number == PB_ARRAY_DEFAULT_DOUBLE && field.wire == AK_WIRE_FIXED64)
            memcpy(&value, &field.value, sizeof value);
    }
    return value;
}

static anekit_status read_feature(const parser *p, ak_proto message, ak_feature *feature)
{
    ak_proto type = ak_proto_get(message, PB_FEATURE_TYPE);
    *feature = (ak_feature){.message = message,
                            .text = ak_proto_string(message, PB_FEATURE_TEXT, p->arena),
                            .is_optional = ak_proto_uint(type, PB_FEATURE_OPTIONAL) != 0,
                            .shapes.name = ak_proto_string(message, PB_FEATURE_NAME, p->arena)};
    ak_proto member;
    uint32_t kind = ak_proto_choice(type, &member);
    if (kind == PB_FEATURE_IMAGE) {
        uint64_t colors = ak_proto_uint(member, PB_IMAGE_COLORS);
        if (colors != ANEKIT_COLOR_GRAY && colors != ANEKIT_COLOR_RGB &&
            colors != ANEKIT_COLOR_BGR && colors != ANEKIT_COLOR_GRAY_FP16)
            return ak_fail(p->diags, ANEKIT_ERROR_UNSUPPORTED, "bad-description", p->loc,
                           "the image has the unknown colour space %llu",
                           (unsigned long long)colors);
        feature->color_space = (anekit_color_space)colors;
    } else if (kind == PB_FEATURE_ARRAY || kind == PB_FEATURE_STATE) {
        member = kind == PB_FEATURE_STATE ? ak_proto_get(member, PB_ONLY) : member;
        feature->dtype = ak_dtype_from_array_code(ak_proto_uint(member, PB_ARRAY_DTYPE));
        feature->default_value = read_default_value(member);
    } else {
        return ANEKIT_OK;
    }
    return read_shapes(p, member, feature);
}

static anekit_status read_signature(const parser *p, ak_proto message,
                                    const ak_signature_fields *fields, ak_signature *signature)
{
    signature->label = ak_proto_string(message, fields->label, p->arena);
    signature->probabilities = ak_proto_string(message, fields->probabilities, p->arena);
    for (int kind = 0; kind < AK_PORT_KINDS; kind++) {
        uint32_t number = fields->features[kind];
        ak_feature *feature = signature->features[kind] =
            ak_proto_array(message, number, p->arena, sizeof *feature, &signature->counts[kind]);
        for (ak_proto rest = message, item; ak_proto_each(&rest, number, &item); feature++) {
            anekit_status status = read_feature(p, item, feature);
            if (status != ANEKIT_OK) {
                ak_diags_add_context(p->diags, p->loc, "the description of '%s'",
                                     feature->shapes.name);
                return status;
            }
        }
    }
    return ANEKIT_OK;
}

anekit_status ak_model_description_parse(ak_model_description *description, const void *data,
                                         size_t size_bytes, const ak_loc *loc, anekit_diags *diags)
{
    *description = (ak_model_description){0};
    const parser p = {&description->arena, loc, diags};
    ak_proto message = description->message = ak_proto_open(data, size_bytes, &description->fault);
    description->default_function = ak_proto_string(message, PB_DESCRIPTION_DEFAULT, p.arena);
    size_t count = ak_proto_count(message, PB_DESCRIPTION_FUNCTIONS);
    if (!ak_proto_afford(message, count, sizeof(ak_signature)))
        count = 0;
    description->is_multifunction = count > 0;
    description->signature_count = AK_MAX(count, 1);
    ak_signature *signature = description->signatures =
        AK_NEW(p.arena, ak_signature, description->signature_count);
    if (!signature)
        return ak_fail_memory(diags);
    if (count == 0) {
        signature->name = "main";
        AK_TRY(read_signature(&p, message, &ak_single_function_fields, signature));
    }
    for (ak_proto item; ak_proto_each(&message, PB_DESCRIPTION_FUNCTIONS, &item); signature++) {
        signature->name = ak_proto_string(item, PB_SIGNATURE_NAME, p.arena);
        AK_TRY(read_signature(&p, item, &ak_multifunction_fields, signature));
    }
    AK_TRY(ak_proto_check(&description->fault, "the model's description", loc, diags));
    for (size_t i = 0; i < description->signature_count; i++) {
        signature = &description->signatures[i];
        if (!ak_map_put_name(&description->by_name, signature->name, signature))
            return ak_fail_memory(diags);
    }
    return ANEKIT_OK;
}

void ak_model_description_free(ak_model_description *description)
{
    ak_map_free(&description->by_name);
    ak_arena_free(&description->arena);
}

const ak_signature *ak_model_description_find(const ak_model_description *description,
                                              const char *function)
{
    static const ak_signature empty = {.name = "", .label = "", .probabilities = ""};
    const ak_signature *signature = ak_map_get_name(&description->by_name, function);
    return signature ? signature : &empty;
}

static bool copy_shapes(ak_builder *builder, ak_flexible_input *to, const ak_flexible_input *from,
                        const ak_value *input)
{
    *to = *from;
    to->name = input->name;
    to->enumerated = ak_builder_alloc(builder, from->enumerated_count, sizeof(anekit_type));
    if (!to->enumerated)
        return false;
    if (to->default_shape.dtype != ANEKIT_DTYPE_INVALID)
        to->default_shape.dtype = input->tensor.type.dtype;
    for (size_t i = 0; i < from->enumerated_count; i++) {
        to->enumerated[i] = from->enumerated[i];
        to->enumerated[i].dtype = input->tensor.type.dtype;
    }
    return true;
}

static bool check_shapes(ak_builder *builder, const ak_flexible_input *shapes,
                         const ak_value *input)
{
    if (shapes->default_shape.rank != input->tensor.type.rank)
        return ak_builder_fail(builder, ANEKIT_ERROR_INVALID, "bad-description",
                               "the description gives '%s' rank %d, but the program takes %s",
                               shapes->name, shapes->default_shape.rank,
                               ak_tensor_text(&input->tensor).text);
    for (int axis = 0; shapes->has_range && axis < input->tensor.type.rank; axis++) {
        if (shapes->greatest[axis] >= 0 && shapes->greatest[axis] < shapes->least[axis])
            return ak_builder_fail(
                builder, ANEKIT_ERROR_INVALID, "bad-description",
                "the description gives axis %d of '%s' the empty range from %lld to %lld", axis,
                shapes->name, (long long)shapes->least[axis], (long long)shapes->greatest[axis]);
    }
    return true;
}

void ak_signature_set_flexible(const ak_signature *signature, ak_builder *builder)
{
    size_t count = signature->counts[ANEKIT_PORT_INPUT];
    ak_flexible_input *flexible = ak_builder_alloc(builder, count, sizeof *flexible);
    if (!flexible || !ak_builder_ok(builder))
        return;
    ak_func *func = builder->func;
    func->flexible = flexible;
    func->flexible_count = 0;
    for (size_t i = 0; i < count; i++) {
        const ak_flexible_input *shapes = &signature->features[ANEKIT_PORT_INPUT][i].shapes;
        const ak_value *input = ak_builder_find(builder, shapes->name, strlen(shapes->name));
        if (!input || input->op || ak_type_is_static(&input->tensor.type) ||
            shapes->default_shape.rank == 0)
            continue;
        if (!check_shapes(builder, shapes, input) ||
            !copy_shapes(builder, &flexible[func->flexible_count++], shapes, input))
            return;
    }
}

const ak_op *ak_func_classifier(const ak_func *func)
{
    for (size_t i = 0; i < func->body->result_count; i++) {
        if (ak_op_is(func->body->results[i]->op, "classify"))
            return func->body->results[i]->op;
    }
    return NULL;
}
