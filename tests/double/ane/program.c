#include "ane/program.h"

#include "base/common.h"
#include "core/ledger.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_PORT_RANK 5

const char *dbl_route_name(dbl_route route)
{
    return (const char *[]){"client", "memory", "e5rt"}[route];
}

/* The engine is one unit, and so are its threads. */
static anekit_device *simulator(void)
{
    static anekit_device *device;
    static const char *chip;
    if (!chip || !ak_streq(chip, dbl_text(DBL_CHIP))) {
        char name[64];
        snprintf(name, sizeof name, "sim:%s", chip = dbl_text(DBL_CHIP));
        anekit_device_destroy(device);
        if (anekit_device_open(name, NULL, &device, NULL) != ANEKIT_OK)
            dbl_die("cannot open %s", name);
    }
    return device;
}

static bool lay_out(const anekit_port *declared, dbl_route route, dbl_port *port,
                    dbl_failure *failure)
{
    const anekit_type *type = &declared->type;
    size_t element_bytes = anekit_dtype_bits(type->dtype) / 8;
    if (declared->kind == ANEKIT_PORT_STATE || type->rank > MAX_PORT_RANK || !element_bytes ||
        !anekit_type_count(type))
        return dbl_fail_because(failure, "CompilationFailure: the port %s is no fixed tensor",
                                declared->name);
    *port = (dbl_port){declared->name, declared->kind == ANEKIT_PORT_OUTPUT, *type};
    port->used_row_bytes = element_bytes * (type->rank ? (size_t)type->dims[type->rank - 1] : 1);
    long alignment = dbl_number(route == DBL_E5RT ? DBL_E5RT_ROW_BYTES : DBL_ROW_BYTES);
    port->size_bytes = port->row_bytes = ak_align_up(port->used_row_bytes, (size_t)alignment);
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        bool is_last = axis == type->rank - 1;
        port->strides_bytes[axis] = (int64_t)(is_last ? element_bytes : port->size_bytes);
        port->size_bytes *= is_last ? 1 : (size_t)type->dims[axis];
    }
    return true;
}

/* Backwards by name, then turned by a third: not sorted either way once there are three. */
static void number_symbols(dbl_program *program, dbl_port *ports, size_t count, bool is_output)
{
    for (size_t i = 0; i < count; i++) {
        size_t later = 0;
        for (size_t j = 0; j < count; j++)
            later += strcmp(ports[j].name, ports[i].name) > 0;
        ports[i].symbol = program->symbol_counts[is_output] + (later + count / 3) % count;
    }
    program->symbol_counts[is_output] += count;
}

static bool add_ports(dbl_program *program, const anekit_function_info *function,
                      dbl_procedure *procedure, dbl_failure *failure)
{
    size_t inputs = function->input_count;
    procedure->port_count = inputs + function->output_count;
    procedure->ports = dbl_need(calloc(procedure->port_count, sizeof(dbl_port)));
    for (size_t i = 0; i < procedure->port_count; i++)
        if (!lay_out(i < inputs ? function->inputs[i] : function->outputs[i - inputs],
                     program->route, &procedure->ports[i], failure))
            return false;
    number_symbols(program, procedure->ports, inputs, false);
    number_symbols(program, procedure->ports + inputs, function->output_count, true);
    return true;
}

static anekit_status prepare(const dbl_program *program, dbl_procedure *procedure, bool checks,
                             anekit_diags *diags)
{
    anekit_compile_options options = {sizeof options, procedure->name,
                                      .route = dbl_route_name(program->route), .as_written = 1,
                                      .no_check = !checks};
    anekit_program *compiled;
    AK_TRY(anekit_device_compile(simulator(), program->module, &options, &compiled, diags));
    anekit_status status = anekit_request_create(compiled, &procedure->request, diags);
    anekit_program_destroy(compiled);
    return status;
}

/* The daemon keeps the count of programs, and sim finds this only after every other rule. */
static bool is_only_full(const anekit_diags *diags)
{
    const anekit_diag *last = anekit_diags_at(diags, anekit_diags_count(diags) - 1);
    return last && ak_streq(last->code, "program-count");
}

