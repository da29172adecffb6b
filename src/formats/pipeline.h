/* A Core ML pipeline of ML programs, as one function. */
#ifndef AK_FORMATS_PIPELINE_H
#define AK_FORMATS_PIPELINE_H

#include "formats/model_description.h"

/* Loads the stages in turn, and leaves *out NULL past the last. */
typedef anekit_status ak_stage_loader(void *context, size_t index, ak_module **out,
                                      anekit_diags *diags);

/* Builds "main" from the default function of each stage, in a builder that has no function yet. A
 * stage's input is the latest earlier output of that name, else an input of the pipeline.
 * `signature` names the outputs; without one they are the outputs that no later stage reads.
 * Failures are recorded in the builder. */
void ak_pipeline_build(ak_builder *builder, ak_stage_loader *load, void *context,
                       const ak_signature *signature);

/* An .mlmodelc whose stages are the folders model0, model1 and so on. */
anekit_status ak_pipeline_load_bundle(const char *folder, const anekit_load_options *options,
                                      ak_module **out, anekit_diags *diags);

#endif
