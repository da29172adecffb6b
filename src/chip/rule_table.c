/* The rows of the rule table. The manual lists the sources that the evidence names. */
#include "chip/rules.h"

#define ALL_BUT(generation) (AK_ON_ALL & ~AK_ON_##generation)

/* clang-format off */
static const ak_rule rules[AK_RULE_END] = {
    [AK_RULE_OP_UNSUPPORTED] = {
        "op-unsupported", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "the chip has no such op (see the table of ops)",
        "decompose it into ops that the chip has, or run it on the CPU",
        "on M1, M2 and M5 through e5rt, and predicted for M3 and M4 (ane-guide appendix A; "
        "ANEForge)"},
    [AK_RULE_EXPLICIT_PARAMS] = {
        "explicit-params", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_INFERRED, AK_KEPT_BY_CHECKER,
        "an optional parameter is omitted: `interleave` of `concat`, `mode` of `gelu`, or "
        "`epsilon` of `rsqrt`, `log` or `inverse`",
        "write the parameter out",
        "from failures without it (Orion, ane-train, rustane) and runs with it (ANEForge, "
        "maderix/ANE, Espresso); nobody isolated the cause"},
    [AK_RULE_NAMED_PARAMS] = {
        "named-params", AK_EFFECT_COMPILE, AK_ON_ALL, 0, ALL_BUT(M3),
        AK_VIA_DIRECT, AK_DISPUTED, AK_KEPT_BY_CHECKER,
        "a transpose flag of `matmul` or the axis of `concat` is an inline literal",
        "pass a named `const`",
        "it failed in Orion, but ANEForge writes the flags of `matmul` inline on e5rt"},
    [AK_RULE_DEAD_OUTPUT] = {
        "dead-output", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_READER,
        "a returned name has no definition",
        "define the value, or return another",
        "by Orion"},
    [AK_RULE_EMPTY_PROGRAM] = {
        "empty-program", AK_EFFECT_COMPILE, AK_ON_M5, ALL_BUT(M5), 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "an output is an input, with no op between or only ops that the compiler strips",
        "multiply it by 1",
        "on M5 through e5rt (ANEForge#116)"},
    [AK_RULE_STATIC_SHAPE] = {
        "static-shape", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "a dimension is unknown or 0",
        "compile one program per size, padding to a few sizes",
        "by ane-guide, chapters 4 and 19"},
    [AK_RULE_RANK_LIMIT] = {
        "rank-limit", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "a tensor's rank is above 5",
        "merge axes, or drop those of length 1",
        "by ane-guide, chapter 4, and in coremltools#1723"},
    [AK_RULE_EXTENT_LIMIT] = {
        "extent-limit", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "W, H or a dimension of a matmul is above the chip's limit, or C is above 65536",
        "split the tensor along that axis, then concatenate or add the results",
        "on M1, M2 and M5, and predicted for M3 and M4 (ane-guide chapter 17; rustane#13 saw it "
        "on M3)"},
    [AK_RULE_DTYPE] = {
        "dtype", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "int32 or bf16 data, a bool port, arithmetic on uint8, or on M1 a cast to int32",
        "use fp16",
        "by ane-guide, chapters 4 and 17, and ANEForge"},
    [AK_RULE_FP32_IO] = {
        "fp32-io", AK_EFFECT_COMPILE, AK_ON_M1 | AK_ON_M2, 0, 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "an fp32 input or output; through e5rt, on every chip",
        "declare the port as fp16, and convert on the host",
        "on M1 and M2 in memory (maderix/ANE#6), and through e5rt (ANEForge)"},
    [AK_RULE_BLOB_HEADER] = {
        "blob-header", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_READER,
        "a BLOBFILE's offset is not that of a 64-byte record, or the record's size or data offset"
        " is wrong",
        "put the first record at 64 and its data at 128",
        "by Orion"},
    [AK_RULE_CONV_BIAS] = {
        "conv-bias", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_DISPUTED, AK_KEPT_BY_CHECKER,
        "`conv` has a `bias`",
        "`add` a [1, C, 1, 1] constant afterwards",
        "it failed in Orion, perhaps for the bias's shape; ANEForge avoids it too"},
    [AK_RULE_CONV_KERNEL] = {
        "conv-kernel", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "a kernel is wider than the chip's limit, taller than 29 on M1 or than its input, or has "
        "three axes",
        "keep the width at 13 or less: split the kernel, or fold the stride into channels",
        "on M1 and M5, and predicted for M2 to M4 (ane-guide chapters 4 and 17)"},
    [AK_RULE_CONV_GROUPS] = {
        "conv-groups", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_READER,
        "`groups` does not divide the input and the output channels",
        "choose a count that divides both",
        "by ane-guide, chapter 4"},
    [AK_RULE_CONV_WIDE_INPUT] = {
        "conv-wide-input", AK_EFFECT_COMPILE, AK_ON_M4, ALL_BUT(M4), 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "`conv` has 32000 input channels; 16385 compile on M1, and the edge is unknown",
        "split the input channels at 16384 and add, or use `matmul`",
        "on M4 in memory (maderix/ANE, Orion)"},
    [AK_RULE_CONV_DYNAMIC_WEIGHT] = {
        "conv-dynamic-weight", AK_EFFECT_COMPILE, AK_ON_M1, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "`conv` has a run-time weight, with groups or a batch of 2 or more",
        "gather the windows into columns and use `matmul`",
        "on M1 (ane-guide chapter 19; ane-train)"},
    [AK_RULE_MATMUL_RANK] = {
        "matmul-rank", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "an operand of `matmul` or `linear` has rank 5",
        "fold the batch axes into one",
        "by ane-guide, chapter 4"},
    [AK_RULE_PAD_AXES] = {
        "pad-axes", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_PREDICTED, AK_KEPT_BY_CHECKER,
        "`pad` on an axis other than H and W, or on M1 by reflection",
        "concatenate the padding instead",
        "by ane-guide, chapter 17"},
    [AK_RULE_ARG_AXIS] = {
        "arg-axis", AK_EFFECT_COMPILE, AK_ON_M1, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "argmax or argmin over more than 2048 elements",
        "reduce on the host, or in two steps",
        "on M1 (ane-guide chapter 17)"},
    [AK_RULE_GATHER] = {
        "gather", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_DISPUTED, AK_KEPT_BY_CHECKER,
        "a gather with run-time indices, or on M1 nearly any gather",
        "look up on the host, multiply by a one-hot matrix, or use slices",
        "ane-guide, chapter 4, has it in a narrow form; ANEForge cannot reach it, and it failed "
        "in ane-train on M1"},
    [AK_RULE_STATE_OPS] = {
        "state-ops", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "`read_state` or `write_state`",
        "make the state an input and an output, and bind one buffer to both",
        "through e5rt (ane-guide chapter 14)"},
    [AK_RULE_SQUARE_FUSION] = {
        "square-fusion", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "`square` feeds a nonlinearity, and W modulo 128 is above 64",
        "write mul(x, x)",
        "through e5rt (ANEForge)"},
    [AK_RULE_REDUCE_TIMES_ZERO] = {
        "reduce-times-zero", AK_EFFECT_COMPILE, AK_ON_M5, ALL_BUT(M5), 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "a reduction's result is multiplied by a scalar 0",
        "write sub(x, x)",
        "on M5 through e5rt (ANEForge#116)"},
    [AK_RULE_SQRT_FUSION] = {
        "sqrt-fusion", AK_EFFECT_COMPILE, AK_ON_M1 | AK_ON_M4, AK_ON_M2 | AK_ON_M3 | AK_ON_M5, 0,
        AK_VIA_DIRECT, AK_DISPUTED, AK_KEPT_BY_CHECKER,
        "`sqrt` or `rsqrt` follows a reduction, or `sqrt` feeds a broadcast or `real_div`",
        "multiply by pow(x, -0.5), or use pow(x, 0.5)",
        "rustane and ane-train saw failures and wrong values in memory, on M1 and M4; ANEForge "
        "runs both ops"},
    [AK_RULE_SOFTMAX_CHANNEL] = {
        "softmax-channel", AK_EFFECT_COMPILE, AK_ON_ALL, 0, AK_ON_M3 | AK_ON_M4,
        AK_VIA_DIRECT, AK_DISPUTED, AK_KEPT_BY_CHECKER,
        "`softmax` over C, where C is not a power of two",
        "move that axis to the end first",
        "a comment in Espresso forbids it, but maderix/ANE ran 32000 channels on M3 and M4"},
    [AK_RULE_PROGRAM_SIZE] = {
        "program-size", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "about 2 GB of weights in one program",
        "split the program by layers",
        "through e5rt (ANEForge)"},
    [AK_RULE_ROW_STRIDE] = {
        "row-stride", AK_EFFECT_RUN, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_INFERRED, AK_KEPT_BY_RUNTIME,
        "a port's rows are not a multiple of 64 bytes, and the host packs them densely",
        "honour the stride that the loaded program reports",
        "from ane-guide, chapter 23, and the smallest widths that work in Orion, rustane and "
        "Espresso"},
    [AK_RULE_IO_ORDER] = {
        "io-order", AK_EFFECT_WRONG, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_RUNTIME,
        "ports are bound in declared rather than alphabetical order",
        "bind them by name",
        "in memory (Orion, Espresso)"},
    [AK_RULE_IO_UNIFORM_SIZE] = {
        "io-uniform-size", AK_EFFECT_RUN, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_DISPUTED, AK_KEPT_BY_RUNTIME,
        "the surfaces of the inputs, or of the outputs, differ in size",
        "after status 0x1d, retry with each at the largest size",
        "Orion reports it; the order of binding may explain it"},
    [AK_RULE_PROGRAM_COUNT] = {
        "program-count", AK_EFFECT_COMPILE, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_RUNTIME,
        "about 119 compiles, or 128 loaded programs, in one process",
        "stay under 100, and share programs between layers",
        "by maderix/ANE, Orion, Espresso and ane-guide, chapter 14"},
    [AK_RULE_WEIGHTS_BAKED] = {
        "weights-baked", AK_EFFECT_WRONG, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_RUNTIME,
        "a weight file is changed and the program reloaded",
        "make weights that change inputs",
        "on M3, M4 and M5 (ANE-Training, maderix/ANE#23)"},
    [AK_RULE_SDPA_MASK] = {
        "sdpa-mask", AK_EFFECT_WRONG, AK_ON_M4, ALL_BUT(M4), 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "`scaled_dot_product_attention` has a mask, which is ignored",
        "write matmul, add the mask, softmax, matmul",
        "on M4 in memory (maderix/ANE, Orion)"},
    [AK_RULE_SDPA_LONG] = {
        "sdpa-long", AK_EFFECT_WRONG, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_NOBODY,
        "ANEForge's hand-built attention layer, with both lengths 512 or more, or one above 2048",
        "write matmul, add the mask, softmax, matmul",
        "by ANEForge, outside MIL"},
    [AK_RULE_MAC_SATURATION] = {
        "mac-saturation", AK_EFFECT_WRONG, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "a running sum in a matmul or a convolution reaches 32768 in magnitude, and becomes "
        "infinite",
        "scale an operand down by a power of two, and undo that later",
        "on M1, M2, M4 and M5, and assumed for M3 (ane-guide chapter 3; ANEForge#115)"},
    [AK_RULE_MAC_UNDERFLOW] = {
        "mac-underflow", AK_EFFECT_WRONG, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_INFERRED, AK_KEPT_BY_CHECKER,
        "products are rounded to 2^-16, and that noise is above 0.1% of the output's RMS",
        "scale an operand up by a power of two, and undo that later",
        "from the error norms that ANEForge published for M1, M4 and M5; assumed for M2 and M3"},
    [AK_RULE_SLICE_WIDTH_SATURATION] = {
        "slice-width-saturation", AK_EFFECT_WRONG, AK_ON_M1 | AK_ON_M2 | AK_ON_M3, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "a slice or crop starts above 0 on the last axis, and a magnitude above 4094 becomes "
        "infinite",
        "slice along C or H instead, or pass separate inputs",
        "on M1 and M2, assumed for M3, and absent on M4 and M5 (ane-guide chapter 3; "
        "ANEForge#145, #195)"},
    [AK_RULE_WIDTH_GATHER] = {
        "width-gather", AK_EFFECT_WRONG, AK_ON_M1 | AK_ON_M2, 0, 0,
        AK_VIA_ANY, AK_DISPUTED, AK_KEPT_BY_CHECKER,
        "slices at offsets on the last axis are joined by `concat`, which picks wrong elements",
        "transpose first, so that another axis is sliced",
        "only ANEForge reports it"},
    [AK_RULE_TRANSPOSE_MATMUL_INF] = {
        "transpose-matmul-inf", AK_EFFECT_WRONG, AK_ON_M5, 0, 0,
        AK_VIA_ANY, AK_DISPUTED, AK_KEPT_BY_CHECKER,
        "`transpose` feeds `matmul`, with values in the thousands",
        "none is known; smaller values avoid the reported cases",
        "two fuzz cases on M5, both unexplained (ANEForge#115)"},
    [AK_RULE_ROUND_SCALE_DROPPED] = {
        "round-scale-dropped", AK_EFFECT_WRONG, AK_ON_M5, ALL_BUT(M5), 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "`floor`, `ceil` or `round`, then `mul` by a one-element constant, which is dropped",
        "give the constant the full shape",
        "on M5 with macOS 26.5 (ANEForge#112)"},
    [AK_RULE_ROUND_LARGE] = {
        "round-large", AK_EFFECT_WRONG, AK_ON_M5, ALL_BUT(M5), 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "`round` of a magnitude of 1024 or more is off by one",
        "`select` x itself there, since it is whole already",
        "on M5 (ANEForge#116)"},
    [AK_RULE_SOFTPLUS_COLLAPSE] = {
        "softplus-collapse", AK_EFFECT_WRONG, AK_ON_M5, ALL_BUT(M5), 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "`softplus` of more than about 10.4 gives 0",
        "write softplus(minimum(x, 10)) + relu(x - 10)",
        "on M5 (ANEForge#113), and on M1 at infinity (ane-guide chapter 3)"},
    [AK_RULE_EXP_OVERFLOW] = {
        "exp-overflow", AK_EFFECT_WRONG, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "`exp` of 11.094 or more is infinite",
        "subtract the maximum first, or use `softmax`",
        "on M1 (ane-guide chapter 3); it is the limit of fp16"},
    [AK_RULE_SQUARE_OVERFLOW] = {
        "square-overflow", AK_EFFECT_WRONG, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "a magnitude of 256 or more is squared, or a sum of squares passes 65504, as in a norm",
        "scale down by a power of two before squaring",
        "on M1 (ane-guide chapter 3); it is the limit of fp16"},
    [AK_RULE_NAN_LOST] = {
        "nan-lost", AK_EFFECT_WRONG, AK_ON_M1, ALL_BUT(M1), 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "the program relies on NaN, or on log(0) being minus infinity",
        "test for infinity on the host, and keep the argument of `log` above 0",
        "on M1 (ane-guide chapter 3)"},
    [AK_RULE_TRIG_ACCURACY] = {
        "trig-accuracy", AK_EFFECT_WRONG, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "`sin`, `cos` and `atan` are off by 0.04 to 0.12 near the seams of their range reduction",
        "compute a table on the host, and pass it in",
        "on M1 (ane-guide chapter 3)"},
    [AK_RULE_DISPATCH_BOUND] = {
        "dispatch-bound", AK_EFFECT_SLOW, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "the program's work takes less time than a dispatch",
        "fuse it with its neighbours, or batch more inputs",
        "by ane-guide, chapter 9"},
    [AK_RULE_WORKING_SET] = {
        "working-set", AK_EFFECT_SLOW, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "an activation is larger than the chip's own memory",
        "work on it in tiles",
        "by ane-guide, chapter 9"},
    [AK_RULE_NARROW_WIDTH] = {
        "narrow-width", AK_EFFECT_SLOW, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_PREDICTED, AK_KEPT_BY_CHECKER,
        "a convolution runs at a width of 1, which is padded",
        "put the sequence or the batch on W",
        "by ane-guide, chapter 17"},
    [AK_RULE_ATTENTION_TILE] = {
        "attention-tile", AK_EFFECT_SLOW, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "a full matrix of attention scores at a length near 1500 is three times as slow",
        "take 512 query rows at a time",
        "through e5rt (ANEForge)"},
    [AK_RULE_COMPILE_BLOWUP] = {
        "compile-blowup", AK_EFFECT_SLOW, AK_ON_M1, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "12 or more branches rejoin, and compiling takes seconds",
        "split the program, as by layers",
        "on M1 (ane-guide chapter 19; ANEForge)"},
    [AK_RULE_COMPILE_BACKOFF] = {
        "compile-backoff", AK_EFFECT_SLOW, AK_ON_ALL, 0, 0,
        AK_VIA_DIRECT, AK_MEASURED, AK_KEPT_BY_RUNTIME,
        "compiles fail less than 15 s apart, which stalls the compiler for the whole machine",
        "check first, and wait after a failure",
        "through e5rt (ane-guide chapter 19)"},
    [AK_RULE_MASK_INFINITE] = {
        "mask-infinite", AK_EFFECT_WRONG, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "an infinite constant reaches `softmax`",
        "use a finite fill, such as -10000",
        "on M4 through Core ML (cactus#734); assumed for the others"},
    [AK_RULE_LOGSUMEXP_OVERFLOW] = {
        "logsumexp-overflow", AK_EFFECT_WRONG, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "`reduce_log_sum_exp` does not subtract the maximum, so its sum passes 65504 and the "
        "result is 0",
        "subtract the maximum first, and add it back",
        "on M4 through Core ML (coremltools#2690); assumed for the others"},
    [AK_RULE_LOG_OF_SOFTMAX] = {
        "log-of-softmax", AK_EFFECT_WRONG, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "`log` of a probability that underflowed gives -45440",
        "write x - max - log(sum(exp(x - max)))",
        "through Core ML (coremltools#2728)"},
    [AK_RULE_FP16_OVERFLOW] = {
        "fp16-overflow", AK_EFFECT_WRONG, AK_ON_ALL, 0, 0,
        AK_VIA_ANY, AK_MEASURED, AK_KEPT_BY_CHECKER,
        "the samples take a result beyond 65504, or a bounded sum of `exp` can get there",
        "scale the values down by a power of two before this op",
        "on M1 (ane-guide chapter 3); it is the limit of fp16"},
};
/* clang-format on */

const ak_rule *ak_rule_get(ak_rule_id rule)
{
    return &rules[rule];
}
