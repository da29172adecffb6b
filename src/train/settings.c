/* The options' limits and defaults, and the schedule. */
#include "train/trainer.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

#define TEXT_SEQ 256
#define EXAMPLE_SEQ 512
#define LEAST_SEQ 32 /* also the step of a chosen length, which suits the chip's rows */
#define LEAST_WINDOWS 8
#define DEFAULT_BATCH 4
#define SHORT_EPOCH_UPDATES 100
#define MOST_COUNT ((size_t)1 << 20)
#define MOST_WARMUP 1000
#define COSINE_FLOOR 0.1

/* The word as the list spells it, or NULL. NULL stands for the first. */
static const char *choose(const char *word, const char *const *list)
{
    for (; *list; list++)
        if (!word || strcasecmp(word, *list) == 0)
            return *list;
    return NULL;
}

static const char *const schedules[] = {"cosine", "constant", NULL};
static const char *const out_dtypes[] = {"fp32", "bf16", "fp16", NULL};

static const char *choose_precision(const anekit_trainer *trainer)
{
    static const char *const on_cpu[] = {"fp32", "bf16", NULL}, *const on_chip[] = {"fp16", NULL};
    return choose(trainer->options.precision, trainer->is_chip ? on_chip : on_cpu);
}

static anekit_status check_numbers(const anekit_train_options *o, anekit_diags *diags)
{
    const struct {
        const char *name;
        double value, least, most;
    } numbers[] = {
        {"steps", (double)o->steps, 0, (double)AK_MOST_STEPS},
        {"epochs", o->epochs, 0, 1e9},
        {"seq", (double)o->seq, 0, (double)MOST_COUNT},
        {"batch", (double)o->batch, 0, (double)MOST_COUNT},
        {"accumulate", (double)o->accumulate, 0, (double)MOST_COUNT},
        {"learning_rate", o->learning_rate, ANEKIT_TRAIN_OFF, 3e38},
        {"warmup", (double)o->warmup, ANEKIT_TRAIN_OFF, (double)AK_MOST_STEPS},
        {"weight_decay", o->weight_decay, ANEKIT_TRAIN_OFF, 3e38},
        {"clip", o->clip, ANEKIT_TRAIN_OFF, 3e38},
        {"lora_rank", (double)o->lora_rank, 0, (double)MOST_COUNT},
        {"lora_alpha", o->lora_alpha, 0, 3e38},
        {"holdout", o->holdout, 0, 0.5},
    };
    for (size_t i = 0; i < AK_COUNT(numbers); i++)
        if (!(numbers[i].value >= numbers[i].least && numbers[i].value <= numbers[i].most))
            return ak_fail_argument(diags, "%s is %g, but must be from %g to %g", numbers[i].name,
                                    numbers[i].value, numbers[i].least, numbers[i].most);
    return ANEKIT_OK;
}

anekit_status ak_settings_check(const anekit_trainer *trainer, anekit_diags *diags)
{
    const anekit_train_options *o = &trainer->options;
    AK_TRY(check_numbers(o, diags));
    if (!choose(o->schedule, schedules))
        return ak_fail_argument(diags, "the schedule is '%s', but must be cosine or constant",
                                o->schedule);
    if (!choose(o->out_dtype, out_dtypes))
        return ak_fail_argument(diags, "the output's dtype is '%s', but must be fp32, bf16 or fp16",
                                o->out_dtype);
    if (!choose_precision(trainer))
        return ak_fail_argument(diags, "the precision is '%s', but %s computes in %s", o->precision,
                                anekit_device_name(trainer->device),
                                trainer->is_chip ? "fp16" : "fp32 or bf16");
    if (o->holdout > 0 && o->eval_data)
        return ak_fail_argument(diags, "give held-out data (--eval-data) or a share of the data "
                                       "to hold out (--holdout), not both");
    if (!o->lora_rank && (o->lora_alpha > 0 || o->lora_targets))
        return ak_fail_argument(diags, "LoRA's alpha and targets need its rank (--lora)");
    if (o->out && !o->out[0])
        return ak_fail_argument(diags, "the path to write to is empty");
    if ((int64_t)o->seq > trainer->params.config.max_positions)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "too-long", AK_IN_FILE(trainer->model),
                       "sequences of %zu tokens (--seq) are beyond the model's %" PRId64
                       " positions",
                       o->seq, trainer->params.config.max_positions);
    return ANEKIT_OK;
}

