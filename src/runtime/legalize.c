/* The public legalizer: fixes shapes, measures the samples, and takes each function through. */
#include "passes/legalize.h"
#include "chip/samples.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

#include <anekit/legalize.h>

#include <stdlib.h>
#include <strings.h>

struct anekit_changes {
    ak_changes found; /* its arena owns the rest */
    anekit_change *ops;
    anekit_port_change *ports;
    size_t port_count;
};

void anekit_changes_destroy(anekit_changes *changes)
{
    if (changes)
        ak_changes_release(&changes->found);
    free(changes);
}

const anekit_change *anekit_changes_at(const anekit_changes *changes, size_t index)
{
    return changes && index < changes->found.count ? &changes->ops[index] : NULL;
}

const anekit_port_change *anekit_changes_port_at(const anekit_changes *changes, size_t index)
{
    return changes && index < changes->port_count ? &changes->ports[index] : NULL;
}

static bool add_port_change(anekit_changes *changes, const ak_func *func,
                            const ak_port_mapping *port)
{
    ak_arena *arena = &changes->found.arena;
    bool is_input = port->role == AK_PORT_INPUT || port->role == AK_PORT_STATE_BEFORE;
    anekit_port *original = AK_NEW(arena, anekit_port, 1);
    anekit_port_piece *pieces = AK_NEW(arena, anekit_port_piece, port->piece_count + 1);
    const anekit_port_piece **list =
        AK_NEW(arena, const anekit_port_piece *, port->piece_count + 1);
    if (!original || !pieces || !list)
        return false;
    *original =
        *(port->role == AK_PORT_OUTPUT ? func->info.outputs : func->info.inputs)[port->index];
    original->name = ak_arena_strdup(arena, port->name);
    for (size_t i = 0; i < port->piece_count; i++) {
        const ak_port_piece *piece = &port->pieces[i];
        pieces[i] =
            (anekit_port_piece){ak_arena_strdup(arena, piece->name), piece->type, piece->offset};
        list[i] = &pieces[i];
        if (!pieces[i].name)
            return false;
    }
    anekit_port_change change = {ak_arena_strdup(arena, func->info.name),
                                 original,
                                 is_input ? ANEKIT_PORT_INPUT : ANEKIT_PORT_OUTPUT,
                                 port->view,
                                 port->axis,
                                 list,
                                 port->piece_count};
    return original->name && change.function &&
           AK_PUSH(arena, changes->ports, changes->port_count, change);
}

static anekit_status lower_ports(const ak_func *func, const ak_legalize_options *how,
                                 anekit_changes *changes, ak_module **out, anekit_diags *diags)
{
    ak_port_map map;
    AK_TRY(ak_legalize_ports(func, how, out, &map, diags));
    for (size_t i = 0; i < map.count; i++) {
        const ak_port_mapping *port = &map.ports[i];
        if ((port->is_changed || port->role == AK_PORT_STATE_BEFORE) &&
            !add_port_change(changes, func, port))
            return ak_fail_memory(diags);
    }
    return ANEKIT_OK;
}

static anekit_status legalize_direct(const ak_func *func, const anekit_legalize_options *options,
                                     const ak_legalize_options *how, anekit_changes *changes,
                                     ak_module **out, anekit_diags *diags)
{
    ak_module *fixed = NULL, *folded = NULL, *legal = NULL;
    anekit_status status =
        ak_specialize(func, options->shapes, options->shape_count, &fixed, diags);
    if (status == ANEKIT_OK)
        status = ak_fold(fixed->funcs[0], &folded, diags);
    if (status == ANEKIT_OK)
        status = ak_legalize_ops(folded->funcs[0], how, &legal, diags);
    anekit_module_destroy(fixed);
    anekit_module_destroy(folded);
    if (status == ANEKIT_OK)
        status = lower_ports(legal->funcs[0], how, changes, out, diags);
    anekit_module_destroy(legal);
    return status;
}

static anekit_status legalize_function(const ak_func *func, const anekit_legalize_options *options,
                                       ak_target target, anekit_changes *changes, ak_module **out,
                                       anekit_diags *diags)
{
    ak_ranges *measured = NULL;
    if (options->sample_count > 0)
        AK_TRY(ak_samples_measure(func, options->samples, options->sample_count, &measured, diags));
    ak_legalize_options how = {target, measured, &changes->found};
    anekit_status status = target.route == AK_ROUTE_COREML
                               ? ak_legalize_ops(func, &how, out, diags)
                               : legalize_direct(func, options, &how, changes, out, diags);
    ak_ranges_destroy(measured);
    return status;
}

