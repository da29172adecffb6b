/* Telling the kinds of data apart, folders, and files of token ids. */
#include "train/intake.h"

#include "base/file.h"
#include "formats/npy.h"
#include "ir/tensor.h"
#include "train/checksum.h"
#include "train/folder.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#define MOST_DEPTH 32
#define SNIFF_BYTES 4096
#define SCAN_IDS 8192
#define LEAST_TELLING_IDS 64

static anekit_status fail_read(const char *path, anekit_diags *diags)
{
    const char *cause = strerror(errno ? errno : EIO);
    return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-read", AK_IN_FILE(path), "cannot read: %s",
                   cause);
}

static anekit_status advance(ak_intake *intake, size_t size_bytes, anekit_diags *diags)
{
    intake->done_bytes += size_bytes;
    if (intake->progress && !intake->progress(intake->progress_context, "reading the data",
                                              intake->done_bytes, intake->total_bytes))
        return ak_fail(diags, ANEKIT_ERROR_CANCELLED, "cancelled", NULL, "cancelled");
    return ANEKIT_OK;
}

static bool is_utf16(const char *bytes, size_t length)
{
    return length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
}

anekit_status ak_intake_chunk(ak_intake *intake, FILE *stream, const char *path, bool is_first,
                              char *chunk, size_t *length, anekit_diags *diags)
{
    *length = fread(chunk, 1, AK_INTAKE_CHUNK_BYTES, stream);
    if (ferror(stream))
        return fail_read(path, diags);
    AK_TRY(advance(intake, *length, diags));
    if (is_first && is_utf16(chunk, *length))
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-utf8", AK_IN_FILE(path),
                       "the text is UTF-16; save it as UTF-8");
    if (is_first && *length >= 3 && memcmp(chunk, "\xef\xbb\xbf", 3) == 0) {
        *length -= 3;
        memmove(chunk, chunk + 3, *length);
    }
    return ANEKIT_OK;
}

anekit_status ak_intake_add(ak_intake *intake, const anekit_tokens *tokens, const ak_loc *loc,
                            anekit_diags *diags)
{
    AK_TRY(ak_vocabulary_check(intake->vocabulary, tokens, loc, diags));
    return ak_dataset_add_text(intake->data, tokens->ids, tokens->count, diags);
}

anekit_status ak_intake_end_document(ak_intake *intake, anekit_diags *diags)
{
    int32_t end = intake->vocabulary->end_token;
    return ak_dataset_add_text(intake->data, &end, end >= 0, diags);
}

static anekit_status describe_npy(ak_dataset *data, anekit_diags *diags)
{
    const ak_loc *loc = AK_IN_FILE(data->path);
    ak_npy_layout layout;
    AK_TRY(ak_npy_describe(data->path, &layout, diags));
    const anekit_type *type = &layout.type;
    if (anekit_dtype_is_float(type->dtype) || type->dtype == ANEKIT_BOOL)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-data", loc,
                       "the array holds %s, but token ids are integers",
                       anekit_dtype_name(type->dtype));
    int long_axes = 0;
    for (int axis = 0; axis < type->rank; axis++)
        long_axes += type->dims[axis] > 1;
    if (layout.is_fortran && long_axes > 1)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "bad-data", loc,
                       "the array is in Fortran order; save numpy.ascontiguousarray of it");
    data->text.offset_bytes = layout.offset_bytes;
    data->text.width_bytes = anekit_dtype_bits(type->dtype) / 8;
    data->text.is_signed = ak_dtype_is_signed(type->dtype);
    data->text.is_big_endian = layout.is_big_endian;
    data->token_count = anekit_type_count(type);
    return ANEKIT_OK;
}

static anekit_status describe_bin(ak_dataset *data, uint64_t size_bytes, anekit_diags *diags)
{
    if (size_bytes % 2)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-data", AK_IN_FILE(data->path),
                       "the file has %" PRIu64 " bytes, an odd number, but a .bin file holds "
                       "token ids of two bytes each (uint16)",
                       size_bytes);
    data->text.width_bytes = 2;
    data->token_count = size_bytes / 2;
    return ANEKIT_OK;
}

static anekit_status fail_id(const ak_dataset *data, uint64_t index, anekit_diags *diags)
{
    char id[24];
    ak_id_file_spell(&data->text, index, id);
    return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-token", AK_IN_FILE(data->path),
                   "token id %s, at index %" PRIu64 ", is outside the model's vocabulary of %d", id,
                   index, data->vocabulary);
}

/* Read as uint16, each uint32 is an id and then its upper half, which is small. */
static bool could_be_uint32(const ak_dataset *data, const int32_t *ids, size_t count)
{
    int32_t most_upper = (data->vocabulary - 1) >> 16;
    bool has_lower = false;
    for (size_t i = 0; i < count; i++) {
        if (i % 2 && ids[i] > most_upper)
            return false;
        has_lower |= ids[i] > most_upper;
    }
    return has_lower;
}

