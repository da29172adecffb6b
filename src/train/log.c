/* The log of updates. It holds no time, so a resumed run gives the same bytes. */
#include "train/trainer.h"

#include "formats/json_read.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define ASIDE_LOG AK_DRAFT_PREFIX AK_TRAIN_LOG
#define LINE_END "}\n"

/* Drops the lines that came after the checkpoint. */
static bool open_log(anekit_trainer *trainer)
{
    if (trainer->log)
        return true;
    /* The run that this one replaces stays whole until the first save. */
    trainer->is_log_aside = !trainer->resumed && !trainer->has_checkpoint &&
                            trainer->options.overwrite &&
                            ak_run_has(&trainer->folder, AK_TRAIN_LOG);
    const char *path =
        ak_run_path(&trainer->folder, trainer->is_log_aside ? ASIDE_LOG : AK_TRAIN_LOG);
    trainer->log = path ? fopen(path, "ae") : NULL;
    struct stat info;
    if (!trainer->log || fstat(fileno(trainer->log), &info) != 0)
        return false;
    trainer->log_bytes = AK_MIN(trainer->log_bytes, (uint64_t)info.st_size);
    return ftruncate(fileno(trainer->log), (off_t)trainer->log_bytes) == 0;
}

static anekit_status fail_write(anekit_trainer *trainer, anekit_diags *diags)
{
    int error = errno;
    if (error == ENOMEM)
        return ak_fail_memory(diags);
    return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-write",
                   AK_IN_FILE(ak_run_path(&trainer->folder, AK_TRAIN_LOG)), "cannot write: %s",
                   strerror(error));
}

static json_t *finite_or_absent(double value)
{
    return isfinite(value) ? json_real(value) : NULL;
}

/* Writes the object with `opening` in place of its first brace, and drops it. */
static anekit_status write_entry(anekit_trainer *trainer, const char *opening, json_t *entry,
                                 anekit_diags *diags)
{
    char *text = entry ? ak_json_write(entry, JSON_REAL_PRECISION(7)) : NULL;
    json_decref(entry);
    if (!text)
        return ak_fail_memory(diags);
    int length = fprintf(trainer->log, "%s%s\n", opening, text + 1);
    anekit_status status =
        length > 0 && fflush(trainer->log) == 0 ? ANEKIT_OK : fail_write(trainer, diags);
    trainer->log_bytes += (uint64_t)AK_MAX(length, 0);
    free(text);
    return status;
}

anekit_status ak_log_append(anekit_trainer *trainer, anekit_diags *diags)
{
    if (!ak_trainer_writes(trainer))
        return ANEKIT_OK;
    if (!open_log(trainer))
        return fail_write(trainer, diags);
    const anekit_train_update *u = &trainer->update;
    json_t *entry = json_pack("{sI sf sf so* sI so* so*}", "step", (json_int_t)u->step, "loss",
                              u->loss, "lr", u->learning_rate, "gradient_norm",
                              finite_or_absent(u->gradient_norm), "tokens", (json_int_t)u->tokens,
                              "initial_eval_loss", finite_or_absent(u->initial_eval_loss),
                              "eval_loss", finite_or_absent(u->eval_loss));
    return write_entry(trainer, "{", entry, diags);
}

/* The line's end is written in any case, since a killed run may have amended it already. */
anekit_status ak_log_amend(anekit_trainer *trainer, double eval_loss, anekit_diags *diags)
{
    if (!ak_trainer_writes(trainer) || trainer->log_bytes < strlen(LINE_END))
        return ANEKIT_OK;
    uint64_t kept_bytes = trainer->log_bytes -= strlen(LINE_END);
    if (!open_log(trainer) || ftruncate(fileno(trainer->log), (off_t)trainer->log_bytes) != 0)
        return fail_write(trainer, diags);
    if (trainer->log_bytes < kept_bytes) /* the line is gone */
        return ANEKIT_OK;
    return write_entry(trainer, isfinite(eval_loss) ? ", " : "",
                       json_pack("{so*}", "eval_loss", finite_or_absent(eval_loss)), diags);
}

anekit_status ak_log_commit(anekit_trainer *trainer, anekit_diags *diags)
{
    /* Some network disks cannot, and the log is not worth a checkpoint. */
    if (trainer->log)
        (void)fsync(fileno(trainer->log));
    if (!trainer->is_log_aside)
        return ANEKIT_OK;
    const char *aside = ak_path_join(&trainer->arena, trainer->folder.path, ASIDE_LOG);
    const char *path = ak_run_path(&trainer->folder, AK_TRAIN_LOG);
    if (!aside || !path)
        return ak_fail_memory(diags);
    if (rename(aside, path) != 0)
        return fail_write(trainer, diags);
    trainer->is_log_aside = false;
    return ANEKIT_OK;
}

void ak_log_close(anekit_trainer *trainer)
{
    if (trainer->log)
        (void)fclose(trainer->log);
    if (trainer->is_log_aside)
        ak_run_remove(&trainer->folder, ASIDE_LOG);
}
