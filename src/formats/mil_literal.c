#include "formats/mil_literal.h"

#include "formats/mil_number.h"

#include <inttypes.h>

static anekit_dtype dtype_of(const ak_token *token)
{
    char name[8] = {0};
    if (token->kind != AK_TOKEN_WORD || token->length >= sizeof name)
        return ANEKIT_DTYPE_INVALID;
    memcpy(name, token->text, token->length);
    return anekit_dtype_from_name(name);
}

bool ak_mil_begins_type(const ak_token *token)
{
    static const char *const words[] = {"tensor", "state", "list",
                                        "tuple",  "dict",  "tensor_buffer"};
    for (size_t i = 0; i < AK_COUNT(words); i++) {
        if (ak_token_is(token, words[i]))
            return true;
    }
    return dtype_of(token) != ANEKIT_DTYPE_INVALID;
}

/* dim = digits | "?" */
static bool parse_dim(ak_lexer *lexer, int64_t *out)
{
    ak_token token = ak_lexer_take(lexer);
    *out = ANEKIT_DIM_UNKNOWN;
    if (token.kind == '?' ||
        (token.kind == AK_TOKEN_NUMBER &&
         ak_mil_number_parse(token.text, token.length, ANEKIT_INT64, out, 0) && *out >= 0))
        return true;
    return ak_lexer_unexpected(lexer, &token, "a dimension from 0 to 2^63 - 1, or '?'");
}

static bool fail_rank(ak_lexer *lexer)
{
    return ak_lexer_fail(lexer, &lexer->token.loc, "limit-exceeded",
                         "the rank is beyond the limit of %d axes", ANEKIT_MAX_RANK);
}

/* shape = "[" [ dim { "," dim } ] "]" */
static bool parse_shape(ak_lexer *lexer, int64_t *dims, int32_t *rank)
{
    size_t count = 0;
    while (ak_lexer_next_item(lexer, "[]", &count)) {
        if (count > ANEKIT_MAX_RANK)
            return fail_rank(lexer);
        parse_dim(lexer, &dims[count - 1]);
    }
    *rank = (int32_t)AK_MIN(count, ANEKIT_MAX_RANK);
    return ak_builder_ok(lexer->builder);
}

/* "<" scalar */
static bool parse_element_type(ak_lexer *lexer, anekit_type *out)
{
    ak_lexer_expect(lexer, '<', "'<'");
    ak_token token = ak_lexer_take(lexer);
    out->dtype = dtype_of(&token);
    return out->dtype != ANEKIT_DTYPE_INVALID ||
           ak_lexer_unexpected(lexer, &token, "an element type such as fp16 or int32");
}

/* "tensor_buffer" "<" scalar { "," ident "=" shape } ">" */
static bool parse_buffer_type(ak_lexer *lexer, const ak_loc *loc, ak_arena *arena, ak_decl *out)
{
    ak_buffer_layout *layout = AK_NEW(arena, ak_buffer_layout, 1);
    if (!layout)
        return ak_lexer_fail_memory(lexer);
    anekit_type *type = &out->tensor.type;
    int32_t ranks[3] = {-1, -1, -1};
    parse_element_type(lexer, type);
    while (ak_lexer_accept(lexer, ',')) {
        ak_token key = ak_lexer_take(lexer);
        ak_lexer_expect(lexer, '=', "'='");
        if (ak_token_is(&key, "shape"))
            parse_shape(lexer, type->dims, &ranks[0]);
        else if (ak_token_is(&key, "strides"))
            parse_shape(lexer, layout->strides, &ranks[1]);
        else if (ak_token_is(&key, "interleave_factors"))
            parse_shape(lexer, layout->interleave_factors, &ranks[2]);
        else
            ak_lexer_unexpected(lexer, &key, "'shape', 'strides' or 'interleave_factors'");
    }
    if (ranks[0] < 0 || ranks[1] != ranks[0] || ranks[2] != ranks[0]) {
        return ak_lexer_fail(lexer, loc, "syntax",
                             "a tensor_buffer needs a shape, strides and interleave_factors, "
                             "all of one length");
    }
    type->rank = ranks[0];
    out->tensor.kind = AK_KIND_BUFFER;
    out->layout = layout;
    return ak_lexer_expect(lexer, '>', "'>'");
}

