/* Running passes, and moving rows of the cache. */
#include "llm/generate/runner.h"

/* What a pass costs beside its rows, in rows: the time to read the weights. */
enum {
    CPU_PASS_ROWS = 6,
    CHIP_PASS_ROWS = 64,
};

/* The first pass of the cheapest way to cover the tokens. A pass that is too long is padded. */
static const ak_llm_pass *choose_pass(const ak_runner *runner, size_t count)
{
    const ak_llm_plan *plan = &runner->plan;
    size_t room = plan->chip ? SIZE_MAX : plan->source->options.context - runner->filled;
    size_t overhead = plan->chip ? CHIP_PASS_ROWS : CPU_PASS_ROWS;
    size_t fitting = 0;
    while (fitting < runner->body_count && runner->bodies[fitting].rows <= count)
        fitting++;
    const ak_llm_pass *longer = &runner->bodies[fitting];
    if (fitting == 0)
        return longer;
    if (fitting == runner->body_count || longer->rows > room)
        return longer - 1;
    size_t rows = longer[-1].rows;
    return (count + rows - 1) / rows * (overhead + rows) < overhead + longer->rows ? longer - 1
                                                                                   : longer;
}

static anekit_status put(anekit_request *request, const char *port, anekit_dtype dtype,
                         const void *data, anekit_diags *diags)
{
    anekit_buffer *buffer = anekit_request_buffer(request, port, diags);
    if (!buffer)
        return ANEKIT_ERROR_MEMORY;
    anekit_array from = {*anekit_buffer_type(buffer), (void *)data};
    from.type.dtype = dtype;
    return anekit_buffer_write(buffer, &from, diags);
}

static void rescale(float *to, const float *from, size_t count, double factor)
{
    for (size_t i = 0; i < count; i++)
        to[i] = from[i] * (float)factor;
}

/* Writes `count` rows of the residual stream, and zeros after them. */
static anekit_status put_stream(ak_runner *runner, const ak_llm_pass *pass, const float *rows,
                                size_t count, anekit_diags *diags)
{
    size_t width = (size_t)runner->plan.source->params.config.width;
    rescale(runner->scratch, rows, count * width, runner->plan.scales.stream);
    memset(runner->scratch + count * width, 0, (pass->rows - count) * width * sizeof(float));
    return put(pass->requests[0], "x", ANEKIT_FP32, runner->scratch, diags);
}

static anekit_status put_position(ak_runner *runner, const ak_llm_pass *pass, anekit_diags *diags)
{
    const ak_llm_source *source = runner->plan.source;
    const ak_llm_config *c = &source->params.config;
    anekit_request *request = pass->requests[0];
    float *scratch = runner->scratch;
    if (c->family != AK_LLM_GPT2) {
        float *sin = scratch + pass->rows * (size_t)c->head_width;
        ak_llm_rope_tables(c, (int64_t)runner->filled, (int64_t)pass->rows, scratch, sin);
        AK_TRY(put(request, "cos", ANEKIT_FP32, scratch, diags));
        AK_TRY(put(request, "sin", ANEKIT_FP32, sin, diags));
    }
    if (runner->plan.chip) {
        for (size_t i = 0; i < source->options.context; i++)
            scratch[i] = i < runner->filled ? 0 : AK_CHIP_HIDDEN_SCORE;
        return put(request, "filled", ANEKIT_FP32, scratch, diags);
    }
    for (size_t i = 0; i < pass->rows; i++)
        scratch[i] = (float)(runner->filled + i);
    int32_t begin[] = {0, 0, (int32_t)runner->filled, 0};
    int32_t end[] = {1, (int32_t)c->kv_heads, begin[2] + (int32_t)pass->rows,
                     (int32_t)c->head_width};
    AK_TRY(put(request, "positions", ANEKIT_FP32, scratch, diags));
    AK_TRY(put(request, "begin", ANEKIT_INT32, begin, diags));
    return put(request, "end", ANEKIT_INT32, end, diags);
}

/* Maps [kv_heads, count, head_width] of a buffer of rank 4. Unmap it even after a failure. */
static anekit_status map_rows(anekit_buffer *buffer, int64_t plane, size_t first, size_t count,
                              anekit_array *out, anekit_diags *diags)
{
    anekit_array all;
    AK_TRY(anekit_buffer_map(buffer, &all, diags));
    if (!ak_shape_equal(&all.type, anekit_buffer_type(buffer)))
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported", NULL,
                       "the device stores the cache %s as %s; try a shorter context",
                       ak_shape_text(anekit_buffer_type(buffer)).text,
                       ak_shape_text(&all.type).text);
    *out = (anekit_array){{all.type.dtype, 3, {all.type.dims[1], (int64_t)count, all.type.dims[3]}},
                          (char *)all.data + plane * all.strides_bytes[0] +
                              (int64_t)first * all.strides_bytes[2],
                          all.strides_bytes + 1};
    return ANEKIT_OK;
}

