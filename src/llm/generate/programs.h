/* The programs that generation runs on one device.
 *
 * A body takes `x`, [rows, width], through a run of layers to `y`. Each layer has two cache ports,
 * [1, kv_heads, context, head_width], for keys and values. On the CPU they are states, updated in
 * place. A chip only reads them, and returns the new rows in `fresh` for the host to put in. */
#ifndef AK_LLM_GENERATE_PROGRAMS_H
#define AK_LLM_GENERATE_PROGRAMS_H

#include "chip/chip.h"
#include "llm/generate/source.h"

/* What hides a key on a chip, where an infinity gives wrong results. */
#define AK_CHIP_HIDDEN_SCORE (-30000.0F)

typedef struct ak_llm_plan {
    const ak_llm_source *source;
    const ak_chip *chip; /* NULL on the CPU */
    ak_llm_scales scales;
    ak_baked *baked;
    int64_t chunk;
    int64_t layers_per_body, body_count;
    int64_t head_slice; /* the most tokens in one output of the head */
    ak_arena arena;
} ak_llm_plan;

/* Sizes the programs, with no scales and no weights yet. Free it even after a failure. */
anekit_status ak_llm_plan_init(ak_llm_plan *plan, const ak_llm_source *source, const ak_chip *chip,
                               anekit_diags *diags);
anekit_status ak_llm_plan_bake(ak_llm_plan *plan, anekit_diags *diags);
void ak_llm_plan_free(ak_llm_plan *plan);

/* Body `index` has the layers from index * layers_per_body up to this one. */
int64_t ak_llm_body_end(const ak_llm_plan *plan, int64_t index);

typedef struct ak_port_name {
    char text[32];
} ak_port_name;

/* Cache 2 * layer has the keys, and the next one the values. */
ak_port_name ak_llm_cache_port(int64_t cache);
ak_port_name ak_llm_logits_port(int64_t slice);

anekit_status ak_llm_build_body(const ak_llm_plan *plan, int64_t index, int64_t rows,
                                anekit_module **out, anekit_diags *diags);
/* The final norm and the head, from `x` to one output per slice. */
anekit_status ak_llm_build_head(const ak_llm_plan *plan, int64_t rows, anekit_module **out,
                                anekit_diags *diags);

#endif