/* scalar | "tensor" "<" scalar "," shape ">" */
static bool parse_tensor_type(ak_lexer *lexer, const ak_token *first, anekit_type *out)
{
    *out = (anekit_type){0};
    if (ak_token_is(first, "tensor")) {
        return parse_element_type(lexer, out) && ak_lexer_expect(lexer, ',', "','") &&
               parse_shape(lexer, out->dims, &out->rank) && ak_lexer_expect(lexer, '>', "'>'") &&
               ak_builder_note(lexer->builder,
                               ak_type_check(out, &first->loc, lexer->builder->diags));
    }
    out->dtype = dtype_of(first);
    if (out->dtype != ANEKIT_DTYPE_INVALID)
        return true;
    if (!ak_mil_begins_type(first))
        return ak_lexer_unexpected(lexer, first, "a type");
    return ak_lexer_fail(lexer, &first->loc, "unsupported",
                         "a %.*s is not supported here, only a tensor or a scalar",
                         ak_token_shown(first), first->text);
}

static bool parse_inner_type(ak_lexer *lexer, anekit_type *out)
{
    ak_lexer_expect(lexer, '<', "'<'");
    ak_token first = ak_lexer_take(lexer);
    return parse_tensor_type(lexer, &first, out);
}

/* "," dim ">" */
static bool parse_list_length(ak_lexer *lexer, int64_t *out)
{
    return ak_lexer_expect(lexer, ',', "','") && parse_dim(lexer, out) &&
           ak_lexer_expect(lexer, '>', "'>'");
}

/* Only classify returns a dictionary. The IR holds that as a vector, whose type is inferred. */
static void skip_dict_type(ak_lexer *lexer)
{
    anekit_type part;
    parse_inner_type(lexer, &part);
    ak_lexer_expect(lexer, ',', "','");
    ak_token first = ak_lexer_take(lexer);
    parse_tensor_type(lexer, &first, &part);
    ak_lexer_expect(lexer, '>', "'>'");
}

/* A list of scalars, as classify's labels are, is read as a vector. */
static bool parse_literal_type(ak_lexer *lexer, const ak_token *first, anekit_type *out)
{
    if (!ak_token_is(first, "list"))
        return parse_tensor_type(lexer, first, out);
    if (!parse_inner_type(lexer, out) || !parse_list_length(lexer, &out->dims[0]))
        return false;
    return out->rank++ == 0 ||
           ak_lexer_fail(lexer, &first->loc, "bad-type", "a list literal can only hold scalars");
}

/* decl = type ident */
bool ak_mil_parse_decl(ak_mil_parser *parser, const ak_token *first, ak_arena *arena, ak_decl *out)
{
    ak_lexer *lexer = &parser->lexer;
    *out = (ak_decl){.loc = first->loc};
    ak_tensor *tensor = &out->tensor;
    if (ak_token_is(first, "state")) {
        tensor->kind = AK_KIND_STATE;
        parse_inner_type(lexer, &tensor->type);
        ak_lexer_expect(lexer, '>', "'>'");
    } else if (ak_token_is(first, "list")) {
        tensor->kind = AK_KIND_LIST;
        parse_inner_type(lexer, &tensor->type);
        parse_list_length(lexer, &tensor->list_length);
    } else if (ak_token_is(first, "dict")) {
        skip_dict_type(lexer);
    } else if (ak_token_is(first, "tensor_buffer")) {
        parse_buffer_type(lexer, &first->loc, &parser->builder->module->arena, out);
    } else {
        parse_tensor_type(lexer, first, &tensor->type);
    }
    ak_token name = lexer->token;
    if (ak_lexer_expect(lexer, AK_TOKEN_WORD, "a variable's name"))
        out->name = ak_token_copy(lexer, &name, arena);
    return out->name != NULL;
}

/* A tensor's value, as far as it has been read. */
typedef struct rows {
    anekit_type found; /* the rank is -1 and the dimensions are unknown until they are seen */
    size_t count;
    ak_arena *arena;
} rows;

