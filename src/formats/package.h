/* Core ML's protobuf formats: .mlpackage folders, and bare .mlmodel files. */
#ifndef AK_FORMATS_PACKAGE_H
#define AK_FORMATS_PACKAGE_H

#include "ir/builder.h"

/* `path` is a package's folder or an .mlmodel file. `options` is complete, and not NULL. */
anekit_status ak_package_load(const char *path, const anekit_load_options *options, ak_module **out,
                              anekit_diags *diags);

/* Writes an .mlpackage, whole or not at all. */
anekit_status ak_package_save(const ak_module *module, const char *path, bool overwrite,
                              anekit_diags *diags);

#endif
