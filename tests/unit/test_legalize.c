/* Each rewrite: it is made, its finding goes away, and the values stay. */
#include "support/legal_trial.h"

/* The recipe, the chip, the rule. */
#define ASSERT_ALL(...) assert_all((const legal_trial[]){__VA_ARGS__, {0}})
#define LACKS "op-unsupported"
#define RANK "rank-limit"
#define EXTENT "extent-limit"
#define RMS_NORM "add x=% y=0.00001; rsqrt x=% epsilon=0.0; mul x=%0 y=%"
#define SEQUENCE "input fp32[3,2,4]; input fp32[2,5]; "

static void assert_all(const legal_trial *trials)
{
    size_t failures = 0;
    for (; trials->label; trials++)
        failures += !stays_equal_when_legalized(recipe_build(trials->label), trials);
    assert_int_equal(failures, 0);
}

static void test_forms(void **state)
{
    (void)state;
    ASSERT_ALL(
        {"input fp16[2,8]; gelu x=%; concat values=% values=%0 axis=0", "m4", "explicit-params"},
        {"input fp16[1,3,9]; conv x=% weight=w[4,3,3] bias=w[4]", "m4", "conv-bias"},
        {"input fp16[2,100]; square x=%; tanh x=%", "m4", "square-fusion"},
        {"input fp16[2,8]; reduce_sum x=% axes=[1] keep_dims=true; mul x=% y=0.0; add x=% y=%0",
         "m5", "reduce-times-zero"},
        {"input fp16[2,8]; mul x=% y=%; reduce_mean x=% axes=[1] keep_dims=true;" RMS_NORM, "m1",
         "sqrt-fusion"},
        {"input fp16[2,8]; exp x=%; sqrt x=%; real_div x=%0 y=%", "m4", "sqrt-fusion"},
        {"input fp16[1,6,2,3]; softmax x=% axis=1", "m1", "softmax-channel"},
        {"input fp16[2,8]; floor x=%; mul x=% y=3.0", "m5", "round-scale-dropped", 9},
        {"input fp16[1]; ceil x=%; mul x=3.0 y=%", "m5", "round-scale-dropped", 9},
        {"input fp16[2,8]; tanh x=%; split x=% axis=1 num_splits=2; concat values=%3 values=%2 "
         "axis=1",
         "m1", "width-gather"},
        {"input fp16[1,2,5,4]; input fp16[5,5]; scaled_dot_product_attention query=%0 key=%0 "
         "value=%0 attn_mask=%1",
         "m4", "sdpa-mask"},
        {"input fp16[1,2,5,4]; input bool[1,5]; scaled_dot_product_attention query=%0 key=%0 "
         "value=%0 attn_mask=%1",
         "m4", "sdpa-mask"},
        {"input fp16[2,3]; input fp16[2,0]; concat values=%0 values=%1 values=%0 axis=1", "m4",
         "static-shape"});
}

static void test_dtypes(void **state)
{
    (void)state;
    ASSERT_ALL({"input fp32[2,8]; linear x=% weight=w[3,8] bias=w[3]; layer_norm x=% axes=[1] "
                "epsilon=0.00001",
                "m1", "dtype"},
               {"input fp32[2,8]; greater x=% y=-0.5; select cond=% a=%0 b=-1.0e30; softmax x=%",
                "m1", "dtype", .rounds = true},
               {"input fp32[2,8]; relu x=%; add x=% y=1.0e-12; real_div x=%1 y=%", "m1", "dtype",
                .rounds = true},
               {"input int32[2,8]; expand_dims x=% axes=[1]; cast x=% dtype='fp32; tanh x=%", "m1",
                "dtype"},
               {"input fp32[64]; real_div x=% y=1.0e6; mul x=1.0e-6 y=%0; add x=%1 y=%", "m1",
                "dtype", 32768, .rounds = true},
               {"input int32[8]; less x=[0,1,2,3,-1,0,1,2] y=%", "m1", "dtype"},
               {"input bool[2,8]; cast x=% dtype='int32; reduce_sum x=% axes=[1]; mul x=% y=3",
                "m1", "dtype"},
               {"input fp16[8]; cast x=% dtype='int32; cast x=% dtype='fp16", "m1", "dtype", 9});
}

