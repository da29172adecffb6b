/* Finding the assistant's answers in a rendered conversation.
 *
 * Comparing the texts of ever longer conversations would be quadratic, and fails where a template
 * rewrites earlier turns. So this goes by the origin of each byte, in the one final text. */
#include "llm/chat/template.h"

#define MAX_TOKEN_BYTES 64

/* From the first byte of each message to its last; empty where none is in the text. */
static anekit_span *locate(ak_jinja *j, ak_jvalue text, size_t count)
{
    anekit_span *spans = ak_jinja_alloc(j, count, sizeof *spans);
    for (size_t at = 0; text.origins && at < text.count; at++) {
        if (text.origins[at] == 0)
            continue;
        anekit_span *span = &spans[text.origins[at] - 1];
        span->begin = span->end ? span->begin : at;
        span->end = at + 1;
    }
    return spans;
}

/* Something like "<|im_end|>" or "[END]" at the start, after any white space; else empty. */
static ak_jvalue leading_token(ak_jinja *j, ak_jvalue text)
{
    text = ak_jstrip(j, text, AK_JNONE, true, false);
    if (text.count > 0 && (text.bytes[0] == '<' || text.bytes[0] == '['))
        for (size_t i = 1; i < AK_MIN(text.count, MAX_TOKEN_BYTES) && text.bytes[i] != '\n'; i++)
            if (text.bytes[i] == (text.bytes[0] == '<' ? '>' : ']'))
                return ak_jpart(text, 0, i + 1);
    return ak_jstring("");
}

static ak_jvalue after_question(ak_jinja *j, ak_jvalue text)
{
    size_t end = locate(j, text, 1)->end;
    return ak_jpart(text, end ? end : text.count, text.count);
}

ak_turn_marks ak_turn_marks_learn(ak_jinja *j, ak_jvalue asked, ak_jvalue prompted,
                                  ak_jvalue answered, ak_jvalue eos_token)
{
    ak_turn_marks marks = {after_question(j, prompted), ak_jstring("")};
    const anekit_span *spans = locate(j, answered, 2);
    bool has_both = spans[0].end > 0 && spans[0].end <= spans[1].begin;
    /* Without a generation prompt, all that comes before the answer is the template's. */
    if (ak_jequal(j, asked, prompted))
        marks.opening =
            has_both ? ak_jpart(answered, spans[0].end, spans[1].begin) : ak_jstring("");
    if (!has_both)
        return marks;
    ak_jvalue rest = ak_jpart(answered, spans[1].end, answered.count);
    marks.closing = leading_token(j, rest);
    /* A tag such as "</response>" may come between the answer and the token. */
    bool is_tag = marks.closing.count == 0 || marks.closing.bytes[1] == '/';
    if (is_tag && eos_token.kind == AK_J_STRING && ak_jsearch(j, rest, eos_token, 0) != SIZE_MAX)
        marks.closing = eos_token;
    return marks;
}

/* Just past the mark, if it lies within `from` and `to`; else SIZE_MAX. */
static size_t pass_mark(ak_jinja *j, ak_jvalue text, ak_jvalue mark, size_t from, size_t to)
{
    size_t at = mark.count > 0 ? ak_jsearch(j, ak_jpart(text, 0, to), mark, from) : SIZE_MAX;
    return at == SIZE_MAX ? at : at + mark.count;
}

/* `own` holds the message's bytes, and `room` is what its neighbours leave. */
static anekit_span widen(ak_jinja *j, ak_jvalue text, const ak_turn_marks *marks, anekit_span own,
                         anekit_span room)
{
    size_t begin = pass_mark(j, text, marks->opening, room.begin, own.end ? own.begin : room.end);
    if (begin == SIZE_MAX && own.end == 0)
        return own;
    begin = begin == SIZE_MAX ? own.begin : begin;
    size_t last = AK_MAX(own.end, begin), limit = AK_MAX(room.end, last);
    size_t end = pass_mark(j, text, marks->closing, last, limit);
    if (end == SIZE_MAX)
        end = pass_mark(j, text, leading_token(j, ak_jpart(text, last, limit)), last, limit);
    return (anekit_span){begin, end == SIZE_MAX ? last : end};
}

size_t ak_answers_find(ak_jinja *j, ak_jvalue text, const anekit_message *messages, size_t count,
                       const ak_turn_marks *marks, anekit_span *answers)
{
    anekit_span *spans = locate(j, text, count);
    size_t *limits = ak_jinja_alloc(j, count, sizeof *limits);
    for (size_t i = count, next = text.count; i-- > 0;) {
        /* Templates move a system message about, so it says nothing of its neighbours. */
        if (ak_streq(messages[i].role, "system"))
            spans[i] = (anekit_span){0};
        limits[i] = next;
        next = spans[i].end ? spans[i].begin : next;
    }
    size_t found = 0, cursor = 0;
    for (size_t i = 0; i < count; i++) {
        if (ak_streq(messages[i].role, "assistant")) {
            anekit_span span = widen(j, text, marks, spans[i], (anekit_span){cursor, limits[i]});
            cursor = AK_MAX(cursor, span.begin);
            span.begin = found ? AK_MAX(span.begin, answers[found - 1].end) : span.begin;
            if (span.begin < span.end)
                answers[found++] = span;
        }
        cursor = AK_MAX(cursor, spans[i].end);
    }
    return found;
}
