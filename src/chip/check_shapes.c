/* Rules about ranks, extents and windows. */
#include "chip/checker.h"

#include <inttypes.h>
#include <strings.h>

#define REFUSED_CONV_INPUTS 32000
#define ACCEPTED_CONV_INPUTS 16385

static bool flag_dynamic(ak_checker *checker, const ak_value *value)
{
    const anekit_type *type = &value->tensor.type;
    bool is_unknown = !ak_type_is_static(type);
    if (value->tensor.kind == AK_KIND_LIST || (!is_unknown && anekit_type_count(type) > 0))
        return false;
    ak_finding *finding =
        ak_flag(checker, value, "'%s' has the shape %s, and the engine needs %s",
                ak_value_label(value), ak_shape_text(type).text,
                is_unknown ? "fixed sizes" : "at least one element along each axis");
    if (!is_unknown) {
        finding->topic = "empty";
        finding->fix = "leave the empty tensor out";
    } else if (!checker->op) {
        finding->fix = "anekit fixes flexible shapes when it compiles, one program per shape: give "
                       "the shape to check that program";
    }
    return true;
}

static bool flag_rank(ak_checker *checker, const ak_value *value)
{
    if (value->tensor.type.rank <= AK_CHIP_MAX_RANK)
        return false;
    ak_flag(checker, value, "'%s' has rank %d, and the limit is %d", ak_value_label(value),
            value->tensor.type.rank, AK_CHIP_MAX_RANK);
    return true;
}

/* A 1-D convolution reads [N, C, W]; any other tensor has W last and H before it. */
static bool has_channels_before_width(const ak_checker *checker, const ak_value *value)
{
    const char *windows = "conv conv_transpose max_pool avg_pool l2_pool batch_norm instance_norm";
    return value->tensor.type.rank == 3 &&
           ak_op_among(checker->op ? checker->op : checker->reader[value->id], windows);
}

static bool flag_extent(ak_checker *checker, const ak_value *value)
{
    const anekit_type *type = &value->tensor.type;
    bool lacks_height = has_channels_before_width(checker, value);
    /* No source gives a limit for N. */
    for (int axis = type->rank - 1; axis >= (type->rank >= 4 || lacks_height); axis--) {
        int from_end = type->rank - 1 - axis;
        bool is_spatial = from_end == 0 || (from_end == 1 && !lacks_height);
        int64_t limit = is_spatial ? checker->family->max_extent : AK_CHIP_MAX_CHANNELS;
        if (type->dims[axis] <= limit)
            continue;
        ak_flag(checker, value, "'%s' has %s = %" PRId64 ", and the limit is %" PRId64,
                ak_value_label(value),
                !is_spatial ? "C"
                : from_end  ? "H"
                            : "W",
                type->dims[axis], limit)
            ->topic = ak_phrase(checker, "%" PRId64, limit);
        return true;
    }
    return false;
}

static void check_static(ak_checker *checker, const ak_op *op)
{
    ak_any_activation(checker, op, flag_dynamic);
}

static void check_rank(ak_checker *checker, const ak_op *op)
{
    ak_any_activation(checker, op, flag_rank);
}

static void check_extent(ak_checker *checker, const ak_op *op)
{
    ak_any_activation(checker, op, flag_extent);
}

/* An output's fault is that of the op that makes it, so these look at inputs only. */
static void check_static_port(ak_checker *checker, const ak_value *port)
{
    if (!checker->is_output)
        flag_dynamic(checker, port);
}

static void check_rank_port(ak_checker *checker, const ak_value *port)
{
    if (!checker->is_output)
        flag_rank(checker, port);
}

static void check_extent_port(ak_checker *checker, const ak_value *port)
{
    if (!checker->is_output)
        flag_extent(checker, port);
}

