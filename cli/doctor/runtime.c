/* What the `ane` device builds on a route: ports, resident buffers, the queue, the cache, Metal.
 * Values are small whole numbers, which every chip computes exactly. */
#include "exam.h"

#include <string.h>

enum {
    CHANNELS = 32,
    WIDTH = 40, /* not a multiple of 32, so rows are padded */
    ELEMENTS = CHANNELS * WIDTH,
    REQUESTS = 2 * ANEKIT_QUEUE_DEPTH,
    HELD_MS = 100, /* for how long a request must be seen to wait for its event */
};

static const anekit_type plane = {ANEKIT_FP16, 4, {1, CHANNELS, 1, WIDTH}};

CLI_RELEASER(release_event, anekit_ane_event_destroy)

/* No two tags below 509 have an element in common. */
static exam_values pattern(exam *e, size_t tag, float factor)
{
    exam_values values = exam_zeros(e, ELEMENTS);
    for (size_t i = 0; i < ELEMENTS; i++)
        values.data[i] = factor * (float)(1 + (i * 7 + tag) % 509);
    return values;
}

static bool holds(exam *e, anekit_request *request, const char *port, size_t tag, float factor)
{
    return exam_agree(e, exam_read(e, request, port), pattern(e, tag, factor), "what is expected",
                      0);
}

/* Opens the device, and compiles y = x + x. */
static anekit_program *start_doubling(exam *e)
{
    if (!exam_open(e))
        return NULL;
    exam_step(e, "compile");
    anekit_builder *b = anekit_builder_create();
    anekit_value *x = anekit_builder_input(b, "x", &plane);
    anekit_builder_output(b, "y", ANEKIT_OP(b, "add", {"x", x}, {"y", x}));
    return exam_compile(e, e->engine, exam_finish(e, b));
}

static bool doubles(exam *e, anekit_request *request)
{
    exam_step(e, "evaluate");
    return exam_write(e, request, "x", pattern(e, 0, 1)) &&
           exam_ok(e, anekit_request_run(request, e->cli->diags)) && holds(e, request, "y", 0, 2);
}

/* A failure here is quicker to come, and says more, than the parent's deadline. */
static uint64_t patience_ms(const exam *e)
{
    return (uint64_t)e->step_seconds * 1000 / 4;
}

void exam_default_route(exam *e)
{
    anekit_program *program = start_doubling(e);
    anekit_request *request = exam_request(e, program);
    if (!request || !doubles(e, request))
        return;
    e->facts = json_pack("{ss}", "route", anekit_program_route(program));
    exam_summary(e, "programs run by the %s route", anekit_program_route(program));
}

/* The ports are equal in size, so a swap would raise no error. */
void exam_port_order(exam *e)
{
    static const char *const inputs[] = {"power", "audio", "x10", "x2", "Mask"};
    static const char *const outputs[] = {"y2", "Zeta", "alpha", "y10", "mid"};
    if (!exam_open(e))
        return;
    exam_step(e, "compile");
    anekit_builder *b = anekit_builder_create();
    for (size_t i = 0; i < CLI_COUNT(inputs); i++) {
        anekit_value *x = anekit_builder_input(b, inputs[i], &plane);
        anekit_value *factor = anekit_builder_scalar(b, ANEKIT_FP16, 2 << i);
        anekit_builder_output(b, outputs[i], ANEKIT_OP(b, "mul", {"x", x}, {"y", factor}));
    }
    anekit_request *request = exam_request(e, exam_compile(e, e->engine, exam_finish(e, b)));
    if (!request)
        return;
    exam_step(e, "evaluate");
    for (size_t i = 0; i < CLI_COUNT(inputs); i++)
        if (!exam_write(e, request, inputs[i], pattern(e, i, 1)))
            return;
    if (!exam_ok(e, anekit_request_run(request, e->cli->diags)))
        return;
    for (size_t i = 0; i < CLI_COUNT(outputs); i++) {
        exam_step(e, "output %s", outputs[i]);
        holds(e, request, outputs[i], i, (float)(2 << i));
    }
    e->summary = "five inputs and five outputs of one size, in no order, each reach their port";
}

void exam_chaining(exam *e)
{
    anekit_program *program = start_doubling(e);
    anekit_request *requests[] = {exam_request(e, program), exam_request(e, program)};
    if (!requests[0] || !requests[1] || !doubles(e, requests[0]))
        return;
    exam_step(e, "evaluate on an output's surface");
    anekit_diags *diags = e->cli->diags;
    anekit_buffer *between = anekit_request_buffer(requests[0], "y", diags);
    if (exam_ok(e, anekit_request_bind(requests[1], "x", between, diags)) &&
        exam_write(e, requests[0], "x", pattern(e, 1, 1)) &&
        exam_ok(e, anekit_request_run_all(requests, CLI_COUNT(requests), diags)))
        holds(e, requests[1], "y", 1, 4);
    e->summary = "one run's output surface serves as the next one's input";
}

