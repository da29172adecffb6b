/* A function as Apple's compiler takes it: MIL text and one weight file. */
#ifndef AK_BACKEND_ANE_SOURCE_H
#define AK_BACKEND_ANE_SOURCE_H

#include "backend/ane/ports.h"
#include "base/cache.h"
#include "formats/mil_print.h"

#define AK_ANE_TEXT_FILE "model.mil"
#define AK_ANE_WEIGHT_FILE "weights/weight.bin"

typedef struct ak_ane_source {
    ak_arena arena;
    ak_module *module; /* owns the weights, which a reload may have to write again */
    ak_text text;
    ak_blob_writer blobs;
    ak_digest weights;
    ak_digest key; /* of the text, the weights and the target */
    const char *label;
    ak_ane_port *ports;
    size_t port_count;
} ak_ane_source;

/* `target` names the chip and the OS build. Free the source even after a failure. */
anekit_status ak_ane_source_make(ak_ane_source *source, const ak_func *func, ak_mil_header header,
                                 const char *target, anekit_diags *diags);
void ak_ane_source_free(ak_ane_source *source);

/* An ak_cache_writer; the context is the source. */
anekit_status ak_ane_source_draft(void *source, ak_draft *draft, anekit_diags *diags);
/* Into a folder that others may be using: each file appears whole. */
anekit_status ak_ane_source_save(const ak_ane_source *source, const char *folder,
                                 anekit_diags *diags);

#endif
