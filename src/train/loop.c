/* Updates, the held-out loss, and when to save or give up. */
#include "base/clock.h"
#include "train/trainer.h"

#include <inttypes.h>
#include <math.h>

#define AUTOSAVE_MS (15 * 60 * 1000.0)
/* A loss is bad at this many times that of guessing, or of the first update if that was higher. */
#define BAD_LOSS_FACTOR 3
#define HOPELESS_LOSS_FACTOR 30
#define MOST_BAD_UPDATES 8
#define MOST_WEIGHT 1e6F

static double baseline_loss(const anekit_trainer *trainer)
{
    return fmax(log((double)trainer->params.config.vocabulary), trainer->first_loss);
}

static ak_order training_order(const anekit_trainer *trainer)
{
    const anekit_train_options *o = &trainer->options;
    return (ak_order){o->seq, !o->no_shuffle, o->seed};
}

/* Reads a micro-batch from `first` on. Rows from `end` on count for nothing. */
static anekit_status fill_batch(anekit_trainer *trainer, const ak_dataset *data, ak_order order,
                                uint64_t first, uint64_t end, uint64_t *counted,
                                anekit_diags *diags)
{
    for (size_t row = 0; row < trainer->info.batch; row++) {
        int32_t *tokens = trainer->tokens + row * order.seq;
        int32_t *targets = trainer->targets + row * order.seq;
        if (first + row < end) {
            AK_TRY(ak_dataset_read(data, &order, first + row, tokens, targets, counted, diags));
            continue;
        }
        for (size_t i = 0; i < order.seq; i++) {
            tokens[i] = trainer->tokens[i];
            targets[i] = AK_ENGINE_IGNORE;
        }
    }
    return ANEKIT_OK;
}

/* Adds one micro-batch to the loss's sum and to the number of targets. */
static anekit_status score_batch(anekit_trainer *trainer, const ak_dataset *data, ak_order order,
                                 uint64_t first, uint64_t end, double sums[2], anekit_diags *diags)
{
    uint64_t counted = 0;
    double loss_sum;
    AK_TRY(fill_batch(trainer, data, order, first, end, &counted, diags));
    ak_engine_batch batch = {trainer->tokens, trainer->targets};
    AK_TRY(ak_engine_evaluate(trainer->engine, &batch, &loss_sum, diags));
    sums[0] += loss_sum;
    sums[1] += (double)counted;
    return ANEKIT_OK;
}

static anekit_status start(anekit_trainer *trainer, anekit_diags *diags)
{
    if (trainer->is_torn)
        return ak_fail(diags, ANEKIT_ERROR_RUN, "run-failed", NULL,
                       "an update failed half-way; resume from the last checkpoint");
    if (trainer->has_started)
        return ANEKIT_OK;
    AK_TRY(ak_peers_agree(trainer, diags));
    trainer->has_started = true;
    trainer->saved_at_ms = ak_now_ms();
    return ANEKIT_OK;
}

anekit_status anekit_trainer_evaluate(anekit_trainer *trainer, double *loss, anekit_diags *diags)
{
    if (!trainer || !loss || !trainer->info.eval_sequences)
        return ak_fail_argument(diags, "anekit_trainer_evaluate needs a trainer with held-out "
                                       "data, and a place for the loss");
    AK_TRY(start(trainer, diags));
    const anekit_train_options *o = &trainer->options;
    uint64_t count = trainer->info.eval_sequences;
    double sums[AK_EXCHANGED_VALUES] = {0}, *cancels = &sums[2];
    for (uint64_t first = trainer->peers.rank * o->batch; first < count && *cancels == 0;
         first += trainer->peers.count * o->batch) {
        if (o->progress && !o->progress(o->progress_context, "evaluating", first, count))
            *cancels = 1;
        else
            AK_TRY(score_batch(trainer, &trainer->held_out, (ak_order){o->seq}, first, count, sums,
                               diags));
    }
    AK_TRY(ak_peers_sum(trainer, sums, diags));
    if (*cancels != 0)
        return ak_fail(diags, ANEKIT_ERROR_CANCELLED, "cancelled", NULL, "cancelled");
    *loss = sums[0] / sums[1];
    return ANEKIT_OK;
}

