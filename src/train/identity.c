/* What makes a run the same run. The keys are part of the checkpoint format. */
#include "train/checksum.h"
#include "train/trainer.h"

#include <inttypes.h>
#include <stdlib.h>

static json_t *hex(uint64_t checksum)
{
    return json_string(ak_checksum_spell(checksum).text);
}

static json_t *describe_model(const anekit_trainer *trainer)
{
    static const char *const scalings[] = {"none", "linear", "llama3"};
    const ak_llm_config *c = &trainer->params.config;
    const ak_rope *rope = &c->rope;
    bool rotates = c->family != AK_LLM_GPT2, scales = rotates && rope->scaling != AK_ROPE_PLAIN;
    return json_pack(
        "{ss sI sI sI sI sI sI sI sI sf sf ss sf sb so}", "model_type", c->model_type, "vocab_size",
        (json_int_t)c->vocabulary, "hidden_size", (json_int_t)c->width, "intermediate_size",
        (json_int_t)c->ffn_width, "num_hidden_layers", (json_int_t)c->layers, "num_attention_heads",
        (json_int_t)c->heads, "num_key_value_heads", (json_int_t)c->kv_heads, "head_dim",
        (json_int_t)c->head_width, "parameters", (json_int_t)trainer->params.element_count,
        "norm_epsilon", c->norm_epsilon, "rope_theta", rotates ? rope->theta : 0, "rope_scaling",
        scalings[scales ? rope->scaling : AK_ROPE_PLAIN], "rope_factor", scales ? rope->factor : 1,
        "scratch", trainer->options.scratch != 0, "weights_checksum",
        trainer->options.scratch ? json_null() : hex(trainer->weights_checksum));
}

static json_t *describe_options(const anekit_trainer *trainer)
{
    const anekit_train_options *o = &trainer->options;
    return json_pack("{sI sI sf ss sI sf sf ss sI sI sf ss? sf sb sb}", "seq", (json_int_t)o->seq,
                     "sequences-per-update", (json_int_t)ak_sequences_per_update(&trainer->info),
                     "lr", o->learning_rate, "schedule", o->schedule, "warmup",
                     (json_int_t)o->warmup, "weight-decay", o->weight_decay, "clip", o->clip,
                     "precision", o->precision, "seed", (json_int_t)o->seed, "lora",
                     (json_int_t)o->lora_rank, "lora-alpha", o->lora_alpha, "lora-targets",
                     o->lora_targets, "holdout", o->holdout, "no-shuffle", o->no_shuffle != 0,
                     "no-scaling", o->no_scaling && trainer->is_chip);
}

static json_t *describe(const anekit_trainer *trainer, const char *part)
{
    if (ak_streq(part, "model"))
        return describe_model(trainer);
    if (ak_streq(part, "options"))
        return describe_options(trainer);
    return json_pack("{sI so}", "tokens", (json_int_t)trainer->info.data_tokens, "checksum",
                     hex(trainer->data.checksum));
}

json_t *ak_identity_create(const anekit_trainer *trainer)
{
    return json_pack("{so so so}", "model", describe(trainer, "model"), "data",
                     describe(trainer, "data"), "options", describe(trainer, "options"));
}

static anekit_status fail_differs(const anekit_trainer *trainer, const char *part, const char *key,
                                  const json_t *then, const json_t *now, anekit_diags *diags)
{
    const char *old_word = ak_json_text(then);
    bool was_chip = old_word && ak_streq(old_word, "fp16");
    if (ak_streq(key, "precision") && old_word && was_chip != trainer->is_chip)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "checkpoint-mismatch",
                       AK_IN_FILE(trainer->folder.path),
                       "the checkpoint is from a run on %s, and cannot move to %s; resume with "
                       "the --device that it began with, or start a new run from its model",
                       was_chip ? "sim or ane" : "cpu or ref", anekit_device_name(trainer->device));
    size_t flags = JSON_ENCODE_ANY | JSON_REAL_PRECISION(15);
    char *old_text = json_dumps(then, flags), *new_text = json_dumps(now, flags);
    bool is_option = ak_streq(part, "options");
    bool is_batch = ak_streq(key, "sequences-per-update");
    ak_report(diags, ANEKIT_SEVERITY_ERROR, "checkpoint-mismatch", AK_IN_FILE(trainer->folder.path),
              "the checkpoint is from %s: %s%s was %s, and is now %s; resume as the run began, or "
              "train into another folder",
              is_option                 ? "a run with other options"
              : ak_streq(part, "model") ? "another model"
                                        : "a run on other data",
              is_option ? "--" : "", is_batch ? "batch times --accumulate times the ranks" : key,
              old_text ? old_text : "missing", new_text ? new_text : "missing");
    free(old_text);
    free(new_text);
    return ANEKIT_ERROR_INVALID;
}

