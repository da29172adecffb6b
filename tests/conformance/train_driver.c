/* Runs the training engine on given batches, which the command never does, and shows its gradients.
 *
 *     train_driver MODEL [KEY=VALUE]...
 *
 * `train` and `held_out` are files of int32 [n, 2, batch, seq]: tokens, then targets. `load` and
 * `save` are folders with a raw file for each tensor. The figures are printed as JSON. */
#include "base/arena.h"
#include "llm/weights.h"
#include "train/engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static char **settings;
static anekit_diags *diags;
static ak_arena arena;

static void check(anekit_status status)
{
    if (status == ANEKIT_OK)
        return;
    (void)fputs(anekit_diags_text(diags), stderr);
    exit(1);
}

static const char *text(const char *key, const char *otherwise)
{
    size_t length = strlen(key);
    for (char **at = settings; *at; at++)
        if (strncmp(*at, key, length) == 0 && (*at)[length] == '=')
            return *at + length + 1;
    return otherwise;
}

static double number(const char *key, double otherwise)
{
    const char *given = text(key, NULL);
    return given ? strtod(given, NULL) : otherwise;
}

static void transfer(const char *folder, const char *prefix, const char *name, void *data,
                     size_t bytes, bool writes)
{
    const char *path = ak_arena_format(&arena, "%s/%s%s", folder, prefix, name);
    FILE *file = path ? fopen(path, writes ? "wbe" : "rbe") : NULL;
    if (!file && !writes)
        return;
    if (!file || (writes ? fwrite(data, 1, bytes, file) : fread(data, 1, bytes, file)) != bytes ||
        fclose(file) != 0)
        check(ak_fail(diags, ANEKIT_ERROR_IO, "io", NULL, "cannot transfer %s", name));
}

static void transfer_state(ak_engine *engine, const char *folder, bool writes)
{
    bool has_moments = number("moments", 0) != 0;
    for (size_t i = 0; folder && i < ak_engine_state_count(engine); i++) {
        const ak_engine_tensor *tensor = ak_engine_state(engine, i);
        size_t bytes = anekit_type_bytes(&tensor->array.type);
        if (tensor->gradient || has_moments)
            transfer(folder, "", tensor->name, tensor->array.data, bytes, writes);
        if (tensor->gradient && writes)
            transfer(folder, "gradient.", tensor->name, (void *)tensor->gradient, bytes, true);
    }
    if (folder && !writes)
        check(ak_engine_state_changed(engine, diags));
}

static void save_merged(ak_engine *engine, const char *folder)
{
    for (size_t i = 0; folder && i < ak_engine_model_count(engine); i++) {
        anekit_type type;
        const char *name = ak_engine_model_tensor(engine, i, &type);
        void *values;
        check(ak_memory_alloc(anekit_type_bytes(&type), name, &values, diags));
        check(ak_engine_model_read(engine, i, values, diags));
        transfer(folder, "merged.", name, values, anekit_type_bytes(&type), true);
        ak_memory_free(values);
    }
}

/* Runs `count` micro-batches from `data`, and returns their mean loss. */
static double run(ak_engine *engine, const int32_t *data, size_t count, size_t rows, bool trains)
{
    size_t counted = 0;
    for (size_t i = 0; i < count * rows; i++)
        counted += data[(i / rows * 2 + 1) * rows + i % rows] != AK_ENGINE_IGNORE;
    double total = 0, sum;
    for (size_t i = 0; i < count; i++, data += 2 * rows) {
        ak_engine_batch batch = {data, data + rows, counted, i + 1 == count};
        check((trains ? ak_engine_accumulate : ak_engine_evaluate)(engine, &batch, &sum, diags));
        total += sum;
    }
    return total / (double)counted;
}

static void print_number(const char *before, double value)
{
    if (value - value == 0)
        printf("%s%.9g", before, value);
    else
        printf("%sInfinity", before);
}

static void evaluate(ak_engine *engine, size_t rows)
{
    ak_storage *file;
    check(ak_storage_map_file(text("held_out", NULL), &file, diags));
    size_t count = file->size_bytes / (2 * rows * sizeof(int32_t));
    print_number("\"held_out\": ", run(engine, file->data, count, rows, false));
    printf(",\n");
    ak_storage_release(file);
}