size_t ak_settings_longest(const anekit_trainer *trainer)
{
    return trainer->options.seq ? trainer->options.seq
                                : (size_t)AK_MIN(trainer->params.config.max_positions, EXAMPLE_SEQ);
}

static size_t choose_seq(const anekit_trainer *trainer)
{
    const ak_dataset *data = &trainer->data, *held = &trainer->held_out;
    size_t seq = data->example_count && !data->token_count ? LEAST_SEQ : TEXT_SEQ;
    while (seq > LEAST_SEQ && ((data->token_count && data->token_count <= LEAST_WINDOWS * seq) ||
                               (held->token_count && held->token_count <= seq)))
        seq /= 2;
    uint64_t longest = AK_MAX(data->longest_example, held->longest_example);
    if (longest > seq + 1)
        seq = ak_align_up((size_t)longest - 1, LEAST_SEQ);
    if (data->cut_count || held->cut_count)
        seq = EXAMPLE_SEQ;
    return AK_MIN(seq, ak_settings_longest(trainer));
}

static anekit_status check_length(const ak_dataset *data, size_t seq, anekit_diags *diags)
{
    const ak_loc *loc = AK_IN_FILE(data->path);
    if (!data->path)
        return ANEKIT_OK;
    if (ak_dataset_count(data, seq) > 0) {
        if (data->token_count && data->token_count <= seq)
            ak_report(diags, ANEKIT_SEVERITY_WARNING, "too-short", loc,
                      "the %" PRIu64 " tokens of running text fill no sequence of %zu, so only "
                      "the examples are used",
                      data->token_count, seq);
        return ANEKIT_OK;
    }
    if (data->dropped_count)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "too-short", loc,
                       "no example reaches its answer within %zu tokens; raise --seq", seq);
    if (data->token_count == 0)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "empty-data", loc, "the data is empty");
    return ak_fail(diags, ANEKIT_ERROR_INVALID, "too-short", loc,
                   "the data is too short: it has %" PRIu64 " tokens, and one sequence takes %zu; "
                   "add more, or lower --seq",
                   data->token_count, seq + 1);
}

static anekit_status settle_data(anekit_trainer *trainer, anekit_diags *diags)
{
    anekit_train_options *o = &trainer->options;
    ak_dataset *data = &trainer->data;
    if (!o->seq)
        o->seq = choose_seq(trainer);
    AK_TRY(check_length(data, o->seq, diags));
    AK_TRY(check_length(&trainer->held_out, o->seq, diags));
    trainer->info.data_tokens = data->token_count + data->example_tokens;
    if (o->holdout > 0 && data->path) {
        ak_dataset_split(data, o->holdout, o->seq, &trainer->held_out);
        if (ak_dataset_count(data, o->seq) == 0)
            return ak_fail(diags, ANEKIT_ERROR_INVALID, "too-short", AK_IN_FILE(data->path),
                           "the data is too short to hold any out; add more, or lower --seq");
    }
    trainer->info.sequences = ak_dataset_count(data, o->seq);
    trainer->info.eval_sequences = ak_dataset_count(&trainer->held_out, o->seq);
    trainer->info.cut_examples = data->cut_count;
    trainer->info.dropped_examples = data->dropped_count;
    if (o->eval_every && data->path && !trainer->info.eval_sequences)
        return ak_fail_argument(diags, "--eval-every needs --eval-data or --holdout");
    return ANEKIT_OK;
}