void exam_queue(exam *e)
{
    anekit_diags *diags = e->cli->diags;
    exam_step(e, "interfaces");
    anekit_program *program =
        exam_ok(e, anekit_ane_available("queue", diags)) ? start_doubling(e) : NULL;
    if (!program)
        return;
    exam_step(e, "surfaces");
    anekit_request *requests[REQUESTS];
    for (size_t i = 0; i < REQUESTS; i++) {
        requests[i] = exam_request(e, program);
        if (!requests[i] || !exam_write(e, requests[i], "x", pattern(e, i, 1)))
            return;
    }
    exam_step(e, "submit");
    anekit_submit_options options = {sizeof options, .timeout_ms = patience_ms(e)};
    for (size_t i = 0; i < REQUESTS; i++)
        if (!exam_ok(e, anekit_request_submit(requests[i], &options, diags)))
            return;
    exam_step(e, "wait");
    for (size_t i = 0; i < REQUESTS; i++)
        if (!exam_ok(e, anekit_request_wait(requests[i], patience_ms(e), diags)))
            return;
    exam_step(e, "values");
    for (size_t i = 0; i < REQUESTS; i++)
        if (!holds(e, requests[i], "y", i, 2))
            return;
    exam_summary(e, "%d requests, twice the queue's depth, each gave their own values", REQUESTS);
}

static uint64_t compile_count(void)
{
    anekit_ane_counters counters = {sizeof counters};
    anekit_ane_count(&counters);
    return counters.compiles;
}

/* Adds weights that no earlier run has used. */
static bool adds_weights(exam *e, float change, bool must_compile)
{
    exam_values weights = exam_zeros(e, ELEMENTS), x = pattern(e, 0, 1), sums = pattern(e, 0, 1);
    for (size_t i = 0; i < ELEMENTS; i++) {
        weights.data[i] = i < 64 ? (float)(e->nonce >> i & 1) : i == ELEMENTS - 1 ? 1 + change : 1;
        sums.data[i] += weights.data[i];
    }
    anekit_builder *b = anekit_builder_create();
    anekit_value *input = anekit_builder_input(b, "x", &plane);
    anekit_value *constant = exam_constant(e, b, plane, weights);
    anekit_builder_output(b, "y", ANEKIT_OP(b, "add", {"x", input}, {"y", constant}));
    uint64_t before = compile_count();
    anekit_program *program = exam_compile(e, e->engine, exam_finish(e, b));
    if (!exam_agree(e, exam_evaluate(e, program, &x), sums, "what is expected", 0))
        return false;
    if (strcmp(anekit_program_route(program), "client") != 0) {
        exam_skip(e, "only the client route keeps compiled programs");
        return false;
    }
    if ((compile_count() > before) == must_compile)
        return true;
    return exam_fault(e, must_compile ? "a new program was not compiled"
                                      : "a cached program was compiled again");
}

void exam_cache(exam *e)
{
    if (!exam_open(e))
        return;
    exam_step(e, e->round == 0 ? "a new program" : "the same in a second process");
    if (!adds_weights(e, 0, e->round == 0) || e->round == 0)
        return;
    exam_step(e, "one weight changed");
    if (adds_weights(e, 1, true))
        e->summary = "a second process compiles nothing, until one weight changes";
}

void exam_metal(exam *e)
{
    anekit_diags *diags = e->cli->diags;
    exam_step(e, "interfaces");
    anekit_request *request = exam_ok(e, anekit_ane_available("metal", diags))
                                  ? exam_request(e, start_doubling(e))
                                  : NULL;
    if (!request)
        return;
    exam_step(e, "share");
    for (int i = 0; i < 2; i++) {
        anekit_buffer *buffer = anekit_request_buffer(request, i ? "y" : "x", diags);
        void *shared;
        if (!exam_ok(e, anekit_ane_buffer_metal(buffer, NULL, &shared, diags)))
            return;
    }
    if (doubles(e, request))
        e->summary = "Metal takes the ports' pages without a copy, and the engine still uses them";
}

static bool is_held_back(exam *e, anekit_request *request)
{
    anekit_status status = anekit_request_wait(request, HELD_MS, e->cli->diags);
    if (status == ANEKIT_OK)
        return exam_fault(e, "the request ran before its event was raised");
    return status == ANEKIT_ERROR_TIMEOUT || exam_ok(e, status);
}

static void order_by_event(exam *e, anekit_request *request, anekit_ane_event *event)
{
    anekit_diags *diags = e->cli->diags;
    exam_step(e, "submit behind an event");
    anekit_buffer *x = anekit_request_buffer(request, "x", diags);
    anekit_buffer *y = anekit_request_buffer(request, "y", diags);
    if (!exam_write(e, request, "x", pattern(e, 1, 1)) ||
        !exam_ok(e, anekit_ane_buffer_wait_for(x, event, 1, diags)) ||
        !exam_ok(e, anekit_ane_buffer_then_signal(y, event, 2, diags)) ||
        !exam_ok(e, anekit_request_submit(request, NULL, diags)))
        return;
    bool was_held = is_held_back(e, request);
    anekit_ane_event_signal(event, 1);
    if (!was_held)
        return;
    exam_step(e, "wait for the engine's signal");
    if (exam_ok(e, anekit_ane_event_wait(event, 2, patience_ms(e), diags)) &&
        exam_ok(e, anekit_request_wait(request, patience_ms(e), diags)))
        holds(e, request, "y", 1, 2);
    e->summary = "the engine waits for a Metal shared event, then raises it";
}

void exam_events(exam *e)
{
    anekit_program *program = start_doubling(e);
    if (program && strcmp(anekit_program_route(program), "client") != 0) {
        exam_skip(e, "only on the client route does the engine itself wait and signal");
        return;
    }
    anekit_request *request = exam_request(e, program);
    if (!request)
        return;
    exam_step(e, "interfaces");
    anekit_ane_event *event;
    if (!exam_ok(e, anekit_ane_available("events", e->cli->diags)) ||
        !exam_ok(e, anekit_ane_event_create(NULL, &event, e->cli->diags)))
        return;
    cli_defer(e->cli, release_event, event);
    order_by_event(e, request, event);
}
