/* Moving values between the host's dense arrays and a device's rows, which may be padded. */
#include "train/engine/private.h"

#include <math.h>

#define WIDENED_AT_ONCE 1024

typedef struct transfer {
    const ak_engine_kernels *kernels;
    /* Handles `count` elements of one row, which are from `index` on in the host's array. */
    void (*run)(struct transfer *job, void *stored, size_t index, size_t count, int worker);
    anekit_dtype host_dtype;
    void *host;
    float factor;
    bool adds;
    const float *centre; /* taken from each `width` elements of an upload; or NULL */
    size_t width;
    anekit_array view;
    size_t count;
    float peaks[AK_POOL_MAX_THREADS];
} transfer;

static char *element_at(const anekit_array *view, size_t index)
{
    char *at = view->data;
    for (int axis = view->type.rank - 1; axis >= 0; axis--) {
        size_t extent = (size_t)view->type.dims[axis];
        at += (int64_t)(index % extent) * view->strides_bytes[axis];
        index /= extent;
    }
    return at;
}

static void transfer_task(void *context, size_t task, int worker)
{
    transfer *job = context;
    const anekit_type *type = &job->view.type;
    size_t row = type->rank > 0 ? (size_t)type->dims[type->rank - 1] : 1;
    size_t end = AK_MIN(job->count, (task + 1) * AK_TASK_ELEMENTS);
    for (size_t index = task * AK_TASK_ELEMENTS, count; index < end; index += count) {
        count = AK_MIN(end - index, row - index % row);
        job->run(job, element_at(&job->view, index), index, count, worker);
    }
}

static anekit_status run_transfer(ak_engine *engine, anekit_buffer *buffer, transfer *job,
                                  anekit_diags *diags)
{
    AK_TRY(anekit_buffer_map(buffer, &job->view, diags));
    job->kernels = engine->kernels;
    job->count = anekit_type_count(&job->view.type);
    ak_pool_for(engine->pool, (job->count + AK_TASK_ELEMENTS - 1) / AK_TASK_ELEMENTS, transfer_task,
                job);
    anekit_buffer_unmap(buffer);
    engine->counts.host_bytes += engine->chip ? anekit_type_bytes(&job->view.type) : 0;
    return ANEKIT_OK;
}

static void upload_run(transfer *job, void *stored, size_t index, size_t count, int worker)
{
    (void)worker;
    anekit_dtype dtype = job->view.type.dtype;
    if (job->host_dtype == ANEKIT_FP32 && !job->centre) {
        job->kernels->narrow(dtype, stored, (const float *)job->host + index, count, job->factor);
        return;
    }
    float widened[WIDENED_AT_ONCE];
    for (size_t done = 0, step; done < count; done += step) {
        size_t at = index + done;
        step = AK_MIN(count - done, WIDENED_AT_ONCE);
        if (job->centre)
            step = AK_MIN(step, job->width - at % job->width);
        const char *from = (const char *)job->host + at * anekit_dtype_bits(job->host_dtype) / 8;
        job->kernels->widen(widened, job->host_dtype, from, step, 1, false);
        if (job->centre)
            job->kernels->widen(widened, ANEKIT_FP32, job->centre + at % job->width, step, -1,
                                true);
        job->kernels->narrow(dtype, (char *)stored + done * anekit_dtype_bits(dtype) / 8, widened,
                             step, job->factor);
    }
}

anekit_status ak_upload(ak_engine *engine, anekit_buffer *buffer, anekit_dtype dtype,
                        const void *from, float factor, anekit_diags *diags)
{
    transfer job = {NULL, upload_run, dtype, (void *)from, factor};
    return run_transfer(engine, buffer, &job, diags);
}

anekit_status ak_upload_centred(ak_engine *engine, anekit_buffer *buffer, anekit_dtype dtype,
                                const void *from, anekit_diags *diags)
{
    transfer job = {NULL, upload_run, dtype, (void *)from, 1, false, engine->centre, engine->width};
    return run_transfer(engine, buffer, &job, diags);
}

static void download_run(transfer *job, void *stored, size_t index, size_t count, int worker)
{
    (void)worker;
    job->kernels->widen((float *)job->host + index, job->view.type.dtype, stored, count,
                        job->factor, job->adds);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the tasks write to it
anekit_status ak_download(ak_engine *engine, anekit_buffer *buffer, float *to, float factor,
                          bool adds, anekit_diags *diags)
{
    transfer job = {NULL, download_run, ANEKIT_FP32, to, factor, adds};
    return run_transfer(engine, buffer, &job, diags);
}

static void peak_run(transfer *job, void *stored, size_t index, size_t count, int worker)
{
    (void)index;
    float peak = job->kernels->peak(job->view.type.dtype, stored, count);
    if (peak > job->peaks[worker])
        job->peaks[worker] = peak;
}

anekit_status ak_buffer_peak(ak_engine *engine, anekit_buffer *buffer, float *peak,
                             anekit_diags *diags)
{
    transfer job = {NULL, peak_run};
    AK_TRY(run_transfer(engine, buffer, &job, diags));
    *peak = 0;
    for (int i = 0; i < ak_pool_threads(engine->pool); i++)
        *peak = fmaxf(*peak, job.peaks[i]);
    return ANEKIT_OK;
}