static void test_ports(void **state)
{
    (void)state;
    ASSERT_ALL(
        {"input fp16[3,4]", "m5"},
        {"input fp32[3,4]; reshape x=% shape=[12]; reshape x=% shape=[3,4]; return %; return %0",
         "m5"},
        {"input bool[3,4]; input uint8[2]; return %0; return %1", "m5"},
        {"input fp16[3]; input fp16[2]; add x=w[4] y=1.0", "m5"},
        {"input fp16[8]; cast x=% dtype='int32", "m1", .size = 9},
        {"state fp16[2,4]; input fp16[2,4]; read_state input=%0; add x=% y=%1; write_state "
         "input=%0 data=%; read_state input=%0; return %; return %2",
         "m4"},
        {"state fp32[1,20000]; input fp32[1,20000]; write_state input=%0 data=%; tanh x=%", "m1"},
        {"input fp32[2,3,2,3,2,3]; tanh x=%", "m1"}, {"input fp16[200003]; tanh x=%", "m1"});
}

static void test_values(void **state)
{
    (void)state;
    ASSERT_ALL(
        {"input fp16[64]; softplus x=%", "m5", "softplus-collapse", 40, .rounds = true},
        {"input fp16[4,32]; reduce_log_sum_exp x=% axes=[1]", "m4", "logsumexp-overflow", 40,
         .rounds = true},
        {"input fp16[4,32]; softmax x=%; transpose x=% perm=[1,0]; log x=%", "m4", "log-of-softmax",
         30, .rounds = true},
        {"input fp16[64]; sigmoid x=%; log x=%", "m4", "log-of-softmax", 40, .rounds = true},
        {"input fp16[64]; exp x=%; add x=1.0 y=%; log x=%", "m4", "exp-overflow", 40,
         .rounds = true},
        {"input fp16[4,9]; exp x=%; reduce_sum x=% axes=[1]; log x=%", "m4", "exp-overflow", 40,
         .rounds = true},
        {"input fp16[4,9]; exp x=%; reduce_sum x=% axes=[1] keep_dims=true; real_div x=%1 y=%",
         "m4", "exp-overflow", 40, .rounds = true},
        {"input fp16[64]; round x=%", "m5", "round-large", 2048},
        {"input fp16[2,9]; greater x=% y=-0.5; select cond=% a=%0 b=-inf; softmax x=%", "m4",
         "mask-infinite"},
        {"input fp16[2,9]; greater x=% y=-0.5; select cond=% a=%0 b=-inf; softmax x=%; sigmoid "
         "x=%2; add x=%3 y=%",
         "m4", "mask-infinite"},
        {"input fp32[4,16]; minimum x=% y=0.0; softmax x=%", "m4", "mask-infinite", 0x1p20, true,
         true},
        {"input fp16[3,8]; slice_by_size x=% begin=[1,2] size=[2,5]", "m2",
         "slice-width-saturation"},
        {"input fp16[3,8]; split x=% axis=-1 split_sizes=[3,5]", "m2", "slice-width-saturation"},
        {"input fp16[1,1,3,8]; crop x=% crop_height=[1,0] crop_width=[2,1]", "m2",
         "slice-width-saturation"});
}

static void test_scales(void **state)
{
    (void)state;
    ASSERT_ALL({"input fp16[8,64]; linear x=% weight=w[9,64] bias=w[9]", "m4", "mac-saturation",
                49152, true, true},
               {"input fp16[1,16,9]; conv x=% weight=w[4,16,3]", "m4", "mac-underflow", 0x1p-8,
                true, true},
               {"input fp16[8,8]; matmul x=% y=%", "m4", "mac-underflow", 0x1p-5, true, true},
               {"input fp16[2,64]; layer_norm x=% axes=[1] gamma=w[64]", "m4", "square-overflow",
                1024, true, true},
               {"input fp16[2,64]; reduce_l2_norm x=% axes=[1]", "m4", "square-overflow", 1024,
                true, true},
               {"input fp16[2,64]; reduce_sum_square x=% axes=[1]; sqrt x=%", "m4",
                "square-overflow", 1024, true, true},
               {"input fp16[2,64]; square x=%; reduce_mean x=% axes=[1] keep_dims=true;" RMS_NORM,
                "m4", "square-overflow", 1024, true, true},
               {"input fp32[2,64]; pow x=% y=2.0; reduce_sum x=% axes=[1] keep_dims=true; mul "
                "x=0.015625 y=%;" RMS_NORM,
                "m4", "square-overflow", 128, true, true},
               {"input fp16[64]; input fp16[64]; square x=%0; square x=%1; add x=%2 y=%; log x=%",
                "m4", "square-overflow", 1024, true, true});
}

