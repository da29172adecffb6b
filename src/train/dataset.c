#include "train/dataset.h"

#include "base/random.h"
#include "train/checksum.h"
#include "train/engine.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define FEISTEL_ROUNDS 6

static bool read_at(FILE *stream, void *to, size_t size_bytes, uint64_t offset)
{
    for (size_t done = 0; done < size_bytes;) {
        errno = 0;
        ssize_t part =
            pread(fileno(stream), (char *)to + done, size_bytes - done, (off_t)(offset + done));
        if (part <= 0 && errno != EINTR)
            return false;
        done += (size_t)AK_MAX(part, 0);
    }
    return true;
}

/* Sign-extended where the file's integers are signed. */
static uint64_t decode_id(const ak_id_file *file, const uint8_t *bytes)
{
    size_t width = file->width_bytes;
    uint64_t bits = file->is_signed && bytes[file->is_big_endian ? 0 : width - 1] >> 7 ? ~0ULL : 0;
    for (size_t i = 0; i < width; i++)
        bits = bits << 8 | bytes[file->is_big_endian ? i : width - 1 - i];
    return bits;
}

bool ak_id_file_read(const ak_id_file *file, uint64_t first, size_t count, int32_t *ids)
{
    uint8_t bytes[16384] = {0};
    size_t width = file->width_bytes;
    for (size_t done = 0; done < count;) {
        size_t part = AK_MIN(count - done, sizeof bytes / width);
        if (!read_at(file->stream, bytes, part * width,
                     file->offset_bytes + (first + done) * width))
            return false;
        for (size_t i = 0; i < part; i++) {
            uint64_t bits = decode_id(file, bytes + i * width);
            bool is_negative = file->is_signed && (int64_t)bits < 0;
            ids[done++] = is_negative ? (int32_t)AK_MAX((int64_t)bits, INT32_MIN)
                                      : (int32_t)AK_MIN(bits, INT32_MAX);
        }
    }
    return true;
}

void ak_id_file_spell(const ak_id_file *file, uint64_t index, char text[24])
{
    uint8_t bytes[8] = {0};
    read_at(file->stream, bytes, file->width_bytes, file->offset_bytes + index * file->width_bytes);
    uint64_t bits = decode_id(file, bytes);
    if (file->is_signed)
        (void)snprintf(text, 24, "%" PRId64, (int64_t)bits);
    else
        (void)snprintf(text, 24, "%" PRIu64, bits);
}

void ak_dataset_close(ak_dataset *data)
{
    FILE *streams[] = {data->text.stream, data->examples.stream, data->index};
    for (size_t i = 0; i < AK_COUNT(streams) && !data->is_borrowed; i++)
        if (streams[i])
            (void)fclose(streams[i]);
    *data = (ak_dataset){0};
}

/* /tmp is often memory, and /var/tmp is not. */
static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    if (folder && *folder)
        return folder;
    return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

static anekit_status fail_spill(anekit_diags *diags)
{
    const char *cause = strerror(errno);
    return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-write", AK_IN_FILE(temporary_folder()),
                   "cannot write the tokenized data: %s; it takes 4 bytes a token, and TMPDIR "
                   "names another folder",
                   cause);
}

static FILE *open_temporary(void)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/anekit-XXXXXX", temporary_folder());
    int descriptor = mkstemp(path);
    if (descriptor < 0)
        return NULL;
    unlink(path);
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    FILE *stream = fdopen(descriptor, "w+b");
    if (!stream)
        close(descriptor);
    return stream;
}

static anekit_status spill(ak_dataset *data, FILE **stream, const void *bytes, size_t size_bytes,
                           anekit_diags *diags)
{
    if (!*stream)
        *stream = open_temporary();
    if (!*stream || fwrite(bytes, 1, size_bytes, *stream) != size_bytes)
        return fail_spill(diags);
    data->checksum = ak_checksum_add(data->checksum, bytes, size_bytes);
    return ANEKIT_OK;
}

static anekit_status spill_ids(ak_dataset *data, ak_id_file *file, const int32_t *ids, size_t count,
                               anekit_diags *diags)
{
    file->width_bytes = sizeof *ids;
    file->is_signed = true;
    return count ? spill(data, &file->stream, ids, count * sizeof *ids, diags) : ANEKIT_OK;
}

anekit_status ak_dataset_add_text(ak_dataset *data, const int32_t *ids, size_t count,
                                  anekit_diags *diags)
{
    data->token_count += count;
    return spill_ids(data, &data->text, ids, count, diags);
}

anekit_status ak_dataset_add_example(ak_dataset *data, const int32_t *marked, size_t count,
                                     size_t seq, anekit_diags *diags)
{
    ak_example example = {data->example_tokens, (uint32_t)AK_MIN(count, seq + 1)};
    for (size_t i = 1; i < example.length; i++)
        example.targets += marked[i] >= 0;
    data->cut_count += example.length < count;
    if (example.targets == 0) {
        data->dropped_count++;
        return ANEKIT_OK;
    }
    data->example_count++;
    data->example_tokens += example.length;
    data->longest_example = AK_MAX(data->longest_example, example.length);
    AK_TRY(spill_ids(data, &data->examples, marked, example.length, diags));
    return spill(data, &data->index, &example, sizeof example, diags);
}

