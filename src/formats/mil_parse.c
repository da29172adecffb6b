#include "formats/mil_parse.h"

#include "formats/flexible.h"
#include "formats/mil_literal.h"

/* An op, as far as it has been read. */
typedef struct statement {
    ak_arena *arena;
    ak_op_spec spec;
    const ak_op_def *def;
    anekit_arg *args;
    ak_decl *results;
} statement;

static bool parse_body(ak_mil_parser *parser, ak_arena *arena, bool is_function);

static const char *parse_name(ak_lexer *lexer, ak_arena *arena, const char *what)
{
    ak_token token = lexer->token;
    return ak_lexer_expect(lexer, AK_TOKEN_WORD, what) ? ak_token_copy(lexer, &token, arena) : NULL;
}

/* ident "=" */
static const char *parse_key(ak_lexer *lexer, ak_arena *arena, const char *what)
{
    const char *key = parse_name(lexer, arena, what);
    return ak_lexer_expect(lexer, '=', "'='") ? key : NULL;
}

/* "<" ident ">" */
static int parse_opset(ak_lexer *lexer, ak_arena *arena)
{
    ak_lexer_expect(lexer, '<', "an opset such as <ios18>");
    ak_loc loc = lexer->token.loc;
    const char *name = parse_name(lexer, arena, "an opset such as ios18");
    int opset = name ? ak_opset_from_name(name) : 0;
    if (name && !opset) {
        ak_lexer_fail(lexer, &loc, "unsupported", "unknown opset '%.60s'; anekit reads %s to %s",
                      name, ak_opset_name(AK_OPSET_FIRST), ak_opset_name(AK_OPSET_LAST));
    }
    ak_lexer_expect(lexer, '>', "'>'");
    return opset;
}

static ak_value *find_variable(ak_mil_parser *parser, const ak_token *token)
{
    if (token->kind != AK_TOKEN_WORD) {
        ak_lexer_unexpected(&parser->lexer, token, "a variable");
        return NULL;
    }
    ak_value *value = ak_builder_find(parser->builder, token->text, token->length);
    if (!value) {
        ak_lexer_fail(&parser->lexer, &token->loc, "undefined-name", "'%.*s' is not defined here",
                      (int)AK_MIN(token->length, 200), token->text);
    }
    return value;
}

/* operand = ident | literal */
static void parse_operand(ak_mil_parser *parser, statement *op, const char *param)
{
    ak_lexer *lexer = &parser->lexer;
    ak_token first = ak_lexer_take(lexer);
    anekit_arg arg = {param, NULL};
    if (first.kind != AK_TOKEN_WORD)
        ak_lexer_unexpected(lexer, &first, "a variable, or a literal with its type as in int32(1)");
    else if (lexer->token.kind == '<' || lexer->token.kind == '(')
        arg.value = ak_mil_parse_literal(parser, &first, op->arena);
    else
        arg.value = find_variable(parser, &first);
    if (arg.value && !AK_PUSH(op->arena, op->args, op->spec.arg_count, arg))
        ak_lexer_fail_memory(lexer);
}

/* "(" [ arg { "," arg } ] ")"
 * arg = ident "=" ( operand | "(" operand { "," operand } ")" ) */
static void parse_args(ak_mil_parser *parser, statement *op)
{
    ak_lexer *lexer = &parser->lexer;
    for (size_t count = 0; ak_lexer_next_item(lexer, "()", &count);) {
        const char *param = parse_key(lexer, op->arena, "a parameter's name");
        if (lexer->token.kind != '(') {
            parse_operand(parser, op, param);
            continue;
        }
        for (size_t operands = 0; ak_lexer_next_item(lexer, "()", &operands);)
            parse_operand(parser, op, param);
    }
}

/* attrs = "[" [ ident "=" literal { "," ident "=" literal } ] "]"
 * `op` is NULL for those of a program or a function. */
static void parse_attributes(ak_mil_parser *parser, ak_arena *arena, statement *op,
                             ak_attributes *out)
{
    ak_lexer *lexer = &parser->lexer;
    if (lexer->token.kind != '[')
        return;
    for (size_t count = 0; ak_lexer_next_item(lexer, "[]", &count);) {
        const char *key = parse_key(lexer, arena, "an attribute's name");
        if (!key)
            return;
        if (op && ak_streq(key, "name")) {
            op->spec.name = ak_mil_parse_string(parser, arena);
        } else if (op && ak_param_index(op->def, key) >= 0) {
            parse_operand(parser, op, key);
        } else {
            ak_attribute attribute = {.name = key};
            if (ak_mil_parse_attribute(parser, arena, &attribute) &&
                !AK_PUSH(arena, out->items, out->count, attribute))
                ak_lexer_fail_memory(lexer);
        }
    }
}