static void test_missing_arithmetic(void **state)
{
    (void)state;
    ASSERT_ALL(
        {"input fp16[64]; silu x=%", "m1", LACKS, 4},
        {"input fp16[64]; exp x=%; rsqrt x=% epsilon=0.5", "m2", LACKS},
        {"input bool[32]; input bool[32]; logical_and x=%0 y=%1; logical_or x=%0 y=%1; logical_xor "
         "x=%2 y=%3; return %2; return %3; return %4",
         "m1", LACKS},
        {"input fp16[256]; sin x=%; cos x=%0; return %1; return %2", "m1", LACKS, 32,
         .rounds = true},
        {"input fp16[64]; tan x=%; asin x=%0; acos x=%0; atanh x=%0; return %1; return %2; return "
         "%3; return %4",
         "m4", LACKS},
        {"input fp16[64]; sinh x=%; cosh x=%0; return %1; return %2", "m4", LACKS, 4},
        {"input fp16[64]; mod x=% y=-3.0", "m4", LACKS, 16},
        {"input fp16[3,2,5]; reduce_prod x=% axes=[0,2]", "m4", LACKS, 2},
        {"input fp16[3,9]; reduce_argmin x=% axis=1", "m2"},
        {"input fp16[3,11]; cumsum x=% axis=1; cumsum x=% axis=0 exclusive=true reverse=true", "m4",
         LACKS},
        {"input fp16[2,4,5]; band_part x=% lower=1 upper=0", "m4", LACKS});
}

static void test_indexing(void **state)
{
    (void)state;
    ASSERT_ALL(
        {"input fp16[3,12]; gather x=% indices=[1,2,3,9,6,3,-1,0,0] axis=1", "m1", "gather"},
        {"input int32[2,3]; gather x=w[7,5] indices=%", "m4", "gather"},
        {"input fp16[2,3,4,5]; input int32[2,6]; gather x=%0 indices=% axis=2 batch_dims=1", "m4",
         "gather"},
        {"input fp16[2,4,5]; input int32[2,3,5]; gather_along_axis x=%0 indices=% axis=1", "m4",
         "gather"},
        {"input int32[6]; one_hot indices=% one_hot_vector_size=4 axis=0 on_value=2.0 "
         "off_value=-1.0",
         "m4", LACKS},
        {"input fp16[5,3]; input fp16[3,3]; scatter data=%0 indices=[4,0,4] updates=%1; scatter "
         "data=% indices=[1,2,-2] updates=%1 mode='update",
         "m4", LACKS},
        {"input fp16[3,4,2]; reshape x=[2,1,2,2,0,-1] shape=[3,2]; gather_nd x=%0 indices=%", "m1",
         "gather"},
        {"input fp16[3,4,2]; input fp16[3,2]; reshape x=[2,1,2,2,0,-1] shape=[3,2]; scatter_nd "
         "data=%0 indices=% updates=%1 mode='update",
         "m4", LACKS},
        {"input int32[9]; greater_equal x=% y=0; add x=%0 y=7; select cond=%1 a=%0 b=%; gather "
         "x=w[7,5] indices=%",
         "m4", "dtype"},
        {"input fp16[3,4,2]; input int32[5,2]; gather_nd x=%0 indices=%", "m4", "gather"},
        {"input fp16[2,5,3]; input int32[6]; input fp16[2,6,3]; scatter data=%0 indices=%1 "
         "updates=%2 axis=1 mode='update; scatter data=%0 indices=%1 updates=%2 axis=1 mode='max; "
         "return %3; return %4",
         "m4", LACKS},
        {"input fp32[2,5,3]; input int32[2,4,3]; input fp32[2,4,3]; scatter_along_axis data=%0 "
         "indices=%1 updates=%2 axis=1 mode='sub; scatter_along_axis data=%0 indices=%1 updates=%2 "
         "axis=1 mode='update; return %3; return %4",
         "m1", LACKS},
        {"input fp16[3,4,2]; input int32[7,2]; input fp16[7,2]; scatter_nd data=%0 indices=%1 "
         "updates=%2 mode='min",
         "m4", LACKS},
        {"input fp16[2,9,3]; floor x=%; topk x=% axis=1 k=4; argsort x=%1 ascending=true; return "
         "%2; return %3; return %4",
         "m1", LACKS, 4},
        {"input fp16[3,5,2]; reverse_sequence x=% lengths=[5,0,3] seq_axis=1", "m1", LACKS},
        {"input int32[4]; cast x=% dtype='int16; gather x=w[7,5] indices=%", "m1", "gather"},
        {"input fp16[3,4]; make_list elem_shape=[4] init_length=4 dtype='fp16; list_scatter ls=% "
         "indices=[2,0,1] value=%0; list_read ls=% index=2; tanh x=%; list_write ls=%2 index=0 "
         "value=%; list_gather ls=% indices=[0,3,1]; list_read ls=%2 index=0; add x=%6 y=%",
         "m4", LACKS},
        {"input fp16[2,21]; sliding_windows x=% axis=1 size=3 stride=2; sliding_windows x=% axis=1 "
         "size=7",
         "m4", LACKS},
        {"input fp16[4,9]; slice_by_index x=% begin=[1,8] end=[0,1] stride=[1,-3] "
         "squeeze_mask=b[1,0]",
         "m5", LACKS},
        {"input fp16[1,3,4,5]; pad x=% pad=[1,2,0,0,1,0] constant_val=0.5", "m4", "pad-axes"},
        {"input fp16[1,3,4,5]; pad x=% pad=[1,3,2,0] mode='reflect", "m1", "pad-axes"});
}

