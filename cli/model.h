/* What the commands that take a model share: loading it, its inputs, and the device. */
#ifndef ANEKIT_CLI_MODEL_H
#define ANEKIT_CLI_MODEL_H

#include "cli.h"

#include <anekit/check.h>
#include <anekit/description.h>

/* How many names a message lists. */
#define CLI_MOST_NAMES 64

extern const cli_flag cli_model_flags[];   /* --function, --shape, --random-weights */
extern const cli_flag cli_input_flags[];   /* --input, --random-inputs, --resize, --normalize */
extern const cli_flag cli_sample_flags[];  /* --samples */
extern const cli_flag cli_device_flags[];  /* --device, --threads */
extern const cli_flag cli_cache_flags[];   /* --cache-dir */
extern const cli_flag cli_compile_flags[]; /* --route, --as-written, --no-check, --fallback */

/* Everything here is released when the command ends. */
typedef struct cli_model {
    const char *path;
    anekit_module *module;
    anekit_status load_status; /* why there is no module */
    const anekit_function_info *function;
    anekit_shape *shapes; /* from --shape, and from the first sample's arrays */
    size_t shape_count;
    /* For cli_load_samples. */
    bool fills_inputs;    /* as --random-inputs does, without the flag */
    bool prefers_folders; /* a file in --samples counts before --input, not after */
    /* From cli_load_samples. */
    const anekit_description *description;
    const char **sample_names; /* within --samples; NULL for a sample that is all of it */
} cli_model;

/* Loads the first operand. `missing` is what to do about absent weights, unless --random-weights is
 * given. After a failure of the load itself, the reasons are still in cli->diags. */
int cli_load_model(cli_context *cli, anekit_missing_weights missing, cli_model *model);

/* Whether --input, --random-inputs or --samples is given. */
bool cli_has_samples(const cli_context *cli);

/* One sample from --input and --random-inputs, or one per entry of --samples. Each has every input,
 * in the port's dtype, and those states that were given. */
int cli_load_samples(cli_context *cli, cli_model *model, anekit_sample **samples, size_t *count);

/* FOLDER/NAME.ENDING. A slash in the name is written as %2F, so the file stays in the folder. */
const char *cli_port_path(cli_context *cli, const char *folder, const char *name,
                          const char *ending);

/* The input or state of that name, or a message with the names that there are. */
int cli_find_input(cli_context *cli, const cli_model *model, const char *name,
                   const anekit_port **out);

/* `name` overrides --device, unless it is NULL. */
int cli_open_device(cli_context *cli, const char *name, anekit_device **out);
int cli_compile_options(cli_context *cli, const cli_model *model, anekit_compile_options *out);

/* A zeroed dense array. */
int cli_new_array(cli_context *cli, const anekit_type *type, anekit_array *out);

/* `estimate` for a Hugging Face folder or name; absent without ANEKIT_LLM. */
bool cli_is_language_model(cli_context *cli, const char *model);
int cli_estimate_language_model(cli_context *cli, const char *chip);

#endif