/* params = "(" [ decl { "," decl } ] ")" */
static void parse_params(ak_mil_parser *parser, ak_arena *arena)
{
    for (size_t count = 0; ak_lexer_next_item(&parser->lexer, "()", &count);) {
        ak_token first = ak_lexer_take(&parser->lexer);
        ak_decl decl;
        if (ak_mil_parse_decl(parser, &first, arena, &decl)) {
            parser->builder->loc = decl.loc;
            ak_builder_param(parser->builder, &decl);
        }
    }
}

/* [ decl { "," decl } "=" ] */
static void parse_results(ak_mil_parser *parser, statement *op)
{
    ak_lexer *lexer = &parser->lexer;
    if (!ak_mil_begins_type(&lexer->token))
        return;
    do {
        ak_token first = ak_lexer_take(lexer);
        ak_decl decl;
        if (ak_mil_parse_decl(parser, &first, op->arena, &decl) &&
            !AK_PUSH(op->arena, op->results, op->spec.result_count, decl))
            ak_lexer_fail_memory(lexer);
    } while (ak_lexer_accept(lexer, ','));
    ak_lexer_expect(lexer, '=', "'='");
}

/* ident [ "<" ident ">" ] */
static void parse_op_name(ak_mil_parser *parser, statement *op)
{
    ak_lexer *lexer = &parser->lexer;
    ak_builder *builder = parser->builder;
    ak_token token = lexer->token;
    bool has_results = op->spec.result_count > 0;
    op->spec.op = parse_name(lexer, op->arena, has_results ? "an op" : "a statement or '}'");
    if (!has_results && lexer->token.kind != '(' && lexer->token.kind != '<')
        ak_lexer_unexpected(lexer, &token, "a result's type");
    if (lexer->token.kind == '<')
        op->spec.opset = parse_opset(lexer, op->arena);
    if (ak_builder_ok(builder)) {
        int opset = op->spec.opset ? op->spec.opset : builder->func->opset;
        op->def = builder->module->lookup(op->spec.op, opset);
    }
}

static bool is_same_constant(const ak_value *a, const ak_value *b)
{
    if (!ak_type_equal(&a->tensor.type, &b->tensor.type))
        return false;
    if (a->blob_path && b->blob_path)
        return ak_streq(a->blob_path, b->blob_path) && a->blob_offset == b->blob_offset;
    if (!a->tensor.data || !b->tensor.data)
        return false;
    if (a->tensor.type.dtype != ANEKIT_STRING)
        return memcmp(a->tensor.data, b->tensor.data, ak_bytes(&a->tensor)) == 0;
    for (size_t i = 0; i < ak_count(&a->tensor); i++) {
        if (!ak_streq(((const char **)a->tensor.data)[i], ((const char **)b->tensor.data)[i]))
            return false;
    }
    return true;
}

/* Generators that paste fragments together define some constants twice. That is harmless where the
 * value is the same, so the second gets a name of its own and the old name keeps its meaning. */
static void rename_repeated_const(ak_mil_parser *parser, statement *op)
{
    ak_builder *builder = parser->builder;
    if (!op->def || op->def->op_class != AK_CLASS_CONST || op->spec.result_count != 1 ||
        op->spec.arg_count != 1)
        return;
    const char *name = op->results[0].name;
    const ak_value *first = ak_builder_find(builder, name, strlen(name));
    if (!first || !ak_op_is(first->op, "const") || !is_same_constant(first, op->args[0].value))
        return;
    if (!parser->has_repeated_const) {
        ak_report(builder->diags, ANEKIT_SEVERITY_WARNING, "repeated-const", &builder->loc,
                  "'%s' is defined again with the same value; Apple's compiler may refuse that, "
                  "and `anekit convert` renames every such constant",
                  name);
    }
    parser->has_repeated_const = true;
    builder->name_hint = name;
    op->results[0].name = NULL;
}

/* operation = results op_name args [ attrs ] { params body } ";" */
static void parse_operation(ak_mil_parser *parser, ak_arena *arena)
{
    ak_lexer *lexer = &parser->lexer;
    ak_builder *builder = parser->builder;
    ak_loc loc = lexer->token.loc;
    statement op = {.arena = arena, .spec.has_results = true};
    parse_results(parser, &op);
    parse_op_name(parser, &op);
    /* The builder refuses an unknown op, and nothing in its arguments matters more than that. */
    if (op.def) {
        parse_args(parser, &op);
        parse_attributes(parser, arena, &op, &op.spec.attributes);
        while (lexer->token.kind == '(' && ak_builder_ok(builder)) {
            builder->loc = lexer->token.loc;
            ak_builder_open_block(builder);
            parse_params(parser, arena);
            parse_body(parser, arena, false);
        }
        ak_lexer_expect(lexer, ';', "';'");
    }
    op.spec.args = op.args;
    op.spec.results = op.results;
    builder->loc = loc;
    if (!ak_builder_ok(builder))
        return;
    rename_repeated_const(parser, &op);
    ak_builder_append(builder, &op.spec);
    builder->name_hint = NULL;
}