static bool build(dbl_program *program, const dbl_source *source, bool checks, anekit_diags *diags,
                  dbl_failure *failure)
{
    if (anekit_module_parse(source->files[0].bytes, source->files[0].size_bytes, source->folder,
                            NULL, &program->module, diags) != ANEKIT_OK)
        return dbl_fail_because(failure, "InvalidMILProgram: %s", anekit_diags_text(diags));
    size_t count = anekit_module_function_count(program->module);
    program->procedures = dbl_need(calloc(count, sizeof(dbl_procedure)));
    while (program->procedure_count < count) {
        dbl_procedure *procedure = &program->procedures[program->procedure_count++];
        const anekit_function_info *function =
            anekit_module_function(program->module, count - program->procedure_count);
        procedure->name = function->name;
        if (!add_ports(program, function, procedure, failure))
            return false;
        if (prepare(program, procedure, checks, diags) != ANEKIT_OK && !is_only_full(diags))
            return dbl_fail_because(failure, "CompilationFailure: %s", anekit_diags_text(diags));
    }
    return true;
}

static dbl_program *create(const dbl_source *source, dbl_route route, bool checks,
                           dbl_failure *failure)
{
    dbl_program *program = dbl_need(malloc(sizeof *program));
    *program = (dbl_program){route, .lock = PTHREAD_MUTEX_INITIALIZER};
    anekit_diags *diags = dbl_need(anekit_diags_create());
    bool is_built = build(program, source, checks, diags, failure);
    anekit_diags_destroy(diags);
    if (is_built)
        return program;
    dbl_program_destroy(program);
    return NULL;
}

bool dbl_program_check(const dbl_source *source, dbl_route route, dbl_failure *failure)
{
    dbl_program *program = create(source, route, true, failure);
    if (!program)
        return false;
    dbl_program_destroy(program);
    return true;
}

dbl_program *dbl_program_create(const dbl_source *source, dbl_route route, dbl_failure *failure)
{
    return create(source, route, false, failure);
}

void dbl_program_destroy(dbl_program *program)
{
    for (size_t i = 0; i < program->procedure_count; i++) {
        anekit_request_destroy(program->procedures[i].request);
        free(program->procedures[i].ports);
    }
    free(program->procedures);
    anekit_module_destroy(program->module);
    free(program);
}

bool dbl_fail_inference(dbl_failure *failure)
{
    return dbl_fail(failure, DBL_DOMAIN, 8,
                    "ANEProgramProcessRequestDirect() Failed with status=0x1d : statusType=0x9: "
                    "Program Inference error");
}

static void check_padding(const dbl_port *port, const char *memory)
{
    for (size_t row = 0; row < port->size_bytes; row += port->row_bytes) {
        for (size_t i = port->used_row_bytes; i < port->row_bytes; i++) {
            if (memory[row + i]) {
                dbl_violation("the padding of the input %s is not zero: its rows are %zu bytes "
                              "apart",
                              port->name, port->row_bytes);
                return;
            }
        }
    }
}

static anekit_status copy_ports(const dbl_procedure *procedure, char *const *memory, bool outputs,
                                anekit_diags *diags)
{
    for (size_t i = 0; i < procedure->port_count; i++) {
        const dbl_port *port = &procedure->ports[i];
        if (port->is_output != outputs)
            continue;
        anekit_array array = {port->type, memory[i], port->strides_bytes};
        anekit_buffer *buffer = anekit_request_buffer(procedure->request, port->name, diags);
        if (!outputs)
            check_padding(port, memory[i]);
        AK_TRY(outputs ? anekit_buffer_read(buffer, &array, diags)
                       : anekit_buffer_write(buffer, &array, diags));
    }
    return ANEKIT_OK;
}

bool dbl_program_run(dbl_program *program, const dbl_procedure *procedure, char *const *memory,
                     dbl_failure *failure)
{
    dbl_count(DBL_CLIENT_EVALUATIONS + program->route, 1);
    if (!dbl_number(DBL_COMPUTE))
        return true;
    anekit_diags *diags = anekit_diags_create();
    pthread_mutex_lock(&program->lock);
    bool is_done = copy_ports(procedure, memory, false, diags) == ANEKIT_OK &&
                   anekit_request_run(procedure->request, diags) == ANEKIT_OK &&
                   copy_ports(procedure, memory, true, diags) == ANEKIT_OK;
    pthread_mutex_unlock(&program->lock);
    if (!is_done) {
        dbl_fail_inference(failure);
        dbl_fail_because(failure, "%s", anekit_diags_text(diags));
    }
    anekit_diags_destroy(diags);
    return is_done;
}
