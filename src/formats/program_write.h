/* Writes the Program message, which is MIL as protobuf. */
#ifndef AK_FORMATS_PROGRAM_WRITE_H
#define AK_FORMATS_PROGRAM_WRITE_H

#include "base/text.h"
#include "formats/blob.h"
#include "ir/ir.h"

/* Appends the message's fields, and adds the weights to `blobs`, for AK_BLOB_DEFAULT_PATH. */
anekit_status ak_program_write(ak_text *out, const ak_module *module, ak_blob_writer *blobs,
                               anekit_diags *diags);

#endif