static void check_kernel_width(ak_checker *checker, const ak_value *weight, int64_t width)
{
    const ak_family *m = ak_families;
    ak_finding *finding = ak_flag(
        checker, weight,
        "the kernel is %" PRId64 " wide, and the limit is %" PRId64 " on M1, %" PRId64
        " on M2 and M3, %" PRId64 " or %" PRId64 " on M4, and %" PRId64 " on M5",
        width, m[AK_M1].max_kernel_width, m[AK_M2].max_kernel_width, m[AK_M4].max_kernel_width,
        m[AK_M4].doubtful_kernel_width, m[AK_M5].max_kernel_width);
    finding->topic = "width";
    if (width <= checker->family->doubtful_kernel_width)
        ak_doubt(finding, ANEKIT_FINDING_WARNING);
}

static void check_kernel(ak_checker *checker, const ak_op *op)
{
    const ak_value *weight = ak_op_arg(op, "weight");
    const anekit_type *type = &weight->tensor.type, *x = &ak_operand(op, 0)->tensor.type;
    int64_t width = type->dims[type->rank - 1], height = type->rank == 4 ? type->dims[2] : 1;
    int64_t max_height = checker->family->max_kernel_height;
    ak_finding *finding;
    if (type->rank > 4) {
        finding = ak_flag(checker, weight, "the engine has no three-dimensional convolution");
        finding->topic = "depth";
        finding->fix = "add up one two-dimensional convolution for each step in depth";
    } else if (max_height && height > max_height) {
        finding =
            ak_flag(checker, weight, "the kernel is %" PRId64 " tall, and the limit is %" PRId64,
                    height, max_height);
        finding->topic = "height";
        finding->fix = "split the kernel by rows, and add the results";
    } else if (width > checker->family->max_kernel_width) {
        check_kernel_width(checker, weight, width);
    } else if (ak_op_is(op, "conv") && x->dims[2] > 0 && height > x->dims[2]) {
        finding = ak_flag(checker, weight,
                          "the kernel is %" PRId64 " tall and its input only %" PRId64
                          ", which may fail to compile",
                          height, x->dims[2]);
        finding->topic = "overhang";
        finding->fix = "pad the input with `pad` first";
        finding->evidence = "measured on M1 (ane-guide chapter 17), which does not say whether "
                            "the convolution's own padding counts";
        ak_doubt(finding, ANEKIT_FINDING_WARNING);
    }
}

static void check_wide_input(ak_checker *checker, const ak_op *op)
{
    int64_t channels = ak_op_arg(op, "weight")->tensor.type.dims[1];
    if (channels <= ACCEPTED_CONV_INPUTS)
        return;
    bool is_sure = channels >= REFUSED_CONV_INPUTS;
    ak_finding *finding = ak_flag(
        checker, ak_operand(op, 0), "`conv` sums over %" PRId64 " input channels, and %d failed%s",
        channels, REFUSED_CONV_INPUTS, is_sure ? "" : "; the edge is unknown");
    if (!is_sure)
        ak_doubt(finding, ANEKIT_FINDING_WARNING);
}

static void check_dynamic_weight(ak_checker *checker, const ak_op *op)
{
    const ak_value *weight = ak_op_arg(op, "weight");
    bool is_grouped = ak_op_int(op, "groups") > 1;
    if (!weight->is_constant && (is_grouped || ak_operand(op, 0)->tensor.type.dims[0] > 1))
        ak_flag(checker, weight, "a run-time weight with %s brings down the compiler service",
                is_grouped ? "groups" : "a batch of 2 or more");
}

static void check_matmul_rank(ak_checker *checker, const ak_op *op)
{
    for (int param = 0; param < 2; param++) {
        const ak_value *value = ak_operand(op, param);
        if (value->tensor.type.rank == AK_CHIP_MAX_RANK) {
            ak_flag(checker, value, "'%s' has rank 5, and `%s` takes at most 4",
                    ak_value_label(value), op->def->name);
            return;
        }
    }
}