anekit_status ak_dataset_flush(ak_dataset *data, anekit_diags *diags)
{
    FILE *streams[] = {data->text.stream, data->examples.stream, data->index};
    for (size_t i = 0; i < AK_COUNT(streams); i++)
        if (streams[i] && fflush(streams[i]) != 0)
            return fail_spill(diags);
    return ANEKIT_OK;
}

static uint64_t window_count(const ak_dataset *data, size_t seq)
{
    return data->token_count ? (data->token_count - 1) / seq : 0;
}

uint64_t ak_dataset_count(const ak_dataset *data, size_t seq)
{
    return window_count(data, seq) + data->example_count;
}

void ak_dataset_split(ak_dataset *data, double share, size_t seq, ak_dataset *held)
{
    uint64_t windows = (uint64_t)ceil(share * (double)window_count(data, seq));
    *held = *data;
    held->is_borrowed = true;
    held->cut_count = held->dropped_count = 0;
    /* The two share one token, which is a target only in the first. */
    held->first_token = (window_count(data, seq) - windows) * seq;
    held->token_count -= held->first_token;
    data->token_count = AK_MIN(data->token_count, held->first_token + 1);
    held->example_count = (uint64_t)ceil(share * (double)data->example_count);
    data->example_count -= held->example_count;
    held->first_example = data->example_count;
}

/* A Feistel network permutes a power of four; what lands outside `count` goes round again. */
uint64_t ak_permute(uint64_t index, uint64_t count, uint64_t key)
{
    unsigned half_bits = 2;
    while (half_bits < 32 && (count - 1) >> 2 * half_bits)
        half_bits++;
    uint64_t mask = (UINT64_C(1) << half_bits) - 1;
    do {
        uint64_t left = index >> half_bits, right = index & mask, keys = key;
        for (int round = 0; round < FEISTEL_ROUNDS; round++) {
            uint64_t state = ak_random_next(&keys) ^ right;
            uint64_t mixed = left ^ (ak_random_next(&state) & mask);
            left = right;
            right = mixed;
        }
        index = left << half_bits | right;
    } while (index >= count);
    return index;
}

static anekit_status fail_read(const ak_dataset *data, anekit_diags *diags)
{
    const char *cause = errno ? strerror(errno) : "it has changed since the run began";
    return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-read", AK_IN_FILE(data->path), "cannot read: %s",
                   cause);
}

static anekit_status read_window(const ak_dataset *data, uint64_t first, size_t seq,
                                 int32_t *tokens, int32_t *targets, anekit_diags *diags)
{
    if (!ak_id_file_read(&data->text, data->first_token + first, seq + 1, tokens))
        return fail_read(data, diags);
    errno = 0;
    for (size_t i = 0; i <= seq; i++)
        if (tokens[i] < 0 || tokens[i] >= data->vocabulary)
            return fail_read(data, diags);
    memcpy(targets, tokens + 1, seq * sizeof *targets);
    return ANEKIT_OK;
}

static anekit_status read_example(const ak_dataset *data, const ak_example *example, size_t seq,
                                  int32_t *tokens, int32_t *targets, anekit_diags *diags)
{
    if (!ak_id_file_read(&data->examples, example->first, example->length, tokens))
        return fail_read(data, diags);
    for (size_t i = 0; i < seq; i++) {
        targets[i] =
            i + 1 < example->length && tokens[i + 1] >= 0 ? tokens[i + 1] : AK_ENGINE_IGNORE;
        if (i >= example->length)
            tokens[i] = tokens[i - 1];
        else if (tokens[i] < 0)
            tokens[i] = ~tokens[i];
    }
    return ANEKIT_OK;
}

anekit_status ak_dataset_read(const ak_dataset *data, const ak_order *order, uint64_t position,
                              int32_t *tokens, int32_t *targets, uint64_t *counted,
                              anekit_diags *diags)
{
    size_t seq = order->seq;
    uint64_t windows = window_count(data, seq), count = windows + data->example_count;
    if (count == 0)
        return ak_fail_argument(diags, "the dataset is empty");
    uint64_t epoch = position / count, index = position % count;
    if (order->shuffles) {
        uint64_t state = order->seed;
        state = ak_random_next(&state) + epoch;
        index = ak_permute(index, count, ak_random_next(&state));
    }
    if (index < windows) {
        /* Every other epoch ends flush with the text, so that its last tokens are learned too. */
        uint64_t shift = order->shuffles && epoch % 2 ? (data->token_count - 1) % seq : 0;
        *counted += seq;
        return tokens ? read_window(data, index * seq + shift, seq, tokens, targets, diags)
                      : ANEKIT_OK;
    }
    ak_example example;
    if (!read_at(data->index, &example, sizeof example,
                 (data->first_example + index - windows) * sizeof example))
        return fail_read(data, diags);
    *counted += example.targets;
    return tokens ? read_example(data, &example, seq, tokens, targets, diags) : ANEKIT_OK;
}
