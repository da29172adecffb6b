#include "support/cpu_trial.h"

#include "base/random.h"
#include "base/text.h"
#include "ir/interpreter.h"

#include <math.h>
#include <stdlib.h>

static void expect_ok(anekit_status status, anekit_diags *diags)
{
    if (status != ANEKIT_OK)
        fail_msg("%s", anekit_diags_text(diags));
}

void *open_cpu(ak_isa isa, size_t threads)
{
    if (isa < AK_ISA_COUNT)
        assert_int_equal(setenv("ANEKIT_ISA", ak_isa_name(isa), 1), 0);
    void *device = NULL;
    ak_device_info info;
    anekit_device_options options = {sizeof options, threads};
    assert_int_equal(ak_cpu_backend.open(NULL, &options, &device, &info, NULL), ANEKIT_OK);
    assert_int_equal(unsetenv("ANEKIT_ISA"), 0);
    return device;
}

void on_every_cpu(void (*check)(void *device, uint64_t round))
{
    uint64_t round = 0;
    for (int isa = 0; isa < AK_ISA_COUNT; isa++) {
        for (size_t threads = 1; threads <= 3 && ak_isa_supported((ak_isa)isa); threads += 2) {
            void *device = open_cpu((ak_isa)isa, threads);
            check(device, round++);
            ak_cpu_backend.close(device);
        }
    }
}

void trial_begin(cpu_trial *trial, void *device, ak_module *module)
{
    assert_non_null(module);
    const ak_func *func = module->funcs[0];
    *trial = (cpu_trial){.func = func, .input_count = func->body->param_count};
    trial->port_count = trial->input_count + func->body->result_count;
    assert_true(trial->port_count <= TRIAL_MOST_PORTS);
    anekit_diags *diags = anekit_diags_create();
    anekit_compile_options options = {sizeof options};
    expect_ok(ak_cpu_backend.compile(device, func, &options, &trial->executable, diags), diags);
    for (size_t i = 0; i < trial->port_count; i++) {
        ak_port_memory port;
        ak_cpu_backend.port(trial->executable, i, &port);
        trial->ports[i] = &trial->memories[i];
        expect_ok(ak_host_allocator.alloc(device, &port.layout, trial->ports[i], diags), diags);
    }
    anekit_diags_destroy(diags);
}

void trial_build(cpu_trial *trial, void *device, anekit_builder *b, anekit_value *result)
{
    anekit_builder_output(b, "result", result);
    anekit_module *module = NULL;
    anekit_diags *diags = anekit_diags_create();
    expect_ok(anekit_builder_finish(b, &module, diags), diags);
    anekit_diags_destroy(diags);
    anekit_builder_destroy(b);
    trial_begin(trial, device, module);
}

anekit_value *trial_input(anekit_builder *b, const char *name, anekit_type type)
{
    return anekit_builder_input(b, name, &type);
}

void trial_end(cpu_trial *trial)
{
    for (size_t i = 0; i < trial->port_count; i++)
        ak_host_allocator.dealloc(NULL, trial->ports[i]);
    ak_cpu_backend.unload(trial->executable);
    anekit_module_destroy(trial->func->module);
}

ak_tensor trial_port(const cpu_trial *trial, size_t index)
{
    return (ak_tensor){trial->ports[index]->layout.type, .data = trial->ports[index]->data};
}

void trial_fill(cpu_trial *trial, uint64_t seed)
{
    for (size_t port = 0; port < trial->input_count; port++) {
        ak_tensor tensor = trial_port(trial, port);
        for (size_t i = 0, count = ak_count(&tensor); i < count; i++) {
            double value = 2 * ak_random_uniform(&seed);
            ak_set(&tensor, i, anekit_dtype_is_float(tensor.type.dtype) ? value - 1 : floor(value));
        }
    }
}

static void compare_port(const cpu_trial *trial, size_t port, const ak_tensor *expected,
                         double tolerance, const char *label)
{
    ak_tensor found = trial_port(trial, port);
    assert_true(ak_shape_equal(&found.type, &expected->type));
    for (size_t i = 0, count = ak_count(expected); i < count; i++) {
        double want = ak_get(expected, i), got = ak_get(&found, i);
        bool is_exact = !isfinite(want) || !anekit_dtype_is_float(found.type.dtype);
        if (got == want || (isnan(got) && isnan(want)) ||
            (!is_exact && fabs(got - want) <= tolerance * (1 + fabs(want))))
            continue;
        fail_msg("%s: element %zu of port %zu is %.9g, but should be %.9g", label, i, port, got,
                 want);
    }
}

void trial_compare(cpu_trial *trial, double tolerance, const char *label)
{
    ak_arena arena = {0};
    anekit_diags *diags = anekit_diags_create();
    const ak_block *body = trial->func->body;
    ak_tensor inputs[TRIAL_MOST_PORTS] = {0};
    for (size_t i = 0; i < trial->input_count; i++) {
        inputs[i] = body->params[i]->tensor;
        inputs[i].data = ak_arena_copy(&arena, trial->ports[i]->data, ak_bytes(&inputs[i]));
    }
    /* What is left from the last run must not pass for a result. */
    for (size_t i = trial->input_count; i < trial->port_count; i++)
        if (trial->ports[i]->data)
            memset(trial->ports[i]->data, 0x7f, trial->ports[i]->layout.size_bytes);
    ak_interpreter *reference = NULL;
    expect_ok(ak_interpreter_create(trial->func, NULL, &reference, diags), diags);
    expect_ok(ak_interpreter_run(reference, inputs, diags), diags);
    expect_ok(ak_cpu_backend.run(trial->executable, trial->ports, diags), diags);
    for (size_t i = 0; i < trial->input_count; i++)
        compare_port(trial, i, &inputs[i], inputs[i].kind == AK_KIND_STATE ? tolerance : 0, label);
    for (size_t i = 0; i < body->result_count; i++)
        compare_port(trial, trial->input_count + i, ak_interpreter_get(reference, body->results[i]),
                     tolerance, label);
    ak_interpreter_destroy(reference);
    anekit_diags_destroy(diags);
    ak_arena_free(&arena);
}

void assert_steps(const cpu_trial *trial, const char *expected)
{
    ak_text names = {0};
    for (size_t i = 0; i < ak_cpu_step_count(trial->executable); i++)
        ak_text_printf(&names, "%s%s", i ? " " : "", ak_cpu_step(trial->executable, i).name);
    assert_string_equal(ak_text_string(&names), expected);
    ak_text_free(&names);
}