static void train(ak_engine *engine, size_t rows)
{
    ak_storage *file;
    check(ak_storage_map_file(text("train", NULL), &file, diags));
    size_t micro_batches = (size_t)number("accumulate", 1), stride = micro_batches * 2 * rows;
    ak_engine_step step = {(float)number("lr", 0), (float)number("decay", 0),
                           (float)number("clip", 0)};
    printf("\"steps\": [");
    for (size_t i = 0; i < file->size_bytes / sizeof(int32_t) / stride; i++) {
        double loss = run(engine, (int32_t *)file->data + i * stride, micro_batches, rows, true);
        ak_engine_result result;
        check(ak_engine_update(engine, &step, &result, diags));
        ak_engine_counts counts = ak_engine_counted(engine);
        print_number(i > 0 ? ",\n{\"loss\": " : "{\"loss\": ", loss);
        print_number(", \"norm\": ", result.gradient_norm);
        printf(
            ", \"compiles\": %.0f, \"dispatches\": %.0f, \"redone\": %.0f, \"host_bytes\": %.0f}",
            (double)counts.compiles, (double)counts.dispatches, (double)counts.redone,
            (double)counts.host_bytes);
    }
    printf("],\n");
    ak_storage_release(file);
}

static void print_plan(const ak_engine_options *options)
{
    ak_engine_plan plan;
    check(ak_engine_predict(options, &plan, diags));
    printf("\"plan\": {\"memory_bytes\": %.0f, \"flops\": %.0f, \"dispatches\": %.0f, "
           "\"device_ms\": %g, \"host_bytes_per_batch\": %.0f, \"host_bytes_per_update\": %.0f},\n",
           (double)plan.memory_bytes, plan.flops, (double)plan.dispatches, plan.device_ms,
           (double)plan.host_bytes_per_batch, (double)plan.host_bytes_per_update);
}

static void drive(const ak_engine_options *options)
{
    ak_engine *engine;
    size_t rows = options->batch * options->seq;
    check(ak_engine_create(options, &engine, diags));
    transfer_state(engine, text("load", NULL), false);
    if (text("train", NULL))
        train(engine, rows);
    if (text("held_out", NULL))
        evaluate(engine, rows);
    transfer_state(engine, text("save", NULL), true);
    save_merged(engine, text("merged", NULL));
    ak_engine_destroy(engine);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    settings = argv + 2;
    diags = anekit_diags_create();
    ak_llm_config config;
    ak_llm_params params;
    ak_llm_weights weights = {0};
    check(ak_llm_config_load(argv[1], &config, diags));
    check(ak_llm_params_init(&params, &config, diags));
    bool is_scratch = number("scratch", 0) != 0;
    if (!is_scratch)
        check(ak_llm_weights_load(&weights, &params, argv[1], diags));
    ak_engine_options options = {.config = &config,
                                 .weights = is_scratch ? NULL : &weights,
                                 .threads = (size_t)number("threads", 1),
                                 .seq = (size_t)number("seq", 0),
                                 .batch = (size_t)number("batch", 1),
                                 .precision = anekit_dtype_from_name(text("precision", "")),
                                 .recompute = number("recompute", 0) != 0,
                                 .no_scaling = number("scaling", 1) == 0,
                                 .lora_rank = (size_t)number("rank", 0),
                                 .lora_alpha = (float)number("alpha", 0),
                                 .lora_targets = text("targets", NULL)};
    anekit_device_options device = {sizeof device, .threads = options.threads};
    check(anekit_device_open(text("device", "cpu"), &device, &options.device, diags));
    printf("{");
    if (number("plan", 0) != 0)
        print_plan(&options);
    if (text("train", NULL) || text("held_out", NULL) || text("save", NULL))
        drive(&options);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("\"max_rss\": %ld}\n", usage.ru_maxrss);
    anekit_device_destroy(options.device);
    ak_llm_weights_free(&weights);
    ak_llm_params_free(&params);
    anekit_diags_destroy(diags);
    ak_arena_free(&arena);
    return 0;
}