/* Copies between `rows` and the cache's rows from `first` on. */
static anekit_status access_cache(anekit_buffer *cache, size_t first, const anekit_array *rows,
                                  bool writes, anekit_diags *diags)
{
    anekit_array place;
    anekit_status status = map_rows(cache, 0, first, (size_t)rows->type.dims[1], &place, diags);
    if (status == ANEKIT_OK)
        status = anekit_array_copy(writes ? &place : rows, writes ? rows : &place, diags);
    anekit_buffer_unmap(cache);
    return status;
}

static anekit_status keep_fresh_rows(ak_runner *runner, anekit_request *request, int64_t body,
                                     size_t count, anekit_diags *diags)
{
    anekit_buffer *fresh = anekit_request_buffer(request, "fresh", diags);
    int64_t first = 2 * body * runner->plan.layers_per_body;
    anekit_status status = ANEKIT_OK;
    for (int64_t i = first; status == ANEKIT_OK && i < 2 * ak_llm_body_end(&runner->plan, body);
         i++) {
        anekit_array rows;
        status = map_rows(fresh, i - first, 0, count, &rows, diags);
        if (status == ANEKIT_OK)
            status = access_cache(runner->caches[i], runner->filled, &rows, true, diags);
    }
    anekit_buffer_unmap(fresh);
    return status;
}

anekit_status ak_runner_step(ak_runner *runner, const int32_t *tokens, size_t count, size_t *taken,
                             anekit_diags *diags)
{
    const ak_llm_plan *plan = &runner->plan;
    const ak_llm_pass *pass = choose_pass(runner, count);
    size_t width = (size_t)plan->source->params.config.width;
    count = *taken = AK_MIN(count, pass->rows);
    ak_llm_embed(plan->source, tokens, runner->filled, count, runner->rows);
    AK_TRY(put_stream(runner, pass, runner->rows, count, diags));
    AK_TRY(put_position(runner, pass, diags));
    for (size_t i = 0; i < pass->request_count; i++) {
        AK_TRY(anekit_request_run(pass->requests[i], diags));
        if (plan->chip)
            AK_TRY(keep_fresh_rows(runner, pass->requests[i], (int64_t)i, count, diags));
    }
    anekit_buffer *y = anekit_request_buffer(pass->requests[pass->request_count - 1], "y", diags);
    AK_TRY(anekit_buffer_read_floats(y, runner->rows, pass->rows * width, diags));
    rescale(runner->rows, runner->rows, count * width, 1 / plan->scales.stream);
    runner->filled += count;
    return ANEKIT_OK;
}

anekit_status ak_runner_head(ak_runner *runner, const float *rows, size_t count, float *logits,
                             anekit_diags *diags)
{
    const ak_llm_pass *pass = &runner->heads[count > runner->heads[0].rows];
    int64_t vocabulary = runner->plan.source->params.config.vocabulary;
    AK_TRY(put_stream(runner, pass, rows, count, diags));
    AK_TRY(anekit_request_run(pass->requests[0], diags));
    for (int64_t first = 0; first < vocabulary; first += runner->plan.head_slice) {
        ak_port_name port = ak_llm_logits_port(first / runner->plan.head_slice);
        anekit_buffer *slice = anekit_request_buffer(pass->requests[0], port.text, diags);
        anekit_array to = {
            {ANEKIT_FP32,
             2,
             {(int64_t)pass->rows, AK_MIN(runner->plan.head_slice, vocabulary - first)}},
            logits + first,
            (const int64_t[]){vocabulary * (int64_t)sizeof *logits, sizeof *logits}};
        AK_TRY(anekit_buffer_read(slice, &to, diags));
    }
    return ANEKIT_OK;
}

anekit_status ak_runner_catch_up(ak_runner *runner, ak_runner *from, anekit_diags *diags)
{
    const ak_llm_config *c = &runner->plan.source->params.config;
    while (runner->filled < from->filled) {
        int64_t count = AK_MIN((int64_t)(from->filled - runner->filled), runner->plan.chunk);
        anekit_array rows = {{ANEKIT_FP32, 3, {c->kv_heads, count, c->head_width}},
                             runner->scratch};
        for (int64_t i = 0; i < 2 * c->layers; i++) {
            AK_TRY(access_cache(from->caches[i], runner->filled, &rows, false, diags));
            if (i % 2)
                rescale(rows.data, rows.data, anekit_type_count(&rows.type),
                        runner->plan.scales.values[i / 2] / from->plan.scales.values[i / 2]);
            AK_TRY(access_cache(runner->caches[i], runner->filled, &rows, true, diags));
        }
        runner->filled += (size_t)count;
    }
    return ANEKIT_OK;
}
