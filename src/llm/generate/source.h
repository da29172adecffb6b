/* A model as it is on disk, and the forms that its weights take in programs. */
#ifndef AK_LLM_GENERATE_SOURCE_H
#define AK_LLM_GENERATE_SOURCE_H

#include "llm/model.h"

#include <anekit/llm.h>

typedef enum ak_weight_width {
    AK_WEIGHTS_STORED,
    AK_WEIGHTS_FP16,
    AK_WEIGHTS_INT8,
} ak_weight_width;

typedef struct ak_llm_source {
    ak_llm_params params;
    ak_llm_weights weights; /* empty for an estimate */
    /* The caller's, with `context` filled in. Its strings last only while the model opens. */
    anekit_llm_options options;
    ak_weight_width width;
    size_t threads;    /* for calibrating and converting, as the device has them; 0: one per core */
    double body_bytes; /* the most weights in one of a chip's programs */
} ak_llm_source;

/* Reads the options and the configuration, but no weights. Close it even after a failure. */
anekit_status ak_llm_source_open(ak_llm_source *source, const char *folder,
                                 const anekit_llm_options *options, anekit_diags *diags);
void ak_llm_source_close(ak_llm_source *source);

/* Tells the caller, who may cancel. */
anekit_status ak_llm_progress(const ak_llm_source *source, const char *step, size_t done,
                              size_t total, anekit_diags *diags);

/* Looks up the tokens at the positions from `first` on. `rows` is [count, width]. */
void ak_llm_embed(const ak_llm_source *source, const int32_t *tokens, size_t first, size_t count,
                  float *rows);

/* The powers of two by which a chip holds a product's values, over their true ones. */
typedef struct ak_product_scales {
    double input, sums, output;
} ak_product_scales;

typedef struct ak_llm_scales {
    double stream;               /* the residual stream */
    ak_product_scales *products; /* by the matrix's index */
    double *values;              /* attention's, by layer */
} ak_llm_scales;

/* All 1. */
anekit_status ak_llm_scales_init(ak_llm_scales *scales, const ak_llm_params *params,
                                 ak_arena *arena, anekit_diags *diags);
/* Chooses them from a run on `cpu`. The folder's tokenizer, if any, encodes the text for it. */
anekit_status ak_llm_calibrate(ak_llm_scales *scales, const ak_llm_source *source,
                               const char *folder, anekit_diags *diags);

/* A matrix, ready to be a constant. Without data it stands for one of that size. */
typedef struct ak_baked {
    ak_llm_tensor values;
    ak_llm_tensor steps; /* of int8 values: [outputs, blocks], in the programs' dtype */
    bool is_transposed;
} ak_baked;

/* Fills baked[index] for each matrix that a product reads. With `scales` they are for a chip: fp16
 * or int8, times sums / input, and `sums` is lowered where a weight would overflow. */
anekit_status ak_llm_bake(ak_baked *baked, const ak_llm_source *source, ak_llm_scales *scales,
                          anekit_diags *diags);
void ak_baked_free(ak_baked *baked, size_t count);

/* Rows of the matrix, as a constant of the net's dtype. `matrix` may be a slice of the head. */
anekit_value *ak_baked_constant(ak_net *net, const ak_baked *baked, const ak_llm_param *matrix);
/* A gain or a bias, times a factor. */
anekit_value *ak_llm_vector_constant(ak_net *net, const ak_llm_source *source,
                                     const ak_llm_param *vector, double factor);

#endif
