#include "backend/cpu/dense/packing.h"

#include "backend/cpu/dense/weight_memory.h"
#include "base/common.h"
#include "base/fp16.h"
#include "base/pages.h"

#include <stdlib.h>

/* Kernels read a full panel's width even of a narrower one. */
#define SLACK_BYTES 256
/* Inputs moved at a time, so that both sides of the transposition stay in L1. */
#define FILL_DEPTH 64
/* Bytes that one task packs: enough to repay the system call that drops their pages. */
#define FILL_TASK_BYTES ((int64_t)1 << 19)

const ak_dense_kernels *ak_dense_kernels_for(ak_isa isa)
{
    static const ak_dense_kernels *const tables[AK_ISA_COUNT] = AK_ISA_TABLES(ak_dense);
    return tables[isa];
}

ak_format ak_format_of(anekit_dtype dtype)
{
    switch (dtype) {
    case ANEKIT_FP16:
        return AK_FORMAT_FP16;
    case ANEKIT_BF16:
        return AK_FORMAT_BF16;
    case ANEKIT_INT8:
    case ANEKIT_UINT8:
        return AK_FORMAT_INT8;
    case ANEKIT_INT4:
    case ANEKIT_UINT4:
        return AK_FORMAT_INT4;
    default:
        return AK_FORMAT_FP32;
    }
}

static inline int integer_at(const uint8_t *data, anekit_dtype dtype, int64_t index)
{
    if (dtype == ANEKIT_INT8 || dtype == ANEKIT_UINT8)
        return dtype == ANEKIT_INT8 ? (data[index] ^ 128) - 128 : data[index];
    int nibble = data[index >> 1] >> (index & 1) * 4 & 15;
    return dtype == ANEKIT_INT4 ? (nibble ^ 8) - 8 : nibble;
}

float ak_weight_at(const void *data, anekit_dtype dtype, int64_t index)
{
    if (ak_format_of(dtype) >= AK_FORMAT_INT8)
        return (float)integer_at(data, dtype, index);
    float value;
    uint16_t half;
    if (dtype == ANEKIT_FP32) {
        memcpy(&value, (const char *)data + index * sizeof value, sizeof value);
        return value;
    }
    memcpy(&half, (const char *)data + index * sizeof half, sizeof half);
    return dtype == ANEKIT_FP16 ? ak_fp16_to_float(half) : ak_bf16_to_float(half);
}

/* Unsigned weights are stored less this, and so are their offsets. */
static int midpoint(anekit_dtype dtype)
{
    return dtype == ANEKIT_UINT8 ? 128 : dtype == ANEKIT_UINT4 ? 8 : 0;
}

void *ak_dense_allocate(size_t bytes)
{
    void *memory = NULL;
    bool huge = bytes >= AK_HUGE_PAGE_BYTES;
    if (posix_memalign(&memory, huge ? AK_HUGE_PAGE_BYTES : 64, AK_MAX(bytes, 1)) != 0)
        return NULL;
    ak_prefer_huge_pages(memory, bytes);
    return memory;
}

static int64_t output_blocks(const ak_weights *weights, int64_t outputs)
{
    int64_t block = weights->quantization.block_outputs;
    return block ? ak_ceil_div(outputs, block) : 1;
}

static bool needs_offsets(const ak_weights *weights, int64_t count)
{
    const float *offset = weights->quantization.offset;
    for (int64_t i = 0; offset && i < count; i++) {
        if (offset[i] != (float)midpoint(weights->dtype))
            return true;
    }
    return !offset && midpoint(weights->dtype) != 0;
}

static size_t values_bytes(const ak_packed *packed)
{
    int64_t panels = packed->groups * packed->group_panels;
    return ak_align_up(panels * packed->panels.panel_bytes + SLACK_BYTES, 64);
}

static size_t scales_bytes(const ak_packed *packed)
{
    if (packed->panels.format < AK_FORMAT_INT8)
        return 0;
    int64_t rows = packed->groups * packed->group_panels * packed->panels.blocks;
    return ak_align_up(rows * packed->panels.width * sizeof(float) + SLACK_BYTES, 64);
}