static bool parse_element(ak_mil_parser *parser, rows *state)
{
    ak_lexer *lexer = &parser->lexer;
    anekit_dtype dtype = state->found.dtype;
    ak_token token = ak_lexer_take(lexer);
    size_t index = state->count++;
    if (dtype == ANEKIT_STRING) {
        if (token.kind != AK_TOKEN_STRING)
            return ak_lexer_unexpected(lexer, &token, "a string in double quotes");
        const char *string = ak_token_copy(lexer, &token, state->arena);
        ak_text_append(&parser->elements, (const void *)&string, sizeof string);
        return string && (!parser->elements.failed || ak_lexer_fail_memory(lexer));
    }
    if (parser->elements.length * 8 < state->count * anekit_dtype_bits(dtype))
        ak_text_append(&parser->elements, (const char[64]){0}, 64);
    if (parser->elements.failed)
        return ak_lexer_fail_memory(lexer);
    if (token.kind != AK_TOKEN_NUMBER && token.kind != AK_TOKEN_WORD)
        return ak_lexer_unexpected(lexer, &token, "a value");
    return ak_mil_number_parse(token.text, token.length, dtype, parser->elements.data, index) ||
           ak_lexer_fail(lexer, &token.loc, "bad-literal", "'%.*s' is not a value of type %s",
                         ak_token_shown(&token), token.text, anekit_dtype_name(dtype));
}

/* value = element | "[" [ value { "," value } ] "]" */
static bool parse_rows(ak_mil_parser *parser, rows *state, int depth)
{
    ak_lexer *lexer = &parser->lexer;
    anekit_type *found = &state->found;
    ak_loc loc = lexer->token.loc;
    if (found->rank < 0 && lexer->token.kind != '[')
        found->rank = depth;
    if (depth == found->rank)
        return parse_element(parser, state);
    if (depth == ANEKIT_MAX_RANK)
        return fail_rank(lexer);
    size_t count = 0;
    while (ak_lexer_next_item(lexer, "[]", &count))
        parse_rows(parser, state, depth + 1);
    if (found->rank < 0)
        found->rank = depth + 1;
    if (found->dims[depth] != ANEKIT_DIM_UNKNOWN && found->dims[depth] != (int64_t)count) {
        return ak_lexer_fail(lexer, &loc, "bad-literal",
                             "this row has %zu elements, and the ones before it have %" PRId64,
                             count, found->dims[depth]);
    }
    found->dims[depth] = (int64_t)count;
    return ak_builder_ok(parser->builder);
}

/* Leaves the data in parser->elements, and fills in the dimensions that `tensor` left unknown. */
static bool parse_tensor(ak_mil_parser *parser, ak_arena *arena, ak_tensor *tensor)
{
    static const uint64_t nothing = 0;
    anekit_type *type = &tensor->type;
    ak_loc loc = parser->lexer.token.loc;
    rows state = {.found = {.dtype = type->dtype, .rank = -1}, .arena = arena};
    for (int i = 0; i < ANEKIT_MAX_RANK; i++)
        state.found.dims[i] = ANEKIT_DIM_UNKNOWN;
    parser->elements.length = 0;
    if (!parse_rows(parser, &state, 0))
        return false;
    tensor->data = state.count ? (void *)parser->elements.data : (void *)&nothing;
    if (ak_shape_compatible(type, &state.found)) {
        memcpy(type->dims, state.found.dims, (size_t)type->rank * sizeof *type->dims);
        return true;
    }
    /* Generators also write a tensor of any rank as one flat row. */
    bool is_flat = state.found.rank <= 1 || state.count == 0;
    if (is_flat && ak_type_is_static(type) && anekit_type_count(type) == state.count)
        return true;
    return ak_lexer_fail(&parser->lexer, &loc, "shape-mismatch",
                         "the value has the shape %s, but its type is %s",
                         ak_shape_text(&state.found).text, ak_type_text(type).text);
}

