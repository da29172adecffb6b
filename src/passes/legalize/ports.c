/* Ports that the chip takes. Each original port is rebuilt from its pieces with casts, reshapes and
 * joins, which the ordinary rewrites then look through. */
#include "passes/legalize/legalizer.h"
#include "passes/passes.h"

/* A tensor that needs more pieces than this is reshaped instead. */
#define MOST_PIECES 8
#define MOST_PORT_PIECES 4096
#define MOST_STEPS 16

typedef struct lowering {
    ak_legalizer z;
    ak_arena arena;
    ak_port_mapping *ports;
    size_t count;
    bool *is_exact;      /* by value id: an integer input that loses nothing in fp16 */
    ak_value **states;   /* by value id: what a state holds now */
    bool *is_written;    /* the same */
    ak_value *any_input; /* an fp16 one if there is one */
    ak_map names;        /* of the new ports */
} lowering;

static bool is_state_op(const ak_op *op)
{
    return op->def->op_class == AK_CLASS_READ_STATE || op->def->op_class == AK_CLASS_WRITE_STATE;
}

static const char *unique_name(lowering *self, const char *name, const char *suffix, size_t number)
{
    ak_rewriter *rewriter = self->z.emitter.rewriter;
    char *text = number == SIZE_MAX
                     ? ak_arena_format(&self->arena, "%s%s", name, suffix)
                     : ak_arena_format(&self->arena, "%s%s_%zu", name, suffix, number);
    while (text && (ak_map_get_name(&self->names, text) ||
                    (!ak_streq(text, name) && ak_map_get_name(&rewriter->old_names, text))))
        text = ak_arena_format(&self->arena, "%s_", text);
    if (text && ak_map_put_name(&self->names, text, text))
        return text;
    ak_builder_fail_memory(rewriter->builder);
    return name;
}

/* Sets the view and the axis, and gives the size of a piece. */
static int64_t choose_view(const ak_emitter *e, ak_port_mapping *port)
{
    const anekit_type *type = &port->type;
    port->view = *type;
    if (ak_fits(e, type) || anekit_type_count(type) == 0)
        return 0;
    int axis = ak_oversized_axis(e, type);
    if (axis >= 0) {
        anekit_type piece = *type;
        piece.dims[axis] = ak_piece_size(type->dims[axis], ak_axis_limit(e, type->rank, axis));
        port->axis = axis;
        if (ak_fits(e, &piece) && (type->dims[axis] <= MOST_PIECES * piece.dims[axis] ||
                                   !ak_fitting_shape(e, type, &(anekit_type){0})))
            return piece.dims[axis];
    }
    port->axis = 0;
    if (ak_fitting_shape(e, type, &port->view))
        return 0;
    port->view = (anekit_type){type->dtype, 1, {(int64_t)anekit_type_count(type)}};
    return ak_piece_size(port->view.dims[0], ak_axis_limit(e, 1, 0));
}

static const ak_port_mapping *add_port(lowering *self, ak_port_role role, size_t index,
                                       const ak_value *old, anekit_dtype dtype)
{
    ak_emitter *e = &self->z.emitter;
    ak_port_mapping port = {role, index, old->name, *ak_type_of(old)};
    int64_t size = choose_view(e, &port), extent = port.view.dims[port.axis];
    port.piece_count = size ? (size_t)((extent + size - 1) / size) : 1;
    if (port.piece_count > MOST_PORT_PIECES)
        return ak_builder_fail(e->rewriter->builder, ANEKIT_ERROR_UNSUPPORTED,
                               ak_rule_get(AK_RULE_EXTENT_LIMIT)->id,
                               "'%s' would take %zu ports on %s; make it smaller", old->name,
                               port.piece_count, e->target.chip->info.label);
    ak_port_piece *pieces = AK_NEW(&self->arena, ak_port_piece, port.piece_count);
    /* An output that is an input cannot share its name. */
    const char *suffix =
        role == AK_PORT_STATE_AFTER || (role == AK_PORT_OUTPUT && !old->op) ? "_out" : "";
    for (size_t i = 0; pieces && i < port.piece_count; i++) {
        pieces[i] = (ak_port_piece){unique_name(self, old->name, suffix, size ? i : SIZE_MAX),
                                    port.view, (int64_t)i * size};
        pieces[i].type.dtype = dtype;
        if (size)
            pieces[i].type.dims[port.axis] = AK_MIN(size, extent - pieces[i].offset);
    }
    port.pieces = pieces;
    if (!pieces || !AK_PUSH(&self->arena, self->ports, self->count, port))
        return ak_builder_fail_memory(e->rewriter->builder);
    return &self->ports[self->count - 1];
}

