#include "fuzz.h"

#include "base/random.h"
#include "formats/mil_print.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A program with a larger tensor is only read, to keep each try quick. */
#define MAX_ELEMENTS 20000
/* And one with more elements in all is neither differentiated nor rewritten for a chip. */
#define MAX_REWRITTEN_ELEMENTS 4000

const anekit_load_options fuzz_load_options = {sizeof fuzz_load_options,
                                               ANEKIT_MISSING_WEIGHTS_RANDOM};

static void print_and_read_back(const anekit_module *module, anekit_diags *diags)
{
    const anekit_load_options options = {sizeof options, ANEKIT_MISSING_WEIGHTS_ALLOW};
    ak_text text = {0};
    anekit_module *again = NULL;
    if (fuzz_succeeded(ak_mil_print(module, NULL, &text, diags), diags)) {
        if (getenv("ANEKIT_FUZZ_PRINT"))
            (void)fprintf(stderr, "%s\n", text.data);
        anekit_status status =
            anekit_module_parse(text.data, text.length, NULL, &options, &again, diags);
        fuzz_require(status == ANEKIT_OK || status == ANEKIT_ERROR_MEMORY,
                     "what is printed can be read", diags);
    }
    anekit_module_destroy(again);
    ak_text_free(&text);
}

typedef struct survey {
    bool is_large, has_loop, is_random;
    uint64_t elements;
} survey;

static void survey_values(survey *found, ak_value *const *values, size_t value_count)
{
    for (size_t i = 0; i < value_count; i++) {
        size_t count = anekit_type_count(&values[i]->tensor.type);
        found->is_large |= count > MAX_ELEMENTS;
        found->elements += count;
    }
}

static anekit_status survey_op(void *context, const ak_op *op)
{
    survey *found = context;
    found->has_loop |= op->def->op_class == AK_CLASS_LOOP;
    found->is_random |= op->def->op_class == AK_CLASS_IMPURE;
    survey_values(found, op->results, op->result_count);
    return ANEKIT_OK;
}

/* False if a port is too large to be worth a run. */
static bool fill_inputs(const anekit_program *program, anekit_request *request, anekit_diags *diags)
{
    static float values[MAX_ELEMENTS];
    uint64_t state = 1;
    for (size_t i = 0; i < anekit_program_port_count(program); i++) {
        const anekit_port *port = anekit_program_port(program, i);
        size_t count = anekit_type_count(&port->type);
        if (count > MAX_ELEMENTS)
            return false;
        if (port->kind == ANEKIT_PORT_OUTPUT)
            continue;
        bool is_float = anekit_dtype_is_float(port->type.dtype);
        for (size_t k = 0; k < count; k++) {
            double uniform = ak_random_uniform(&state);
            values[k] = is_float ? (float)(4 * uniform - 2) : (float)(uniform < 0.5);
        }
        anekit_buffer *buffer = anekit_request_buffer(request, port->name, diags);
        fuzz_succeeded(anekit_buffer_write_floats(buffer, values, count, diags), diags);
    }
    return true;
}

/* A request that has run, or NULL. */
static anekit_request *run_on(const char *name, const anekit_module *module, bool compile_only,
                              anekit_diags *diags)
{
    const anekit_compile_options options = {sizeof options, .fallback = "cpu"};
    anekit_device *device = fuzz_device(name);
    anekit_program *program = NULL;
    anekit_request *request = NULL;
    bool ran =
        fuzz_succeeded(anekit_device_compile(device, module, &options, &program, diags), diags) &&
        !compile_only && fuzz_succeeded(anekit_request_create(program, &request, diags), diags) &&
        fill_inputs(program, request, diags) &&
        fuzz_succeeded(anekit_request_run(request, diags), diags);
    anekit_program_destroy(program);
    anekit_device_destroy(device);
    if (ran)
        return request;
    anekit_request_destroy(request);
    return NULL;
}

/* `cpu` keeps more precision than `ref`, and a mutant may amplify that without bound. So values
 * that differ are only for a person to judge, with ANEKIT_FUZZ_COMPARE=1. */
static void compare(anekit_buffer *ref, anekit_buffer *cpu)
{
    static float expected[MAX_ELEMENTS];
    static float found[MAX_ELEMENTS];
    size_t count = ref && cpu ? anekit_type_count(anekit_buffer_type(ref)) : 0;
    if (!getenv("ANEKIT_FUZZ_COMPARE") || count == 0 || count > MAX_ELEMENTS ||
        anekit_buffer_read_floats(ref, expected, count, NULL) != ANEKIT_OK)
        return;
    fuzz_require(anekit_buffer_read_floats(cpu, found, count, NULL) == ANEKIT_OK,
                 "cpu and ref agree on sizes", NULL);
    double error = 0;
    double norm = 1;
    for (size_t i = 0; i < count; i++) {
        error += fabs((double)found[i] - expected[i]);
        norm += fabs((double)expected[i]);
    }
    fuzz_require(!isfinite(error) || error <= 0.05 * norm, "cpu and ref agree on values", NULL);
}

static void run_on_both(const anekit_module *module, const survey *found, anekit_diags *diags)
{
    bool compile_only = found->has_loop; /* which need not end */
    anekit_request *ref = run_on("ref", module, compile_only, diags);
    anekit_request *cpu = run_on("cpu", module, compile_only, diags);
    const anekit_function_info *info = anekit_module_find_function(module, NULL);
    for (size_t i = 0; ref && cpu && !found->is_random && i < info->output_count; i++) {
        const char *port = info->outputs[i]->name;
        compare(anekit_request_buffer(ref, port, diags), anekit_request_buffer(cpu, port, diags));
    }
    anekit_request_destroy(ref);
    anekit_request_destroy(cpu);
}

static survey survey_module(const anekit_module *module, anekit_diags *diags)
{
    const ak_func *func = NULL;
    survey found = {0};
    if (fuzz_succeeded(ak_module_find(module, NULL, &func, diags), diags)) {
        survey_values(&found, func->body->params, func->body->param_count);
        (void)ak_block_walk(func->body, survey_op, &found);
    }
    found.is_large |= !func;
    return found;
}

static void differentiate(const anekit_module *module, anekit_diags *diags)
{
    anekit_module *gradients = NULL;
    if (fuzz_succeeded(anekit_module_gradients(module, NULL, &gradients, diags), diags)) {
        survey found = survey_module(gradients, diags);
        if (!found.is_large)
            anekit_request_destroy(run_on("cpu", gradients, found.has_loop, diags));
    }
    anekit_module_destroy(gradients);
}

void fuzz_follow(anekit_module *module, anekit_diags *diags)
{
    survey found = survey_module(module, diags);
    if (!found.is_large) {
        print_and_read_back(module, diags);
        const anekit_check_options options = {sizeof options, .chip = "m1"};
        anekit_report *report = NULL;
        fuzz_succeeded(anekit_module_check(module, &options, &report, diags), diags);
        anekit_report_destroy(report);
        run_on_both(module, &found, diags);
    }
    if (!found.is_large && found.elements <= MAX_REWRITTEN_ELEMENTS) {
        differentiate(module, diags);
        const char *chip =
            fuzz_hash(&found.elements, sizeof found.elements) % 2 ? "sim:m1" : "sim:m4";
        anekit_request_destroy(run_on(chip, module, found.has_loop, diags));
    }
    anekit_module_destroy(module);
}