static void test_recurrent_layers(void **state)
{
    (void)state;
    ASSERT_ALL(
        {SEQUENCE "lstm x=%0 initial_h=%1 initial_c=%1 weight_ih=w[20,4] weight_hh=w[20,5] "
                  "bias=w[20] peephole=w[15] clip=0.5 direction='reverse output_sequence=true; "
                  "return %2; return %3; return %4",
         "m1", LACKS},
        {"input fp16[3,2,4]; input fp16[2,6]; lstm x=%0 initial_h=%1 initial_c=%1 "
         "weight_ih=w[12,4] weight_hh=w[12,3] weight_ih_back=w[12,4] weight_hh_back=w[12,3] "
         "bias_back=w[12] direction='bidirectional output_sequence=true "
         "recurrent_activation='hard_sigmoid; return %2; return %3; return %4",
         "m4", LACKS},
        {SEQUENCE "gru x=%0 initial_h=%1 weight_ih=w[15,4] weight_hh=w[15,5] bias=w[15]; return %2",
         "m1", LACKS},
        {SEQUENCE "gru x=%0 initial_h=%1 weight_ih=w[15,4] weight_hh=w[15,5] bias=w[15] "
                  "input_bias=w[15] reset_after=true",
         "m4", LACKS},
        {SEQUENCE
         "rnn x=%0 initial_h=%1 weight_ih=w[5,4] weight_hh=w[5,5] bias=w[5] activation='relu",
         "m4", LACKS});
}

