#include "ane/source.h"

#include "ane/daemon.h"
#include "base/common.h"
#include "core/ledger.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define RECORD_BYTES 64
#define MODEL_PATH "\"@model_path/"
#define INVALID(failure, ...) dbl_fail_because(failure, "InvalidMILProgram: " __VA_ARGS__)

typedef struct record {
    uint32_t sentinel, type;
    uint64_t size_bytes, data_offset, unused_bits, reserved[4];
} record;

/* By their codes in a record, from 1. */
static const struct {
    const char *name;
    size_t bits;
} blob_types[] = {{"fp16", 16},  {"fp32", 32},   {"uint8", 8}, {"int8", 8},   {"bf16", 16},
                  {"int16", 16}, {"uint16", 16}, {"int4", 4},  {"uint1", 1},  {"uint2", 2},
                  {"uint4", 4},  {"uint3", 3},   {"uint6", 6}, {"int32", 32}, {"uint32", 32}};

static bool add_file(dbl_source *source, const char *path, const char *name, dbl_failure *failure)
{
    struct stat status;
    FILE *stream = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rb") : NULL;
    if (!stream)
        return INVALID(failure, "cannot open %s", path);
    source->files = dbl_need(realloc(source->files, (source->file_count + 1) * sizeof(dbl_file)));
    dbl_file *file = &source->files[source->file_count++];
    file->name = dbl_need(strdup(name));
    file->bytes = dbl_need(calloc((size_t)status.st_size + 1, 1));
    file->size_bytes = fread(file->bytes, 1, (size_t)status.st_size, stream);
    fclose(stream);
    return true;
}

static bool read_record(const dbl_file *file, uint64_t offset, record *out)
{
    if (offset % RECORD_BYTES != 0 || offset >= file->size_bytes ||
        file->size_bytes - offset < RECORD_BYTES)
        return false;
    memcpy(out, file->bytes + offset, sizeof *out);
    return out->sentinel == 0xDEADBEEF && out->data_offset == offset + RECORD_BYTES &&
           out->size_bytes <= file->size_bytes - out->data_offset;
}

static bool check_weight_file(const dbl_file *file, dbl_failure *failure)
{
    uint32_t header[RECORD_BYTES / 4] = {0}, expected[AK_COUNT(header)] = {0, 2};
    memcpy(header, file->bytes, AK_MIN(file->size_bytes, sizeof header));
    record blob;
    for (uint64_t offset = RECORD_BYTES; offset < file->size_bytes; expected[0]++) {
        if (!read_record(file, offset, &blob))
            return INVALID(failure, "%s has a bad record at %zu", file->name, (size_t)offset);
        offset = ak_align_up(blob.data_offset + blob.size_bytes, RECORD_BYTES);
    }
    return memcmp(header, expected, sizeof header) == 0 ||
           INVALID(failure, "%s has a bad count or version", file->name);
}

static const dbl_file *weight_file(dbl_source *source, const char *name, dbl_failure *failure)
{
    for (size_t i = 1; i < source->file_count; i++)
        if (ak_streq(source->files[i].name, name))
            return &source->files[i];
    if (!add_file(source, dbl_join(source->folder, name).text, name, failure))
        return NULL;
    const dbl_file *file = &source->files[source->file_count - 1];
    return check_weight_file(file, failure) ? file : NULL;
}

/* `type` points at "tensor<fp16, [2, 3]>". */
static bool record_holds(const record *blob, const char *type)
{
    char name[16];
    if (blob->type < 1 || blob->type > AK_COUNT(blob_types) ||
        sscanf(type, "tensor<%15[a-z0-9]", name) != 1 ||
        !ak_streq(name, blob_types[blob->type - 1].name))
        return false;
    uint64_t bits = blob_types[blob->type - 1].bits;
    for (char *at = strchr(type, '['); at && (*at == '[' || *at == ',') && at[1] != ']';)
        bits *= strtoull(at + 1, &at, 10);
    return blob->size_bytes == (bits + 7) / 8 && blob->unused_bits == blob->size_bytes * 8 - bits;
}

/* TYPE(BLOBFILE(path = string("@model_path/NAME"), offset = uint64(N))), in either dialect. */
static bool check_reference(dbl_source *source, const char *reference, dbl_failure *failure)
{
    const char *text = source->files[0].bytes, *type = reference;
    while (type > text && strncmp(type, "tensor<", 7) != 0)
        type--;
    const char *path = strchr(reference, '"'), *offset = strstr(reference, "offset");
    offset = offset ? strchr(offset, '(') : NULL;
    char name[256];
    if (!path || !offset || sscanf(path, MODEL_PATH "%255[^\"]", name) != 1 || strstr(name, ".."))
        return INVALID(failure, "a BLOBFILE lies outside @model_path");
    const dbl_file *file = weight_file(source, name, failure);
    if (!file)
        return false;
    record blob;
    size_t position = strtoull(offset + 1, NULL, 10);
    return (read_record(file, position, &blob) && record_holds(&blob, type)) ||
           INVALID(failure, "%s has no blob of the declared type at %zu", name, position);
}

bool dbl_source_read(const char *mil_path, dbl_source *source, dbl_failure *failure)
{
    char *path = dbl_need(strdup(mil_path));
    *source = (dbl_source){dbl_need(strdup(dirname(path)))};
    free(path);
    if (!add_file(source, mil_path, "model.mil", failure))
        return false;
    const char *text = source->files[0].bytes;
    int header_length = 0;
    sscanf(text, "program(1.%*1[03]) [buildInfo =%n", &header_length);
    if (!header_length)
        return INVALID(failure, "the header is none that is known to compile");
    for (const char *at = text; (at = strstr(at, "(BLOBFILE(")); at++)
        if (!check_reference(source, at, failure))
            return false;
    return true;
}

void dbl_source_free(dbl_source *source)
{
    for (size_t i = 0; i < source->file_count; i++) {
        free(source->files[i].name);
        free(source->files[i].bytes);
    }
    free(source->files);
    free(source->folder);
}

bool dbl_source_equal(const dbl_source *a, const dbl_source *b)
{
    bool is_equal = a->file_count == b->file_count;
    for (size_t i = 0; is_equal && i < a->file_count; i++)
        is_equal = a->files[i].size_bytes == b->files[i].size_bytes &&
                   memcmp(a->files[i].bytes, b->files[i].bytes, a->files[i].size_bytes) == 0;
    return is_equal;
}
