/* What `train` shows. */
#include "train.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define REDRAW_MS 100
#define LINE_MS 10000
#define LINES_PER_RUN 10
#define AVERAGED_UPDATES 20

typedef struct short_text {
    char text[32];
} short_text;

static short_text duration(double ms)
{
    short_text out;
    double seconds = ms / 1e3;
    if (seconds < 0.9995)
        (void)snprintf(out.text, sizeof out.text, "%.3g ms", ms);
    else if (seconds < 100)
        (void)snprintf(out.text, sizeof out.text, "%.*f s", seconds < 10, seconds);
    else if (seconds < 6000)
        (void)snprintf(out.text, sizeof out.text, "%.0f min", seconds / 60);
    else if (seconds < 48 * 3600)
        (void)snprintf(out.text, sizeof out.text, "%.1f h", seconds / 3600);
    else
        (void)snprintf(out.text, sizeof out.text, "%.1f days", seconds / 86400);
    return out;
}

/* With `unit` after the prefix, such as "135 M" or "2.15 GB". */
static short_text amount(uint64_t count, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    short_text out;
    double value = (double)count;
    size_t power = 0;
    for (; value >= 999.5; power++)
        value /= 1000;
    (void)snprintf(out.text, sizeof out.text, "%.3g%s%s%s", value, *unit ? " " : "",
                   power == 3 && !*unit ? "B" : prefixes[power], unit);
    return out;
}

void train_erase(train_report *report)
{
    if (report->is_drawn)
        (void)fputs("\r\033[K", stderr);
    report->is_drawn = false;
}

static bool begin_redraw(train_report *report)
{
    if (report->is_silent || !report->is_terminal || cli_now_ms() < report->drawn_ms + REDRAW_MS)
        return false;
    train_erase(report);
    report->drawn_ms = cli_now_ms();
    report->is_drawn = true;
    return true;
}

bool train_show_progress(void *context, const char *step, uint64_t done, uint64_t total)
{
    if (begin_redraw(context)) {
        if (total)
            (void)fprintf(stderr, "%s: %.0f%%", step, 100 * (double)done / (double)total);
        else
            (void)fprintf(stderr, "%s: %s", step, amount(done, "B").text);
    }
    return !train_signal();
}

static void describe_run(FILE *stream, const anekit_train_info *info, const char *device)
{
    (void)fprintf(stream, "model    %s parameters", amount(info->parameter_count, "").text);
    if (info->trained_parameter_count != info->parameter_count)
        (void)fprintf(stream, ", with %s trained in an adapter",
                      amount(info->trained_parameter_count, "").text);
    (void)fprintf(stream, ", on %s in %s\n", device, info->precision);
    if (info->sequences) {
        (void)fprintf(stream, "data     %" PRIu64 " tokens, in %" PRIu64 " sequences",
                      info->data_tokens, info->sequences);
        if (info->eval_sequences)
            (void)fprintf(stream, ", and %" PRIu64 " held out", info->eval_sequences);
        (void)fputc('\n', stream);
    }
    (void)fputs("updates  ", stream);
    if (info->steps)
        (void)fprintf(stream, "%" PRIu64 ", ", info->steps);
    (void)fprintf(stream, "each of %zu x %zu tokens", info->batch * info->accumulate, info->seq);
    if (info->ranks > 1)
        (void)fprintf(stream, " on each of %zu ranks", info->ranks);
    (void)fprintf(stream, ", at a learning rate of %g\n", info->learning_rate);
}

void train_show_start(const train_report *report)
{
    if (report->is_silent)
        return;
    describe_run(stderr, report->info, report->device);
    if (report->info->step)
        (void)fprintf(stderr, "resuming after step %" PRIu64 "\n", report->info->step);
}

static json_t *count_json(uint64_t count)
{
    return json_integer((json_int_t)count);
}

static void print_update_json(train_report *report, const anekit_train_update *u)
{
    json_t *line =
        json_pack("{so so sf so so sf so so sf so so so* so*}", "step", count_json(u->step), "loss",
                  cli_json_number(u->loss), "ms", u->ms, "dispatches", count_json(u->dispatches),
                  "compiles", count_json(u->compiles), "lr", u->learning_rate, "gradient_norm",
                  cli_json_number(u->gradient_norm), "tokens", count_json(u->tokens), "epoch",
                  u->epoch, "host_bytes", count_json(u->host_bytes), "device",
                  cli_json_string(report->device), "initial_eval_loss",
                  isnan(u->initial_eval_loss) ? NULL : cli_json_number(u->initial_eval_loss),
                  "eval_loss", isnan(u->eval_loss) ? NULL : cli_json_number(u->eval_loss));
    if (line && u->step == 1 && report->info->cut_examples)
        json_object_set_new(line, "cut_examples", count_json(report->info->cut_examples));
    if (!line || json_dumpf(line, stdout, JSON_REAL_PRECISION(9)) != 0 || putchar('\n') == EOF ||
        fflush(stdout) != 0)
        report->has_lost_output = true;
    json_decref(line);
}

static void print_status(const train_report *report, const anekit_train_update *u)
{
    uint64_t steps = report->info->steps;
    (void)fprintf(stderr, "step %*" PRIu64 "/%" PRIu64 "  loss %.4f  %.0f tokens/s",
                  snprintf(NULL, 0, "%" PRIu64, steps), u->step, steps, report->loss,
                  1e3 * report->tokens_per_update / report->update_ms);
    if (u->step < steps)
        (void)fprintf(stderr, "  %s left",
                      duration(fmax((double)(steps - u->step) * report->update_ms, 1000)).text);
}

