/* Training data, and checkpoints. */
#include "fuzz.h"

#include "base/file.h"
#include "base/storage.h"
#include "train/intake.h"

#define SEQ 12
#define CHECKPOINT_MODEL FUZZ_ROOT "/tests/checkpoints/version-1"
#define CHECKPOINT_TENSORS "/checkpoint/state-5-8dfaacf6.safetensors"

static void read_sequences(const ak_dataset *data, anekit_diags *diags)
{
    const ak_order order = {SEQ, .shuffles = true};
    for (uint64_t i = 0; i < AK_MIN(ak_dataset_count(data, SEQ), 16); i++) {
        int32_t tokens[SEQ + 1], targets[SEQ];
        uint64_t counted = 0;
        anekit_status status = ak_dataset_read(data, &order, i, tokens, targets, &counted, diags);
        fuzz_require(status == ANEKIT_OK && counted > 0, "a sequence has a target", diags);
        for (size_t k = 0; k < SEQ; k++)
            fuzz_require(tokens[k] >= 0 && tokens[k] < data->vocabulary &&
                             targets[k] < data->vocabulary,
                         "ids are inside the vocabulary", NULL);
    }
}

static void take_in(const char *path, const uint8_t *data, size_t size, anekit_diags *diags)
{
    /* Kept, since loading a tokenizer would take most of each try. */
    static const ak_llm_config config = {.vocabulary = 257, .stop_tokens = {256}, .stop_count = 1};
    static ak_vocabulary vocabulary = {"model", &config};
    fuzz_write_model("model", diags);
    fuzz_write(path, data, size);
    ak_dataset dataset = {0}, held = {0};
    ak_intake intake = {&dataset, &vocabulary, SEQ};
    if (fuzz_succeeded(ak_intake_path(&intake, path, diags), diags)) {
        ak_dataset_split(&dataset, 0.25, SEQ, &held);
        read_sequences(&dataset, diags);
        read_sequences(&held, diags);
    }
    ak_dataset_close(&held);
    ak_dataset_close(&dataset);
}

/* The same bytes as text and as both kinds of token ids. */
void fuzz_text(const uint8_t *data, size_t size, anekit_diags *diags)
{
    take_in("data.txt", data, size, diags);
    take_in("data.bin", data, size, diags);
    take_in("data.npy", data, size, diags);
}

void fuzz_records(const uint8_t *data, size_t size, anekit_diags *diags)
{
    take_in("data.jsonl", data, size, diags);
}

static void write_run(const uint8_t *data, size_t size)
{
    static const char log[] = "{\"step\": 1, \"loss\": 2.5}\n";
    ak_storage *tensors = NULL;
    fuzz_require(ak_folder_create("run/checkpoint", NULL) == ANEKIT_OK &&
                     ak_storage_map_file(CHECKPOINT_MODEL CHECKPOINT_TENSORS, &tensors, NULL) ==
                         ANEKIT_OK,
                 "a checkpoint can be copied", NULL);
    if (tensors)
        fuzz_write("run" CHECKPOINT_TENSORS, tensors->data, tensors->size_bytes);
    fuzz_write("run/checkpoint/state.json", data, size);
    fuzz_write("run/train_log.jsonl", log, strlen(log));
    ak_storage_release(tensors);
}

/* A state.json, from which a run is resumed. */
void fuzz_checkpoint(const uint8_t *data, size_t size, anekit_diags *diags)
{
    const anekit_train_options options = {sizeof options, .out = "run", .steps = 99, .scratch = 1,
                                          .resume = 1};
    write_run(data, size);
    anekit_device *device = fuzz_device("cpu");
    anekit_trainer *trainer = NULL;
    if (fuzz_succeeded(anekit_trainer_create(device, CHECKPOINT_MODEL, CHECKPOINT_MODEL "/ids.bin",
                                             &options, &trainer, diags),
                       diags)) {
        const anekit_train_info *info = anekit_trainer_describe(trainer);
        if (info->batch <= 8 && info->accumulate <= 8)
            fuzz_succeeded(anekit_trainer_step(trainer, NULL, diags), diags);
    }
    anekit_trainer_destroy(trainer);
    anekit_device_destroy(device);
}
