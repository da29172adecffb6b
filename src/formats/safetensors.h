/* The safetensors format: a JSON header, then the tensors' bytes. */
#ifndef AK_FORMATS_SAFETENSORS_H
#define AK_FORMATS_SAFETENSORS_H

#include "base/file.h"
#include "base/storage.h"
#include "ir/tensor.h"

/* One file, or all the shards of a model. It never changes, so threads may share it. */
typedef struct ak_safetensors ak_safetensors;

/* Valid as long as its ak_safetensors. */
typedef struct ak_stored_tensor {
    const char *name;
    const char *path;       /* of its file, for messages */
    const char *dtype_name; /* the file's, such as "BF16" */
    anekit_type type;       /* ANEKIT_DTYPE_INVALID for a dtype that we lack, such as F8_E4M3 */
    ak_storage *storage;    /* the mapped file */
    const void *bytes;      /* perhaps unaligned: use ak_stored_borrow or ak_stored_read */
    size_t size_bytes;
} ak_stored_tensor;

/* `path` is a .safetensors file, an index (*.json), or a folder with model.safetensors or
 * model.safetensors.index.json. Files are mapped, and their headers checked in full. */
anekit_status ak_safetensors_open(const char *path, ak_safetensors **out, anekit_diags *diags);
/* The same for one file in memory, which it retains. `path` is for messages. */
anekit_status ak_safetensors_parse(ak_storage *file, const char *path, ak_safetensors **out,
                                   anekit_diags *diags);
void ak_safetensors_close(ak_safetensors *set);

/* In the order of the files, and of the bytes in each. */
size_t ak_safetensors_count(const ak_safetensors *set);
const ak_stored_tensor *ak_safetensors_at(const ak_safetensors *set, size_t index);
/* Both return NULL where there is none. */
const ak_stored_tensor *ak_safetensors_find(const ak_safetensors *set, const char *name);
const char *ak_safetensors_metadata(const ak_safetensors *set, const char *key);

/* The elements, aligned: in the mapping where the file allows, else in a copy. They last until the
 * caller releases *storage, even after the set is closed. */
anekit_status ak_stored_borrow(const ak_stored_tensor *tensor, ak_storage **storage,
                               const void **data, anekit_diags *diags);
/* Converts `count` elements from number `first` on, as ak_convert does. The range must be inside
 * the tensor, and its dtype valid. */
void ak_stored_read(const ak_stored_tensor *tensor, size_t first, size_t count, anekit_dtype dtype,
                    void *to);

/* Writing. The header comes first, then each tensor's elements in the entries' order, in pieces of
 * any size, so nothing need be in memory at once. The same calls give the same bytes. The draft
 * makes the file whole or not at all:
 *
 *     ak_safetensors_writer writer;
 *     AK_TRY(ak_safetensors_begin(&writer, &draft, "model.safetensors", &layout, diags));
 *     for (...)
 *         ak_safetensors_write(&writer, ANEKIT_FP32, values, count);
 *     return ak_safetensors_end(&writer, diags);
 */
typedef struct ak_safetensors_entry {
    const char *name;
    anekit_type type; /* as stored. List wider dtypes first, and every tensor is aligned. */
} ak_safetensors_entry;

typedef struct ak_safetensors_layout {
    const ak_safetensors_entry *entries; /* borrowed until the end */
    size_t entry_count;
    /* Key, value, key, value, NULL; or NULL. transformers wants "format", "pt". */
    const char *const *metadata;
} ak_safetensors_layout;

typedef struct ak_safetensors_writer {
    ak_file file;
    const ak_safetensors_entry *next, *end;
    size_t written; /* elements of `next` */
    bool overran;
} ak_safetensors_writer;

/* `relative` is as for ak_draft_open. After success, always call ak_safetensors_end. */
anekit_status ak_safetensors_begin(ak_safetensors_writer *writer, ak_draft *draft,
                                   const char *relative, const ak_safetensors_layout *layout,
                                   anekit_diags *diags);
/* Appends aligned elements of `dtype`, converted to the stored one. A piece may span tensors. */
void ak_safetensors_write(ak_safetensors_writer *writer, anekit_dtype dtype, const void *data,
                          size_t count);
/* Closes the file. Fails if a write did, as on a full disk, or if the elements were not exactly
 * those that the header promised. */
anekit_status ak_safetensors_end(ak_safetensors_writer *writer, anekit_diags *diags);

/* The format's name for a dtype; NULL where it has none. */
const char *ak_safetensors_dtype_name(anekit_dtype dtype);

#endif