static void print_update(train_report *report, const anekit_train_update *u)
{
    uint64_t steps = report->info->steps, stride = (steps + LINES_PER_RUN - 1) / LINES_PER_RUN;
    bool stays = report->updates == 1 || u->step == steps || u->step % stride == 0 ||
                 !isnan(u->eval_loss) ||
                 (!report->is_terminal && cli_now_ms() > report->printed_ms + LINE_MS);
    if (!stays) {
        if (begin_redraw(report))
            print_status(report, u);
        return;
    }
    train_erase(report);
    if (!isnan(u->initial_eval_loss))
        (void)fprintf(stderr, "before training, the held-out loss is %.4f\n", u->initial_eval_loss);
    print_status(report, u);
    if (!isnan(u->eval_loss))
        (void)fprintf(stderr, "  held-out loss %.4f", u->eval_loss);
    (void)fputc('\n', stderr);
    report->printed_ms = cli_now_ms();
    report->losses = 0;
}

bool train_show_update(void *context, const anekit_train_update *update)
{
    train_report *report = context;
    const anekit_train_info *info = report->info;
    /* The first update also touches its memory for the first time, so the second replaces it. */
    double weight = 1 / fmin(fmax((double)report->updates++, 1), AVERAGED_UPDATES);
    report->update_ms += weight * (update->ms - report->update_ms);
    report->loss +=
        (update->loss - report->loss) / fmin((double)++report->losses, AVERAGED_UPDATES);
    report->tokens_per_update = (double)(info->batch * info->accumulate * info->ranks * info->seq);
    if (!report->is_silent && report->cli->json) {
        train_erase(report);
        print_update_json(report, update);
    } else if (!report->is_silent) {
        print_update(report, update);
    }
    return !train_signal() && !report->has_lost_output;
}

static json_t *plan_json(const char *device, const anekit_train_plan *plan, const char *advice)
{
    const anekit_train_info *run = plan->run;
    double seconds = plan->update_ms * (double)(run->steps - run->step) / 1e3;
    return json_pack(
        "{ss sb so so so so so so so so so so so so sb so so so sf so sf so ss?}", "device", device,
        "measured", false, "parameters", count_json(run->parameter_count), "trained_parameters",
        count_json(run->trained_parameter_count), "steps", count_json(run->steps), "seq",
        count_json(run->seq), "batch", count_json(run->batch), "accumulate",
        count_json(run->accumulate), "data_tokens", count_json(run->data_tokens), "sequences",
        count_json(run->sequences), "cut_examples", count_json(run->cut_examples),
        "dropped_examples", count_json(run->dropped_examples), "memory_bytes",
        count_json(plan->memory_bytes), "available_bytes", count_json(plan->available_bytes),
        "fits", plan->memory_bytes <= plan->available_bytes, "lora_memory_bytes",
        plan->lora_memory_bytes ? count_json(plan->lora_memory_bytes) : json_null(), "update_ms",
        plan->update_ms > 0 ? json_real(plan->update_ms) : json_null(), "seconds",
        seconds > 0 ? json_real(seconds) : json_null(), "flops", plan->flops, "dispatches",
        count_json(plan->dispatches), "device_ms", plan->device_ms, "host_bytes",
        count_json(plan->host_bytes), "advice", advice);
}

static const char *advise(cli_context *cli, const anekit_train_plan *plan, size_t lora_rank)
{
    if (plan->memory_bytes <= plan->available_bytes)
        return NULL;
    if (!plan->lora_memory_bytes || plan->lora_memory_bytes >= plan->memory_bytes)
        return "This run would not fit. Try a smaller --batch, --seq or model.";
    return cli_format(cli,
                      "This run would not fit. With LoRA (--lora %zu --recompute) it needs %s%s",
                      lora_rank ? lora_rank : 8, amount(plan->lora_memory_bytes, "B").text,
                      plan->lora_memory_bytes <= plan->available_bytes
                          ? "."
                          : ", so also try a smaller --batch, --seq or model.");
}

int train_show_plan(cli_context *cli, const char *device, const anekit_train_plan *plan,
                    size_t lora_rank)
{
    const char *advice = advise(cli, plan, lora_rank);
    if (cli->json)
        return cli_print_json(cli, plan_json(device, plan, advice));
    const anekit_train_info *run = plan->run;
    describe_run(stdout, run, device);
    printf("memory   %s, of %s available\n", amount(plan->memory_bytes, "B").text,
           amount(plan->available_bytes, "B").text);
    if (plan->update_ms > 0) {
        printf("time     about %s an update", duration(plan->update_ms).text);
        if (run->steps > run->step)
            printf(", %s in all",
                   duration(plan->update_ms * (double)(run->steps - run->step)).text);
        printf("\n         %s\n",
               plan->device_ms > 0
                   ? "predicted for the chip by the cost model, not measured; the host's work "
                     "comes on top"
                   : "estimated by timing one such layer here, and scaling it to the model");
    } else {
        printf("time     unknown, since even one layer is too large to time here\n");
    }
    if (plan->device_ms > 0)
        printf("chip     %" PRIu64 " dispatches an update, device_ms %.2f (predicted); the host "
               "moves %s\n",
               plan->dispatches, plan->device_ms, amount(plan->host_bytes, "B").text);
    if (advice)
        printf("\n%s\n", advice);
    return CLI_OK;
}
