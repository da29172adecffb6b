/* The bounds-checked reader of binary data. A read past the end yields 0 or NULL, stays where it
 * was and sets `failed` for good, so a parser checks once per record. */
#ifndef AK_BASE_READER_H
#define AK_BASE_READER_H

#include "base/common.h"

typedef struct ak_reader {
    const uint8_t *data;
    size_t offset, end; /* both count from `data`, so a slice's offsets are still the file's */
    bool failed;
} ak_reader;

static inline ak_reader ak_reader_make(const void *data, size_t size_bytes)
{
    return (ak_reader){.data = data ? data : (const void *)"", .end = data ? size_bytes : 0};
}

static inline size_t ak_reader_left(const ak_reader *reader)
{
    return reader->failed ? 0 : reader->end - reader->offset;
}

static inline bool ak_reader_seek(ak_reader *reader, uint64_t offset)
{
    reader->failed |= offset > reader->end;
    if (!reader->failed)
        reader->offset = (size_t)offset;
    return !reader->failed;
}

/* The next bytes, in place and perhaps unaligned. */
static inline const uint8_t *ak_read_bytes(ak_reader *reader, uint64_t size_bytes)
{
    reader->failed |= size_bytes > ak_reader_left(reader);
    if (reader->failed)
        return NULL;
    reader->offset += (size_t)size_bytes;
    return reader->data + reader->offset - size_bytes;
}

/* The next bytes as a reader of their own, which has failed if they are not all there. */
static inline ak_reader ak_read_slice(ak_reader *reader, uint64_t size_bytes)
{
    size_t begin = reader->offset;
    ak_read_bytes(reader, size_bytes);
    return (ak_reader){reader->data, begin, reader->offset, reader->failed};
}

/* A part of a record, `offset` bytes after the reader's position, which does not move. */
static inline ak_reader ak_reader_part(ak_reader record, uint64_t offset, uint64_t size_bytes)
{
    ak_read_bytes(&record, offset);
    return ak_read_slice(&record, size_bytes);
}

/* A little-endian integer of up to 8 bytes. */
static inline uint64_t ak_read_uint(ak_reader *reader, size_t size_bytes)
{
    const uint8_t *bytes = ak_read_bytes(reader, size_bytes);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < size_bytes; i++)
        value |= (uint64_t)bytes[i] << 8 * i;
    return value;
}

/* The same, `offset` bytes after the reader's position; 0 if that is out of bounds. */
static inline uint64_t ak_peek_uint(ak_reader record, uint64_t offset, size_t size_bytes)
{
    ak_read_bytes(&record, offset);
    return ak_read_uint(&record, size_bytes);
}

static inline uint8_t ak_read_u8(ak_reader *reader)
{
    return (uint8_t)ak_read_uint(reader, 1);
}

static inline uint16_t ak_read_u16(ak_reader *reader)
{
    return (uint16_t)ak_read_uint(reader, 2);
}

static inline uint32_t ak_read_u32(ak_reader *reader)
{
    return (uint32_t)ak_read_uint(reader, 4);
}

static inline uint64_t ak_read_u64(ak_reader *reader)
{
    return ak_read_uint(reader, 8);
}

#endif