/* Makes the evaluation that a stop cut short, so that the log is that of an unbroken run. */
static anekit_status catch_up(anekit_trainer *trainer, anekit_diags *diags)
{
    const anekit_train_info *info = &trainer->info;
    AK_TRY(start(trainer, diags));
    if (!trainer->is_evaluation_due)
        return ANEKIT_OK;
    double loss = NAN;
    if (info->eval_sequences)
        AK_TRY(anekit_trainer_evaluate(trainer, &loss, diags));
    AK_TRY(ak_log_amend(trainer, loss, diags));
    trainer->is_evaluation_due = trainer->has_checkpoint = false;
    if (info->eval_sequences && info->step == info->steps)
        ak_report(diags, ANEKIT_SEVERITY_NOTE, "held-out-loss", NULL,
                  "after the last update, the held-out loss is %.4f", loss);
    return ANEKIT_OK;
}

static anekit_status fail_diverged(const anekit_trainer *trainer, const char *when, uint64_t step,
                                   double loss, anekit_diags *diags)
{
    if (trainer->info.step == 0)
        return ak_fail(diags, ANEKIT_ERROR_RUN, "diverged", AK_IN_FILE(trainer->model),
                       "the loss has diverged before any update: it is %g, so the weights are "
                       "damaged, or too large for %s",
                       loss, trainer->info.precision);
    bool is_low = loss <= BAD_LOSS_FACTOR * baseline_loss(trainer);
    return ak_fail(diags, ANEKIT_ERROR_RUN, "diverged", NULL,
                   "the loss diverged: %s step %" PRIu64 " it is %.4g, from %.4g at first%s; try a "
                   "learning rate below %g (--lr), or a longer warm-up",
                   when, step, loss, trainer->first_loss,
                   is_low ? ", and its gradients are 0 or not finite" : "",
                   trainer->info.learning_rate);
}

/* Huge weights can hide: their squares overflow, each norm gives 0, and the loss is just that of
 * guessing, with no gradient. */
static anekit_status check_weights(const anekit_trainer *trainer, anekit_diags *diags)
{
    for (size_t i = 0; i < ak_engine_state_count(trainer->engine); i++) {
        const ak_engine_tensor *tensor = ak_engine_state(trainer->engine, i);
        if (tensor->role != AK_ENGINE_WEIGHT && tensor->role != AK_ENGINE_ADAPTER)
            continue;
        const float *values = tensor->array.data;
        for (size_t at = 0, count = anekit_type_count(&tensor->array.type); at < count; at++)
            if (!(fabsf(values[at]) <= MOST_WEIGHT))
                return ak_fail(diags, ANEKIT_ERROR_RUN, "diverged", NULL,
                               "the loss diverged: by step %" PRIu64 ", %s holds %g; try a "
                               "learning rate below %g (--lr)",
                               trainer->update.step, tensor->name, (double)values[at],
                               trainer->info.learning_rate);
    }
    return ANEKIT_OK;
}

/* An update's loss is that of the weights before it, so the new ones are tried before they replace
 * a good checkpoint. A job that is being ended has no time for that. */
static anekit_status save(anekit_trainer *trainer, bool may_skip, anekit_diags *diags)
{
    const anekit_train_info *info = &trainer->info;
    bool is_saved = trainer->has_checkpoint && info->saved_step == info->step;
    if (!ak_trainer_writes(trainer) || (is_saved && trainer->has_published))
        return ANEKIT_OK;
    if (!is_saved && info->step > 0 && !trainer->has_lost_peer) {
        AK_TRY(check_weights(trainer, diags));
        double sums[2] = {0};
        AK_TRY(score_batch(trainer, &trainer->data, training_order(trainer),
                           trainer->position - info->batch, UINT64_MAX, sums, diags));
        double loss = sums[0] / sums[1];
        if (!(loss <= BAD_LOSS_FACTOR * baseline_loss(trainer)))
            return may_skip ? ANEKIT_OK : fail_diverged(trainer, "after", info->step, loss, diags);
    }
    trainer->has_published = false;
    AK_TRY(ak_checkpoint_save(trainer, diags));
    AK_TRY(ak_publish(trainer, diags));
    AK_TRY(ak_log_plot(trainer, diags));
    trainer->has_published = true;
    return ANEKIT_OK;
}

