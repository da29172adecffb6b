/* A checkpoint is state.json and the safetensors file that it names (docs/checkpoints.md). The
 * tensors get a name of their own, so replacing state.json is the one step that commits them. */
#include "base/clock.h"
#include "formats/safetensors.h"
#include "train/checksum.h"
#include "train/trainer.h"

#include <inttypes.h>
#include <stdlib.h>

#define FORMAT "anekit-checkpoint"
#define VERSION 1
#define VERSION_TEXT "1"
#define TENSORS_PREFIX "state-"

static uint64_t count_of(const json_t *state, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(state, key));
}

static anekit_status fail_field(const char *path, const char *key, anekit_diags *diags)
{
    return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-checkpoint", AK_IN_FILE(path),
                   "the checkpoint is damaged: \"%s\" is missing or wrong", key);
}

anekit_status ak_checkpoint_check(const json_t *state, const char *path, anekit_diags *diags)
{
    static const char *const counts[] = {"version",     "step",  "steps", "position",  "log_bytes",
                                         "bad_updates", "ranks", "batch", "accumulate"};
    static const char *const parts[] = {"model", "data", "options"};
    const char *format = ak_json_text(json_object_get(state, "format"));
    if (!format || !ak_streq(format, FORMAT))
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-checkpoint", AK_IN_FILE(path),
                       "this is not one of anekit's checkpoints");
    if (json_integer_value(json_object_get(state, "version")) > VERSION)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "newer-checkpoint", AK_IN_FILE(path),
                       "the checkpoint has format version %" PRIu64 ", and this anekit reads up "
                       "to %d; use a newer one",
                       count_of(state, "version"), VERSION);
    for (size_t i = 0; i < AK_COUNT(counts); i++)
        if (!json_is_integer(json_object_get(state, counts[i])) ||
            count_of(state, counts[i]) > INT64_MAX / 2)
            return fail_field(path, counts[i], diags);
    for (size_t i = 0; i < AK_COUNT(parts); i++)
        if (!json_is_object(json_object_get(state, parts[i])))
            return fail_field(path, parts[i], diags);
    if (!json_is_number(json_object_get(state, "first_loss")))
        return fail_field(path, "first_loss", diags);
    if (!ak_json_text(json_object_get(state, "checksum")))
        return fail_field(path, "checksum", diags);
    const char *name = ak_json_text(json_object_get(state, "tensors"));
    return name && *name && !strchr(name, '/') ? ANEKIT_OK : fail_field(path, "tensors", diags);
}

anekit_status ak_checkpoint_open(anekit_trainer *trainer, anekit_diags *diags)
{
    if (!ak_run_has(&trainer->folder, AK_CHECKPOINT_STATE))
        return ANEKIT_OK;
    const char *path = ak_run_path(&trainer->folder, AK_CHECKPOINT_STATE);
    if (!path)
        return ak_fail_memory(diags);
    AK_TRY(ak_json_load_object(path, &trainer->resumed, diags));
    const json_t *state = trainer->resumed;
    AK_TRY(ak_checkpoint_check(state, path, diags));
    trainer->info.step = trainer->info.saved_step = count_of(state, "step");
    trainer->position = count_of(state, "position");
    trainer->bad_updates = count_of(state, "bad_updates");
    trainer->log_bytes = count_of(state, "log_bytes");
    trainer->first_loss = json_number_value(json_object_get(state, "first_loss"));
    trainer->is_evaluation_due = json_is_true(json_object_get(state, "evaluation_due"));
    trainer->has_checkpoint = true;
    return ANEKIT_OK;
}

/* A checkpoint's is the sum of these, so that the tensors' order does not matter. */
static uint64_t tensor_checksum(const char *name, const void *data, size_t size_bytes)
{
    return ak_checksum_add(ak_checksum_add(AK_CHECKSUM_START, name, strlen(name)), data,
                           size_bytes);
}

static ak_checksum_text engine_checksum(const ak_engine *engine)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < ak_engine_state_count(engine); i++) {
        const ak_engine_tensor *tensor = ak_engine_state(engine, i);
        sum += tensor_checksum(tensor->name, tensor->array.data,
                               anekit_type_bytes(&tensor->array.type));
    }
    return ak_checksum_spell(sum);
}

static anekit_status copy_tensors(anekit_trainer *trainer, const ak_safetensors *file,
                                  const char *path, anekit_diags *diags)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < ak_engine_state_count(trainer->engine); i++) {
        const ak_engine_tensor *tensor = ak_engine_state(trainer->engine, i);
        const ak_stored_tensor *stored = ak_safetensors_find(file, tensor->name);
        bool fits = stored && ak_type_equal(&stored->type, &tensor->array.type);
        if (!stored || (!fits && tensor->role != AK_ENGINE_SCALES))
            return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-checkpoint", AK_IN_FILE(path),
                           "the checkpoint does not fit this run: %s should be %s, and is %s",
                           tensor->name, ak_type_text(&tensor->array.type).text,
                           stored ? ak_type_text(&stored->type).text : "missing");
        sum += tensor_checksum(stored->name, stored->bytes, stored->size_bytes);
        if (fits)
            memcpy(tensor->array.data, stored->bytes, stored->size_bytes);
        ak_storage_drop_pages(stored->storage, stored->bytes, stored->size_bytes);
    }
    if (!ak_streq(ak_checksum_spell(sum).text,
                  ak_json_text(json_object_get(trainer->resumed, "checksum"))))
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-checkpoint", AK_IN_FILE(path),
                       "the checkpoint is damaged: its tensors do not match their checksum");
    return ANEKIT_OK;
}

