/* One file into the cache: lock, resume, check, link. */
#include "base/lock.h"
#include "base/storage.h"
#include "llm/hub/git_hash.h"
#include "llm/hub/repo.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Attempts that get no further than an earlier one. */
#define MAX_FRUITLESS_ATTEMPTS 3
#define HASH_STEP_BYTES ((size_t)16 << 20)
#define LOCK_POLL_NS 50000000

typedef struct transfer {
    ak_repo *repo;
    const ak_remote_file *file;
    const char *path; /* of the incomplete blob */
    int descriptor;
    uint64_t done_bytes;
    int64_t total_bytes; /* or -1 */
    bool has_body, is_resumed;
    int write_error;
    const char *misfit; /* what is wrong with the reply */
} transfer;

bool ak_repo_progress(const ak_repo *repo, const char *file, uint64_t done, int64_t total)
{
    const anekit_hub_options *options = &repo->options;
    return !options->progress ||
           options->progress(options->progress_context, file, done, (uint64_t)AK_MAX(total, 0));
}

static anekit_status fail_write(const char *path, int error, anekit_diags *diags)
{
    return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-write", AK_IN_FILE(path), "cannot write: %s",
                   strerror(error));
}

static bool on_tick(void *context)
{
    const transfer *job = context;
    return ak_repo_progress(job->repo, job->file->name, job->done_bytes, job->total_bytes);
}

static void start_over(transfer *job)
{
    job->done_bytes = 0;
    job->is_resumed = false;
    if (ftruncate(job->descriptor, 0) != 0)
        job->write_error = errno;
}

static bool on_data(void *context, const ak_http_reply *reply, const void *data, size_t size_bytes)
{
    transfer *job = context;
    if (!job->has_body) {
        job->has_body = true;
        if (reply->code == 200)
            start_over(job);
        else if (reply->first_byte != (int64_t)job->done_bytes)
            job->misfit = "another part of it than was asked for";
        if (job->total_bytes < 0 && reply->content_bytes >= 0)
            job->total_bytes = (int64_t)job->done_bytes + reply->content_bytes;
    }
    if (job->total_bytes >= 0 && job->done_bytes + size_bytes > (uint64_t)job->total_bytes)
        job->misfit = "more bytes than it has";
    for (size_t at = 0; at < size_bytes && !job->misfit && !job->write_error;) {
        ssize_t written = write(job->descriptor, (const char *)data + at, size_bytes - at);
        if (written < 0 && errno != EINTR)
            job->write_error = errno;
        at += (size_t)AK_MAX(written, 0);
        job->done_bytes += (size_t)AK_MAX(written, 0);
    }
    return !job->misfit && !job->write_error && on_tick(job);
}

/* Asks for what is missing, once. */
static anekit_status request_rest(transfer *job, bool *may_retry, anekit_diags *diags)
{
    ak_http_request request = {job->file->url, job->done_bytes, on_data, on_tick, job};
    ak_http_reply reply;
    job->has_body = false;
    anekit_status status = ak_http_send(&job->repo->http, &request, &reply, diags);
    *may_retry = status == ANEKIT_ERROR_IO || (status == ANEKIT_OK && reply.code >= 500);
    if (job->write_error)
        return fail_write(job->path, job->write_error, diags);
    if (job->misfit) {
        start_over(job);
        return ak_fail(diags, ANEKIT_ERROR_IO, "hub-reply", NULL, "for %s the hub sent %s",
                       job->file->name, job->misfit);
    }
    /* 416: there is no rest. The checksum tells whether that is so. */
    if (status != ANEKIT_OK || reply.code == 200 || reply.code == 206 || reply.code == 416)
        return status;
    return ak_fail(diags, ANEKIT_ERROR_IO, "hub-reply", NULL,
                   "the hub answered HTTP status %d for %s", reply.code, job->file->name);
}

static anekit_status receive(transfer *job, anekit_diags *diags)
{
    anekit_diags *latest = anekit_diags_create();
    anekit_status status = ANEKIT_OK;
    uint64_t furthest = job->done_bytes;
    bool may_retry = (int64_t)job->done_bytes != job->total_bytes;
    for (int fruitless = 0; may_retry && fruitless < MAX_FRUITLESS_ATTEMPTS;) {
        anekit_diags_clear(latest);
        status = request_rest(job, &may_retry, latest);
        may_retry &= !job->write_error;
        fruitless += job->done_bytes <= furthest;
        furthest = AK_MAX(furthest, job->done_bytes);
    }
    ak_diags_move(diags, latest);
    anekit_diags_destroy(latest);
    return status;
}

