/* The E5 reader's private side. docs/formats.md has the schema. */
#ifndef AK_FORMATS_E5_H
#define AK_FORMATS_E5_H

#include "base/diag.h"

#include <anekit/e5.h>

/* Parses bytes that the result does not refer to. */
anekit_status ak_e5_parse(const char *path, const void *data, size_t size_bytes, bool wants_dump,
                          anekit_e5 **out, anekit_diags *diags);
/* Whether the file's root table has the E5 header. */
bool ak_e5_has_header(const char *path);

#endif
