/* The one printer of MIL text. It prints as Apple's compiler does. */
#ifndef AK_FORMATS_MIL_PRINT_H
#define AK_FORMATS_MIL_PRINT_H

#include "base/text.h"
#include "formats/blob.h"
#include "ir/ir.h"

/* The version, dialect and buildInfo that others report to compile on the direct route
 * (docs/formats.md). None changes a function's opset; ak_pass.opset does that, and verifies it. */
typedef enum ak_mil_header {
    AK_MIL_HEADER_OWN = 0, /* the module's */
    AK_MIL_HEADER_A,
    AK_MIL_HEADER_B,
    AK_MIL_HEADER_C,
    AK_MIL_HEADER_D, /* the long dialect, reported with ios16 */
} ak_mil_header;

typedef struct ak_mil_print_options {
    ak_mil_header header;
    bool name_every_op;
    /* Takes each constant for which ak_mil_wants_blob holds. Without a writer, a constant from a
     * BLOBFILE prints as that reference, and any other inline. */
    ak_blob_writer *blobs;
    const char *blob_path;     /* of the writer's file; NULL: AK_BLOB_DEFAULT_PATH */
    const ak_map *moved_paths; /* from a reference's path to the one to print; may be NULL */
} ak_mil_print_options;

/* Appends the program, with no final newline. `options` may be NULL. */
anekit_status ak_mil_print(const ak_module *module, const ak_mil_print_options *options,
                           ak_text *text, anekit_diags *diags);

/* The literal that is printed for an argument, or NULL where its name is. */
const ak_value *ak_mil_printed_literal(const ak_op *op, size_t param, size_t index);

/* Whether an op's literal belongs in a weight file: it has data, and either came from one, or is
 * large and was not written out in the source text. */
bool ak_mil_wants_blob(const ak_op *op, const ak_value *literal);

#endif