static void check_pad(ak_checker *checker, const ak_op *op)
{
    const ak_tensor *pad = &ak_op_arg(op, "pad")->tensor;
    size_t count = pad->data ? ak_count(pad) : 0;
    bool pads_anything = !pad->data;
    for (size_t i = 0; i < count; i++) {
        if (ak_get_int(pad, i) == 0)
            continue;
        pads_anything = true;
        /* The pairs belong to the last axes, so the last two pairs are H and W. */
        if (i + 4 < count) {
            ak_flag(checker, NULL, "this pads axis %d, and the engine pads only H and W",
                    ak_operand(op, 0)->tensor.type.rank - (int)((count - i + 1) / 2));
            return;
        }
    }
    const char *mode = ak_op_string(op, "mode");
    if (pads_anything && checker->target.chip->generation == AK_M1 &&
        strcasecmp(mode, "reflect") == 0) {
        ak_finding *finding = ak_flag(checker, NULL, "M1 cannot pad by reflection");
        finding->topic = "reflect";
        finding->fix = "concatenate reversed slices of the edges";
    }
}

static void check_arg_axis(ak_checker *checker, const ak_op *op)
{
    int64_t count = ak_op_reduced_count(op);
    if (count > AK_MAX_ARG_AXIS)
        ak_flag(checker, ak_operand(op, 0),
                "`%s` runs over %" PRId64 " elements, and the limit is %d", op->def->name, count,
                AK_MAX_ARG_AXIS);
}

static void check_softmax_channel(ak_checker *checker, const ak_op *op)
{
    int64_t count = ak_op_reduced_count(op);
    if (ak_operand(op, 0)->tensor.type.rank == 4 && ak_op_reduced_axes(op) == 1U << 1 &&
        count > 0 && (count & (count - 1)) != 0)
        ak_flag(checker, NULL,
                "one source says that `softmax` over %" PRId64
                " channels, not a power of two, fails to compile",
                count);
}

typedef struct weight_total {
    const ak_checker *checker;
    double bytes;
} weight_total;

static anekit_status add_weight(void *context, const ak_op *op)
{
    weight_total *total = context;
    if (op->result_count == 0 || !total->checker->is_live[op->results[0]->id] ||
        (op->def->op_class != AK_CLASS_CONST && op->def->op_class != AK_CLASS_CONSTEXPR))
        return ANEKIT_OK;
    for (size_t param = 0; op->def->params[param].name; param++) {
        if (op->args[param].count > 0 && !ak_operand(op, (int)param)->op)
            total->bytes += (double)ak_bytes(&ak_operand(op, (int)param)->tensor);
    }
    return ANEKIT_OK;
}

static void check_program_size(ak_checker *checker, const ak_func *func)
{
    weight_total total = {checker};
    (void)ak_block_walk(func->body, add_weight, &total);
    if (total.bytes >= AK_CHIP_MAX_WEIGHT_BYTES)
        ak_flag(checker, NULL, "the weights take %.2f GB, and one program holds about 2 GB",
                total.bytes / 1e9);
}

const ak_rule_check ak_shape_checks[] = {
    {AK_RULE_STATIC_SHAPE, .op = check_static, .port = check_static_port},
    {AK_RULE_RANK_LIMIT, .op = check_rank, .port = check_rank_port},
    {AK_RULE_EXTENT_LIMIT, .op = check_extent, .port = check_extent_port},
    {AK_RULE_CONV_KERNEL, "conv conv_transpose", check_kernel},
    {AK_RULE_CONV_WIDE_INPUT, "conv", check_wide_input},
    {AK_RULE_CONV_DYNAMIC_WEIGHT, "conv", check_dynamic_weight},
    {AK_RULE_MATMUL_RANK, "matmul linear", check_matmul_rank},
    {AK_RULE_PAD_AXES, "pad", check_pad},
    {AK_RULE_ARG_AXIS, "reduce_argmax reduce_argmin", check_arg_axis},
    {AK_RULE_SOFTMAX_CHANNEL, "softmax", check_softmax_channel},
    {AK_RULE_PROGRAM_SIZE, .func = check_program_size},
    {0},
};