ak_packed ak_packed_layout(const ak_dense_kernels *kernels, const ak_weights *weights,
                           int64_t groups)
{
    ak_packed packed = {.kernels = kernels,
                        .outputs = weights->outputs,
                        .inputs = weights->inputs,
                        .groups = groups};
    ak_panels *panels = &packed.panels;
    panels->format = ak_format_of(weights->dtype);
    bool scaled = panels->format >= AK_FORMAT_INT8;
    int64_t block = scaled ? weights->quantization.block_inputs : 0;
    panels->block_depth = block ? block : AK_MAX(weights->inputs, 1);
    panels->blocks = ak_ceil_div(weights->inputs, panels->block_depth);
    /* The two halves of a byte must share a scale. */
    if (panels->format == AK_FORMAT_INT4 && panels->blocks > 1 && panels->block_depth % 2)
        panels->format = AK_FORMAT_INT8;
    panels->width =
        AK_MIN(kernels->panel_width, ak_round_up(AK_MAX(weights->outputs, 1), kernels->lanes));
    panels->step_bytes = panels->width * ak_format_bytes(panels->format);
    int64_t steps = ak_ceil_div(weights->inputs, panels->format == AK_FORMAT_INT4 ? 2 : 1);
    panels->panel_bytes = steps * panels->step_bytes;
    /* Panels are read side by side, and whole pages apart they would share their cache sets. */
    if (panels->panel_bytes % 4096 == 0)
        panels->panel_bytes += 64;
    packed.group_panels = ak_ceil_div(weights->outputs, panels->width);
    packed.has_offset =
        scaled &&
        needs_offsets(weights, output_blocks(weights, groups * weights->outputs) * panels->blocks);
    packed.bytes = values_bytes(&packed) + scales_bytes(&packed) * (packed.has_offset ? 2 : 1);
    return packed;
}

void ak_packed_place(ak_packed *packed, const void *memory)
{
    ak_panels *panels = &packed->panels;
    panels->data = memory;
    const char *scales = panels->data + values_bytes(packed);
    panels->scale = scales_bytes(packed) ? (const float *)scales : NULL;
    panels->offset = packed->has_offset ? (const float *)(scales + scales_bytes(packed)) : NULL;
}

/* The kernels multiply the unused columns too, and stray subnormals there would slow them. */
static void clear_padding(const ak_packed *packed, char *data)
{
    const int64_t panel_bytes = packed->panels.panel_bytes;
    bool ragged = packed->outputs % packed->panels.width != 0;
    for (int64_t group = 1; ragged && group <= packed->groups; group++)
        memset(data + (group * packed->group_panels - 1) * panel_bytes, 0, panel_bytes);
    size_t used = packed->groups * packed->group_panels * panel_bytes;
    memset(data + used, 0, packed->bytes - used);
}

/* `count` weights of one output, from depth `first`; column is its place at depth 0. */
static void fill_column(const ak_panels *panels, char *column, const ak_weights *weights,
                        int64_t origin, const int64_t *offsets, int64_t first, int64_t count)
{
    const char *data = weights->data;
    const anekit_dtype dtype = weights->dtype;
    const int64_t step = panels->step_bytes;
    if (panels->format == AK_FORMAT_FP32) {
        for (int64_t i = 0; i < count; i++)
            memcpy(column + (first + i) * step, data + (origin + offsets[i]) * 4, 4);
    } else if (panels->format <= AK_FORMAT_BF16) {
        for (int64_t i = 0; i < count; i++)
            memcpy(column + (first + i) * step, data + (origin + offsets[i]) * 2, 2);
    } else {
        const bool halves = panels->format == AK_FORMAT_INT4;
        for (int64_t i = 0, k = first; i < count; i++, k++) {
            int signed_value = integer_at(weights->data, dtype, origin + offsets[i]);
            unsigned value = (unsigned)(signed_value - midpoint(dtype));
            uint8_t *byte = (uint8_t *)column + (halves ? k / 2 : k) * step;
            *byte = (uint8_t)(halves && k % 2 ? (*byte & 15U) | value << 4 : value);
        }
    }
}

