/* A .npy file is a magic string, a version, the length of a Python dict literal, that literal and
 * the elements. Hosts are little-endian. */
#include <anekit/npy.h>

#include "base/file.h"
#include "base/reader.h"
#include "base/storage.h"
#include "base/text.h"
#include "formats/npy.h"
#include "ir/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAGIC "\x93NUMPY"
#define MAGIC_BYTES 6

static const char *const type_codes[AK_DTYPE_COUNT] = {
    [ANEKIT_BOOL] = "b1",  [ANEKIT_FP16] = "f2",   [ANEKIT_FP32] = "f4",   [ANEKIT_FP64] = "f8",
    [ANEKIT_INT8] = "i1",  [ANEKIT_INT16] = "i2",  [ANEKIT_INT32] = "i4",  [ANEKIT_INT64] = "i8",
    [ANEKIT_UINT8] = "u1", [ANEKIT_UINT16] = "u2", [ANEKIT_UINT32] = "u4", [ANEKIT_UINT64] = "u8",
};

typedef struct npy_header {
    ak_reader text;
    char descr[32];
    bool is_structured, is_fortran;
    anekit_type type; /* its rank may exceed the limit, and then the dimensions are cut short */
} npy_header;

/* The next character after any white space, or 0 at the end. */
static int peek(ak_reader *text)
{
    for (; ak_reader_left(text) > 0; text->offset++) {
        int next = text->data[text->offset];
        if (next != ' ' && next != '\t' && next != '\r' && next != '\n')
            return next;
    }
    return 0;
}

static bool accept(ak_reader *text, const char *word)
{
    size_t length = strlen(word);
    if (!peek(text) || ak_reader_left(text) < length ||
        memcmp(text->data + text->offset, word, length) != 0)
        return false;
    text->offset += length;
    return true;
}

static bool parse_string(ak_reader *text, char *out, size_t capacity)
{
    int quote = peek(text);
    if (quote != '\'' && quote != '"')
        return false;
    text->offset++;
    for (size_t length = 0; length < capacity; length++) {
        int next = ak_read_u8(text);
        if (next < ' ' || next > '~')
            return false;
        out[length] = (char)(next == quote ? 0 : next);
        if (next == quote)
            return true;
    }
    return false;
}

static bool parse_shape(ak_reader *text, anekit_type *type)
{
    if (!accept(text, "("))
        return false;
    for (type->rank = 0; !accept(text, ")"); type->rank++) {
        int64_t dim = 0;
        int digits = 0;
        for (int next = peek(text); next >= '0' && next <= '9'; digits++) {
            if (dim > (INT64_MAX - 9) / 10)
                return false;
            dim = dim * 10 + (ak_read_u8(text) - '0');
            next = ak_reader_left(text) ? text->data[text->offset] : 0;
        }
        accept(text, "L"); /* Python 2 */
        if (digits == 0 || (!accept(text, ",") && peek(text) != ')'))
            return false;
        if (type->rank < ANEKIT_MAX_RANK)
            type->dims[type->rank] = dim;
    }
    return true;
}

static bool parse_header(npy_header *header)
{
    ak_reader *text = &header->text;
    unsigned seen = 0;
    bool ok = accept(text, "{");
    while (ok && !accept(text, "}")) {
        char key[16];
        if (!parse_string(text, key, sizeof key) || !accept(text, ":"))
            return false;
        if (ak_streq(key, "descr")) {
            header->is_structured = peek(text) == '[';
            ok = parse_string(text, header->descr, sizeof header->descr);
            seen |= 1U;
        } else if (ak_streq(key, "fortran_order")) {
            header->is_fortran = accept(text, "True");
            ok = header->is_fortran || accept(text, "False");
            seen |= 2U;
        } else {
            ok = ak_streq(key, "shape") && parse_shape(text, &header->type);
            seen |= 4U;
        }
        ok = ok && (accept(text, ",") || peek(text) == '}');
    }
    return ok && seen == 7U;
}