/* body = "{" { operation } "}" "->" "(" [ ident { "," ident } ] ")" */
static bool parse_body(ak_mil_parser *parser, ak_arena *arena, bool is_function)
{
    ak_lexer *lexer = &parser->lexer;
    ak_builder *builder = parser->builder;
    ak_arena statement_arena = {0};
    ak_lexer_expect(lexer, '{', "'{'");
    while (ak_builder_ok(builder) && !ak_lexer_accept(lexer, '}')) {
        parse_operation(parser, &statement_arena);
        ak_arena_reset(&statement_arena);
    }
    ak_arena_free(&statement_arena);
    ak_lexer_expect(lexer, AK_TOKEN_ARROW, "'->' and the results");

    ak_value **results = NULL;
    size_t result_count = 0;
    builder->loc = lexer->token.loc;
    for (size_t count = 0; ak_lexer_next_item(lexer, "()", &count);) {
        ak_token name = ak_lexer_take(lexer);
        ak_value *value = find_variable(parser, &name);
        if (value && is_function)
            ak_builder_return(builder, value);
        else if (value && !AK_PUSH(arena, results, result_count, value))
            ak_lexer_fail_memory(lexer);
    }
    if (!is_function)
        anekit_builder_end_block(builder, results, result_count);
    return ak_builder_ok(builder);
}

/* function = "func" ident "<" ident ">" params [ attrs ] body ";" */
static void parse_function(ak_mil_parser *parser, ak_arena *arena)
{
    ak_lexer *lexer = &parser->lexer;
    ak_builder *builder = parser->builder;
    ak_loc loc = lexer->token.loc;
    ak_lexer_expect_word(lexer, "func");
    const char *name = parse_name(lexer, arena, "the function's name");
    int opset = parse_opset(lexer, arena);
    if (!ak_builder_ok(builder))
        return;
    builder->loc = loc;
    ak_builder_begin_function(builder, name, opset);
    parse_params(parser, arena);
    if (!ak_builder_ok(builder))
        return;
    builder->loc = lexer->token.loc;
    parse_attributes(parser, &builder->module->arena, NULL, &builder->func->attributes);
    ak_flexible_read(builder);
    if (parse_body(parser, arena, true))
        ak_lexer_expect(lexer, ';', "';'");
}

static bool is_version(const char *text)
{
    size_t major = strspn(text, "0123456789");
    size_t minor = major && text[major] == '.' ? strspn(text + major + 1, "0123456789") : 0;
    return minor && !text[major + 1 + minor];
}

/* program = "program" "(" version ")" [ attrs ] "{" function { function } "}" */
static void parse_program(ak_mil_parser *parser)
{
    ak_lexer *lexer = &parser->lexer;
    ak_module *module = parser->builder->module;
    if (!ak_token_is(&lexer->token, "program"))
        ak_lexer_unexpected(lexer, &lexer->token, "MIL text, which begins with 'program'");
    ak_lexer_take(lexer);
    ak_lexer_expect(lexer, '(', "'('");
    ak_token token = ak_lexer_take(lexer);
    const char *version =
        token.kind == AK_TOKEN_NUMBER ? ak_token_copy(lexer, &token, &module->arena) : NULL;
    if (!version || !is_version(version))
        ak_lexer_unexpected(lexer, &token, "a version such as 1.3");
    else
        module->version = version;
    ak_lexer_expect(lexer, ')', "')'");
    parse_attributes(parser, &module->arena, NULL, &module->attributes);
    ak_lexer_expect(lexer, '{', "'{'");

    ak_arena arena = {0};
    do {
        parse_function(parser, &arena);
        ak_arena_reset(&arena);
    } while (ak_builder_ok(parser->builder) && ak_token_is(&lexer->token, "func"));
    ak_arena_free(&arena);
    ak_lexer_expect(lexer, '}', "'func' or '}'");
    ak_lexer_expect(lexer, AK_TOKEN_END, "the end of the file");
}

void ak_mil_parse(ak_builder *builder, const char *folder, const anekit_load_options *options)
{
    if (!ak_builder_ok(builder))
        return;
    ak_mil_parser parser = {.builder = builder};
    parser.weights = ak_weights_create(builder, folder, options);
    ak_lexer_start(&parser.lexer, builder);
    parse_program(&parser);
    ak_weights_finish(parser.weights);
    ak_text_free(&parser.elements);
}
