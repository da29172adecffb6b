/* anekit train */
#include "train.h"

#include "../model.h"
#include "fetch.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MOST_COUNT (1 << 20)
#define MOST_STEPS ((uint64_t)1 << 40)
#define LINGER_MS 3000

static const cli_flag train_flags[] = {
    {"model", "M", "a Hugging Face folder or hub name"},
    {"scratch", NULL, "start from random weights; the model needs only config.json"},
    {"data", "F", "text, a folder of text, .jsonl, or token ids as .npy or uint16 .bin"},
    {"out", "DIR", "the folder for the model, its checkpoint, the log and the plot", 'o'},
    {"dry-run", NULL, "print the memory and time needed, and train nothing"},
    {"steps", "N", "stop after N updates"},
    {"epochs", "N", "stop after N passes over the data (default: 1, or 3 if it is small)"},
    {"seq", "N",
     "tokens in a sequence (default: to suit the data, up to 256, or 512 for examples)"},
    {"batch", "N", "sequences computed at once (default: to suit the data, up to 4)"},
    {"accumulate", "N", "batches in an update (default: 1)"},
    {"lr", "X", "the peak learning rate (default: 5e-5; 3e-4 with --lora; 1e-3 with --scratch)"},
    {"schedule", "NAME", "cosine (default), which falls to a tenth, or constant"},
    {"warmup", "N", "updates over which the rate rises (default: 5% of a cosine run)"},
    {"weight-decay", "X", "AdamW's (default: 0.1)"},
    {"clip", "X", "the largest gradient norm; 0 turns clipping off (default: 1)"},
    {"precision", "TYPE", "fp32 (default) or bf16, on cpu; the chip computes in fp16"},
    {"lora", "RANK", "train only a LoRA adapter of this rank"},
    {"lora-alpha", "X", "its scale, times the rank (default: twice the rank)"},
    {"lora-targets", "LIST", "its modules, such as q_proj,v_proj (default: every projection)"},
    {"recompute", NULL, "save memory by computing activations again in the backward pass"},
    {"no-scaling", NULL, "on the chip, turn off the scaling that keeps gradients in range"},
    {"no-shuffle", NULL, "read the data in order"},
    {"seed", "N", "of the order and of new weights (default: 0)"},
    {"chat-template", "FILE", "a Jinja template for messages, in place of the model's"},
    {"eval-data", "F", "held-out data, whose loss is reported"},
    {"holdout", "SHARE", "or hold out the end of the data, such as 0.05 of it"},
    {"eval-every", "N", "updates between held-out losses (default: only at the start and end)"},
    {"save-every", "N", "updates between checkpoints (default: every 15 minutes)"},
    {"out-dtype", "TYPE", "of the saved model: fp32 (default), bf16 or fp16"},
    {"resume", NULL, "go on from the checkpoint in DIR, if there is one"},
    {"force", NULL, "write into DIR although it holds other work"},
    {0},
};

CLI_RELEASER(release_trainer, anekit_trainer_destroy)
CLI_RELEASER(release_plan, anekit_train_plan_destroy)

static int read_size(cli_context *cli, const char *flag, uint64_t least, size_t *out)
{
    uint64_t value = 0;
    CLI_TRY(cli_integer(cli, flag, least, MOST_COUNT, &value));
    *out = (size_t)value;
    return CLI_OK;
}

/* To the library, 0 means the default. */
static int read_or_off(cli_context *cli, const char *flag, double *out)
{
    CLI_TRY(cli_number(cli, flag, 0, 3e38, out));
    if (cli_has(cli, flag) && *out == 0)
        *out = ANEKIT_TRAIN_OFF;
    return CLI_OK;
}

