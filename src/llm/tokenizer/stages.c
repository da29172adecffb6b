#include "llm/tokenizer/stages.h"

enum {
    CONTEXT_BYTES = 1024
};

/* One call of a stage. It works from `from`, and returns how far it got. */
typedef struct call {
    ak_run *run;
    size_t next;
    const ak_stage *stage;
    ak_piece *piece;
    ak_text *output; /* goes to the next stage when the call returns */
    const char *text;
    size_t from, length;
    bool ends;
} call;

static void pass(const call *c, size_t start, size_t end, bool ends)
{
    ak_run_feed(c->run, c->next, c->text + start, end - start, ends);
}

/* The first item of [low, high) whose byte at `depth` is at least `byte`. */
static size_t lower_bound(const ak_added_set *set, size_t low, size_t high, size_t depth,
                          unsigned byte)
{
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        ak_string pattern = set->items[middle].pattern;
        if (pattern.length <= depth || (unsigned char)pattern.data[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The longest token at `at`, or NULL. */
static const ak_added_token *find_added(const call *c, size_t at, bool *is_undecided)
{
    const ak_added_set *set = c->stage->added;
    const ak_added_token *found = NULL;
    for (size_t low = 0, high = set->count, depth = 0; low < high; depth++) {
        if (set->items[low].pattern.length == depth)
            found = &set->items[low];
        if (at + depth == c->length) {
            *is_undecided = !c->ends;
            break;
        }
        unsigned byte = (unsigned char)c->text[at + depth];
        low = lower_bound(set, low, high, depth, byte);
        high = lower_bound(set, low, high, depth, byte + 1);
    }
    return found;
}

static bool is_refused(const call *c, const ak_added_token *added, size_t start, size_t end)
{
    if (c->run->special_as_text && added->token->is_special)
        return true;
    return added->is_single_word &&
           ((start > 0 &&
             ak_unicode_is_word(ak_utf8_at(c->text, ak_utf8_start(c->text, start - 1)))) ||
            (end < c->length && ak_unicode_is_word(ak_utf8_at(c->text, end))));
}

/* Passes on the text between added tokens, less the white space that they strip. Returns its end.
 */
static size_t pass_gap(const call *c, size_t start, size_t end, bool trims_end, bool ends)
{
    while (c->piece->is_stripping && start < end) {
        size_t next = start;
        c->piece->is_stripping = ak_unicode_is_space(ak_utf8_next(c->text, &next));
        start = c->piece->is_stripping ? next : start;
    }
    while (trims_end && end > start) {
        size_t last = ak_utf8_start(c->text, end - 1);
        if (!ak_unicode_is_space(ak_utf8_at(c->text, last)))
            break;
        end = last;
    }
    pass(c, start, end, ends);
    return end;
}

static size_t run_added(const call *c)
{
    const ak_added_set *set = c->stage->added;
    size_t taken = c->from, at = c->from + c->piece->searched;
    while (at < c->length) {
        bool is_undecided = false;
        const ak_added_token *added = set->has_first_byte[(unsigned char)c->text[at]]
                                          ? find_added(c, at, &is_undecided)
                                          : NULL;
        if (is_undecided)
            break;
        size_t end = at + (added ? added->pattern.length : 1);
        if (added && !is_refused(c, added, at, end)) {
            pass_gap(c, taken, at, added->strips_left, true);
            ak_text_append(&c->run->out, &added->token->id, sizeof(int32_t));
            c->run->is_past_origin = true;
            c->piece->is_stripping = added->strips_right;
            taken = end;
        }
        at = end;
    }
    taken = pass_gap(c, taken, at, !c->ends && set->any_strips_left, c->ends);
    c->piece->searched = at - taken;
    return taken;
}

static size_t run_prefix(const call *c)
{
    ak_string prefix = c->stage->text;
    size_t length = c->length - c->from;
    bool is_present = c->stage->unless_present && length >= prefix.length &&
                      memcmp(c->text + c->from, prefix.data, prefix.length) == 0;
    if (!c->piece->has_taken && !is_present && !(c->stage->only_first && c->run->is_past_origin))
        ak_run_feed(c->run, c->next, prefix.data, prefix.length, false);
    c->run->is_past_origin |= c->stage->only_first;
    pass(c, c->from, c->length, c->ends);
    return c->length;
}

static bool joins_spans(ak_split_behavior behavior, bool was_match, bool is_match)
{
    return (behavior == AK_SPLIT_MERGED_WITH_PREVIOUS && is_match && !was_match) ||
           (behavior == AK_SPLIT_MERGED_WITH_NEXT && was_match && !is_match) ||
           (behavior == AK_SPLIT_CONTIGUOUS && was_match == is_match);
}

/* A match, or text between matches, which may come in fragments. */
static void take_span(const call *c, size_t start, size_t end, bool is_found, bool is_complete)
{
    const ak_stage *stage = c->stage;
    ak_piece *piece = c->piece;
    if (!is_found && start == end)
        return;
    bool continues = !is_found && piece->has_span && !piece->follows_match;
    bool is_match = is_found != stage->inverts;
    if (stage->kind == AK_STAGE_REPLACE) {
        ak_text_append(c->output, is_found ? stage->text.data : c->text + start,
                       is_found ? stage->text.length : end - start);
    } else {
        if (!continues && !joins_spans(stage->behavior, piece->was_match, is_match))
            pass(c, start, start, true);
        if (is_match && stage->behavior == AK_SPLIT_REMOVED)
            c->run->is_past_origin |= end > start;
        else
            pass(c, start, end, is_complete && stage->behavior <= AK_SPLIT_REMOVED);
    }
    piece->has_span = true;
    piece->was_match = is_match;
    piece->follows_match = is_found;
}

static size_t run_regex(const call *c)
{
    ak_matcher *matcher = &c->run->matcher;
    size_t taken = c->from, at = c->from, limit = c->length;
    while (!c->run->is_too_costly && (at < c->length || c->ends)) {
        ak_match match = ak_regex_find(c->stage->regex, c->text, c->length, at, c->ends, matcher);
        size_t start = matcher->start, end = matcher->end; /* later stages use the matcher too */
        c->run->is_too_costly |= match == AK_MATCH_TOO_COSTLY;
        c->run->out.failed |= match == AK_MATCH_NO_MEMORY;
        limit = match == AK_MATCH_UNDECIDED ? start : limit;
        if (match != AK_MATCH_FOUND)
            break;
        /* An empty match right after another match does not count. */
        if (end > taken || !c->piece->follows_match) {
            take_span(c, taken, start, false, true);
            take_span(c, start, end, true, true);
            taken = end;
        }
        if (start == c->length)
            break;
        at = end;
        if (start == end)
            ak_utf8_next(c->text, &at);
    }
    take_span(c, taken, limit, false, c->ends);
    if (c->stage->kind == AK_STAGE_SPLIT && c->ends)
        pass(c, limit, limit, true);
    return limit;
}

static size_t run_bytes(const call *c)
{
    char spelled[256];
    for (size_t at = c->from; at < c->length;) {
        size_t size = 0;
        for (; at < c->length && size + 2 <= sizeof spelled; at++) {
            uint32_t code = ak_byte_to_symbol((unsigned char)c->text[at]);
            if (code >= 0x80)
                spelled[size++] = (char)(0xC0 | code >> 6);
            spelled[size++] = (char)(code >= 0x80 ? 0x80 | (code & 0x3F) : code);
        }
        ak_text_append(c->output, spelled, size);
    }
    return c->length;
}

static size_t run_model(const call *c)
{
    ak_run *run = c->run;
    if (run->stops_before_model) {
        ak_text_append(&run->out, c->text + c->from, c->length - c->from);
        return c->length;
    }
    return c->from + ak_bpe_encode(&run->tokenizer->bpe, c->text + c->from, c->length - c->from,
                                   !c->piece->has_taken, c->ends, &run->scratch, &run->out);
}

static size_t run_stage(const call *c)
{
    if (!c->stage)
        return run_model(c);
    size_t taken = 0;
    switch (c->stage->kind) {
    case AK_STAGE_ADDED:
        return run_added(c);
    case AK_STAGE_PREFIX:
        return run_prefix(c);
    case AK_STAGE_SPLIT:
        return run_regex(c);
    case AK_STAGE_REPLACE:
        taken = run_regex(c);
        break;
    case AK_STAGE_BYTES:
        taken = run_bytes(c);
        break;
    case AK_STAGE_NORMALIZE:
        taken = c->from + ak_unicode_normalize(c->stage->form, c->text + c->from,
                                               c->length - c->from, c->ends, c->output);
        break;
    }
    c->run->out.failed |= c->output->failed;
    ak_run_feed(c->run, c->next, ak_text_string(c->output), c->output->length, c->ends);
    ak_text_clear(c->output);
    return taken;
}

/* Keeps the text that a stage left, after enough of what it took. */
static void hold(ak_stage_state *state, const call *c, size_t taken)
{
    size_t start = taken > CONTEXT_BYTES ? ak_utf8_start(c->text, taken - CONTEXT_BYTES) : 0;
    if (c->text == state->held.data) {
        memmove(state->held.data, c->text + start, c->length - start);
        state->held.length = c->length - start;
    } else {
        ak_text_append(&state->held, c->text + start, c->length - start);
    }
    c->run->out.failed |= state->held.failed;
    state->piece.has_taken |= taken > c->from;
    state->piece.context = taken - start;
    state->piece.retry_size = state->held.length + (c->length - taken);
}

void ak_run_feed(ak_run *run, size_t stage, const char *text, size_t length, bool ends)
{
    ak_stage_state *state = &run->states[stage];
    ak_piece *piece = &state->piece;
    if ((length == 0 && !(ends && piece->is_open)) || run->out.failed)
        return;
    if (piece->is_open) {
        ak_text_append(&state->held, text, length);
        run->out.failed |= state->held.failed;
        if (run->out.failed || (!ends && state->held.length < piece->retry_size))
            return;
        text = state->held.data;
        length = state->held.length;
    }
    piece->is_open = true;
    const anekit_tokenizer *tokenizer = run->tokenizer;
    const ak_stage *definition = stage < tokenizer->stage_count ? &tokenizer->stages[stage] : NULL;
    call c = {run,  stage + 1,      definition, piece, &state->output,
              text, piece->context, length,     ends};
    size_t taken = run_stage(&c);
    if (ends) {
        *piece = (ak_piece){0};
        ak_text_clear(&state->held);
    } else {
        hold(state, &c, taken);
    }
}

anekit_status ak_run_status(const ak_run *run, anekit_diags *diags)
{
    if (run->is_too_costly)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "unsupported-tokenizer", NULL,
                       "the tokenizer's regular expression backtracks too much on this text");
    return run->out.failed ? ak_fail_memory(diags) : ANEKIT_OK;
}

void ak_run_reset(ak_run *run)
{
    for (size_t i = 0; i < AK_COUNT(run->states); i++) {
        ak_text_free(&run->states[i].held);
        ak_text_free(&run->states[i].output);
        run->states[i] = (ak_stage_state){0};
    }
    ak_text_free(&run->out);
    run->out = (ak_text){0};
    run->is_past_origin = run->is_too_costly = false;
}

void ak_run_free(ak_run *run)
{
    ak_run_reset(run);
    ak_matcher_free(&run->matcher);
    ak_bpe_scratch_free(&run->scratch);
}

anekit_status ak_tokenizer_normalize(const anekit_tokenizer *tokenizer, size_t first,
                                     ak_string text, ak_text *out, anekit_diags *diags)
{
    ak_run run = {tokenizer, .stops_before_model = true};
    ak_run_feed(&run, first, text.data, text.length, true);
    ak_text_append(out, ak_text_string(&run.out), run.out.length);
    run.out.failed |= out->failed;
    anekit_status status = ak_run_status(&run, diags);
    ak_run_free(&run);
    return status;
}