static const char *describe_elements(char kind)
{
    switch (kind) {
    case 'O':
        return "Python objects";
    case 'c':
        return "complex numbers";
    case 'S':
    case 'U':
        return "strings";
    case 'M':
    case 'm':
        return "dates or durations";
    case 'f':
        return "extended-precision floats";
    default:
        return "elements of an unknown kind";
    }
}

static anekit_status find_dtype(npy_header *header, const ak_loc *loc, anekit_diags *diags)
{
    const char *code = header->descr + (strspn(header->descr, "<>|=") > 0);
    for (int dtype = 0; dtype < AK_DTYPE_COUNT; dtype++) {
        if (type_codes[dtype] && ak_streq(code, type_codes[dtype])) {
            header->type.dtype = (anekit_dtype)dtype;
            return ANEKIT_OK;
        }
    }
    return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "npy-dtype", loc,
                   "the array holds %s ('%s'); save bools, integers or floats of up to 64 bits",
                   describe_elements(code[0]), header->descr);
}

static anekit_status read_header(ak_reader *file, npy_header *header, const ak_loc *loc,
                                 anekit_diags *diags)
{
    if (file->end >= 2 && memcmp(file->data, "PK", 2) == 0)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "bad-npy", loc,
                       "this is a zip archive such as .npz; save each array with numpy.save");
    const uint8_t *magic = ak_read_bytes(file, MAGIC_BYTES);
    if (!magic || memcmp(magic, MAGIC, MAGIC_BYTES) != 0)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-npy", loc, "not a .npy file: %s",
                       file->end ? "it does not begin with \\x93NUMPY" : "it is empty");
    int major = ak_read_u8(file);
    int minor = ak_read_u8(file);
    if (!file->failed && (major < 1 || major > 3))
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "bad-npy", loc,
                       "the format version is %d.%d; versions 1 to 3 are known", major, minor);
    header->text = ak_read_slice(file, ak_read_uint(file, major == 1 ? 2 : 4));
    if (file->failed)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-npy", loc,
                       "truncated: the file ends at byte %zu, within its header", file->end);
    bool ok = parse_header(header);
    if (header->is_structured)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "npy-dtype", loc,
                       "the array is structured; save one field of it");
    if (!ok)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-npy", loc,
                       "the header is damaged at byte %zu; it should be a dict of descr, "
                       "fortran_order and shape",
                       header->text.offset);
    AK_TRY(find_dtype(header, loc, diags));
    AK_TRY(ak_type_check(&header->type, loc, diags));
    size_t size_bytes = anekit_type_bytes(&header->type);
    if (size_bytes > ak_reader_left(file))
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-npy", loc,
                       "truncated: %s needs %zu bytes after the header, and the file has %zu",
                       ak_type_text(&header->type).text, size_bytes, ak_reader_left(file));
    return ANEKIT_OK;
}

/* In Fortran order the first index runs fastest. */
static void copy_from_fortran(const anekit_array *to, const uint8_t *from, size_t width)
{
    const anekit_type *type = &to->type;
    int64_t index[ANEKIT_MAX_RANK] = {0};
    uint8_t *next = to->data;
    do {
        int64_t position = 0;
        for (int axis = type->rank - 1; axis >= 0; axis--)
            position = position * type->dims[axis] + index[axis];
        memcpy(next, from + (size_t)position * width, width);
        next += width;
    } while (ak_index_next(type, index));
}

static void copy_elements(const anekit_array *to, const npy_header *header, const uint8_t *from)
{
    size_t width = anekit_dtype_bits(to->type.dtype) / 8;
    size_t size_bytes = anekit_type_bytes(&to->type);
    uint8_t *data = to->data;
    if (size_bytes == 0)
        return;
    if (header->is_fortran)
        copy_from_fortran(to, from, width);
    else
        memcpy(data, from, size_bytes);
    for (size_t at = 0; header->descr[0] == '>' && at < size_bytes; at += width) {
        for (size_t low = at, high = at + width - 1; low < high; low++, high--) {
            uint8_t byte = data[low];
            data[low] = data[high];
            data[high] = byte;
        }
    }
    for (size_t at = 0; to->type.dtype == ANEKIT_BOOL && at < size_bytes; at++)
        data[at] = data[at] != 0;
}

