/* The parts of a training engine. docs/training-engine.md says how they fit together. */
#ifndef AK_TRAIN_ENGINE_PRIVATE_H
#define AK_TRAIN_ENGINE_PRIVATE_H

#include "base/pool.h"
#include "llm/weights.h"
#include "train/engine.h"
#include "train/engine/kernels.h"
#include "train/engine/scaling.h"

/* Ports besides the weights. The gradient of a port is its name with AK_GRADIENT_SUFFIX. */
#define AK_GRADIENT_SUFFIX "_grad"
#define AK_PORT_X "x"
#define AK_PORT_Y "y"
#define AK_PORT_DX AK_PORT_X AK_GRADIENT_SUFFIX
#define AK_PORT_SEED "seed" /* a layer's dy; in the head, each row's share of the loss */
#define AK_PORT_STREAM_FACTOR "stream_factor"
#define AK_PORT_SCORE_SCALE "score_scale"
#define AK_PORT_TARGETS "targets" /* the head's row of each target */
#define AK_PORT_DTARGETS AK_PORT_TARGETS AK_GRADIENT_SUFFIX
/* A row's loss is AK_PORT_MARGIN + log(AK_PORT_SUM / sum_factor). */
#define AK_PORT_MARGIN "margin"
#define AK_PORT_SUM "sum"

/* Elements in one task of a parallel loop. Sums are cut here, whatever the number of threads. */
#define AK_TASK_ELEMENTS ((size_t)1 << 15)

/* A tensor of the model, or a LoRA matrix. */
typedef struct ak_parameter {
    const char *name, *port;
    anekit_type type; /* as fp32 */
    size_t count;
    size_t stride; /* to the same parameter of the next layer; 0 outside the layers */
    struct ak_parameter *lora_a, *lora_b;

    bool feeds_stream; /* it is a factor of what is added to the residual stream */
    bool is_trained;
    size_t offset; /* if so, in the engine's arrays */
    anekit_dtype dtype;
    const void *data; /* the master weights, or the frozen ones as they are stored */
    void *owned;
} ak_parameter;

/* Elements of a parameter that a program takes as one input. */
typedef struct ak_weight_port {
    const char *name;
    const char *gradient; /* NULL if it is frozen */
    size_t parameter;     /* the first layer's */
    size_t first, count;
    anekit_dtype dtype;
} ak_weight_port;

typedef struct ak_weight_ports {
    ak_weight_port *items;
    size_t count;
} ak_weight_ports;

typedef enum ak_graph_kind {
    AK_GRAPH_FORWARD,  /* of any layer */
    AK_GRAPH_BACKWARD, /* likewise */
    AK_GRAPH_HEAD,     /* the final norm, the loss and their gradients, for a chunk of rows */
    AK_GRAPH_LOSS,     /* the same without gradients */
    AK_GRAPH_COUNT
} ak_graph_kind;

typedef struct ak_graph {
    ak_module *module;
    anekit_program *program;
    ak_weight_ports weights;
    ak_scaling scaling;
} ak_graph;

/* A weight port's buffers in one layer, or in the head. */
typedef struct ak_slot {
    const ak_weight_port *port;
    const ak_parameter *parameter;
    anekit_buffer *weight;
    bool is_copy;           /* else the buffer is the parameter's own memory */
    bool is_stale;          /* the copy is older than the parameter */
    float factor;           /* by which the copy is multiplied */
    anekit_buffer *total;   /* the accumulated gradient itself, where the device can write that */
    anekit_buffer *partial; /* for a gradient that the host adds; layers take turns with it */
    int site;               /* that gives the gradient, or -1 */
} ak_slot;

typedef struct ak_slots {
    ak_slot *items;
    size_t count;
} ak_slots;

/* One use of a graph. */
typedef struct ak_stage {
    const ak_graph *graph;
    int64_t layer; /* AK_NO_LAYER in the head */
    anekit_request *request;
    ak_slots *slots;
    ak_scales scales;
    float *readings;
    bool adds; /* to the gradients that are there */
    bool is_running;
} ak_stage;

/* A value that a layer's forward pass hands to its backward pass. */
typedef struct ak_saved {
    const char *port;
    anekit_buffer *own;
    anekit_buffer *lent; /* within the gradients of the layer before, or NULL */
} ak_saved;

typedef struct ak_layer_stages {
    ak_slots slots;
    ak_saved *saved; /* none on a chip */
    size_t saved_count;
    ak_stage forward, backward;
} ak_layer_stages;

struct ak_engine {
    ak_engine_options options;
    ak_engine_peers peers;
    ak_llm_params model;
    const struct ak_chip *chip; /* NULL on cpu and ref */
    anekit_dtype dtype;
    bool is_scaled;
    bool is_prediction; /* its programs are only counted */
    size_t rows, width, layers;
    size_t chunk_rows; /* of the head */
    double sum_factor;
    ak_arena arena;

    ak_parameter *parameters; /* the model's, in its order; then the adapters, layer by layer */
    size_t parameter_count;
    const char **lora_targets;
    size_t lora_target_count;
    size_t trained_count; /* elements in each of these arrays, with padding */
    float *master, *gradients, *m, *v;
    int64_t updates;
    ak_engine_tensor *state;
    size_t state_count;