anekit_status anekit_trainer_save(anekit_trainer *trainer, anekit_diags *diags)
{
    if (!trainer || !trainer->folder.path || trainer->is_torn)
        return ak_fail_argument(diags, "anekit_trainer_save needs a trainer with an output folder, "
                                       "whose last update did not fail half-way");
    return save(trainer, false, diags);
}

/* Ranks take turns, so that together they read what one process with a larger batch would. */
static anekit_status accumulate(anekit_trainer *trainer, anekit_train_update *update,
                                anekit_diags *diags)
{
    const anekit_train_info *info = &trainer->info;
    ak_order order = training_order(trainer);
    for (uint64_t i = 0; i < ak_sequences_per_update(info); i++)
        AK_TRY(ak_dataset_read(&trainer->data, &order, trainer->position + i, NULL, NULL,
                               &update->tokens, diags));
    double sums[AK_EXCHANGED_VALUES] = {0};
    for (size_t i = 0; i < info->accumulate; i++) {
        uint64_t first = trainer->position + (i * info->ranks + trainer->peers.rank) * info->batch;
        uint64_t counted = 0;
        double loss_sum;
        anekit_status status =
            fill_batch(trainer, &trainer->data, order, first, UINT64_MAX, &counted, diags);
        trainer->is_torn = status != ANEKIT_OK && i > 0;
        AK_TRY(status);
        ak_engine_batch batch = {trainer->tokens, trainer->targets, (size_t)update->tokens,
                                 i + 1 == info->accumulate};
        AK_TRY(ak_engine_accumulate(trainer->engine, &batch, &loss_sum, diags));
        sums[0] += loss_sum;
    }
    AK_TRY(ak_peers_sum(trainer, sums, diags));
    update->loss = sums[0] / (double)update->tokens;
    return ANEKIT_OK;
}

/* In fp16 without scaling, modest weights can overflow each norm just as huge ones do in fp32. */
static bool has_collapsed(const anekit_trainer *trainer, double loss, double gradient_norm)
{
    double guessing = log((double)trainer->params.config.vocabulary);
    return gradient_norm == 0 && fabs(loss - guessing) < 1e-4 * guessing;
}

static anekit_status make_update(anekit_trainer *trainer, anekit_train_update *update,
                                 anekit_diags *diags)
{
    anekit_train_info *info = &trainer->info;
    double began_ms = ak_now_ms();
    ak_engine_counts before = ak_engine_counted(trainer->engine);
    AK_TRY(accumulate(trainer, update, diags));
    trainer->is_torn = true;
    if (info->step == 0 && isfinite(update->loss))
        trainer->first_loss = update->loss;
    if (!(update->loss <= HOPELESS_LOSS_FACTOR * baseline_loss(trainer)))
        return fail_diverged(trainer, "at", update->step, update->loss, diags);
    ak_engine_step step = {(float)update->learning_rate, (float)trainer->options.weight_decay,
                           (float)trainer->options.clip};
    ak_engine_result result;
    anekit_status status = ak_engine_update(trainer->engine, &step, &result, diags);
    trainer->is_torn = !trainer->has_lost_peer; /* the engine meets them before any change */
    AK_TRY(status);
    AK_TRY(result.gradient_norm == 0 ? check_weights(trainer, diags) : ANEKIT_OK);
    bool is_bad = result.skipped || has_collapsed(trainer, update->loss, result.gradient_norm) ||
                  update->loss > BAD_LOSS_FACTOR * baseline_loss(trainer);
    trainer->bad_updates = is_bad ? trainer->bad_updates + 1 : 0;
    if (trainer->bad_updates >= MOST_BAD_UPDATES)
        return fail_diverged(trainer, "at", update->step, update->loss, diags);
    trainer->is_torn = false;
    info->step++;
    trainer->position += ak_sequences_per_update(info);

    ak_engine_counts after = ak_engine_counted(trainer->engine);
    update->gradient_norm = result.gradient_norm;
    update->epoch = (double)trainer->position / (double)info->sequences;
    update->dispatches = after.dispatches - before.dispatches;
    update->compiles = after.compiles - before.compiles;
    update->host_bytes = after.host_bytes - before.host_bytes;
    update->ms = ak_now_ms() - began_ms;
    return ANEKIT_OK;
}