static bool is_equal(const json_t *a, const json_t *b)
{
    if (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) == json_number_value(b);
    return json_equal(a, b);
}

/* After losing a machine, going on with a smaller batch is better than not at all. */
static bool is_excused(const anekit_trainer *trainer, const char *key, anekit_diags *diags)
{
    json_int_t ranks = json_integer_value(json_object_get(trainer->resumed, "ranks"));
    if (!ak_streq(key, "sequences-per-update") || ranks == (json_int_t)trainer->info.ranks)
        return false;
    ak_report(diags, ANEKIT_SEVERITY_WARNING, "batch-changed", AK_IN_FILE(trainer->folder.path),
              "the run had %lld ranks and now has %zu, which changes the sequences in an update "
              "to %" PRIu64 "; --accumulate can make up for that",
              (long long)ranks, trainer->info.ranks, ak_sequences_per_update(&trainer->info));
    return true;
}

anekit_status ak_identity_check(const anekit_trainer *trainer, const char *part,
                                anekit_diags *diags)
{
    json_t *now = describe(trainer, part), *value;
    if (!now)
        return ak_fail_memory(diags);
    const json_t *then = json_object_get(trainer->resumed, part);
    anekit_status status = ANEKIT_OK;
    const char *key;
    json_object_foreach (now, key, value) {
        const json_t *old = json_object_get(then, key);
        if (status == ANEKIT_OK && !is_equal(old, value) && !is_excused(trainer, key, diags))
            status = fail_differs(trainer, part, key, old, value, diags);
    }
    json_decref(now);
    return status;
}

static void inherit_count(size_t *option, const json_t *saved, const char *key)
{
    if (*option == 0)
        *option = (size_t)json_integer_value(json_object_get(saved, key));
}

static void inherit_number(double *option, const json_t *saved, const char *key, double zero)
{
    double value = json_number_value(json_object_get(saved, key));
    if (*option == 0)
        *option = value == 0 ? zero : value;
}

static void inherit_text(const char **option, const json_t *saved, const char *key)
{
    if (!*option)
        *option = ak_json_text(json_object_get(saved, key));
}

void ak_identity_inherit(anekit_trainer *trainer)
{
    anekit_train_options *o = &trainer->options;
    const json_t *state = trainer->resumed, *saved = json_object_get(state, "options");
    if (!o->steps && o->epochs == 0)
        o->steps = (uint64_t)json_integer_value(json_object_get(state, "steps"));
    inherit_count(&o->seq, saved, "seq");
    inherit_count(&o->batch, state, "batch");
    inherit_count(&o->accumulate, state, "accumulate");
    inherit_number(&o->learning_rate, saved, "lr", ANEKIT_TRAIN_OFF);
    inherit_number(&o->weight_decay, saved, "weight-decay", ANEKIT_TRAIN_OFF);
    inherit_number(&o->clip, saved, "clip", ANEKIT_TRAIN_OFF);
    inherit_text(&o->schedule, saved, "schedule");
    if (!o->warmup)
        o->warmup = json_integer_value(json_object_get(saved, "warmup"));
    if (!o->warmup)
        o->warmup = ANEKIT_TRAIN_OFF;
    const char *precision = ak_json_text(json_object_get(saved, "precision"));
    if (!trainer->is_chip && !o->precision && precision && ak_streq(precision, "bf16"))
        o->precision = precision;
    if (!o->eval_data)
        inherit_number(&o->holdout, saved, "holdout", 0);
    if (o->lora_rank) {
        inherit_number(&o->lora_alpha, saved, "lora-alpha", 0);
        inherit_text(&o->lora_targets, saved, "lora-targets");
    }
}
