#include "formats/blob.h"

#include "base/reader.h"

#include <inttypes.h>

#define RECORD_BYTES 64 /* the header's size too, and the alignment of records */
#define SENTINEL 0xdeadbeefU
#define VERSION 2

/* By the file's own type code. */
static const anekit_dtype dtypes[] = {
    ANEKIT_DTYPE_INVALID, ANEKIT_FP16,   ANEKIT_FP32,  ANEKIT_UINT8,  ANEKIT_INT8,  ANEKIT_BF16,
    ANEKIT_INT16,         ANEKIT_UINT16, ANEKIT_INT4,  ANEKIT_UINT1,  ANEKIT_UINT2, ANEKIT_UINT4,
    ANEKIT_UINT3,         ANEKIT_UINT6,  ANEKIT_INT32, ANEKIT_UINT32,
};

static uint32_t code_of(anekit_dtype dtype)
{
    for (uint32_t code = 1; code < AK_COUNT(dtypes); code++) {
        if (dtypes[code] == dtype)
            return code;
    }
    return 0;
}

bool ak_blob_can_hold(anekit_dtype dtype)
{
    return code_of(dtype) != 0;
}

#define fail_blob(...) ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-weights", loc, __VA_ARGS__)

anekit_status ak_blob_find(const ak_storage *file, const char *name, uint64_t offset,
                           const anekit_type *type, const void **out, const ak_loc *loc,
                           anekit_diags *diags)
{
    static const char pointer[] = "version https://git-lfs";
    size_t file_bytes = file->size_bytes;
    if (file_bytes >= sizeof pointer && memcmp(file->data, pointer, sizeof pointer - 1) == 0)
        return fail_blob("%s is a Git LFS pointer; fetch the weights with `git lfs pull`", name);
    if (file_bytes < RECORD_BYTES)
        return fail_blob("%s is truncated: its %zu bytes do not hold a header", name, file_bytes);
    ak_reader reader = ak_reader_make(file->data, file_bytes);
    ak_reader_seek(&reader, 4); /* other writers do not keep the count before it true */
    uint32_t version = ak_read_u32(&reader);
    if (version != VERSION)
        return fail_blob("%s is damaged or no weight file: its version is %u, not 2", name,
                         version);

    ak_reader_seek(&reader, offset);
    ak_reader record = ak_read_slice(&reader, RECORD_BYTES);
    if (record.failed) {
        return fail_blob("offset %" PRIu64 " is out of range for %s, which has %zu bytes; is it "
                         "truncated?",
                         offset, name, file_bytes);
    }
    if (ak_read_u32(&record) != SENTINEL)
        return fail_blob("%s has no blob record at offset %" PRIu64, name, offset);
    uint32_t code = ak_read_u32(&record);
    uint64_t size_bytes = ak_read_u64(&record);
    if (code == 0 || code != code_of(type->dtype)) {
        bool is_known = code > 0 && code < AK_COUNT(dtypes);
        return fail_blob("the blob at offset %" PRIu64 " of %s holds %s, not %s", offset, name,
                         is_known ? anekit_dtype_name(dtypes[code]) : "an unknown type",
                         anekit_dtype_name(type->dtype));
    }
    if (size_bytes != anekit_type_bytes(type)) {
        return fail_blob(
            "the blob at offset %" PRIu64 " of %s has %" PRIu64 " bytes, but a %s has %zu", offset,
            name, size_bytes, ak_type_text(type).text, anekit_type_bytes(type));
    }
    ak_reader_seek(&reader, ak_read_u64(&record));
    *out = ak_read_bytes(&reader, size_bytes);
    if (!*out) {
        return fail_blob("%s is truncated or damaged: the blob at offset %" PRIu64
                         " runs past its %zu bytes",
                         name, offset, file_bytes);
    }
    return ANEKIT_OK;
}

typedef struct ak_blob_entry {
    struct blob_key {
        const void *data;
        uint64_t count, dtype;
    } key;
    uint64_t offset, size_bytes;
} entry;

