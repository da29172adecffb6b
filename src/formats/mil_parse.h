/* Reads MIL text, in either dialect. docs/formats.md has the grammar. */
#ifndef AK_FORMATS_MIL_PARSE_H
#define AK_FORMATS_MIL_PARSE_H

#include "ir/builder.h"

/* Builds the program in the source that the builder has been given, and leaves the builder to be
 * finished. `folder` stands for @model_path, and may be NULL. */
void ak_mil_parse(ak_builder *builder, const char *folder, const anekit_load_options *options);

#endif
