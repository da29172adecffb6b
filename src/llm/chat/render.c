/* Messages in, text out. */
#include "llm/chat/template.h"

#include <stdlib.h>

/* A template gets this much, and more in proportion to the messages. */
#define BASE_STEPS 30000000
#define BASE_BYTES ((size_t)128 << 20)
#define STEPS_PER_BYTE 50
#define BYTES_PER_BYTE 128
#define BYTES_PER_MESSAGE 256
#define MAX_MESSAGES 1000000

typedef struct job {
    const anekit_chat_template *chat;
    anekit_chat_options options;
    const anekit_message *messages;
    size_t count;
    json_t *json; /* being copied; here so that a jump cannot lose it */
    ak_jvalue variables, text;
    ak_turn_marks marks;
    anekit_span *answers;
    size_t answer_count;
} job;

typedef struct owned_text {
    anekit_chat_text text;
    ak_arena arena;
} owned_text;

static void copy_entries(ak_jinja *j, ak_jvalue *to, ak_jvalue from)
{
    for (size_t i = 0; i < from.count; i++)
        ak_jput(j, to, from.items[2 * i], from.items[2 * i + 1]);
}

static void add_json(ak_jinja *j, job *work, ak_jvalue *dict, const char *text, uint32_t origin)
{
    if (!text)
        return;
    if (ak_json_parse(text, strlen(text), NULL, 1, &work->json, j->diags) == ANEKIT_ERROR_MEMORY)
        ak_jinja_stop(j, ANEKIT_ERROR_MEMORY, "out-of-memory", "cannot render the chat template");
    if (!json_is_object(work->json))
        ak_jinja_stop(j, ANEKIT_ERROR_ARGUMENT, "bad-argument", "%s must be a JSON object",
                      origin ? "a message's `extra`" : "`variables`");
    copy_entries(j, dict, ak_jfrom_json(j, work->json, origin));
    json_decref(work->json);
    work->json = NULL;
}

static ak_jvalue render(ak_jinja *j, job *work, const anekit_message *messages, size_t count,
                        bool has_prompt)
{
    ak_jvalue list = {AK_J_LIST};
    for (uint32_t i = 0; i < count; i++) {
        const char *content = messages[i].content;
        ak_jvalue message = {AK_J_DICT};
        ak_jput(j, &message, ak_jstring("role"), ak_jstring(messages[i].role));
        ak_jput(j, &message, ak_jstring("content"),
                content ? ak_jcopy_text(j, content, strlen(content), i + 1) : AK_JNONE);
        add_json(j, work, &message, messages[i].extra, i + 1);
        ak_jpush(j, &list, message);
    }
    ak_jput(j, &work->variables, ak_jstring("messages"), list);
    ak_jput(j, &work->variables, ak_jstring("add_generation_prompt"), ak_jbool(has_prompt));
    return ak_jinja_render(j, work->chat->body, work->variables);
}

static void render_messages(ak_jinja *j, void *context)
{
    job *work = context;
    copy_entries(j, &work->variables, work->chat->tokens);
    ak_jput(j, &work->variables, ak_jstring("tools"), AK_JNONE);
    ak_jput(j, &work->variables, ak_jstring("documents"), AK_JNONE);
    add_json(j, work, &work->variables, work->options.variables, 0);
    if (work->options.thinking != ANEKIT_THINKING_DEFAULT)
        ak_jput(j, &work->variables, ak_jstring("enable_thinking"),
                ak_jbool(work->options.thinking == ANEKIT_THINKING_ON));
    work->text = render(j, work, work->messages, work->count, !work->options.no_generation_prompt);
}

static void learn_marks(ak_jinja *j, void *context)
{
    static const anekit_message trial[] = {{"user", "Q"}, {"assistant", "A"}};
    job *work = context;
    ak_jvalue asked = render(j, work, trial, 1, false), prompted = render(j, work, trial, 1, true);
    const ak_jvalue *eos_token = ak_jfind(j, work->variables, ak_jstring("eos_token"));
    work->marks = ak_turn_marks_learn(j, asked, prompted, render(j, work, trial, 2, false),
                                      eos_token ? *eos_token : AK_JNONE);
}

static void find_answers(ak_jinja *j, void *context)
{
    job *work = context;
    work->answers = ak_jinja_alloc(j, work->count, sizeof *work->answers);
    work->answer_count =
        ak_answers_find(j, work->text, work->messages, work->count, &work->marks, work->answers);
}