static bool is_due(uint64_t step, uint64_t every)
{
    return every && step % every == 0;
}

static bool is_save_due(const anekit_trainer *trainer)
{
    /* Only rank 0 can save, so a job has a checkpoint from the start in case that one is lost. */
    if (trainer->info.ranks > 1 && trainer->info.step == 1)
        return true;
    if (trainer->options.save_every)
        return is_due(trainer->info.step, trainer->options.save_every);
    return ak_now_ms() > trainer->saved_at_ms + AUTOSAVE_MS;
}

anekit_status anekit_trainer_step(anekit_trainer *trainer, const anekit_train_update **out,
                                  anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!trainer || trainer->info.step >= trainer->info.steps)
        return ak_fail_argument(diags, "anekit_trainer_step needs a trainer with updates left");
    AK_TRY(catch_up(trainer, diags));
    const anekit_train_options *o = &trainer->options;
    uint64_t step = trainer->info.step + 1;
    bool evaluates = trainer->info.eval_sequences > 0, is_last = step == trainer->info.steps;
    anekit_train_update *update = &trainer->update;
    *update = (anekit_train_update){step, .learning_rate = ak_learning_rate(trainer, step),
                                    .eval_loss = NAN, .initial_eval_loss = NAN};
    if (evaluates && step == 1)
        AK_TRY(anekit_trainer_evaluate(trainer, &update->initial_eval_loss, diags));
    AK_TRY(make_update(trainer, update, diags));
    anekit_status evaluated = ANEKIT_OK;
    if (evaluates && (is_last || is_due(step, o->eval_every)))
        evaluated = anekit_trainer_evaluate(trainer, &update->eval_loss, diags);
    trainer->is_evaluation_due = evaluated == ANEKIT_ERROR_CANCELLED;
    AK_TRY(ak_log_append(trainer, diags));
    if (is_last || is_save_due(trainer))
        AK_TRY(save(trainer, !is_last, diags));
    if (out && evaluated == ANEKIT_OK)
        *out = update;
    return evaluated;
}

static anekit_status run_updates(anekit_trainer *trainer,
                                 bool (*on_update)(void *, const anekit_train_update *),
                                 void *context, anekit_diags *diags)
{
    AK_TRY(catch_up(trainer, diags));
    while (trainer->info.step < trainer->info.steps) {
        anekit_status status = anekit_trainer_step(trainer, NULL, diags);
        /* An update stands although its evaluation was cancelled. */
        AK_TRY(trainer->is_evaluation_due ? ANEKIT_OK : status);
        double stops[AK_EXCHANGED_VALUES] = {on_update && !on_update(context, &trainer->update)};
        AK_TRY(status);
        if (trainer->info.step == trainer->info.steps)
            break;
        AK_TRY(ak_peers_sum(trainer, stops, diags));
        if (stops[0] != 0)
            return ak_fail(diags, ANEKIT_ERROR_CANCELLED, "cancelled", NULL, "cancelled");
    }
    return ANEKIT_OK;
}

anekit_status anekit_trainer_run(anekit_trainer *trainer,
                                 bool (*on_update)(void *context,
                                                   const anekit_train_update *update),
                                 void *context, anekit_diags *diags)
{
    if (!trainer)
        return ak_fail_argument(diags, "anekit_trainer_run needs a trainer");
    anekit_status status = run_updates(trainer, on_update, context, diags);
    /* A finished run is saved again too: it may have been killed before its model was written. */
    if ((status == ANEKIT_OK || status == ANEKIT_ERROR_CANCELLED) && trainer->info.step > 0 &&
        !trainer->is_torn)
        AK_TRY(save(trainer, false, diags));
    return status;
}