static uint64_t choose_steps(const anekit_trainer *trainer)
{
    const anekit_train_options *o = &trainer->options;
    const anekit_train_info *info = &trainer->info;
    double per_update = (double)ak_sequences_per_update(info), epochs = o->epochs;
    if (info->sequences == 0 || (o->steps && epochs == 0))
        return o->steps;
    if (epochs == 0)
        epochs = (double)info->sequences < SHORT_EPOCH_UPDATES * per_update ? 3 : 1;
    double left = fmax(epochs * (double)info->sequences - (double)trainer->position, 0);
    uint64_t steps = info->step + (uint64_t)fmin(ceil(left / per_update), (double)AK_MOST_STEPS);
    return AK_MIN(steps, o->steps ? o->steps : AK_MOST_STEPS);
}

static double or_default(double value, double fallback)
{
    return value == 0 ? fallback : fmax(value, 0);
}

static void warn_of_waste(const anekit_trainer *trainer, anekit_diags *diags)
{
    const anekit_train_info *info = &trainer->info;
    if (info->steps && info->warmup > info->steps)
        ak_report(diags, ANEKIT_SEVERITY_WARNING, "long-warmup", NULL,
                  "the warm-up takes %" PRIu64 " updates, and the run only %" PRIu64
                  ", so it never reaches its learning rate",
                  info->warmup, info->steps);
    if (trainer->options.scratch && trainer->options.lora_rank)
        ak_report(diags, ANEKIT_SEVERITY_WARNING, "lora-from-scratch", NULL,
                  "with both --scratch and --lora, the model's own weights stay random");
}

anekit_status ak_settings_settle(anekit_trainer *trainer, anekit_diags *diags)
{
    anekit_train_options *o = &trainer->options;
    anekit_train_info *info = &trainer->info;
    AK_TRY(settle_data(trainer, diags));
    info->ranks = trainer->peers.count;
    o->accumulate = AK_MAX(o->accumulate, 1);
    if (!o->batch) {
        /* Small data gets more updates, and long sequences take enough memory alone. */
        uint64_t spare = info->sequences / SHORT_EPOCH_UPDATES / info->ranks / o->accumulate;
        size_t most = AK_MIN(DEFAULT_BATCH, (size_t)DEFAULT_BATCH * TEXT_SEQ / o->seq);
        o->batch = (size_t)AK_MAX(AK_MIN(spare, most), 1);
    }
    info->seq = o->seq;
    info->batch = o->batch;
    info->accumulate = o->accumulate;
    info->steps = AK_MAX(choose_steps(trainer), info->step);

    o->schedule = choose(o->schedule, schedules);
    o->out_dtype = choose(o->out_dtype, out_dtypes);
    info->precision = o->precision = choose_precision(trainer);
    double usual_rate = o->scratch ? 1e-3 : o->lora_rank ? 3e-4 : 5e-5;
    info->learning_rate = o->learning_rate = or_default(o->learning_rate, usual_rate);
    if (o->warmup == 0 && ak_streq(o->schedule, "cosine"))
        o->warmup = (int64_t)AK_MIN(info->steps / 20, MOST_WARMUP);
    o->warmup = AK_MAX(o->warmup, 0);
    info->warmup = (uint64_t)o->warmup;
    o->weight_decay = or_default(o->weight_decay, 0.1);
    o->clip = or_default(o->clip, 1);
    o->lora_alpha = or_default(o->lora_alpha, 2 * (double)o->lora_rank);
    warn_of_waste(trainer, diags);
    return ANEKIT_OK;
}

double ak_learning_rate(const anekit_trainer *trainer, uint64_t step)
{
    const anekit_train_info *info = &trainer->info;
    if (step <= info->warmup)
        return info->learning_rate * (double)step / (double)info->warmup;
    if (ak_streq(trainer->options.schedule, "constant"))
        return info->learning_rate;
    double done = (double)(step - info->warmup - 1) / (double)(info->steps - info->warmup);
    return info->learning_rate * (COSINE_FLOOR + (1 - COSINE_FLOOR) * (1 + cos(M_PI * done)) / 2);
}
