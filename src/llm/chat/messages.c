/* Messages as JSON. */
#include "base/text.h"
#include "formats/json_read.h"
#include "llm/chat/chat.h"

#include <stdlib.h>

#define fail_messages(diags, loc, ...)                                                             \
    ak_fail((diags), ANEKIT_ERROR_INVALID, "bad-messages", (loc), __VA_ARGS__)

typedef struct owned_conversation {
    anekit_conversation conversation;
    ak_arena arena;
} owned_conversation;

/* A string, or a list of parts like {"type": "text", "text": "..."}. False for anything else. */
static bool gather_content(const json_t *content, ak_text *text)
{
    if (ak_json_text(content))
        ak_text_puts(text, json_string_value(content));
    for (size_t i = 0; i < json_array_size(content); i++) {
        const char *part = ak_json_text(json_object_get(json_array_get(content, i), "text"));
        if (!part)
            return false;
        ak_text_puts(text, part);
    }
    return ak_json_text(content) || json_is_array(content);
}

/* False without memory. */
static bool copy_extra(const json_t *item, ak_arena *arena, const char **out)
{
    if (json_object_size(item) == (json_object_get(item, "content") ? 2 : 1))
        return true;
    json_t *rest = json_copy((json_t *)item);
    json_object_del(rest, "role");
    json_object_del(rest, "content");
    char *text = ak_json_write(rest, JSON_COMPACT);
    *out = text ? ak_arena_strdup(arena, text) : NULL;
    free(text);
    json_decref(rest);
    return *out != NULL;
}

static anekit_status read_message(const json_t *item, size_t number, const ak_loc *loc,
                                  ak_arena *arena, anekit_message *message, anekit_diags *diags)
{
    if (!json_is_object(item))
        return fail_messages(diags, loc, "message %zu is %s, not an object with role and content",
                             number, ak_json_kind(item));
    const char *role = ak_json_text(json_object_get(item, "role"));
    if (!role || !role[0])
        return fail_messages(diags, loc, "message %zu has no role, such as \"user\"", number);
    const json_t *content = json_object_get(item, "content");
    bool is_absent = !content || json_is_null(content);
    if (is_absent && json_array_size(json_object_get(item, "tool_calls")) == 0)
        return fail_messages(diags, loc, "message %zu has no content", number);
    ak_text text = {0};
    bool is_text = is_absent || gather_content(content, &text);
    message->role = ak_arena_strdup(arena, role);
    if (!is_absent && !text.failed)
        message->content = ak_arena_strdup(arena, ak_text_string(&text));
    ak_text_free(&text);
    if (!is_text)
        return fail_messages(diags, loc, "the content of message %zu is %s%s, not plain text",
                             number, ak_json_kind(content),
                             json_is_string(content) ? " with a NUL" : "");
    if (!message->role || (!is_absent && !message->content) ||
        !copy_extra(item, arena, &message->extra))
        return ak_fail_memory(diags);
    return ANEKIT_OK;
}

anekit_status ak_messages_from_json(const json_t *list, const ak_loc *loc, ak_arena *arena,
                                    anekit_message **messages, size_t *count, anekit_diags *diags)
{
    *messages = NULL;
    *count = json_array_size(list);
    if (*count == 0)
        return fail_messages(diags, loc, "found %s where a list of messages is needed",
                             json_is_array(list) ? "an empty list" : ak_json_kind(list));
    *messages = AK_NEW(arena, anekit_message, *count);
    if (!*messages)
        return ak_fail_memory(diags);
    for (size_t i = 0; i < *count; i++)
        AK_TRY(read_message(json_array_get(list, i), i + 1, loc, arena, *messages + i, diags));
    return ANEKIT_OK;
}

anekit_status anekit_conversation_load(const char *path, anekit_conversation **out,
                                       anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || !path)
        return ak_fail_argument(diags, "`path` or `out` is NULL");
    json_t *json;
    AK_TRY(ak_json_load(path, &json, diags));
    const json_t *inner = json_object_get(json, "messages");
    owned_conversation *owned = calloc(1, sizeof *owned);
    anekit_message *messages;
    anekit_status status =
        owned ? ak_messages_from_json(inner ? inner : json, AK_IN_FILE(path), &owned->arena,
                                      &messages, &owned->conversation.message_count, diags)
              : ak_fail_memory(diags);
    json_decref(json);
    if (status != ANEKIT_OK) {
        anekit_conversation_destroy((anekit_conversation *)owned);
        return status;
    }
    owned->conversation.messages = messages;
    *out = &owned->conversation;
    return ANEKIT_OK;
}

void anekit_conversation_destroy(anekit_conversation *conversation)
{
    owned_conversation *owned = (owned_conversation *)conversation;
    if (owned)
        ak_arena_free(&owned->arena);
    free(owned);
}
