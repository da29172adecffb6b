#include "support/legal_trial.h"

#include "base/random.h"
#include "chip/check.h"
#include "ir/interpreter.h"
#include "ops/walk.h"
#include "passes/legalize.h"
#include "passes/passes.h"

#include <math.h>

/* Of the largest element: a few roundings to fp16, which constants and ports get either way. */
#define TOLERANCE 4e-3

typedef struct run {
    const legal_trial *trial;
    ak_arena arena;
    ak_target target;
    ak_changes changes;
    ak_module *legal, *lowered;
    ak_port_map map;
    ak_interpreter *before, *after;
    anekit_diags *diags;
} run;

static ak_tensor new_tensor(run *r, const anekit_type *type)
{
    return (ak_tensor){*type, .data = ak_arena_alloc(&r->arena, anekit_type_bytes(type) + 1, 1)};
}

static ak_tensor *random_inputs(run *r, const ak_func *func)
{
    uint64_t seed = 5;
    ak_tensor *inputs = AK_NEW(&r->arena, ak_tensor, func->body->param_count + 1);
    for (size_t i = 0; i < func->body->param_count; i++) {
        ak_tensor *x = &inputs[i];
        *x = new_tensor(r, &func->body->params[i]->tensor.type);
        x->kind = func->body->params[i]->tensor.kind;
        for (size_t j = 0; j < ak_count(x); j++) {
            double unit = ((double)(ak_random_next(&seed) % 256) - 127.5) / 128;
            ak_set(x, j,
                   anekit_dtype_is_float(x->type.dtype)
                       ? unit * (r->trial->size ? r->trial->size : 1)
                   : x->type.dtype == ANEKIT_BOOL ? unit > 0
                                                  : round(2 * unit));
        }
    }
    return inputs;
}

static size_t port_index(const anekit_port *const *ports, const char *name)
{
    size_t index = 0;
    while (!ak_streq(ports[index]->name, name))
        index++;
    return index;
}

static ak_view view_of_piece(const ak_port_mapping *port, const ak_port_piece *piece)
{
    ak_view view = ak_view_dense(&port->view);
    view.offset = piece->offset * view.strides[port->axis];
    return view;
}

static anekit_status run_lowered(run *r, const ak_tensor *inputs)
{
    const ak_func *func = r->lowered->funcs[0];
    ak_tensor *pieces = AK_NEW(&r->arena, ak_tensor, func->body->param_count + 1);
    for (const ak_port_mapping *port = r->map.ports; port < r->map.ports + r->map.count; port++) {
        for (size_t i = 0; i < port->piece_count &&
                           (port->role == AK_PORT_INPUT || port->role == AK_PORT_STATE_BEFORE);
             i++) {
            const ak_port_piece *piece = &port->pieces[i];
            size_t index = port_index(func->info.inputs, piece->name);
            assert_true(ak_type_equal(&func->info.inputs[index]->type, &piece->type));
            ak_view view = view_of_piece(port, piece);
            pieces[index] = new_tensor(r, &piece->type);
            ak_copy_view(&pieces[index], NULL, &inputs[port->index], &view, &piece->type);
        }
    }
    AK_TRY(ak_interpreter_create(func, &(ak_interpreter_options){.widen = !r->trial->rounds},
                                 &r->after, r->diags));
    return ak_interpreter_run(r->after, pieces, r->diags);
}

static bool matches(run *r, const ak_port_mapping *port, const ak_tensor *expected)
{
    const ak_func *func = r->lowered->funcs[0];
    anekit_type type = port->view;
    type.dtype = ANEKIT_FP64;
    ak_tensor found = new_tensor(r, &type);
    for (size_t i = 0; i < port->piece_count; i++) {
        const ak_value *output =
            func->outputs[port_index(func->info.outputs, port->pieces[i].name)];
        assert_true(ak_type_equal(&output->tensor.type, &port->pieces[i].type));
        ak_view view = view_of_piece(port, &port->pieces[i]);
        ak_copy_view(&found, &view, ak_interpreter_get(r->after, output), NULL,
                     &port->pieces[i].type);
    }
    double largest = 0x1p-12;
    for (size_t i = 0; i < ak_count(expected); i++)
        largest = fmax(largest, fabs(ak_get(expected, i)));
    double allowed = anekit_dtype_is_float(port->type.dtype) ? TOLERANCE * largest : 0;
    for (size_t i = 0; i < ak_count(expected); i++) {
        if (!(fabs(ak_get(&found, i) - ak_get(expected, i)) <= allowed) || !isfinite(largest)) {
            ak_report(r->diags, ANEKIT_SEVERITY_ERROR, "wrong", NULL, "%s[%zu] is %g, not %g",
                      port->name, i, ak_get(&found, i), ak_get(expected, i));
            return false;
        }
    }
    return true;
}