/* A literal of one element, left in parser->elements. */
static bool parse_scalar(ak_mil_parser *parser, ak_arena *arena, uint32_t dtypes, const char *what,
                         ak_tensor *out)
{
    ak_lexer *lexer = &parser->lexer;
    ak_token first = ak_lexer_take(lexer);
    if (!ak_mil_begins_type(&first))
        return ak_lexer_unexpected(lexer, &first, what);
    if (!parse_tensor_type(lexer, &first, &out->type))
        return false;
    if (!(AK_DTYPE(out->type.dtype) & dtypes) || anekit_type_count(&out->type) != 1) {
        return ak_lexer_fail(lexer, &first.loc, "bad-literal", "expected %s, found %s", what,
                             ak_type_text(&out->type).text);
    }
    return ak_lexer_expect(lexer, '(', "'('") && parse_tensor(parser, arena, out) &&
           ak_lexer_expect(lexer, ')', "')'");
}

const char *ak_mil_parse_string(ak_mil_parser *parser, ak_arena *arena)
{
    ak_tensor tensor = {0};
    if (!parse_scalar(parser, arena, AK_STRING, "a literal such as string(\"x\")", &tensor))
        return NULL;
    return tensor.data ? *(const char *const *)tensor.data : NULL;
}

/* blob = "BLOBFILE" "(" "path" "=" literal "," "offset" "=" literal ")" */
static ak_value *parse_blob(ak_mil_parser *parser, ak_arena *arena, const anekit_type *type)
{
    const uint32_t integers = AK_DTYPE(ANEKIT_UINT64) | AK_DTYPE(ANEKIT_UINT32);
    ak_lexer *lexer = &parser->lexer;
    ak_loc loc = ak_lexer_take(lexer).loc;
    const char *path = NULL;
    ak_tensor number = {0};
    uint64_t offset = 0;
    for (size_t count = 0; ak_lexer_next_item(lexer, "()", &count);) {
        ak_token key = ak_lexer_take(lexer);
        ak_lexer_expect(lexer, '=', "'='");
        if (!path && ak_token_is(&key, "path"))
            path = ak_mil_parse_string(parser, arena);
        else if (number.data || !ak_token_is(&key, "offset"))
            ak_lexer_unexpected(lexer, &key, "one 'path' and one 'offset'");
        else if (parse_scalar(parser, arena, integers, "a literal such as uint64(64)", &number))
            offset = (uint64_t)ak_get_int(&number, 0);
    }
    if (!path || !number.data || !ak_builder_ok(parser->builder)) {
        ak_lexer_fail(lexer, &loc, "syntax", "a BLOBFILE needs a path and an offset");
        return NULL;
    }
    parser->builder->loc = loc;
    return ak_weights_read(parser->weights, path, offset, type);
}

/* literal = type "(" ( blob | value ) ")" */
ak_value *ak_mil_parse_literal(ak_mil_parser *parser, const ak_token *first, ak_arena *arena)
{
    ak_lexer *lexer = &parser->lexer;
    ak_tensor tensor = {0};
    if (!parse_literal_type(lexer, first, &tensor.type) || !ak_lexer_expect(lexer, '(', "'('"))
        return NULL;
    ak_value *value = NULL;
    if (ak_token_is(&lexer->token, "BLOBFILE")) {
        value = parse_blob(parser, arena, &tensor.type);
    } else if (parse_tensor(parser, arena, &tensor)) {
        parser->builder->loc = first->loc;
        value = ak_builder_literal(parser->builder, &tensor.type, tensor.data, NULL);
    }
    return ak_lexer_expect(lexer, ')', "')'") ? value : NULL;
}

static ak_attribute_node *add_item(ak_lexer *lexer, ak_arena *arena, ak_attribute_node *node)
{
    if (AK_PUSH(arena, node->items, node->item_count, (ak_attribute_node){0}))
        return &node->items[node->item_count - 1];
    ak_lexer_fail_memory(lexer);
    return NULL;
}