    ak_graph graphs[AK_GRAPH_COUNT];
    ak_layer_stages *stages;
    ak_slots head_slots;
    ak_stage head, loss;
    /* Of all stages: as the last update left them, and as they have moved since. The first
     * is that at which the residual stream is held. */
    int32_t *saved_exponents, *exponents;
    size_t exponent_count;

    bool has_gradients; /* of an update that is under way */
    bool is_summing;    /* peers are at work on them */
    float host_factor;  /* that gradients still lack when they leave the device */
    float *stream;      /* [rows, width] */
    float *chunk;       /* [chunk_rows, width] */
    float *centre;      /* [width], with scaling: what every row of the head is held less */
    float *scratch;     /* for short columns */
    size_t *counted;    /* the rows whose targets count */
    double *partial_sums;
    ak_pool *pool;
    const ak_engine_kernels *kernels;
    ak_engine_counts counts;
};

/* parameters.c. Listing allocates no tensor. */
anekit_status ak_parameters_list(ak_engine *engine, anekit_diags *diags);
anekit_status ak_parameters_fill(ak_engine *engine, anekit_diags *diags);
anekit_status ak_state_list(ak_engine *engine, anekit_diags *diags);
float ak_lora_factor(const ak_engine *engine);
/* The parameter with that role outside the layers, or NULL. */
const ak_parameter *ak_parameter_find(const ak_engine *engine, ak_llm_role role);
/* Writes or adds elements of a parameter, as floats. */
void ak_parameter_read(const ak_engine *engine, const ak_parameter *parameter, size_t first,
                       size_t count, float *to, bool adds);

/* graphs.c. It compiles nothing. */
anekit_status ak_graphs_build(ak_engine *engine, anekit_diags *diags);

/* engine.c: everything that creating and predicting share. Destroy *out even after a failure. */
anekit_status ak_engine_describe(const ak_engine_options *options, bool is_prediction,
                                 ak_engine **out, anekit_diags *diags);

/* stages.c */
anekit_status ak_stages_create(ak_engine *engine, anekit_diags *diags);
void ak_stages_destroy(ak_engine *engine);
void ak_stages_mark_stale(ak_engine *engine);
/* Whether a port of this dtype can be the parameter's own memory. */
bool ak_port_borrows(const ak_engine *engine, const ak_weight_port *port,
                     const ak_parameter *parameter);

/* lending.c. Create a layer's once it is connected, and place all before each micro-batch. */
anekit_status ak_saved_create(ak_engine *engine, size_t layer, anekit_diags *diags);
void ak_saved_destroy(ak_layer_stages *stages);
anekit_status ak_saved_place(ak_engine *engine, bool trains, anekit_diags *diags);

/* transfer.c: between the host's dense arrays and a buffer, on the engine's threads. */
anekit_status ak_upload(ak_engine *engine, anekit_buffer *buffer, anekit_dtype dtype,
                        const void *from, float factor, anekit_diags *diags);
/* The same for whole rows of the head, less the engine's centre. */
anekit_status ak_upload_centred(ak_engine *engine, anekit_buffer *buffer, anekit_dtype dtype,
                                const void *from, anekit_diags *diags);
anekit_status ak_download(ak_engine *engine, anekit_buffer *buffer, float *to, float factor,
                          bool adds, anekit_diags *diags);
anekit_status ak_buffer_peak(ak_engine *engine, anekit_buffer *buffer, float *peak,
                             anekit_diags *diags);

/* dispatch.c. A stage is started, settled and, if it gives gradients, collected; then ended. */
anekit_status ak_stage_write(ak_engine *engine, ak_stage *stage, const char *port,
                             const float *from, float factor, anekit_diags *diags);
anekit_status ak_stage_read(ak_engine *engine, ak_stage *stage, const char *port, float *to,
                            float factor, anekit_diags *diags);
anekit_status ak_slots_refresh(ak_engine *engine, ak_slots *slots, anekit_diags *diags);
anekit_status ak_stage_start(ak_engine *engine, ak_stage *stage, int32_t seed_exponent,
                             anekit_diags *diags);
/* Waits, and repeats the run until its scales suit it. If none do, that is an error, unless there
 * is an `overflows` to set. */
anekit_status ak_stage_settle(ak_engine *engine, ak_stage *stage, bool *overflows,
                              anekit_diags *diags);
/* Adds the weights' gradients to the engine's, while `successor`, which may be NULL, runs. */
anekit_status ak_stage_collect(ak_engine *engine, ak_stage *stage, ak_stage *successor,
                               anekit_diags *diags);
void ak_stage_end(const ak_engine *engine, ak_stage *stage);
anekit_status ak_stage_wait(ak_stage *stage, anekit_diags *diags);
/* At which a settled stage holds its gradients. */
int32_t ak_stage_exponent(const ak_engine *engine, const ak_stage *stage);

float ak_stream_factor(const ak_engine *engine);

/* head.c: from the last layer's output to the loss and, if `trains`, to that layer's seed. */
anekit_status ak_head_run(ak_engine *engine, const ak_engine_batch *batch, bool trains,
                          double *loss_sum, int32_t *seed_exponent, anekit_diags *diags);

/* step.c: waits for what is in flight, and goes back to the last update's state. */
void ak_engine_rewind(ak_engine *engine);

#endif