static anekit_status read_array(ak_reader file, const ak_loc *loc, anekit_array **out,
                                anekit_diags *diags)
{
    npy_header header = {0};
    AK_TRY(read_header(&file, &header, loc, diags));
    size_t size_bytes = anekit_type_bytes(&header.type);
    size_t data_offset = ak_align_up(sizeof(anekit_array), AK_MEMORY_ALIGNMENT);
    void *memory;
    anekit_status status = ak_memory_alloc(data_offset + size_bytes, "the array", &memory, diags);
    if (status != ANEKIT_OK) {
        ak_diags_add_context(diags, loc, "cannot load");
        return status;
    }
    *out = memory;
    **out = (anekit_array){.type = header.type, .data = (char *)memory + data_offset};
    copy_elements(*out, &header, file.data + file.offset);
    return ANEKIT_OK;
}

anekit_status anekit_npy_load(const char *path, anekit_array **out, anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!path || !out)
        return ak_fail_argument(diags, "anekit_npy_load needs a path and a place for the array");
    ak_storage *file;
    AK_TRY(ak_storage_map_file(path, &file, diags));
    anekit_status status =
        read_array(ak_reader_make(file->data, file->size_bytes), AK_IN_FILE(path), out, diags);
    ak_storage_release(file);
    return status;
}

anekit_status ak_npy_describe(const char *path, ak_npy_layout *out, anekit_diags *diags)
{
    ak_storage *file;
    AK_TRY(ak_storage_map_file(path, &file, diags));
    ak_reader reader = ak_reader_make(file->data, file->size_bytes);
    npy_header header = {0};
    anekit_status status = read_header(&reader, &header, AK_IN_FILE(path), diags);
    *out = (ak_npy_layout){header.type, reader.offset, header.is_fortran, header.descr[0] == '>'};
    ak_storage_release(file);
    return status;
}

/* NumPy leaves room for the first dimension to grow to 21 digits, then pads to 64 bytes. */
static void format_header(ak_text *text, const char *descr, const anekit_type *type)
{
    ak_text_append(text, MAGIC "\1\0\0\0", MAGIC_BYTES + 4);
    ak_text_printf(text, "{'descr': '%s', 'fortran_order': False, 'shape': (", descr);
    for (int axis = 0; axis < type->rank; axis++)
        ak_text_printf(text, "%s%" PRId64, axis ? ", " : "", type->dims[axis]);
    ak_text_puts(text, type->rank == 1 ? ",), }" : "), }");
    size_t room = type->rank ? 21 - (size_t)snprintf(NULL, 0, "%" PRId64, type->dims[0]) : 0;
    size_t size_bytes = ak_align_up(text->length + room + 2, 64);
    ak_text_printf(text, "%*s\n", (int)(size_bytes - text->length - 1), "");
    if (!text->failed)
        ak_store_int(ANEKIT_UINT16, text->data + MAGIC_BYTES + 2, 0,
                     (int64_t)size_bytes - MAGIC_BYTES - 4);
}

static anekit_status write_file(const char *path, const char *descr, const anekit_array *array,
                                size_t size_bytes, anekit_diags *diags)
{
    ak_text header = {0};
    format_header(&header, descr, &array->type);
    ak_draft draft;
    ak_file file;
    anekit_status status = ak_draft_begin(&draft, path, true, diags);
    if (status == ANEKIT_OK)
        status = header.failed ? ak_fail_memory(diags) : ak_draft_open(&draft, NULL, &file, diags);
    if (status == ANEKIT_OK) {
        ak_file_write(&file, header.data, header.length);
        ak_file_write(&file, array->data, size_bytes);
        status = ak_file_close(&file, diags);
    }
    ak_text_free(&header);
    return ak_draft_end(&draft, status, diags);
}

