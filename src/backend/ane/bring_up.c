/* From files to a loaded program, with the recoveries that are known to help. */
#include "backend/ane/job.h"
#include "backend/ane/objects.h"

#include <errno.h>
#include <stdlib.h>

enum {
    FIRST_DELAY_MS = 100,
    LAST_DELAY_MS = 3200,
    PLAIN_ATTEMPTS = 3, /* of a load, where nothing suggests that waiting will help */
    FOLDER_ATTEMPTS = 3,
};

static anekit_status compile(ak_ane_job *job, bool previous_failed, bool *is_refused,
                             anekit_diags *diags)
{
    anekit_diags_clear(diags);
    anekit_status status = ak_job_compile(job, previous_failed, diags);
    const anekit_diag *error = anekit_diags_at(diags, 0);
    /* The compiler reports a full disk as it does a refusal, but the program is not at fault. */
    if (status == ANEKIT_ERROR_UNSUPPORTED && error && strstr(error->message, strerror(ENOSPC))) {
        ak_text cause = {0};
        ak_text_puts(&cause, error->message);
        anekit_diags_clear(diags);
        status = ak_fail(diags, ANEKIT_ERROR_IO, "ane-disk-full", NULL,
                         "the disk is full (`anekit cache clear` frees some of it): %s",
                         ak_text_string(&cause));
        ak_text_free(&cause);
    }
    *is_refused = status == ANEKIT_ERROR_UNSUPPORTED;
    return status;
}

/* A full engine is not reliably told by its error, so any failure first makes room. */
static anekit_status load(ak_ane_job *job, ak_ane_model *model, bool is_cached, bool *is_refused,
                          anekit_diags *diags)
{
    for (int attempt = 0, delay_ms = FIRST_DELAY_MS;; attempt++, delay_ms *= 2) {
        bool is_transient = false;
        anekit_diags_clear(diags);
        anekit_status status = ak_job_load(job, attempt > 0, &is_transient, diags);
        if (status == ANEKIT_OK || status == ANEKIT_ERROR_CANCELLED)
            return status;
        if (is_cached && !is_transient && attempt > 0) {
            is_cached = false;
            model->route->purge(model);
            AK_TRY(compile(job, true, is_refused, diags));
            continue;
        }
        bool may_help = delay_ms <= LAST_DELAY_MS && ak_ane_evict((size_t)1 << attempt) > 0;
        if (delay_ms > LAST_DELAY_MS ||
            (!may_help && !is_transient && attempt + 1 >= PLAIN_ATTEMPTS)) {
            ak_diags_add_context(diags, NULL, "after %d attempts", attempt + 1);
            return status;
        }
        AK_TRY(ak_job_sleep(job, delay_ms));
    }
}

/* Buffers already exist for a model that is reloaded, so its layouts must not change. */
static anekit_status read_ports(ak_ane_model *model, anekit_diags *diags)
{
    size_t count = model->source.port_count;
    ak_ane_slot *slots = calloc(count + 1, sizeof *slots);
    anekit_status status =
        slots ? model->route->read_ports(model, slots, diags) : ak_fail_memory(diags);
    for (size_t i = 0; i < count && status == ANEKIT_OK; i++) {
        if (model->load_count == 0)
            model->slots[i].layout = slots[i].layout;
        else if (!ak_layout_equal(&model->slots[i].layout, &slots[i].layout))
            status = ak_fail(diags, ANEKIT_ERROR_RUN, "ane-bad-ports", NULL,
                             "the layout of '%s' changed when the program was reloaded; compile "
                             "it again",
                             model->source.ports[i].name);
        model->slots[i].symbol = slots[i].symbol;
    }
    free(slots);
    model->load_count += status == ANEKIT_OK;
    return status;
}

static anekit_status attempt(ak_ane_job *job, ak_ane_model *model, bool compiles_afresh,
                             bool *is_refused, anekit_diags *diags)
{
    const ak_ane_route *route = model->route;
    model->no_options = ak_ns_dictionary(NULL, NULL, 0);
    if (!model->no_options)
        return ak_fail_memory(diags);
    AK_TRY(ak_job_prepare(job, diags));
    bool is_cached = route->is_compiled && route->is_compiled(model);
    if (is_cached && compiles_afresh) {
        route->purge(model);
        is_cached = false;
    }
    if (!is_cached)
        AK_TRY(compile(job, false, is_refused, diags));
    AK_TRY(load(job, model, is_cached, is_refused, diags));
    AK_TRY(ak_job_step(job, "ports", false));
    return read_ports(model, diags);
}

/* On the memory route equal programs share a folder across processes, and an unload deletes it. */
static bool lost_files(const ak_ane_model *model)
{
    char path[sizeof model->entry.path + sizeof AK_ANE_TEXT_FILE];
    snprintf(path, sizeof path, "%s/" AK_ANE_TEXT_FILE, model->entry.path);
    return model->entry.path[0] && ak_path_kind_of(path) == AK_PATH_MISSING;
}

anekit_status ak_ane_bring_up(ak_ane_job *job, ak_ane_model *model, bool compiles_afresh,
                              anekit_diags *diags)
{
    for (int round = 1;; round++) {
        bool is_refused = false;
        AK_TRY(ak_job_step(job, "prepare", round > 1));
        anekit_diags_clear(diags);
        anekit_status status = attempt(job, model, compiles_afresh, &is_refused, diags);
        if (status == ANEKIT_OK)
            return status;
        /* Files that vanish while they are written are an I/O error, but a full disk stays full. */
        bool tries_again = round < FOLDER_ATTEMPTS && lost_files(model) &&
                           !strstr(anekit_diags_text(diags), strerror(ENOSPC));
        model->route->close(model, NULL);
        if (tries_again)
            continue;
        if (is_refused && model->route_id != AK_ROUTE_E5RT && model->cache.folder[0])
            ak_cache_remove(&model->cache, &model->source.key);
        return status;
    }
}