anekit_status ak_checkpoint_restore(anekit_trainer *trainer, anekit_diags *diags)
{
    const char *name = ak_json_text(json_object_get(trainer->resumed, "tensors"));
    const char *path =
        ak_path_join(&trainer->arena, ak_run_path(&trainer->folder, AK_CHECKPOINT_FOLDER), name);
    if (!path)
        return ak_fail_memory(diags);
    ak_safetensors *file;
    AK_TRY(ak_safetensors_open(path, &file, diags));
    anekit_status status = copy_tensors(trainer, file, path, diags);
    ak_safetensors_close(file);
    AK_TRY(status);
    if (ak_trainer_writes(trainer))
        ak_run_sweep(&trainer->folder, AK_CHECKPOINT_FOLDER, TENSORS_PREFIX, name);
    return ak_engine_state_changed(trainer->engine, diags);
}

static anekit_status write_tensors(anekit_trainer *trainer, const char *relative,
                                   anekit_diags *diags)
{
    static const char *const metadata[] = {"format", FORMAT, "version", VERSION_TEXT, NULL};
    size_t count = ak_engine_state_count(trainer->engine);
    ak_safetensors_entry *entries = calloc(count, sizeof *entries);
    if (!entries)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < count; i++) {
        const ak_engine_tensor *tensor = ak_engine_state(trainer->engine, i);
        entries[i] = (ak_safetensors_entry){tensor->name, tensor->array.type};
    }
    ak_draft draft;
    ak_safetensors_writer writer;
    ak_safetensors_layout layout = {entries, count, metadata};
    anekit_status status = ak_run_begin(&trainer->folder, relative, &draft, diags);
    if (status == ANEKIT_OK)
        status = ak_safetensors_begin(&writer, &draft, NULL, &layout, diags);
    if (status == ANEKIT_OK) {
        for (size_t i = 0; i < count; i++) {
            const anekit_array *array = &ak_engine_state(trainer->engine, i)->array;
            ak_safetensors_write(&writer, array->type.dtype, array->data,
                                 anekit_type_count(&array->type));
        }
        status = ak_safetensors_end(&writer, diags);
    }
    free(entries);
    return ak_run_end(&draft, status, diags);
}

static json_t *describe_state(const anekit_trainer *trainer, const char *name, const char *checksum)
{
    const anekit_train_info *info = &trainer->info;
    json_t *state = json_pack("{ss si sI sI sI sI sI sI sf sI sI sb ss ss}", "format", FORMAT,
                              "version", VERSION, "step", (json_int_t)info->step, "steps",
                              (json_int_t)info->steps, "position", (json_int_t)trainer->position,
                              "ranks", (json_int_t)info->ranks, "batch", (json_int_t)info->batch,
                              "accumulate", (json_int_t)info->accumulate, "first_loss",
                              trainer->first_loss, "bad_updates", (json_int_t)trainer->bad_updates,
                              "log_bytes", (json_int_t)trainer->log_bytes, "evaluation_due",
                              trainer->is_evaluation_due, "tensors", name, "checksum", checksum);
    json_t *identity = ak_identity_create(trainer);
    int failed = json_object_update(state, identity);
    json_decref(identity);
    if (!failed)
        return state;
    json_decref(state);
    return NULL;
}

anekit_status ak_checkpoint_save(anekit_trainer *trainer, anekit_diags *diags)
{
    if (trainer->has_checkpoint && trainer->info.saved_step == trainer->info.step)
        return ANEKIT_OK;
    char relative[96];
    ak_checksum_text checksum = engine_checksum(trainer->engine);
    (void)snprintf(relative, sizeof relative,
                   AK_CHECKPOINT_FOLDER "/" TENSORS_PREFIX "%" PRIu64 "-%.8s.safetensors",
                   trainer->info.step, checksum.text);
    const char *name = relative + sizeof AK_CHECKPOINT_FOLDER;
    AK_TRY(write_tensors(trainer, relative, diags));
    AK_TRY(ak_log_commit(trainer, diags));
    AK_TRY(ak_run_put_json(&trainer->folder, AK_CHECKPOINT_STATE,
                           describe_state(trainer, name, checksum.text), diags));
    ak_run_sweep(&trainer->folder, AK_CHECKPOINT_FOLDER, TENSORS_PREFIX, name);
    trainer->has_checkpoint = true;
    trainer->info.saved_step = trainer->info.step;
    trainer->saved_at_ms = ak_now_ms();
    return ANEKIT_OK;
}