static int read_numbers(cli_context *cli, anekit_train_options *o)
{
    uint64_t warmup = 0;
    CLI_TRY(cli_integer(cli, "steps", 1, MOST_STEPS, &o->steps));
    CLI_TRY(cli_number(cli, "epochs", 1e-9, 1e9, &o->epochs));
    CLI_TRY(read_size(cli, "seq", 1, &o->seq));
    CLI_TRY(read_size(cli, "batch", 1, &o->batch));
    CLI_TRY(read_size(cli, "accumulate", 1, &o->accumulate));
    CLI_TRY(read_or_off(cli, "lr", &o->learning_rate));
    CLI_TRY(cli_integer(cli, "warmup", 0, MOST_STEPS, &warmup));
    o->warmup = cli_has(cli, "warmup") && warmup == 0 ? ANEKIT_TRAIN_OFF : (int64_t)warmup;
    CLI_TRY(read_or_off(cli, "weight-decay", &o->weight_decay));
    CLI_TRY(read_or_off(cli, "clip", &o->clip));
    CLI_TRY(read_size(cli, "lora", 0, &o->lora_rank));
    CLI_TRY(cli_number(cli, "lora-alpha", 1e-9, 1e9, &o->lora_alpha));
    CLI_TRY(cli_integer(cli, "seed", 0, UINT64_MAX, &o->seed));
    CLI_TRY(cli_number(cli, "holdout", 0, 0.5, &o->holdout));
    CLI_TRY(cli_integer(cli, "eval-every", 0, MOST_STEPS, &o->eval_every));
    return cli_integer(cli, "save-every", 0, MOST_STEPS, &o->save_every);
}

static int read_options(cli_context *cli, anekit_train_options *o)
{
    static const char *const required[] = {"model", "data", "out"};
    for (size_t i = 0; i < (cli_has(cli, "dry-run") ? 1 : CLI_COUNT(required)); i++)
        if (!cli_has(cli, required[i]))
            return cli_usage(cli, "'train' needs --%s", required[i]);
    *o = (anekit_train_options){
        sizeof *o,
        .model_name = cli_value(cli, "model"),
        .eval_data = cli_value(cli, "eval-data"),
        .chat_template = cli_value(cli, "chat-template"),
        .out = cli_value(cli, "out"),
        .out_dtype = cli_value(cli, "out-dtype"),
        .schedule = cli_value(cli, "schedule"),
        .precision = cli_value(cli, "precision"),
        .lora_targets = cli_value(cli, "lora-targets"),
        .scratch = cli_has(cli, "scratch"),
        .no_shuffle = cli_has(cli, "no-shuffle"),
        .recompute = cli_has(cli, "recompute"),
        .no_scaling = cli_has(cli, "no-scaling"),
        .resume = cli_has(cli, "resume"),
        .overwrite = cli_has(cli, "force"),
    };
    static const char *const single[] = {"data", "eval-data"};
    for (size_t i = 0; i < CLI_COUNT(single); i++)
        if (cli_value_count(cli, single[i]) > 1)
            cli_note(cli, "only the last --%s is read; to use several files, give their folder",
                     single[i]);
    return read_numbers(cli, o);
}

static int exit_code(anekit_status status)
{
    return status == ANEKIT_ERROR_ARGUMENT ? CLI_USAGE : cli_status(status);
}

static int plan_run(train_report *report, anekit_device *device, const char *model,
                    const anekit_train_options *options)
{
    cli_context *cli = report->cli;
    anekit_train_plan *plan;
    anekit_status status =
        anekit_train_plan_create(device, model, cli_value(cli, "data"), options, &plan, cli->diags);
    train_erase(report);
    CLI_TRY(exit_code(status));
    cli_defer(cli, release_plan, plan);
    if (report->is_silent)
        return CLI_OK;
    cli_flush_diags(cli);
    return train_show_plan(cli, report->device, plan, options->lora_rank);
}

