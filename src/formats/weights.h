/* Turns a model's BLOBFILE references into literals. The text and the package readers share it:
 *
 *     ak_weights *weights = ak_weights_create(builder, folder, &options);
 *     ... ak_weights_read for each reference ...
 *     ak_weights_finish(weights);
 *     anekit_builder_finish(builder, ...);
 *
 * Failures are recorded in the builder, at builder->loc. */
#ifndef AK_FORMATS_WEIGHTS_H
#define AK_FORMATS_WEIGHTS_H

#include "ir/builder.h"

typedef struct ak_weights ak_weights;

/* `folder` stands for @model_path; with NULL every file is absent. `options` has been through
 * ak_options_read. NULL on failure, which the calls below accept. */
ak_weights *ak_weights_create(ak_builder *builder, const char *folder,
                              const anekit_load_options *options);

/* The literal whose record lies at `offset` in the file `path`, as in "@model_path/weights/w.bin".
 * Each file is mapped once. Where it is absent and the options allow that, the literal has no data
 * and counts in module->missing_weight_count. NULL on failure. */
ak_value *ak_weights_read(ak_weights *weights, const char *path, uint64_t offset,
                          const anekit_type *type);

/* Call it after the last op, even if building failed; it frees `weights`. Random stand-ins are made
 * here, because what is plausible depends on the op that reads them. */
void ak_weights_finish(ak_weights *weights);

/* A BLOBFILE's path from the model's folder, in its shortest spelling. "" if it leads out of the
 * folder or names no file; NULL when memory has run out. */
char *ak_weights_relative_path(ak_arena *arena, const char *path);

#endif