static ak_use classify_input_use(ak_legalizer *z, const ak_op *op, const char *param)
{
    (void)param;
    if (ak_op_is(op, "cast") && AK_DTYPE(ak_result_type(op)->dtype) & (AK_FLOATS | AK_BOOL))
        return AK_USE_WANTED;
    bool passes = op->result_count && ak_is_oversized_movement(&z->emitter, op) &&
                  ak_streq(param, op->def->params[0].name);
    return passes ? AK_USE_PASSED_ON : AK_USE_OTHER;
}

static bool prepare(lowering *self, ak_rewriter *rewriter)
{
    if (!self->z.emitter.rewriter) {
        ak_emitter_attach(&self->z.emitter, rewriter);
        self->is_exact = ak_find_sole_uses(&self->z, classify_input_use);
        self->states = ak_side_table(&self->z, sizeof(ak_value *));
        self->is_written = ak_side_table(&self->z, sizeof(bool));
    }
    return ak_builder_ok(rewriter->builder);
}

static anekit_dtype input_dtype(const lowering *self, const ak_value *input)
{
    anekit_dtype dtype = ak_type_of(input)->dtype;
    bool is_wide_integer = AK_DTYPE(dtype) & (AK_INT32 | AK_SHORTS);
    return AK_DTYPE(dtype) & (AK_FLOATS | AK_BOOL) || (is_wide_integer && self->is_exact[input->id])
               ? ANEKIT_FP16
               : dtype;
}

static ak_value *lower_input(ak_rewriter *rewriter, const ak_value *input)
{
    lowering *self = rewriter->context;
    ak_emitter *e = &self->z.emitter;
    bool is_state = input->tensor.kind == AK_KIND_STATE;
    const ak_port_mapping *port =
        prepare(self, rewriter) ? add_port(self, is_state ? AK_PORT_STATE_BEFORE : AK_PORT_INPUT,
                                           self->count, input, input_dtype(self, input))
                                : NULL;
    if (!port)
        return NULL;
    ak_pieces pieces = {0};
    for (size_t i = 0; i < port->piece_count; i++) {
        ak_decl decl = {port->pieces[i].name, {port->pieces[i].type}, .loc = input->loc};
        ak_value *piece = ak_emitted(e, ak_builder_param(rewriter->builder, &decl));
        if (!self->any_input && ak_count(&piece->tensor) > 0)
            self->any_input = piece;
        ak_pieces_add(e, &pieces, ak_emit_exact_cast(e, piece, port->type.dtype));
    }
    return self->states[input->id] =
               ak_emit_reshape(e, ak_pieces_join(e, &pieces, port->axis), &port->type);
}

static void lower_op(ak_rewriter *rewriter, const ak_op *op)
{
    lowering *self = rewriter->context;
    ak_emitter *e = &self->z.emitter;
    if (!prepare(self, rewriter))
        return;
    if (is_state_op(op) && op->block->parent) {
        ak_builder_fail(rewriter->builder, ANEKIT_ERROR_UNSUPPORTED,
                        ak_rule_get(AK_RULE_STATE_OPS)->id,
                        "a state that is used inside a block cannot become a port");
    } else if (op->def->op_class == AK_CLASS_WRITE_STATE) {
        self->states[ak_operand(op, 0)->id] = ak_new_operand(e, op, 1);
        self->is_written[ak_operand(op, 0)->id] = true;
    } else if (op->def->op_class == AK_CLASS_READ_STATE) {
        rewriter->mapped[op->results[0]->id] = self->states[ak_operand(op, 0)->id];
    } else if (ak_op_among(op, "tensor_buffer_to_tensor tensor_to_tensor_buffer")) {
        rewriter->mapped[op->results[0]->id] = ak_new_operand(e, op, 0);
    } else if (ak_op_is(op, "cast") && !op->is_dynamic) {
        ak_rewrite_map(rewriter, op->results[0],
                       ak_emit_cast(e, ak_new_operand(e, op, 0), ak_result_type(op)->dtype));
    } else {
        ak_rewrite_copy(rewriter, op);
    }
}