static anekit_status write_array(const anekit_array *dense, const char *path, anekit_diags *diags)
{
    const char *code = type_codes[dense->type.dtype];
    char descr[] = {code[1] == '1' ? '|' : '<', code[0], code[1], '\0'};
    return write_file(path, descr, dense, anekit_type_bytes(&dense->type), diags);
}

/* Counts the code points of UTF-8, and stores them unless `out` is NULL. */
static size_t decode_text(const char *text, uint32_t *out)
{
    size_t count = 0;
    for (const uint8_t *at = (const uint8_t *)text; at && *at; count++) {
        uint32_t lead = *at++;
        int missing = (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
        uint32_t point = missing ? lead & 0x3fU >> missing : lead;
        for (; missing > 0 && (*at & 0xc0) == 0x80; missing--)
            point = point << 6 | (*at++ & 0x3fU);
        bool is_valid = missing == 0 && (lead & 0xc0) != 0x80 && point <= 0x10ffff;
        if (out)
            out[count] = is_valid ? point : 0xfffd;
    }
    return count;
}

/* A classifier's label is the one string that a program returns. NumPy holds it as UTF-32. */
static anekit_status write_strings(const anekit_array *array, const char *path, anekit_diags *diags)
{
    const char *const *strings = (const char *const *)array->data;
    size_t count = anekit_type_count(&array->type);
    size_t width = 1;
    for (size_t i = 0; i < count; i++)
        width = AK_MAX(width, decode_text(strings[i], NULL));
    uint32_t *points = calloc(count + 1, width * sizeof *points);
    if (!points)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < count; i++)
        decode_text(strings[i], points + i * width);
    char descr[32];
    (void)snprintf(descr, sizeof descr, "<U%zu", width);
    anekit_status status = write_file(path, descr, &(anekit_array){array->type, points},
                                      count * width * sizeof *points, diags);
    free(points);
    return status;
}

static anekit_dtype widened(anekit_dtype dtype)
{
    if (type_codes[dtype])
        return dtype;
    if (dtype == ANEKIT_BF16)
        return ANEKIT_FP32;
    return ak_dtype_is_signed(dtype) ? ANEKIT_INT8 : ANEKIT_UINT8;
}

anekit_status anekit_npy_save(const anekit_array *array, const char *path, anekit_diags *diags)
{
    if (!array || !path)
        return ak_fail_argument(diags, "anekit_npy_save needs an array and a path");
    AK_TRY(ak_type_check(&array->type, AK_IN_FILE(path), diags));
    bool is_text = array->type.dtype == ANEKIT_STRING;
    if (!ak_type_is_static(&array->type) || (is_text && array->strides_bytes))
        return ak_fail(diags, ANEKIT_ERROR_ARGUMENT, "bad-argument", AK_IN_FILE(path),
                       "cannot save %s; its shape must be known, and strings must be dense",
                       ak_type_text(&array->type).text);
    if (!array->data && anekit_type_count(&array->type) > 0)
        return ak_fail_argument(diags, "the array to save as %s has no data", path);
    if (is_text)
        return write_strings(array, path, diags);
    anekit_array dense = {.type = array->type};
    dense.type.dtype = widened(array->type.dtype);
    if (dense.type.dtype == array->type.dtype && !array->strides_bytes)
        return write_array(array, path, diags);
    AK_TRY(ak_memory_alloc(anekit_type_bytes(&dense.type), "the array", &dense.data, diags));
    anekit_status status = anekit_array_copy(&dense, array, diags);
    if (status == ANEKIT_OK)
        status = write_array(&dense, path, diags);
    ak_memory_free(dense.data);
    return status;
}
