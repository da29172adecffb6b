/* Apple's weight blob file: a 64-byte header, then a 64-byte record and the data of each blob. */
#ifndef AK_FORMATS_BLOB_H
#define AK_FORMATS_BLOB_H

#include "base/arena.h"
#include "base/file.h"
#include "base/map.h"
#include "base/storage.h"
#include "ir/tensor.h"

#define AK_BLOB_DEFAULT_PATH "@model_path/weights/weight.bin"

/* Whether a blob file has a code for this element type. */
bool ak_blob_can_hold(anekit_dtype dtype);

/* The data of the record at `offset`, checked against `type`. It may be unaligned. `name` is the
 * file's, for messages. */
anekit_status ak_blob_find(const ak_storage *file, const char *name, uint64_t offset,
                           const anekit_type *type, const void **out, const ak_loc *loc,
                           anekit_diags *diags);

/* Lays out a file as Apple's writer does. A zeroed one is empty and ready. It borrows the data. */
typedef struct ak_blob_writer {
    ak_arena arena;
    ak_map by_data;
    struct ak_blob_entry **entries;
    size_t count;
    uint64_t size_bytes; /* of the whole file; 0 while there is no blob */
} ak_blob_writer;

/* The offset for a BLOBFILE, or 0 when memory has run out. The same data is stored once. */
uint64_t ak_blob_writer_add(ak_blob_writer *writer, const ak_tensor *tensor);

/* Keeps an offset that a program already has. It must be one that there is room at, which means
 * after all that has been added. False when memory has run out. */
bool ak_blob_writer_has_room(const ak_blob_writer *writer, uint64_t offset);
bool ak_blob_writer_add_at(ak_blob_writer *writer, const ak_tensor *tensor, uint64_t offset);

/* Takes the next bytes of a file. */
typedef anekit_status ak_blob_sink(void *context, const void *data, size_t size_bytes,
                                   anekit_diags *diags);
/* Streams the file, without a copy of the data. */
anekit_status ak_blob_writer_emit(const ak_blob_writer *writer, ak_blob_sink *sink, void *context,
                                  anekit_diags *diags);
/* The same, into a file of a draft; `relative` is as for ak_draft_open. */
anekit_status ak_blob_writer_save(const ak_blob_writer *writer, ak_draft *draft,
                                  const char *relative, anekit_diags *diags);
void ak_blob_writer_free(ak_blob_writer *writer);

#endif
