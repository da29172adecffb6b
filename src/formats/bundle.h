/* The files of an .mlmodelc that describe its program: coremldata.bin and metadata.json. */
#ifndef AK_FORMATS_BUNDLE_H
#define AK_FORMATS_BUNDLE_H

#include "base/file.h"
#include "ir/builder.h"

#define AK_BUNDLE_TEXT "model.mil"
#define AK_BUNDLE_DESCRIPTION "coremldata.bin"

/* Sets the module's description. The program runs without one, so a file that cannot be understood
 * only adds a warning to `diags`. */
void ak_bundle_read_description(ak_builder *builder, const char *folder, anekit_diags *diags);

/* Writes metadata.json, and coremldata.bin if the module has a description. */
anekit_status ak_bundle_write_description(const ak_module *module, ak_draft *draft,
                                          anekit_diags *diags);

#endif