static anekit_status verify(transfer *job, bool *is_right, anekit_diags *diags)
{
    ak_storage *blob;
    AK_TRY(ak_storage_map_file(job->path, &blob, diags));
    ak_digest digest;
    bool goes_on = true;
    if (strlen(job->file->checksum) == AK_COMMIT_DIGITS) {
        digest = ak_git_hash(blob->data, blob->size_bytes);
    } else {
        ak_sha256 hash;
        ak_sha256_begin(&hash);
        for (size_t at = 0; at < blob->size_bytes && goes_on; at += HASH_STEP_BYTES) {
            size_t part = AK_MIN(blob->size_bytes - at, HASH_STEP_BYTES);
            ak_sha256_add(&hash, (const char *)blob->data + at, part);
            ak_storage_drop_pages(blob, (const char *)blob->data + at, part);
            goes_on = on_tick(job);
        }
        digest = ak_sha256_end(&hash);
    }
    ak_storage_release(blob);
    *is_right = ak_streq(digest.hex, job->file->checksum);
    return goes_on ? ANEKIT_OK : ANEKIT_ERROR_CANCELLED;
}

static anekit_status complete(transfer *job, anekit_diags *diags)
{
    if (job->total_bytes >= 0 && job->done_bytes > (uint64_t)job->total_bytes)
        start_over(job);
    for (;;) {
        bool is_right;
        AK_TRY(receive(job, diags));
        AK_TRY(verify(job, &is_right, diags));
        if (is_right)
            return fsync(job->descriptor) == 0 ? ANEKIT_OK : fail_write(job->path, errno, diags);
        /* What an earlier run left may be at fault, so that gets one more try. */
        if (!job->is_resumed)
            break;
        start_over(job);
    }
    unlink(job->path);
    return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-checksum", NULL,
                   "%s arrived with the wrong checksum, and was discarded", job->file->name);
}

static anekit_status fetch_blob(ak_repo *repo, const ak_remote_file *file, const char *blob,
                                anekit_diags *diags)
{
    transfer job = {repo, file, ak_arena_format(&repo->arena, "%s.incomplete", blob),
                    .total_bytes = file->size_bytes};
    if (!job.path)
        return ak_fail_memory(diags);
    job.descriptor = open(job.path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (job.descriptor < 0)
        return fail_write(job.path, errno, diags);
    off_t size_bytes = lseek(job.descriptor, 0, SEEK_END);
    job.is_resumed = size_bytes > 0;
    job.done_bytes = job.is_resumed ? (uint64_t)size_bytes : 0;
    anekit_status status = complete(&job, diags);
    close(job.descriptor);
    if (status == ANEKIT_OK && rename(job.path, blob) != 0)
        return fail_write(blob, errno, diags);
    return status;
}

/* The lock that huggingface_hub takes. A disk without locks still has the checksum. */
static anekit_status take_lock(ak_repo *repo, const char *path, const char *file, int *descriptor,
                               anekit_diags *diags)
{
    for (;;) {
        ak_lock_result result = ak_lock_file(path, descriptor);
        if (result != AK_LOCK_BUSY)
            return result == AK_LOCK_TAKEN ? ANEKIT_OK : fail_write(path, errno, diags);
        if (!ak_repo_progress(repo, file, 0, -1))
            return ANEKIT_ERROR_CANCELLED;
        nanosleep(&(struct timespec){.tv_nsec = LOCK_POLL_NS}, NULL);
    }
}

static anekit_status link_blob(ak_repo *repo, const ak_remote_file *file, const char *blob,
                               const char *link, anekit_diags *diags)
{
    const char *target = ak_path_join(&repo->arena, "../../blobs", file->checksum);
    for (const char *slash = strchr(file->name, '/'); slash; slash = strchr(slash + 1, '/'))
        target = ak_path_join(&repo->arena, "..", target);
    if (!target)
        return ak_fail_memory(diags);
    unlink(link); /* one whose blob was deleted */
    if (symlink(target, link) == 0 || errno == EEXIST)
        return ANEKIT_OK;
    /* A disk without symbolic links keeps the file itself in the snapshot. */
    return rename(blob, link) == 0 ? ANEKIT_OK : fail_write(link, errno, diags);
}

anekit_status ak_repo_download(ak_repo *repo, const ak_remote_file *file, const char *link,
                               anekit_diags *diags)
{
    ak_arena *arena = &repo->arena;
    const char *blobs = ak_path_join(arena, repo->folder, "blobs");
    const char *blob = ak_path_join(arena, blobs, file->checksum);
    const char *lock = ak_arena_format(arena, "%s/%s.lock", repo->locks, file->checksum);
    const char *snapshot = ak_path_parent(arena, link);
    if (!blob || !lock || !snapshot)
        return ak_fail_memory(diags);
    AK_TRY(ak_folder_create(blobs, diags));
    AK_TRY(ak_folder_create(repo->locks, diags));
    AK_TRY(ak_folder_create(snapshot, diags));
    int descriptor;
    AK_TRY(take_lock(repo, lock, file->name, &descriptor, diags));
    anekit_status status = ANEKIT_OK;
    if (ak_path_kind_of(link) != AK_PATH_FILE) {
        if (ak_path_kind_of(blob) != AK_PATH_FILE)
            status = fetch_blob(repo, file, blob, diags);
        if (status == ANEKIT_OK)
            status = link_blob(repo, file, blob, link, diags);
    }
    ak_lock_release(descriptor);
    return status;
}