static anekit_status mark_answers(ak_jinja *j, job *work)
{
    bool has_answer = false;
    for (size_t i = 0; i < work->count; i++)
        has_answer |= ak_streq(work->messages[i].role, "assistant");
    if (!has_answer)
        return ANEKIT_OK;
    /* A template may refuse the trial conversation. Answers are then found without its marks. */
    ak_jinja quiet = {j->arena, j->source, NULL, j->steps_left, j->bytes_left};
    if (ak_jinja_try(&quiet, learn_marks, work) == ANEKIT_ERROR_MEMORY)
        return ak_fail_memory(j->diags);
    return ak_jinja_try(j, find_answers, work);
}

static anekit_status keep_result(const job *work, anekit_chat_text **out, anekit_diags *diags)
{
    owned_text *owned = calloc(1, sizeof *owned);
    if (!owned)
        return ak_fail_memory(diags);
    ak_jvalue text = work->text;
    char *bytes = AK_NEW(&owned->arena, char, text.count + 1);
    anekit_span *answers = AK_NEW(&owned->arena, anekit_span, work->answer_count), *contents = NULL;
    size_t count = 0;
    bool fits = bytes && answers;
    for (size_t at = 0; fits && text.origins && at < text.count; at++) {
        if (text.origins[at] && count > 0 && contents[count - 1].end == at)
            contents[count - 1].end++;
        else if (text.origins[at])
            fits = AK_PUSH(&owned->arena, contents, count, ((anekit_span){at, at + 1}));
    }
    if (!fits) {
        anekit_chat_text_destroy(&owned->text);
        return ak_fail_memory(diags);
    }
    memcpy(bytes, text.bytes, text.count);
    for (size_t i = 0; i < work->answer_count; i++)
        answers[i] = work->answers[i];
    owned->text =
        (anekit_chat_text){bytes, text.count, answers, work->answer_count, contents, count};
    *out = &owned->text;
    return ANEKIT_OK;
}

/* Adds up the size of the input. */
static anekit_status check_input(const job *work, size_t *size_bytes, anekit_diags *diags)
{
    if (!work->chat || !work->messages || work->count == 0 || work->count > MAX_MESSAGES)
        return ak_fail_argument(diags, "rendering needs a template, and 1 to %d messages",
                                MAX_MESSAGES);
    if (work->options.thinking > ANEKIT_THINKING_OFF)
        return ak_fail_argument(diags, "`thinking` is not an anekit_thinking");
    *size_bytes = work->options.variables ? strlen(work->options.variables) : 0;
    for (size_t i = 0; i < work->count; i++) {
        const anekit_message *message = &work->messages[i];
        const char *const texts[] = {message->role, message->content, message->extra};
        if (!message->role)
            return ak_fail_argument(diags, "message %zu has no role", i + 1);
        for (size_t k = 0; k < AK_COUNT(texts); k++) {
            size_t length = texts[k] ? strlen(texts[k]) : 0;
            if (!ak_is_utf8(texts[k], length))
                return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-messages", NULL,
                               "message %zu is not UTF-8 text", i + 1);
            *size_bytes += length;
        }
        *size_bytes += BYTES_PER_MESSAGE;
    }
    return ANEKIT_OK;
}

anekit_status anekit_chat_render(const anekit_chat_template *chat, const anekit_message *messages,
                                 size_t message_count, const anekit_chat_options *options,
                                 anekit_chat_text **out, anekit_diags *diags)
{
    if (!out)
        return ak_fail_argument(diags, "`out` is NULL");
    *out = NULL;
    job work = {chat, .messages = messages, .count = message_count, .variables = {AK_J_DICT}};
    size_t size_bytes;
    AK_TRY(ak_options_read(&work.options, sizeof work.options, options, diags));
    AK_TRY(check_input(&work, &size_bytes, diags));
    ak_arena arena = {0};
    ak_jinja j = {&arena, &chat->source, diags, BASE_STEPS + STEPS_PER_BYTE * size_bytes,
                  BASE_BYTES + BYTES_PER_BYTE * size_bytes};
    anekit_status status = ak_jinja_try(&j, render_messages, &work);
    json_decref(work.json);
    if (status == ANEKIT_OK)
        status = mark_answers(&j, &work);
    if (status == ANEKIT_OK)
        status = keep_result(&work, out, diags);
    ak_arena_free(&arena);
    return status;
}

void anekit_chat_text_destroy(anekit_chat_text *text)
{
    owned_text *owned = (owned_text *)text;
    if (owned)
        ak_arena_free(&owned->arena);
    free(owned);
}
