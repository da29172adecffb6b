/* JSON Lines: each is a document, a prompt with its completion, or a conversation. */
#include "train/intake.h"

#include "formats/json_read.h"
#include "llm/chat/chat.h"

#include <stdlib.h>

#define MOST_LINE_BYTES ((size_t)64 << 20)

typedef struct record_reader {
    ak_intake *intake;
    ak_loc loc;
    ak_arena arena; /* of one line */
    anekit_diags *diags;
} record_reader;

/* What becomes of special tokens. */
typedef enum specials {
    SPELLED, /* their spellings in the text are those tokens */
    ADDED,   /* and the tokenizer adds its own around the text */
} specials;

#define fail_record(reader, ...)                                                                   \
    ak_fail((reader)->diags, ANEKIT_ERROR_INVALID, "bad-data", &(reader)->loc, __VA_ARGS__)

/* Moves the ids to the line's arena. */
static anekit_status keep(record_reader *reader, anekit_tokens *tokens, anekit_tokens *out)
{
    int32_t *ids = AK_NEW(&reader->arena, int32_t, tokens->count + 1);
    if (ids && tokens->count)
        memcpy(ids, tokens->ids, tokens->count * sizeof *ids);
    *out = (anekit_tokens){ids, tokens->count};
    anekit_tokens_destroy(tokens);
    if (!ids)
        return ak_fail_memory(reader->diags);
    return ak_vocabulary_check(reader->intake->vocabulary, out, &reader->loc, reader->diags);
}

static anekit_status encode(record_reader *reader, const char *text, size_t length, specials mode,
                            anekit_tokens *out)
{
    anekit_encode_options options = {sizeof options, .add_special = mode == ADDED};
    anekit_tokens *tokens;
    AK_TRY(anekit_tokenizer_encode(reader->intake->vocabulary->tokenizer, text, length, &options,
                                   &tokens, reader->diags));
    return keep(reader, tokens, out);
}

static size_t common_start(const anekit_tokens *a, const anekit_tokens *b)
{
    size_t count = 0;
    while (count < a->count && count < b->count && a->ids[count] == b->ids[count])
        count++;
    return count;
}

/* Exported tables fill the columns that a row lacks with null. */
static json_t *field(const json_t *record, const char *key)
{
    json_t *value = json_object_get(record, key);
    return json_is_null(value) ? NULL : value;
}

static anekit_status need_string(record_reader *reader, const json_t *record, const char *key)
{
    const json_t *value = json_object_get(record, key);
    if (json_is_string(value))
        return ANEKIT_OK;
    if (!value)
        return fail_record(reader, "\"%s\" is missing", key);
    return fail_record(reader, "\"%s\" is %s, but must be a string", key, ak_json_kind(value));
}

static anekit_status read_document(record_reader *reader, const json_t *record)
{
    AK_TRY(need_string(reader, record, "text"));
    const json_t *text = json_object_get(record, "text");
    if (json_string_length(text) == 0)
        return ANEKIT_OK;
    anekit_tokens tokens;
    AK_TRY(encode(reader, json_string_value(text), json_string_length(text), ADDED, &tokens));
    AK_TRY(ak_dataset_add_text(reader->intake->data, tokens.ids, tokens.count, reader->diags));
    return ak_intake_end_document(reader->intake, reader->diags);
}

/* The prompt keeps the tokens that generation will give it. The completion's are those of the whole
 * text where that begins alike, since some tokenizers put a space before a text of its own. */
static anekit_status encode_pair(record_reader *reader, const json_t *prompt,
                                 const json_t *completion, anekit_tokens *asked,
                                 anekit_tokens *answer)
{
    size_t split = json_string_length(prompt), length = split + json_string_length(completion);
    char *text = ak_arena_alloc(&reader->arena, length + 1, 1);
    if (!text)
        return ak_fail_memory(reader->diags);
    memcpy(text, json_string_value(prompt), split);
    memcpy(text + split, json_string_value(completion), length - split);
    anekit_tokens whole;
    AK_TRY(encode(reader, text, split, ADDED, asked));
    AK_TRY(encode(reader, text, length, ADDED, &whole));
    if (common_start(asked, &whole) < asked->count)
        return encode(reader, text + split, length - split, SPELLED, answer);
    *answer = (anekit_tokens){whole.ids + asked->count, whole.count - asked->count};
    return ANEKIT_OK;
}

