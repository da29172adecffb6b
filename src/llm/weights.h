/* A language model's parameters: which there are, and their values in a Hugging Face folder. */
#ifndef AK_LLM_WEIGHTS_H
#define AK_LLM_WEIGHTS_H

#include "base/arena.h"
#include "base/storage.h"
#include "llm/config.h"

#include <anekit/types.h>

typedef enum ak_llm_role {
    AK_ROLE_EMBEDDING,
    AK_ROLE_POSITIONS, /* GPT-2's learned table */
    AK_ROLE_ATTENTION_NORM,
    AK_ROLE_QKV, /* GPT-2's one matrix for the next three */
    AK_ROLE_QUERY,
    AK_ROLE_KEY,
    AK_ROLE_VALUE,
    AK_ROLE_QUERY_NORM,
    AK_ROLE_KEY_NORM,
    AK_ROLE_OUTPUT,
    AK_ROLE_MLP_NORM,
    AK_ROLE_GATE,
    AK_ROLE_UP,
    AK_ROLE_DOWN,
    AK_ROLE_FINAL_NORM,
    AK_ROLE_HEAD,
    AK_ROLE_COUNT
} ak_llm_role;

/* The layer of a parameter that belongs to none. */
#define AK_NO_LAYER (-1)

typedef struct ak_llm_param {
    const char *name;   /* as transformers saves it: "model.layers.0.mlp.up_proj.weight" */
    const char *module; /* the same without ".weight" or ".bias" */
    const char *port;   /* a MIL identifier, equal in every layer: "up", "up_bias" */
    size_t index;       /* in the list */
    ak_llm_role role;
    int64_t layer;
    bool is_bias;
    bool is_projection; /* a matrix inside a layer */
    bool is_transposed; /* stored [inputs, outputs], as GPT-2's Conv1D; else [outputs, inputs] */
    anekit_type type;   /* the stored shape, as fp32 */
    int64_t outputs, inputs;         /* a table's rows and width; a vector's length and 1 */
    int64_t first_row;               /* 0, except in a slice of the head */
    const struct ak_llm_param *bias; /* of a matrix or a gain, or NULL */
} ak_llm_param;

/* In order: the tables, each layer's (the same number for each), the final norm, the head. A tied
 * head is not listed. */
typedef struct ak_llm_params {
    ak_llm_config config;
    ak_llm_param *items;
    size_t count;
    size_t first_in_layers, per_layer;
    uint64_t element_count;
    ak_arena arena;
} ak_llm_params;

/* Free it even after a failure. */
anekit_status ak_llm_params_init(ak_llm_params *params, const ak_llm_config *config,
                                 anekit_diags *diags);
void ak_llm_params_free(ak_llm_params *params);

/* The matrix or gain, or NULL if the model has none. A tied AK_ROLE_HEAD gives the embedding. */
const ak_llm_param *ak_llm_param_find(const ak_llm_params *params, int64_t layer, ak_llm_role role);

/* Dense and aligned, in the stored shape: fp32, fp16 or bf16. */
typedef struct ak_llm_tensor {
    anekit_type type;
    const void *data;
    ak_storage *storage; /* which holds the data; one reference belongs to the list */
} ak_llm_tensor;

typedef struct ak_llm_weights {
    ak_llm_tensor *tensors; /* by the parameter's index */
    size_t count;
    uint64_t merged_adapter; /* the checksum of one that the file holds already, or 0 */
} ak_llm_weights;

/* Training puts an adapter's checksum, in hexadecimal, into the metadata of its file and into that
 * of the model that it is merged into. */
#define AK_ADAPTER_CHECKSUM_KEY "adapter_checksum"
/* And into the adapter's alone, the version of its format. PEFT's own files have none. */
#define AK_ADAPTER_VERSION_KEY "anekit-adapter-version"
#define AK_ADAPTER_VERSION "1"
struct ak_safetensors;
/* 0 where there is none. */
uint64_t ak_adapter_checksum(const struct ak_safetensors *set);

/* Maps the folder's safetensors. Free the weights even after a failure. */
anekit_status ak_llm_weights_load(ak_llm_weights *weights, const ak_llm_params *params,
                                  const char *folder, anekit_diags *diags);
/* Adds a PEFT LoRA adapter's products to the matrices that it names, which become fp32. Weights
 * that hold it already stay as they are, with a warning. */
anekit_status ak_llm_weights_merge(ak_llm_weights *weights, const ak_llm_params *params,
                                   const char *adapter_folder, anekit_diags *diags);
void ak_llm_weights_free(ak_llm_weights *weights);

#endif