static void fill_scales(const ak_packed *packed, const ak_weights *weights, int64_t panel,
                        int64_t first_output, int64_t columns)
{
    const ak_panels *panels = &packed->panels;
    const ak_quantization *q = &weights->quantization;
    for (int64_t j = 0; j < columns; j++) {
        int64_t row = q->block_outputs ? (first_output + j) / q->block_outputs : 0;
        for (int64_t block = 0; block < panels->blocks; block++) {
            int64_t from = row * panels->blocks + block;
            int64_t to = (panel * panels->blocks + block) * panels->width + j;
            ((float *)panels->scale)[to] = q->scale[from];
            if (panels->offset)
                ((float *)panels->offset)[to] =
                    (q->offset ? q->offset[from] : 0) - (float)midpoint(weights->dtype);
        }
    }
}

typedef struct fill_job {
    const ak_packed *packed;
    const ak_weights *weights;
    const ak_weight_order *order;
    int64_t task_panels;
} fill_job;

/* Transposes a square of 1- or 2-byte elements whose rows are little-endian words, by swapping ever
 * smaller corners. `flip` is applied to each word. */
static inline void transpose_words(int count, const char *from, int64_t from_bytes, char *to,
                                   int64_t to_bytes, uint64_t flip)
{
    uint64_t words[8], mask = UINT32_MAX;
#pragma GCC unroll 8
    for (int i = 0; i < count; i++)
        memcpy(&words[i], from + i * from_bytes, sizeof *words);
#pragma GCC unroll 3
    for (int round = 0; round < 3; round++) {
        const int apart = count >> (round + 1), bits = 32 >> round;
#pragma GCC unroll 8
        for (int i = 0; i < count; i++) {
            if (!apart || i & apart)
                continue;
            uint64_t change = (words[i] >> bits ^ words[i + apart]) & mask;
            words[i] ^= change << bits;
            words[i + apart] ^= change;
        }
        mask ^= mask << bits / 2;
    }
#pragma GCC unroll 8
    for (int i = 0; i < count; i++)
        memcpy(to + i * to_bytes, &(uint64_t){words[i] ^ flip}, sizeof *words);
}

/* Weights whose outputs or inputs are neighbours move in runs or squares. Gives the depth done. */
static int64_t fill_quickly(const fill_job *job, char *data, int64_t origin, int64_t columns)
{
    const ak_weights *weights = job->weights;
    const ak_packed *packed = job->packed;
    const ak_format format = ak_format_of(weights->dtype);
    if (format == AK_FORMAT_INT4 || job->order->input_offsets)
        return 0;
    const int64_t size = ak_format_bytes(format), step = packed->panels.step_bytes;
    const char *from = (const char *)weights->data + origin * size;
    if (weights->output_stride == 1 && weights->dtype != ANEKIT_UINT8) {
        for (int64_t k = 0; k < packed->inputs; k++)
            memcpy(data + k * step, from + k * weights->input_stride * size, columns * size);
        return packed->inputs;
    }
    if (weights->input_stride != 1)
        return 0;
    if (format == AK_FORMAT_FP32) {
        for (int64_t k = 0; k < packed->inputs; k += FILL_DEPTH)
            packed->kernels->transpose(format, from + k * size, weights->output_stride,
                                       (float *)(data + k * step), packed->panels.width, columns,
                                       AK_MIN(FILL_DEPTH, packed->inputs - k));
        return packed->inputs;
    }
    const int64_t side = 8 / size, pitch = weights->output_stride * size;
    const int64_t depth = columns % side ? 0 : packed->inputs / side * side;
    const uint64_t flip = UINT64_MAX / 255 * (uint64_t)midpoint(weights->dtype);
    for (int64_t k = 0; k < depth; k += side) {
        for (int64_t j = 0; j < columns; j += side) {
            if (size == 2)
                transpose_words(4, from + j * pitch + k * 2, pitch, data + k * step + j * 2, step,
                                0);
            else
                transpose_words(8, from + j * pitch + k, pitch, data + k * step + j, step, flip);
        }
    }
    return depth;
}