/* The ids are checked once, and then read where they are. */
static anekit_status read_ids(ak_intake *intake, anekit_diags *diags)
{
    ak_dataset *data = intake->data;
    bool is_bin = ak_path_ends_with(data->path, ".bin");
    AK_TRY(is_bin ? describe_bin(data, intake->total_bytes, diags) : describe_npy(data, diags));
    data->text.stream = fopen(data->path, "rbe");
    if (!data->text.stream)
        return fail_read(data->path, diags);
    int32_t ids[SCAN_IDS];
    for (uint64_t first = 0; first < data->token_count; first += SCAN_IDS) {
        size_t count = (size_t)AK_MIN(data->token_count - first, SCAN_IDS);
        if (!ak_id_file_read(&data->text, first, count, ids))
            return fail_read(data->path, diags);
        for (size_t i = 0; i < count; i++)
            if (ids[i] < 0 || ids[i] >= data->vocabulary)
                return fail_id(data, first + i, diags);
        if (first == 0 && is_bin && count >= LEAST_TELLING_IDS && could_be_uint32(data, ids, count))
            ak_report(diags, ANEKIT_SEVERITY_WARNING, "wide-ids", AK_IN_FILE(data->path),
                      "every other id is 0 or near it, as if they had 32 bits or more, but a .bin "
                      "file is read as uint16; save wider ids as .npy");
        data->checksum = ak_checksum_add(data->checksum, ids, count * sizeof *ids);
        AK_TRY(advance(intake, count * data->text.width_bytes, diags));
    }
    return ANEKIT_OK;
}

static bool holds_ids(const char *path)
{
    return ak_path_ends_with(path, ".npy") || ak_path_ends_with(path, ".bin");
}

static anekit_status read_file(ak_intake *intake, const char *path, bool is_document,
                               anekit_diags *diags)
{
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return fail_read(path, diags);
    bool has_records = ak_path_ends_with(path, ".jsonl") || ak_path_ends_with(path, ".ndjson") ||
                       ak_path_ends_with(path, ".json");
    anekit_status status = has_records ? ak_intake_records(intake, stream, path, diags)
                                       : ak_intake_text(intake, stream, path, is_document, diags);
    (void)fclose(stream);
    return status;
}

/* UTF-16 counts as text, so that it is refused and not left out. */
static bool is_binary(const char *path)
{
    char start[SNIFF_BYTES];
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return false;
    size_t length = fread(start, 1, sizeof start, stream);
    (void)fclose(stream);
    if (holds_ids(path) || (length >= 5 && memcmp(start, "%PDF-", 5) == 0))
        return true;
    return !is_utf16(start, length) && memchr(start, 0, length);
}

typedef struct walk {
    ak_intake *intake;
    const char *above[MOST_DEPTH]; /* the folders being read, since a link may lead back to one */
    size_t depth;
    uint64_t skipped_count;
    ak_text first_skipped;
} walk;

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Not alphasort, which follows the locale. */
static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static anekit_status read_folder(walk *w, const char *folder, anekit_diags *diags);

static anekit_status read_entry(walk *w, const char *path, anekit_diags *diags)
{
    ak_path_kind kind = ak_path_kind_of(path);
    if (kind == AK_PATH_MISSING)
        return fail_read(path, diags);
    if (kind == AK_PATH_FOLDER) {
        bool is_skipped = ak_same_path(path, w->intake->skipped_folder);
        for (size_t i = 0; i < w->depth; i++)
            is_skipped |= ak_same_path(path, w->above[i]);
        return is_skipped ? ANEKIT_OK : read_folder(w, path, diags);
    }
    if (kind == AK_PATH_FILE && !is_binary(path))
        return read_file(w->intake, path, true, diags);
    if (w->skipped_count++ == 0)
        ak_text_puts(&w->first_skipped, path);
    return ANEKIT_OK;
}

static anekit_status read_folder(walk *w, const char *folder, anekit_diags *diags)
{
    if (w->depth == MOST_DEPTH)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "bad-data", AK_IN_FILE(folder),
                       "folders are nested more than %d deep", MOST_DEPTH);
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, by_bytes);
    if (count < 0)
        return fail_read(folder, diags);
    w->above[w->depth++] = folder;
    ak_arena arena = {0};
    anekit_status status = ANEKIT_OK;
    for (int i = 0; i < count; i++) {
        ak_arena_reset(&arena);
        const char *path = ak_path_join(&arena, folder, entries[i]->d_name);
        if (status == ANEKIT_OK)
            status = path ? read_entry(w, path, diags) : ak_fail_memory(diags);
        free(entries[i]);
    }
    free((void *)entries);
    ak_arena_free(&arena);
    w->depth--;
    return status;
}

static anekit_status read_tree(ak_intake *intake, const char *folder, anekit_diags *diags)
{
    walk w = {intake};
    anekit_status status = read_folder(&w, folder, diags);
    if (status == ANEKIT_OK && w.skipped_count)
        ak_report(diags, ANEKIT_SEVERITY_WARNING, "skipped-files", AK_IN_FILE(folder),
                  "left out %" PRIu64 " %s not text: %s%s", w.skipped_count,
                  w.skipped_count == 1 ? "file that is" : "files that are",
                  ak_text_string(&w.first_skipped), w.skipped_count == 1 ? "" : " and others");
    ak_text_free(&w.first_skipped);
    return status;
}

anekit_status ak_intake_path(ak_intake *intake, const char *path, anekit_diags *diags)
{
    *intake->data = (ak_dataset){.path = path,
                                 .checksum = AK_CHECKSUM_START,
                                 .vocabulary = (int32_t)intake->vocabulary->config->vocabulary};
    struct stat info;
    if (stat(path, &info) != 0)
        return fail_read(path, diags);
    intake->done_bytes = 0;
    intake->total_bytes = S_ISREG(info.st_mode) ? (uint64_t)info.st_size : 0;
    if (!S_ISDIR(info.st_mode) && holds_ids(path))
        return read_ids(intake, diags);
    AK_TRY(ak_vocabulary_need_tokenizer(intake->vocabulary, diags));
    AK_TRY(S_ISDIR(info.st_mode) ? read_tree(intake, path, diags)
                                 : read_file(intake, path, false, diags));
    return ak_dataset_flush(intake->data, diags);
}