static anekit_status read_pair(record_reader *reader, const json_t *record)
{
    AK_TRY(need_string(reader, record, "prompt"));
    AK_TRY(need_string(reader, record, "completion"));
    anekit_tokens asked, answer;
    AK_TRY(encode_pair(reader, json_object_get(record, "prompt"),
                       json_object_get(record, "completion"), &asked, &answer));
    int32_t *marked = AK_NEW(&reader->arena, int32_t, asked.count + answer.count + 1);
    if (!marked)
        return ak_fail_memory(reader->diags);
    size_t count = 0;
    for (size_t i = 0; i < asked.count; i++)
        marked[count++] = ~asked.ids[i];
    for (size_t i = 0; i < answer.count; i++)
        marked[count++] = answer.ids[i];
    int32_t end = reader->intake->vocabulary->end_token;
    if (end >= 0 && (count == 0 || marked[count - 1] != end))
        marked[count++] = end;
    if (count < 2 || count == asked.count)
        return fail_record(reader, "the completion has no token to learn");
    return ak_dataset_add_example(reader->intake->data, marked, count, reader->intake->seq,
                                  reader->diags);
}

/* The first `length` bytes. */
static anekit_status encode_start(record_reader *reader, const anekit_chat_text *chat,
                                  size_t length, anekit_tokens *out)
{
    anekit_span *contents = AK_NEW(&reader->arena, anekit_span, chat->content_count + 1);
    if (!contents)
        return ak_fail_memory(reader->diags);
    anekit_chat_text start = {chat->text, length, .contents = contents};
    for (size_t i = 0; i < chat->content_count && chat->contents[i].begin < length; i++)
        contents[start.content_count++] =
            (anekit_span){chat->contents[i].begin, AK_MIN(chat->contents[i].end, length)};
    anekit_tokens *tokens;
    AK_TRY(
        anekit_chat_encode(&start, reader->intake->vocabulary->tokenizer, &tokens, reader->diags));
    return keep(reader, tokens, out);
}

static void note_turn_end(ak_vocabulary *vocabulary, int32_t id)
{
    if (vocabulary->has_turn_end || !anekit_tokenizer_is_special(vocabulary->tokenizer, id))
        return;
    vocabulary->has_turn_end = true;
    vocabulary->turn_end = id;
}

/* The tokenizer gives no offsets, so an answer's tokens are found by encoding the text up to each
 * of its ends. Only answers that begin within the sequence are looked for. */
static anekit_status add_answers(record_reader *reader, const anekit_chat_text *chat,
                                 size_t first_answer)
{
    anekit_tokens whole, before, through;
    AK_TRY(encode_start(reader, chat, chat->length, &whole));
    int32_t *marked = AK_NEW(&reader->arena, int32_t, whole.count + 1);
    if (!marked)
        return ak_fail_memory(reader->diags);
    for (size_t i = 0; i < whole.count; i++)
        marked[i] = ~whole.ids[i];
    size_t seq = reader->intake->seq, count = 0;
    for (size_t i = first_answer; i < chat->answer_count && count <= seq + 1; i++) {
        AK_TRY(encode_start(reader, chat, chat->answers[i].begin, &before));
        AK_TRY(encode_start(reader, chat, chat->answers[i].end, &through));
        count = common_start(&through, &whole);
        count += count < through.count && count < whole.count; /* a token spans the end */
        for (size_t at = common_start(&before, &whole); at < count; at++)
            marked[at] = whole.ids[at];
        if (count > 0 && marked[count - 1] >= 0)
            note_turn_end(reader->intake->vocabulary, marked[count - 1]);
    }
    /* Nothing after the last answer is a target, so losing it is no cut. */
    return ak_dataset_add_example(reader->intake->data, marked, count, seq, reader->diags);
}

/* The first `given` messages are context, even the assistant's. */
static anekit_status read_conversation(record_reader *reader, const json_t *record,
                                       const json_t *list, size_t given)
{
    ak_vocabulary *vocabulary = reader->intake->vocabulary;
    anekit_message *messages;
    size_t count, first_answer = 0;
    AK_TRY(ak_messages_from_json(list, &reader->loc, &reader->arena, &messages, &count,
                                 reader->diags));
    AK_TRY(ak_vocabulary_need_chat(vocabulary, reader->diags));
    for (size_t i = 0; i < given; i++)
        first_answer += ak_streq(messages[i].role, "assistant");
    json_t *tools = field(record, "tools");
    if (tools && !json_is_array(tools))
        return fail_record(reader, "\"tools\" is %s, but must be a list", ak_json_kind(tools));
    json_t *variables = tools ? json_pack("{sO}", "tools", tools) : NULL;
    char *variables_text = variables ? ak_json_write(variables, 0) : NULL;
    json_decref(variables);
    if (tools && !variables_text)
        return ak_fail_memory(reader->diags);
    anekit_chat_options options = {sizeof options, .no_generation_prompt = 1,
                                   .variables = variables_text};
    anekit_chat_text *chat;
    anekit_status status =
        anekit_chat_render(vocabulary->chat, messages, count, &options, &chat, reader->diags);
    free(variables_text);
    if (status == ANEKIT_ERROR_MEMORY)
        return status;
    if (status != ANEKIT_OK)
        return fail_record(reader, "the chat template cannot take these messages");
    status = chat->answer_count > first_answer
                 ? add_answers(reader, chat, first_answer)
                 : fail_record(reader, "no message has the role \"assistant\", so there is no "
                                       "answer to learn");
    anekit_chat_text_destroy(chat);
    return status;
}