static void fill_panel(const fill_job *job, int64_t panel)
{
    const ak_packed *packed = job->packed;
    const ak_weights *weights = job->weights;
    const ak_weight_order *order = job->order;
    const ak_panels *panels = &packed->panels;
    const int64_t size = ak_format_bytes(panels->format);
    int64_t group = panel / packed->group_panels;
    int64_t output = panel % packed->group_panels * panels->width;
    int64_t columns = AK_MIN(panels->width, packed->outputs - output);
    int64_t origin = group * order->group_stride + output * weights->output_stride;
    char *data = (char *)panels->data + panel * panels->panel_bytes;
    for (int64_t first = fill_quickly(job, data, origin, columns); first < packed->inputs;
         first += FILL_DEPTH) {
        int64_t count = AK_MIN(FILL_DEPTH, packed->inputs - first);
        int64_t offsets[FILL_DEPTH];
        for (int64_t i = 0; i < count; i++)
            offsets[i] = order->input_offsets ? order->input_offsets[first + i]
                                              : (first + i) * weights->input_stride;
        for (int64_t j = 0; j < columns; j++)
            fill_column(panels, data + j * size, weights, origin + j * weights->output_stride,
                        offsets, first, count);
    }
    if (panels->scale)
        fill_scales(packed, weights, panel, group * packed->outputs + output, columns);
}

static void fill_task(void *context, size_t task, int worker)
{
    (void)worker;
    const fill_job *job = context;
    const ak_packed *packed = job->packed;
    const ak_weights *weights = job->weights;
    const int64_t first = (int64_t)task * job->task_panels;
    const int64_t end = AK_MIN(first + job->task_panels, packed->groups * packed->group_panels);
    for (int64_t panel = first; panel < end; panel++)
        fill_panel(job, panel);
    /* Where each output's weights follow the last one's, these are not needed again. */
    if (packed->groups > 1 || weights->output_stride != packed->inputs)
        return;
    const int64_t row_bits = packed->inputs * (int64_t)anekit_dtype_bits(weights->dtype);
    const int64_t begin_bytes = first * packed->panels.width * row_bits / 8;
    const int64_t end_bytes = AK_MIN(end * packed->panels.width, packed->outputs) * row_bits / 8;
    ak_storage_drop_pages(weights->storage, (const char *)weights->data + begin_bytes,
                          end_bytes - begin_bytes);
}

void ak_packed_fill(ak_packed *packed, void *memory, const ak_weights *weights,
                    const ak_weight_order *order)
{
    ak_packed_place(packed, memory);
    clear_padding(packed, memory);
    fill_job job = {packed, weights, order,
                    ak_ceil_div(FILL_TASK_BYTES, AK_MAX(packed->panels.panel_bytes, 1))};
    ak_pool_for(weights->pool, ak_ceil_div(packed->groups * packed->group_panels, job.task_panels),
                fill_task, &job);
}

ak_packed *ak_packed_create(ak_isa isa, const ak_weights *weights)
{
    ak_packed *packed = malloc(sizeof *packed);
    if (!packed)
        return NULL;
    *packed = ak_packed_layout(ak_dense_kernels_for(isa), weights, 1);
    packed->memory = ak_weight_memory_alloc(packed->bytes);
    if (!packed->memory) {
        free(packed);
        return NULL;
    }
    ak_packed_fill(packed, packed->memory, weights, &(ak_weight_order){0});
    return packed;
}

void ak_packed_destroy(ak_packed *packed)
{
    if (packed)
        ak_weight_memory_free(packed->memory);
    free(packed);
}

size_t ak_packed_bytes(const ak_packed *packed)
{
    return packed->bytes;
}

void ak_packed_read(const ak_packed *packed, int64_t output, float *values)
{
    static const anekit_dtype dtypes[] = {ANEKIT_FP32, ANEKIT_FP16, ANEKIT_BF16, ANEKIT_INT8,
                                          ANEKIT_INT4};
    const ak_panels *panels = &packed->panels;
    int64_t panel = output / panels->width;
    int64_t column = output % panels->width;
    const char *data = panels->data + panel * panels->panel_bytes;
    for (int64_t k = 0; k < packed->inputs; k++) {
        int64_t index = panels->format == AK_FORMAT_INT4
                            ? (k / 2 * panels->width + column) * 2 + k % 2
                            : k * panels->width + column;
        values[k] = ak_weight_at(data, dtypes[panels->format], index);
        if (!panels->scale)
            continue;
        int64_t at = (panel * panels->blocks + k / panels->block_depth) * panels->width + column;
        values[k] = (values[k] - (panels->offset ? panels->offset[at] : 0)) * panels->scale[at];
    }
}
