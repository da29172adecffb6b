/* Running a module through Core ML's public API, to compare it with the direct routes.
 *
 * Core ML may use the CPU and the Neural Engine, and decides for itself which gets each op. Ports
 * must have fixed shapes and be fp16, fp32 or int32. A model is for one thread at a time. */
#ifndef ANEKIT_COREML_H
#define ANEKIT_COREML_H

#include <anekit/module.h>

typedef struct anekit_coreml anekit_coreml;

/* Has Core ML compile and load the module's default function, by way of temporary files. The module
 * is not needed afterwards. ANEKIT_ERROR_NO_DEVICE where there is no Core ML. */
ANEKIT_API anekit_status anekit_coreml_open(const anekit_module *module, anekit_coreml **out,
                                            anekit_diags *diags);
ANEKIT_API void anekit_coreml_destroy(anekit_coreml *model);

/* Copies to an input, with anekit_array_copy's conversions. Inputs are zero until then. */
ANEKIT_API anekit_status anekit_coreml_write(anekit_coreml *model, const char *input,
                                             const anekit_array *from, anekit_diags *diags);
/* One prediction, and no copy of ours. */
ANEKIT_API anekit_status anekit_coreml_predict(anekit_coreml *model, anekit_diags *diags);
/* Copies from an output of the last prediction. */
ANEKIT_API anekit_status anekit_coreml_read(anekit_coreml *model, const char *output,
                                            const anekit_array *to, anekit_diags *diags);

#endif