static anekit_status read_message_pair(record_reader *reader, const json_t *record, json_t *prompt,
                                       json_t *completion)
{
    json_t *list = json_array();
    bool joined = json_array_extend(list, prompt) == 0 && json_array_extend(list, completion) == 0;
    anekit_status status = joined ? read_conversation(reader, record, list, json_array_size(prompt))
                                  : ak_fail_memory(reader->diags);
    json_decref(list);
    return status;
}

static anekit_status read_record(record_reader *reader, const json_t *record)
{
    json_t *prompt = field(record, "prompt"), *completion = field(record, "completion");
    if (!json_is_object(record))
        return fail_record(reader, "this line is %s, but each must be one JSON object",
                           ak_json_kind(record));
    if (field(record, "messages"))
        return read_conversation(reader, record, field(record, "messages"), 0);
    if (json_is_array(prompt) && json_is_array(completion))
        return read_message_pair(reader, record, prompt, completion);
    if (prompt && completion)
        return read_pair(reader, record);
    if (field(record, "text"))
        return read_document(reader, record);
    if (prompt || completion)
        return read_pair(reader, record);
    return fail_record(reader, "this line has no \"text\", no \"prompt\" with \"completion\", and "
                               "no \"messages\"");
}

static anekit_status read_line(record_reader *reader, const ak_text *line)
{
    size_t blank = 0;
    while (blank < line->length && line->data[blank] && strchr(" \t\r", line->data[blank]))
        blank++;
    if (blank == line->length)
        return ANEKIT_OK;
    json_t *record;
    anekit_status status = ak_json_parse(line->data, line->length, reader->loc.source->path,
                                         reader->loc.line, &record, reader->diags);
    if (status == ANEKIT_OK) {
        status = read_record(reader, record);
        json_decref(record);
    } else if (status == ANEKIT_ERROR_INVALID) {
        ak_report(reader->diags, ANEKIT_SEVERITY_NOTE, "bad-data", NULL,
                  "line %u must be one whole JSON object, such as {\"text\": \"...\"}",
                  reader->loc.line);
    }
    ak_arena_reset(&reader->arena);
    return status;
}

static anekit_status read_lines(record_reader *reader, FILE *stream, char *chunk, ak_text *line)
{
    for (bool is_first = true;; is_first = false) {
        size_t length;
        AK_TRY(ak_intake_chunk(reader->intake, stream, reader->loc.source->path, is_first, chunk,
                               &length, reader->diags));
        if (length == 0)
            return read_line(reader, line);
        for (size_t at = 0; at < length;) {
            const char *newline = memchr(chunk + at, '\n', length - at);
            size_t end = newline ? (size_t)(newline - chunk) : length;
            ak_text_append(line, chunk + at, end - at);
            at = end + 1;
            if (line->failed)
                return ak_fail_memory(reader->diags);
            if (line->length > MOST_LINE_BYTES)
                return fail_record(reader, "this line is longer than %zu MB; split the document",
                                   MOST_LINE_BYTES >> 20);
            if (!newline)
                break;
            AK_TRY(read_line(reader, line));
            line->length = 0;
            reader->loc.line += reader->loc.line < UINT32_MAX;
        }
    }
}

anekit_status ak_intake_records(ak_intake *intake, FILE *stream, const char *path,
                                anekit_diags *diags)
{
    record_reader reader = {intake, {&(ak_source){.path = path}, 1, 1}, .diags = diags};
    ak_text line = {0};
    char *chunk = malloc(AK_INTAKE_CHUNK_BYTES);
    anekit_status status =
        chunk ? read_lines(&reader, stream, chunk, &line) : ak_fail_memory(diags);
    free(chunk);
    ak_text_free(&line);
    ak_arena_free(&reader.arena);
    return status;
}