static bool parse_type_tree(ak_lexer *lexer, ak_arena *arena, int depth, ak_attribute_node *out)
{
    ak_token first = ak_lexer_take(lexer);
    if (!out)
        return false;
    if (depth > AK_MAX_TYPE_NESTING) {
        return ak_lexer_fail(lexer, &first.loc, "limit-exceeded",
                             "types are nested beyond the limit of %d", AK_MAX_TYPE_NESTING);
    }
    if (ak_token_is(&first, "list")) {
        out->kind = AK_ATTRIBUTE_LIST;
        return ak_lexer_expect(lexer, '<', "'<'") &&
               parse_type_tree(lexer, arena, depth + 1, add_item(lexer, arena, out)) &&
               parse_list_length(lexer, &out->tensor.list_length);
    }
    bool is_dict = ak_token_is(&first, "dict");
    if (!is_dict && !ak_token_is(&first, "tuple"))
        return parse_tensor_type(lexer, &first, &out->tensor.type);
    out->kind = is_dict ? AK_ATTRIBUTE_DICT : AK_ATTRIBUTE_TUPLE;
    for (size_t count = 0; ak_lexer_next_item(lexer, "<>", &count);)
        parse_type_tree(lexer, arena, depth + 1, add_item(lexer, arena, out));
    if (is_dict && out->item_count != 2)
        return ak_lexer_fail(lexer, &first.loc, "syntax", "a dict has a key and a value type");
    return ak_builder_ok(lexer->builder);
}

static bool parse_value_tree(ak_mil_parser *parser, ak_arena *arena, const ak_attribute_node *type,
                             ak_attribute_node *out)
{
    static const char *const brackets[] = {
        [AK_ATTRIBUTE_LIST] = "[]", [AK_ATTRIBUTE_TUPLE] = "()", [AK_ATTRIBUTE_DICT] = "{}"};
    ak_lexer *lexer = &parser->lexer;
    if (!out)
        return false;
    *out = (ak_attribute_node){.kind = type->kind, .tensor = type->tensor};
    if (type->kind == AK_ATTRIBUTE_TENSOR) {
        if (!parse_tensor(parser, arena, &out->tensor))
            return false;
        out->tensor.data = ak_tensor_copy_data(arena, &out->tensor);
        return out->tensor.data || ak_lexer_fail_memory(lexer);
    }
    ak_loc loc = lexer->token.loc;
    bool is_tuple = type->kind == AK_ATTRIBUTE_TUPLE;
    int64_t length = type->kind == AK_ATTRIBUTE_LIST ? type->tensor.list_length : -1;
    length = is_tuple ? (int64_t)type->item_count : length;
    size_t count = 0;
    while (ak_lexer_next_item(lexer, brackets[type->kind], &count) && count <= (uint64_t)length) {
        if (type->kind == AK_ATTRIBUTE_DICT) {
            ak_lexer_expect(lexer, '{', "'{'");
            parse_value_tree(parser, arena, &type->items[0], add_item(lexer, arena, out));
            ak_lexer_expect(lexer, ',', "','");
            parse_value_tree(parser, arena, &type->items[1], add_item(lexer, arena, out));
            ak_lexer_expect(lexer, '}', "'}'");
        } else {
            const ak_attribute_node *item = &type->items[is_tuple ? count - 1 : 0];
            parse_value_tree(parser, arena, item, add_item(lexer, arena, out));
        }
    }
    if (length >= 0 && count != (uint64_t)length) {
        return ak_lexer_fail(lexer, &loc, "bad-literal",
                             "the type of this value calls for %" PRId64 " items", length);
    }
    return ak_builder_ok(parser->builder);
}

bool ak_mil_parse_attribute(ak_mil_parser *parser, ak_arena *arena, ak_attribute *out)
{
    ak_lexer *lexer = &parser->lexer;
    if (!parse_type_tree(lexer, arena, 0, &out->type) || !ak_lexer_expect(lexer, '(', "'('"))
        return false;
    if (ak_token_is(&lexer->token, "BLOBFILE")) {
        return ak_lexer_fail(lexer, &lexer->token.loc, "unsupported",
                             "'%s' is no parameter of an op, so it cannot be a BLOBFILE",
                             out->name);
    }
    return parse_value_tree(parser, arena, &out->type, &out->value) &&
           ak_lexer_expect(lexer, ')', "')'");
}
