/* Each architecture, defined once, in pieces that may be programs of their own.
 *
 * Activations are [batch * length, width]. The caller decides through hooks where weights come
 * from, how products are made, and what becomes of keys and values. As with the builder, a failure
 * is kept in the builder and NULL is accepted for any value. */
#ifndef AK_LLM_MODEL_H
#define AK_LLM_MODEL_H

#include "ir/builder.h"
#include "llm/weights.h"

typedef struct ak_net ak_net;

typedef enum ak_net_product {
    AK_NET_SCORES, /* queries times transposed keys */
    AK_NET_MIX,    /* probabilities times values */
} ak_net_product;

struct ak_net {
    ak_builder *builder;
    const ak_llm_params *params;
    anekit_dtype dtype;
    int64_t batch, length;

    /* [length, head_width], as ak_llm_rope_tables fills them. GPT-2 has none. */
    anekit_value *cos, *sin;
    /* Added to the scores: [length, keys]. With [heads / kv_heads * length, keys], which is that
     * mask repeated, the queries that share a key become rows of one matrix, and no product
     * broadcasts. */
    anekit_value *mask;

    /* Divides each row by its largest magnitude before a norm squares it, as fp16 needs. The norm's
     * result does not depend on that divisor. */
    bool guards_norms;
    /* By how much the caller keeps the residual stream scaled, for the norms' epsilon; 0: 1. */
    double stream_scale;
    /* With guards_norms: a further factor of that scale, known only at run time; or NULL. */
    anekit_value *stream_factor;

    void *context;
    /* The parameter in its stored shape and the net's dtype: a constant or an input. It is asked
     * for gains and biases, and for matrices only by the defaults below. */
    anekit_value *(*weight)(ak_net *net, const ak_llm_param *param);

    /* The rest may be NULL, for the function of the same name below. */
    anekit_value *(*project)(ak_net *net, const ak_llm_param *matrix, anekit_value *x);
    anekit_value *(*attend)(ak_net *net, int64_t layer, anekit_value *q, anekit_value *k,
                            anekit_value *v);
    anekit_value *(*multiply)(ak_net *net, ak_net_product which, anekit_value *a, anekit_value *b);
    anekit_value *(*normalize)(ak_net *net, const ak_llm_param *gain, anekit_value *x);

    /* Optional: replaces the constant by which queries are scaled, ak_llm_score_scale. Layers that
     * share a program need it as an input where config.scales_by_layer is set. */
    anekit_value *score_scale;
};

/* The pieces. Ids and positions are int32 [batch * length]; only GPT-2 reads the positions. */
anekit_value *ak_net_embed(ak_net *net, anekit_value *ids, anekit_value *positions);
anekit_value *ak_net_layer(ak_net *net, int64_t layer, anekit_value *x);
anekit_value *ak_net_final_norm(ak_net *net, anekit_value *x);
/* The logits of the tokens from `first` on. The hooks get a copy of the head's parameter whose
 * shape and first_row are those of these rows. */
anekit_value *ak_net_head(ak_net *net, anekit_value *x, int64_t first, int64_t count);

/* A layer is these two, each of which adds its branch to x. */
anekit_value *ak_net_attention_block(ak_net *net, int64_t layer, anekit_value *x);
anekit_value *ak_net_mlp_block(ak_net *net, int64_t layer, anekit_value *x);

/* The defaults, on which hooks may build. */

/* x [rows, inputs] to [rows, outputs], by `matmul`, with the matrix's bias. */
anekit_value *ak_net_project(ak_net *net, const ak_llm_param *matrix, anekit_value *x);
/* q is [batch, heads, length, head_width], scaled and rotated, and so is the result. k and v are
 * [batch, kv_heads, keys, head_width]. */
anekit_value *ak_net_attend(ak_net *net, int64_t layer, anekit_value *q, anekit_value *k,
                            anekit_value *v);
anekit_value *ak_net_multiply(ak_net *net, ak_net_product which, anekit_value *a, anekit_value *b);
/* RMSNorm or LayerNorm over the last axis, before the gain and the bias. */
anekit_value *ak_net_normalize(ak_net *net, const ak_llm_param *gain, anekit_value *x);

/* Shorthand for hooks. */
anekit_value *ak_net_binary(ak_net *net, const char *op, anekit_value *x, anekit_value *y);
/* x itself for a factor of 1. */
anekit_value *ak_net_scale(ak_net *net, anekit_value *x, double factor);
anekit_value *ak_net_matmul(ak_net *net, anekit_value *x, anekit_value *y, bool transposes_y);
anekit_value *ak_net_reshape(ak_net *net, anekit_value *x, const int64_t *dims, size_t rank);
#define AK_NET_RESHAPE(net, x, ...)                                                                \
    ak_net_reshape((net), (x), (const int64_t[]){__VA_ARGS__},                                     \
                   sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
anekit_value *ak_net_slice(ak_net *net, anekit_value *x, int axis, int64_t first, int64_t count);
/* A part of the last axis. */
anekit_value *ak_net_columns(ak_net *net, anekit_value *x, int64_t first, int64_t count);
anekit_value *ak_net_concat(ak_net *net, anekit_value *const *values, size_t count, int64_t axis);

/* ak_llm_causal_mask as a constant. */
anekit_value *ak_net_causal_mask(ak_net *net, int64_t repeats, float hidden);

/* On the host. */

double ak_llm_score_scale(const ak_llm_config *config, int64_t layer);
/* [count, head_width] each, for the positions from `first` on. The first half of each row of `sin`
 * is negated, so that a rotation is x * cos + swapped halves * sin. */
void ak_llm_rope_tables(const ak_llm_config *config, int64_t first, int64_t count, float *cos,
                        float *sin);
/* The angle by which a pair of elements turns from one position to the next. */
float ak_llm_rope_frequency(const ak_rope *rope, int64_t pair, int64_t head_width);
/* [repeats * length, length]: 0 where a query may see the key, else `hidden`. */
void ak_llm_causal_mask(int64_t repeats, int64_t length, float hidden, float *mask);

#endif