static anekit_dtype output_dtype(const ak_value *value)
{
    anekit_dtype dtype = ak_type_of(value)->dtype;
    bool was_narrow = dtype == ANEKIT_INT32 && ak_op_is(value->op, "cast") &&
                      anekit_dtype_bits(ak_operand_type(value->op, 0)->dtype) <= 16 &&
                      !(AK_DTYPE(ak_operand_type(value->op, 0)->dtype) & AK_SHORTS);
    return AK_DTYPE(dtype) & (AK_FLOATS | AK_BOOL) || was_narrow ? ANEKIT_FP16 : dtype;
}

/* The compiler strips reshapes and folds constants, and needs an op that is left. */
static ak_value *make_computed(lowering *self, ak_value *value)
{
    ak_emitter *e = &self->z.emitter;
    anekit_dtype dtype = ak_type_of(value)->dtype;
    const ak_value *source = value;
    for (int step = 0; step < MOST_STEPS && source->op &&
                       (source->op->def->op_class == AK_CLASS_VIEW || ak_op_is(source->op, "cast"));
         step++)
        source = ak_operand(source->op, 0);
    bool is_constant = value->is_constant || value->tensor.data;
    bool is_input = !source->op && ak_type_of(source)->dtype == dtype;
    if ((is_constant ? !self->any_input : !is_input) || ak_count(&value->tensor) == 0 ||
        (dtype != ANEKIT_FP16 && anekit_dtype_bits(dtype) > 8))
        return value;
    value = ak_emit_cast(e, value, ANEKIT_FP16);
    if (!is_constant)
        return ak_emit_cast(e, ak_emit_with(e, "mul", value, 1), dtype);
    ak_value *element = self->any_input;
    for (int axis = 0; axis < ak_type_of(self->any_input)->rank; axis++)
        element = ak_emit_slice(e, element, axis, 0, 1);
    element =
        ak_emit_cast(e, ak_emit_reshape(e, element, &(anekit_type){ANEKIT_FP16}), ANEKIT_FP16);
    ak_value *zero = ak_emit_cast(e, ak_emit_binary(e, "less", element, element), ANEKIT_FP16);
    return ak_emit_cast(e, ak_emit_sum(e, value, zero), dtype);
}

static void lower_output(lowering *self, ak_port_role role, size_t index, const ak_value *old,
                         ak_value *value)
{
    ak_emitter *e = &self->z.emitter;
    ak_builder *builder = e->rewriter->builder;
    builder->loc = old->loc;
    builder->name_hint = old->name;
    const ak_port_mapping *port = add_port(self, role, index, old, output_dtype(value));
    value = port ? ak_emit_reshape(e, value, &port->view) : value;
    for (size_t i = 0; port && i < port->piece_count; i++) {
        const ak_port_piece *piece = &port->pieces[i];
        ak_value *part = port->piece_count == 1 ? value
                                                : ak_emit_slice(e, value, port->axis, piece->offset,
                                                                piece->type.dims[port->axis]);
        part = make_computed(self, ak_emit_cast(e, part, piece->type.dtype));
        ak_builder_return_as(builder, piece->name, part);
    }
}

static void lower_outputs(ak_rewriter *rewriter)
{
    lowering *self = rewriter->context;
    const ak_func *func = rewriter->from;
    for (size_t i = 0; i < func->info.output_count && prepare(self, rewriter); i++)
        lower_output(self, AK_PORT_OUTPUT, i, func->outputs[i],
                     ak_new(&self->z.emitter, func->outputs[i]));
    for (size_t i = 0; i < func->body->param_count && prepare(self, rewriter); i++) {
        const ak_value *state = func->body->params[i];
        if (self->is_written[state->id])
            lower_output(self, AK_PORT_STATE_AFTER, i, state, self->states[state->id]);
    }
}

