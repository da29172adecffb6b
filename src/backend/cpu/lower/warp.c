/* resample, affine and crop_resize. The op's own code finds each sample's pixels; a batch of them
 * is then read from one plane after another, which keeps both sides in the cache. */
#include "ops/warp.h"

#include "backend/cpu/lower/lower.h"

enum {
    BATCH_SAMPLES = 512
};

/* Samples of one image, whose results are neighbours. */
typedef struct batch {
    const ak_cpu *cpu;
    const float *x;
    float *y;
    int64_t channels, plane;
    ak_warp_sample first;
    size_t count;
    struct {
        int64_t pixels[4]; /* -1 where there is none to read */
        float weights[4], padding;
    } samples[BATCH_SAMPLES];
} batch;

static void sample_planes(const void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    const batch *b = context;
    for (int64_t channel = (int64_t)begin; channel < (int64_t)end; channel++) {
        const float *x = b->x + (b->first.image * b->channels + channel) * b->plane;
        float *y = b->y + b->first.to + channel * b->first.step;
        for (size_t i = 0; i < b->count; i++) {
            const int64_t *pixels = b->samples[i].pixels;
            const float *weights = b->samples[i].weights;
            float sum = b->samples[i].padding;
            if ((pixels[0] | pixels[1] | pixels[2] | pixels[3]) >= 0) {
                y[i] = (weights[0] * x[pixels[0]] + weights[1] * x[pixels[1]]) +
                       (weights[2] * x[pixels[2]] + weights[3] * x[pixels[3]]);
                continue;
            }
            for (int corner = 0; corner < 4; corner++)
                sum += pixels[corner] < 0 ? 0 : weights[corner] * x[pixels[corner]];
            y[i] = sum;
        }
    }
}

static void flush(batch *b)
{
    ak_run_ranges(b->cpu, (size_t)b->channels, 16 * b->count, sample_planes, b);
    b->count = 0;
}

static void add_sample(void *context, const ak_warp_sample *sample)
{
    batch *b = context;
    if (b->count == BATCH_SAMPLES || (b->count && (sample->image != b->first.image ||
                                                   sample->to != b->first.to + (int64_t)b->count)))
        flush(b);
    if (b->count == 0)
        b->first = *sample;
    double padding = 0;
    for (int corner = 0; corner < 4; corner++) {
        double weight = sample->weights[corner];
        padding += weight != 0 && sample->pixels[corner] < 0 ? weight * sample->padding_value : 0;
        b->samples[b->count].pixels[corner] = weight == 0 ? -1 : sample->pixels[corner];
        b->samples[b->count].weights[corner] = (float)weight;
    }
    b->samples[b->count++].padding = (float)padding;
}

static anekit_status warp(ak_call *call, const ak_cpu *cpu)
{
    const anekit_type *x = &call->args[0]->type;
    batch b;
    b.cpu = cpu;
    b.x = call->args[0]->data;
    b.y = call->results[0].data;
    b.channels = x->dims[1];
    b.plane = x->dims[2] * x->dims[3];
    b.count = 0;
    AK_TRY(ak_warp_samples(call, add_sample, &b));
    if (b.count)
        flush(&b);
    return ANEKIT_OK;
}

static bool lower_warp(ak_compiler *c, const ak_call *call, int variant)
{
    (void)variant;
    ak_lower_to_floats(c, call, "warp", warp);
    return true;
}

const ak_lowering ak_warp_lowerings[] = {
    {"resample", lower_warp},
    {"affine", lower_warp},
    {"crop_resize", lower_warp},
    {0},
};