static anekit_status require_repair(run *r)
{
    const char *id = r->trial->rule;
    ak_rule_id rule = ak_rule_find(id, strlen(id));
    bool is_listed = false, is_left = false;
    for (size_t i = 0; i < r->changes.count; i++)
        is_listed |= r->changes.items[i].rule == rule;
    ak_ranges *ranges;
    ak_findings findings;
    AK_TRY(ak_ranges_create(r->lowered->funcs[0], &ranges, r->diags));
    assert_int_equal(ak_check(r->lowered->funcs[0], ranges, r->target, &findings, NULL), ANEKIT_OK);
    for (size_t i = 0; i < findings.count; i++)
        is_left |=
            findings.items[i].rule == rule && findings.items[i].severity > ANEKIT_FINDING_NOTE;
    ak_findings_free(&findings);
    ak_ranges_destroy(ranges);
    return is_listed && !is_left
               ? ANEKIT_OK
               : ak_fail_argument(r->diags, "%s %s", id,
                                  is_left ? "is still flagged" : "changed nothing");
}

static anekit_status legalize(run *r, const ak_func *func, const ak_tensor *inputs)
{
    ak_ranges *measured;
    ak_module *folded = NULL;
    AK_TRY(ak_chip_find(r->trial->chip, &r->target.chip, r->diags));
    AK_TRY(ak_ranges_create(func, &measured, r->diags));
    ak_legalize_options options = {r->target, measured, &r->changes};
    anekit_status status =
        r->trial->calibrates ? ak_ranges_measure(measured, inputs, r->diags) : ANEKIT_OK;
    if (status == ANEKIT_OK)
        status = ak_fold(func, &folded, r->diags);
    if (status == ANEKIT_OK)
        status = ak_legalize_ops(folded->funcs[0], &options, &r->legal, r->diags);
    ak_ranges_destroy(measured);
    anekit_module_destroy(folded);
    AK_TRY(status);
    const anekit_function_info *kept = &r->legal->funcs[0]->info;
    assert_int_equal(kept->output_count, func->info.output_count);
    for (size_t i = 0; i < kept->output_count; i++) {
        assert_string_equal(kept->outputs[i]->name, func->info.outputs[i]->name);
        assert_true(ak_type_equal(&kept->outputs[i]->type, &func->info.outputs[i]->type));
    }
    return ak_legalize_ports(r->legal->funcs[0], &(ak_legalize_options){r->target}, &r->lowered,
                             &r->map, r->diags);
}

static anekit_status compare(run *r, const ak_func *func)
{
    ak_tensor *inputs = random_inputs(r, func);
    AK_TRY(legalize(r, func, inputs));
    AK_TRY(ak_check_require(r->lowered->funcs[0], r->target, r->diags));
    if (r->trial->rule)
        AK_TRY(require_repair(r));
    AK_TRY(run_lowered(r, inputs));
    AK_TRY(ak_interpreter_create(func, &(ak_interpreter_options){.widen = true}, &r->before,
                                 r->diags));
    AK_TRY(ak_interpreter_run(r->before, inputs, r->diags));
    for (const ak_port_mapping *port = r->map.ports; port < r->map.ports + r->map.count; port++) {
        if (port->role == AK_PORT_OUTPUT
                ? !matches(r, port, ak_interpreter_get(r->before, func->outputs[port->index]))
                : port->role == AK_PORT_STATE_AFTER && !matches(r, port, &inputs[port->index]))
            return ANEKIT_ERROR_RUN;
    }
    return ANEKIT_OK;
}

bool stays_equal_when_legalized(ak_module *module, const legal_trial *trial)
{
    run r = {trial, .diags = anekit_diags_create()};
    bool is_equal = compare(&r, module->funcs[0]) == ANEKIT_OK;
    if (!is_equal)
        print_error("on %s: %s\n    %s\n", trial->chip, trial->label,
                    anekit_diags_at(r.diags, 0)->message);
    ak_interpreter_destroy(r.before);
    ak_interpreter_destroy(r.after);
    anekit_module_destroy(r.legal);
    anekit_module_destroy(r.lowered);
    anekit_module_destroy(module);
    anekit_diags_destroy(r.diags);
    ak_changes_release(&r.changes);
    ak_arena_free(&r.arena);
    return is_equal;
}