/* A late rewrite can leave an output with nothing before it but reshapes. */
static void keep_outputs_computed(ak_rewriter *rewriter)
{
    lowering *self = rewriter->context;
    ak_emitter_attach(&self->z.emitter, rewriter);
    for (size_t i = 0; i < rewriter->from->info.output_count; i++) {
        const ak_value *old = rewriter->from->outputs[i];
        rewriter->builder->loc = old->loc;
        ak_builder_return_as(rewriter->builder, old->name,
                             make_computed(self, ak_new(&self->z.emitter, old)));
    }
}

static ak_value *keep_if_read(ak_rewriter *rewriter, const ak_value *input)
{
    lowering *self = rewriter->context;
    if (input->use_count > 0)
        return ak_rewrite_copy_input(rewriter, input, NULL);
    if (!ak_map_put(&self->names, ak_map_get_name(&self->names, input->name), strlen(input->name),
                    NULL))
        ak_builder_fail_memory(rewriter->builder);
    return NULL;
}

/* Copies the map into the module, without the pieces that nothing reads. */
static bool publish(const lowering *self, ak_module *module, ak_port_map *map)
{
    ak_arena *arena = &module->arena;
    ak_port_mapping *ports = AK_NEW(arena, ak_port_mapping, self->count + 1);
    for (size_t i = 0; ports && i < self->count; i++) {
        const ak_port_mapping *from = &self->ports[i];
        ak_port_mapping *port = &ports[i];
        ak_port_piece *pieces = AK_NEW(arena, ak_port_piece, from->piece_count);
        *port = *from;
        port->pieces = pieces;
        port->piece_count = 0;
        if (!pieces || !(port->name = ak_arena_strdup(arena, from->name)))
            return false;
        for (size_t j = 0; j < from->piece_count; j++) {
            if (!ak_map_get_name(&self->names, from->pieces[j].name))
                continue;
            pieces[port->piece_count] = from->pieces[j];
            if (!(pieces[port->piece_count++].name = ak_arena_strdup(arena, from->pieces[j].name)))
                return false;
        }
        port->is_changed = port->piece_count != 1 || !ak_streq(pieces[0].name, port->name) ||
                           !ak_type_equal(&pieces[0].type, &port->type);
    }
    *map = (ak_port_map){ports, self->count};
    return ports != NULL;
}

static anekit_status lower(lowering *self, ak_module **out, ak_port_map *map, anekit_diags *diags)
{
    static const ak_pass lowering_pass = {lower_input, lower_op, lower_outputs};
    static const ak_pass tidying_pass = {keep_if_read, .outputs = keep_outputs_computed};
    const ak_legalize_options *options = self->z.options;
    ak_module *lowered = NULL, *pruned = NULL;
    anekit_status status = ak_rewrite_func(self->z.func, &lowering_pass, self, &lowered, diags);
    ak_emitter_release(&self->z.emitter);
    self->z.emitter = (ak_emitter){.target = options->target};
    self->any_input = NULL;
    if (status == ANEKIT_OK)
        status = ak_prune(lowered->funcs[0], &pruned, diags);
    if (status == ANEKIT_OK)
        status = ak_legalize_forms(&pruned, &(ak_legalize_options){options->target}, diags);
    if (status == ANEKIT_OK)
        status = ak_rewrite_func(pruned->funcs[0], &tidying_pass, self, out, diags);
    if (status == ANEKIT_OK && !publish(self, *out, map))
        status = ak_fail_memory(diags);
    anekit_module_destroy(lowered);
    anekit_module_destroy(pruned);
    return status;
}

anekit_status ak_legalize_ports(const ak_func *func, const ak_legalize_options *options,
                                ak_module **out, ak_port_map *map, anekit_diags *diags)
{
    *out = NULL;
    *map = (ak_port_map){0};
    lowering self = {{{.target = options->target}, func, options}};
    anekit_status status = lower(&self, out, map, diags);
    ak_emitter_release(&self.z.emitter);
    ak_map_free(&self.names);
    ak_arena_free(&self.arena);
    if (status != ANEKIT_OK) {
        anekit_module_destroy(*out);
        *out = NULL;
    }
    return status;
}