static uint64_t append(ak_blob_writer *writer, const ak_tensor *tensor, uint64_t offset)
{
    entry *blob = AK_NEW(&writer->arena, entry, 1);
    if (!blob)
        return 0;
    *blob = (entry){{tensor->data, ak_count(tensor), tensor->type.dtype}, offset, ak_bytes(tensor)};
    if (!ak_map_put(&writer->by_data, &blob->key, sizeof blob->key, blob) ||
        !AK_PUSH(&writer->arena, writer->entries, writer->count, blob))
        return 0;
    writer->size_bytes = offset + RECORD_BYTES + blob->size_bytes;
    return offset;
}

uint64_t ak_blob_writer_add(ak_blob_writer *writer, const ak_tensor *tensor)
{
    struct blob_key key = {tensor->data, ak_count(tensor), tensor->type.dtype};
    const entry *known = ak_map_get(&writer->by_data, &key, sizeof key);
    if (known)
        return known->offset;
    return append(writer, tensor, ak_align_up(AK_MAX(writer->size_bytes, 1), RECORD_BYTES));
}

bool ak_blob_writer_has_room(const ak_blob_writer *writer, uint64_t offset)
{
    return offset >= AK_MAX(writer->size_bytes, RECORD_BYTES);
}

bool ak_blob_writer_add_at(ak_blob_writer *writer, const ak_tensor *tensor, uint64_t offset)
{
    return append(writer, tensor, offset) != 0;
}

static void put_uint(uint8_t *bytes, size_t size_bytes, uint64_t value)
{
    for (size_t i = 0; i < size_bytes; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
}

anekit_status ak_blob_writer_emit(const ak_blob_writer *writer, ak_blob_sink *sink, void *context,
                                  anekit_diags *diags)
{
    static const uint8_t zeros[4096] = {0};
    uint8_t header[RECORD_BYTES] = {0};
    put_uint(header, 4, writer->count);
    put_uint(header + 4, 4, VERSION);
    AK_TRY(sink(context, header, sizeof header, diags));
    uint64_t position = RECORD_BYTES;
    for (size_t i = 0; i < writer->count; i++) {
        const entry *blob = writer->entries[i];
        for (; position < blob->offset; position += sizeof zeros)
            AK_TRY(sink(context, zeros, AK_MIN(sizeof zeros, blob->offset - position), diags));
        anekit_dtype dtype = (anekit_dtype)blob->key.dtype;
        uint8_t record[RECORD_BYTES] = {0};
        put_uint(record, 4, SENTINEL);
        put_uint(record + 4, 4, code_of(dtype));
        put_uint(record + 8, 8, blob->size_bytes);
        put_uint(record + 16, 8, blob->offset + RECORD_BYTES);
        put_uint(record + 24, 8, blob->size_bytes * 8 - blob->key.count * anekit_dtype_bits(dtype));
        AK_TRY(sink(context, record, sizeof record, diags));
        AK_TRY(sink(context, blob->key.data, blob->size_bytes, diags));
        position = blob->offset + RECORD_BYTES + blob->size_bytes;
    }
    return ANEKIT_OK;
}

static anekit_status write_to_file(void *file, const void *data, size_t size_bytes,
                                   anekit_diags *diags)
{
    (void)diags; /* closing the file reports its first failure */
    ak_file_write(file, data, size_bytes);
    return ANEKIT_OK;
}

anekit_status ak_blob_writer_save(const ak_blob_writer *writer, ak_draft *draft,
                                  const char *relative, anekit_diags *diags)
{
    ak_file file;
    AK_TRY(ak_draft_open(draft, relative, &file, diags));
    ak_blob_writer_emit(writer, write_to_file, &file, diags);
    return ak_file_close(&file, diags);
}

void ak_blob_writer_free(ak_blob_writer *writer)
{
    ak_map_free(&writer->by_data);
    ak_arena_free(&writer->arena);
    *writer = (ak_blob_writer){0};
}