static void test_convolutions(void **state)
{
    (void)state;
    ASSERT_ALL(
        {"input fp16[1,1,640]; conv x=% weight=w[6,1,256] strides=[128]", "m1", "conv-kernel"},
        {"input fp16[2,4,70]; conv x=% weight=w[4,1,31] groups=4 pad_type='same dilations=[2]",
         "m4", "conv-kernel"},
        {"input fp16[1,3,64,64]; conv x=% weight=w[4,3,32,32] strides=[32,32] bias=w[4]", "m1",
         "conv-kernel"},
        {"input fp16[1,2,2,9]; conv x=% weight=w[3,2,3,3] pad_type='same", "m1", "conv-kernel"},
        {"input fp16[2,4,5,6,7]; conv x=% weight=w[2,2,3,2,3] groups=2 strides=[2,1,2] "
         "pad_type='same",
         "m4", "conv-kernel"},
        {"input fp16[1,4,9]; conv_transpose x=% weight=w[4,3,20] groups=2 strides=[8] "
         "pad_type='custom pad=[6,5] bias=w[6]",
         "m1", "conv-kernel"},
        {"input fp16[1,2,3,3,4]; conv_transpose x=% weight=w[2,3,2,3,2] strides=[2,1,2] "
         "dilations=[1,2,1]",
         "m4", "conv-kernel"},
        {"input fp16[2,4,5,6]; input fp16[6,2,2,3]; conv x=%0 weight=% groups=2 strides=[1,2] "
         "pad_type='same",
         "m1", "conv-dynamic-weight"},
        {"input fp16[1,32000,1,2]; conv x=% weight=w[2,32000,1,1]", "m4", "conv-wide-input"},
        {"input fp16[1,2,2]; conv x=% weight=w[20000,2,1]; relu x=%", "m1", EXTENT},
        {"input fp16[1,2,1,1]; conv x=% weight=w[70000,2,1,1]", "m4", EXTENT},
        {"input fp16[1,1,40000]; conv x=% weight=w[2,1,10] strides=[5] pad_type='same", "m1",
         EXTENT},
        {"input fp16[1,1,9000]; conv_transpose x=% weight=w[1,1,4] strides=[2]", "m1", EXTENT},
        {"input fp16[1,1,2,20000]; avg_pool x=% kernel_sizes=[2,3] pad_type='same "
         "exclude_padding_from_average=true",
         "m1", EXTENT});
}

static void test_ranks_and_extents(void **state)
{
    (void)state;
    ASSERT_ALL(
        {"input fp16[2,3,2,3,2,3,2]; transpose x=% perm=[6,4,2,0,5,3,1]", "m4", RANK},
        {"input fp16[2,3,2,3,2,3]; input fp16[3,1,3,1,3]; add x=%0 y=%", "m4", RANK},
        {"input fp16[2,3,2,3,2,3]; reduce_sum x=% axes=[0,2,4]", "m4", RANK},
        {"input fp16[2,3,2,3,2,3]; layer_norm x=% axes=[4,5] gamma=w[2,3] beta=w[2,3]", "m4", RANK},
        {"input fp16[2,1,2,3,4]; input fp16[3,1,4,2]; matmul x=%0 y=%", "m4", "matmul-rank"},
        {"input fp16[2,3,2,3,4]; linear x=% weight=w[5,4]", "m4", "matmul-rank"},
        {"input fp16[1,512,7,7]; reshape x=% shape=[1,-1]; relu x=%; linear x=% weight=w[3,25088] "
         "bias=w[3]",
         "m1", EXTENT},
        {"input fp16[2,4]; linear x=% weight=w[50257,4] bias=w[50257]; softmax x=%", "m1", EXTENT},
        {"input fp16[1,2,20000]; instance_norm x=% gamma=w[2] beta=w[2]", "m1", EXTENT},
        {"input fp16[1,2,2,9000]; upsample_nearest_neighbor x=% scale_factor_height=2 "
         "scale_factor_width=3",
         "m1", EXTENT},
        {"input fp16[3,37789]; tanh x=%; reshape x=% shape=[-1]; slice_by_size x=% begin=[7] "
         "size=[100003]",
         "m4", EXTENT},
        {"input fp16[1,20000,1,2]; softmax x=% axis=1", "m1", "softmax-channel"},
        {"input fp16[1,2,3,17000]; input fp16[1,17000,3,2]; einsum values=%0 values=%1 "
         "equation='nchw,nwhu->nchu",
         "m1", EXTENT},
        {"input fp16[20000]; matmul x=% y=%", "m1", EXTENT},
        {"input fp16[2,20000]; layer_norm x=% axes=[1]; reverse x=% axes=[1]; tile x=% reps=[1,2]",
         "m1", EXTENT},
        {"input fp16[1,17000,2]; input fp16[1,3,2]; scaled_dot_product_attention query=%1 key=%0 "
         "value=%0",
         "m1", EXTENT});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_forms),        cmocka_unit_test(test_dtypes),
        cmocka_unit_test(test_ports),        cmocka_unit_test(test_values),
        cmocka_unit_test(test_scales),       cmocka_unit_test(test_missing_arithmetic),
        cmocka_unit_test(test_indexing),     cmocka_unit_test(test_recurrent_layers),
        cmocka_unit_test(test_convolutions), cmocka_unit_test(test_ranks_and_extents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