/* An app ships one model to every chip. A repair is right anywhere, so they can be piled up. */
static anekit_status repair_for_every_chip(const ak_func *func,
                                           const anekit_legalize_options *options,
                                           anekit_changes *changes, ak_module **out,
                                           anekit_diags *diags)
{
    ak_module *latest = NULL;
    for (int generation = 0; generation < AK_GENERATION_COUNT; generation++) {
        ak_module *before = latest;
        ak_target target = {ak_chip_of((ak_generation)generation), AK_ROUTE_COREML};
        anekit_status status = legalize_function(before ? before->funcs[0] : func, options, target,
                                                 changes, &latest, diags);
        anekit_module_destroy(before);
        AK_TRY(status);
    }
    *out = latest;
    return ANEKIT_OK;
}

static anekit_status legalize_module(const ak_module *module,
                                     const anekit_legalize_options *options, ak_target target,
                                     anekit_changes *changes, ak_module **out, anekit_diags *diags)
{
    const ak_func *chosen;
    AK_TRY(ak_module_find(module, options->function, &chosen, diags));
    bool keeps_all = target.route == AK_ROUTE_COREML || !options->function;
    ak_module **parts = AK_NEW(&changes->found.arena, ak_module *, module->func_count);
    ak_module all = {.funcs = AK_NEW(&changes->found.arena, ak_func *, module->func_count)};
    anekit_status status = parts && all.funcs ? ANEKIT_OK : ak_fail_memory(diags);
    for (size_t i = 0; i < module->func_count && status == ANEKIT_OK; i++) {
        const ak_func *func = module->funcs[i];
        if (func != chosen && !keeps_all)
            continue;
        const anekit_legalize_options *own =
            func == chosen ? options : &(anekit_legalize_options){0};
        status = target.chip ? legalize_function(func, own, target, changes, &parts[i], diags)
                             : repair_for_every_chip(func, own, changes, &parts[i], diags);
        if (status == ANEKIT_OK)
            all.funcs[all.func_count++] = parts[i]->funcs[0];
    }
    if (status == ANEKIT_OK)
        status = ak_rewrite_module(&all, &(ak_pass){0}, NULL, out, diags);
    for (size_t i = 0; parts && i < module->func_count; i++)
        anekit_module_destroy(parts[i]);
    if (status == ANEKIT_OK && target.route != AK_ROUTE_COREML) {
        /* It describes the old ports, and functions that may be gone. */
        (*out)->description = NULL;
        (*out)->description_bytes = 0;
        (*out)->default_function = keeps_all ? (*out)->default_function : NULL;
    }
    return status;
}

static anekit_status publish(anekit_changes *changes, anekit_diags *diags)
{
    changes->ops = AK_NEW(&changes->found.arena, anekit_change, changes->found.count + 1);
    if (!changes->ops)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < changes->found.count; i++) {
        const ak_change *from = &changes->found.items[i];
        changes->ops[i] = (anekit_change){ak_rule_get(from->rule)->id,
                                          from->function,
                                          from->name,
                                          from->op,
                                          from->what,
                                          from->line};
    }
    return ANEKIT_OK;
}

static anekit_status read_options(const char *chip, const anekit_legalize_options *given,
                                  anekit_legalize_options *options, ak_target *target,
                                  anekit_diags *diags)
{
    AK_TRY(ak_options_read(options, sizeof *options, given, diags));
    if (!chip)
        return ak_fail_argument(diags, "legalizing needs a chip, such as m1");
    if (options->shape_count && !options->shapes)
        return ak_fail_argument(diags, "the shapes are NULL");
    AK_TRY(ak_samples_check(options->samples, options->sample_count, diags));
    *target = (ak_target){0};
    AK_TRY(ak_route_find(options->route, &target->route, diags));
    if (strcasecmp(chip, "all") != 0)
        return ak_chip_find(chip, &target->chip, diags);
    if (target->route != AK_ROUTE_COREML)
        return ak_fail_argument(
            diags, "a direct route needs one chip, such as m1; 'all' is for the coreml route");
    return ANEKIT_OK;
}

anekit_status anekit_module_legalize(const anekit_module *module, const char *chip,
                                     const anekit_legalize_options *given, anekit_module **out,
                                     anekit_changes **changes, anekit_diags *diags)
{
    if (changes)
        *changes = NULL;
    if (out)
        *out = NULL;
    if (!module || !out)
        return ak_fail_argument(diags, "legalizing needs a module and a place for the result");
    anekit_legalize_options options;
    ak_target target;
    AK_TRY(read_options(chip, given, &options, &target, diags));
    anekit_changes *list = calloc(1, sizeof *list);
    anekit_status status =
        list ? legalize_module(module, &options, target, list, out, diags) : ak_fail_memory(diags);
    if (status == ANEKIT_OK)
        status = publish(list, diags);
    if (status != ANEKIT_OK) {
        anekit_module_destroy(*out);
        *out = NULL;
    }
    if (status == ANEKIT_OK && changes)
        *changes = list;
    else
        anekit_changes_destroy(list);
    return status;
}