/* Says what the folder holds now. A stop that was asked for is no error. */
static int conclude(train_report *report, anekit_status status, const char *out)
{
    cli_context *cli = report->cli;
    const anekit_train_info *info = report->info;
    int code = cli_status(status);
    report->has_stopped = status == ANEKIT_ERROR_CANCELLED;
    const anekit_diag *cause = anekit_diags_at(cli->diags, anekit_diags_count(cli->diags) - 1);
    if (report->has_stopped && cause && strcmp(cause->code, "cancelled") == 0) {
        anekit_diags_clear(cli->diags);
        code = train_signal() ? CLI_SIGNALLED + train_signal() : CLI_FAILED;
    }
    if (report->is_silent)
        return code;
    if (status == ANEKIT_OK)
        cli_note(cli, "saved the model in %s%s", out,
                 info->trained_parameter_count != info->parameter_count
                     ? ", and the adapter in its folder 'adapter'"
                     : "");
    else if (info->saved_step == 0)
        cli_note(cli, "stopped after %" PRIu64 " update%s, and nothing was saved", info->step,
                 info->step == 1 ? "" : "s");
    else if (status == ANEKIT_ERROR_CANCELLED)
        cli_note(cli, "stopped, and saved step %" PRIu64 " in %s; add --resume to go on",
                 info->saved_step, out);
    else
        cli_note(cli, "the last good checkpoint, of step %" PRIu64 ", is whole in %s",
                 info->saved_step, out);
    return code;
}

static int train(train_report *report, anekit_train_options *options)
{
    cli_context *cli = report->cli;
    bool is_plan = cli_has(cli, "dry-run");
    anekit_device *device;
    const char *model;
    CLI_TRY(cli_open_device(cli, NULL, &device));
    CLI_TRY(cli_fetch(cli, options->model_name,
                      is_plan || options->scratch ? ANEKIT_HUB_TOKENIZER : ANEKIT_HUB_MODEL,
                      &model));
    report->device = anekit_device_name(device);
    options->progress = train_show_progress;
    options->progress_context = report;
    if (is_plan)
        return plan_run(report, device, model, options);
    anekit_trainer *trainer;
    anekit_status status =
        anekit_trainer_create(device, model, cli_value(cli, "data"), options, &trainer, cli->diags);
    train_erase(report);
    CLI_TRY(exit_code(status));
    cli_defer(cli, release_trainer, trainer);
    if (report->is_silent)
        anekit_diags_clear(cli->diags);
    cli_flush_diags(cli);
    report->info = anekit_trainer_describe(trainer);
    train_catch_signals();
    train_show_start(report);
    status = anekit_trainer_run(trainer, train_show_update, report, cli->diags);
    train_erase(report);
    return conclude(report, status, options->out);
}

/* The first rank to fail makes mpirun end the rest. So the others give rank 0 time to save and to
 * report, and speak only of a failure that it did not share. */
static void linger(cli_context *cli)
{
    train_catch_signals();
    for (double until_ms = cli_now_ms() + LINGER_MS; cli_now_ms() < until_ms;)
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    if (train_signal() == SIGTERM)
        anekit_diags_clear(cli->diags);
}

static int run_train(cli_context *cli)
{
    anekit_train_options options;
    train_team *team;
    CLI_TRY(read_options(cli, &options));
    CLI_TRY(train_team_join(cli, &team));
    options.peers = train_team_peers(team);
    train_report report = {cli, .is_silent = team && options.peers->rank > 0,
                           .is_terminal = isatty(STDERR_FILENO), .drawn_ms = cli_now_ms()};
    cli->json &= !report.is_silent;
    int code = train(&report, &options);
    if (report.is_silent && code == CLI_OK)
        anekit_diags_clear(cli->diags);
    bool is_orderly = train_team_leave(team, code == CLI_OK || report.has_stopped);
    if (report.is_silent && !is_orderly)
        linger(cli);
    return code;
}

const cli_command cli_train_command = {
    .name = "train",
    .operands = "",
    .summary = "Train or fine-tune a language model on your own data",
    .example = "anekit train --model HuggingFaceTB/SmolLM2-135M --data notes.txt --out tuned",
    .flags = {train_flags, cli_device_flags, cli_cache_flags},
    .run = run_train,
};
