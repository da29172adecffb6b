/* Finding a model's chat template and special tokens. */
#include "llm/chat/template.h"

#include "base/file.h"
#include "base/storage.h"

#include <stdlib.h>

#define MAX_TEMPLATE_BYTES ((size_t)1 << 20)
#define PARSE_STEPS 30000000
#define PARSE_BYTES ((size_t)256 << 20)

/* *out is NULL where the folder has no such file. */
static anekit_status load_optional(const char *folder, const char *name, json_t **out,
                                   anekit_diags *diags)
{
    ak_arena arena = {0};
    const char *path = ak_path_join(&arena, folder, name);
    anekit_status status = path ? ANEKIT_OK : ak_fail_memory(diags);
    *out = NULL;
    if (path && ak_path_kind_of(path) != AK_PATH_MISSING)
        status = ak_json_load_object(path, out, diags);
    ak_arena_free(&arena);
    return status;
}

/* The token that transformers' class has where the files name none. */
static const char *class_default(const json_t *config, const char *role)
{
    static const char *const defaults[][3] = {
        {"Llama", "bos_token", "<s>"},           {"Llama", "eos_token", "</s>"},
        {"Llama", "unk_token", "<unk>"},         {"GPT2", "bos_token", "<|endoftext|>"},
        {"GPT2", "eos_token", "<|endoftext|>"},  {"GPT2", "unk_token", "<|endoftext|>"},
        {"Qwen2", "eos_token", "<|endoftext|>"},
    };
    const char *class = ak_json_text(json_object_get(config, "tokenizer_class"));
    for (size_t i = 0; class && i < AK_COUNT(defaults); i++)
        if (strncmp(class, defaults[i][0], strlen(defaults[i][0])) == 0 &&
            ak_streq(role, defaults[i][1]))
            return defaults[i][2];
    return NULL;
}

static anekit_status gather_tokens(const json_t *config, const json_t *map, json_t *tokens,
                                   anekit_diags *diags)
{
    static const char *const roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                        "pad_token", "cls_token", "mask_token"};
    /* transformers prefers the map only in folders from before added_tokens_decoder. */
    bool prefers_map = !json_object_get(config, "added_tokens_decoder");
    for (size_t i = 0; i < AK_COUNT(roles); i++) {
        const json_t *token = json_object_get(config, roles[i]);
        if (prefers_map && json_object_get(map, roles[i]))
            token = json_object_get(map, roles[i]);
        const char *text = !token                  ? class_default(config, roles[i])
                           : json_is_object(token) ? ak_json_text(json_object_get(token, "content"))
                                                   : ak_json_text(token);
        if (text && json_object_set_new(tokens, roles[i], json_string(text)) != 0)
            return ak_fail_memory(diags);
    }
    return ANEKIT_OK;
}

anekit_status ak_special_tokens_load(const char *folder, json_t **out, anekit_diags *diags)
{
    json_t *config, *map = NULL, *tokens = json_object();
    anekit_status status = load_optional(folder, "tokenizer_config.json", &config, diags);
    if (status == ANEKIT_OK)
        status = load_optional(folder, "special_tokens_map.json", &map, diags);
    if (status == ANEKIT_OK)
        status = tokens ? gather_tokens(config, map, tokens, diags) : ak_fail_memory(diags);
    *out = status == ANEKIT_OK ? json_incref(tokens) : NULL;
    json_decref(tokens);
    json_decref(config);
    json_decref(map);
    return status;
}

static anekit_status keep_text(ak_arena *arena, const char *path, const void *text,
                               size_t size_bytes, ak_source *source, anekit_diags *diags)
{
    if (size_bytes > MAX_TEMPLATE_BYTES)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "template-limit", AK_IN_FILE(path),
                       "the chat template is larger than the limit of 1 MB");
    char *copy = AK_NEW(arena, char, size_bytes + 1);
    if (!copy || !path)
        return ak_fail_memory(diags);
    *source = (ak_source){path, memcpy(copy, text, size_bytes), size_bytes};
    return ANEKIT_OK;
}

static anekit_status read_file(const char *path, ak_arena *arena, ak_source *source,
                               anekit_diags *diags)
{
    ak_storage *file;
    AK_TRY(ak_storage_map_file(path, &file, diags));
    anekit_status status = keep_text(arena, path, file->data, file->size_bytes, source, diags);
    ak_storage_release(file);
    return status;
}

/* "chat_template" is a string, or a list of objects with "name" and "template". */
static anekit_status read_entry(const json_t *entry, const char *path, const char *name,
                                ak_arena *arena, ak_source *source, anekit_diags *diags)
{
    const json_t *text = ak_streq(name, "default") ? entry : NULL;
    if (json_is_array(entry)) {
        text = NULL;
        for (size_t i = 0; i < json_array_size(entry); i++) {
            const char *its = ak_json_text(json_object_get(json_array_get(entry, i), "name"));
            if (its && ak_streq(its, name))
                text = json_object_get(json_array_get(entry, i), "template");
        }
    }
    if (!text || json_is_null(text))
        return ANEKIT_OK;
    if (!json_is_string(text))
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-template", AK_IN_FILE(path),
                       "chat_template is %s, not a string", ak_json_kind(text));
    return keep_text(arena, path, json_string_value(text), json_string_length(text), source, diags);
}

anekit_status ak_chat_template_find(const char *folder, const char *name, ak_arena *arena,
                                    ak_source *source, anekit_diags *diags)
{
    *source = (ak_source){0};
    name = name ? name : "default";
    const char *file = ak_streq(name, "default")
                           ? "chat_template.jinja"
                           : ak_arena_format(arena, "additional_chat_templates/%s.jinja", name);
    const char *path = ak_path_join(arena, folder, file);
    /* Lines and columns count within the string. */
    const char *place = ak_path_join(arena, folder, "tokenizer_config.json (chat_template)");
    if (!path || !place)
        return ak_fail_memory(diags);
    if (!strchr(name, '/') && ak_path_kind_of(path) != AK_PATH_MISSING)
        return read_file(path, arena, source, diags);
    json_t *config;
    AK_TRY(load_optional(folder, "tokenizer_config.json", &config, diags));
    anekit_status status =
        read_entry(json_object_get(config, "chat_template"), place, name, arena, source, diags);
    json_decref(config);
    return status;
}

typedef struct parse_job {
    anekit_chat_template *chat;
    const json_t *tokens;
} parse_job;

static void parse(ak_jinja *j, void *context)
{
    const parse_job *job = context;
    anekit_chat_template *chat = job->chat;
    chat->tokens =
        json_is_object(job->tokens) ? ak_jfrom_json(j, job->tokens, 0) : (ak_jvalue){AK_J_DICT};
    chat->source = ak_jinja_normalize(j, j->source);
    j->source = &chat->source;
    if (ak_jstrip(j, ak_jstring(chat->source.text), AK_JNONE, true, false).count == 0)
        ak_jinja_fail(j, "the chat template is empty");
    chat->body = ak_jinja_parse(j);
}

anekit_status ak_chat_template_parse(const ak_source *source, const json_t *tokens,
                                     anekit_chat_template **out, anekit_diags *diags)
{
    *out = NULL;
    anekit_chat_template *chat = calloc(1, sizeof *chat);
    if (!chat)
        return ak_fail_memory(diags);
    ak_jinja j = {&chat->arena, source, diags, PARSE_STEPS, PARSE_BYTES};
    anekit_status status = ak_jinja_try(&j, parse, &(parse_job){chat, tokens});
    const char *eos_token = ak_json_text(json_object_get(tokens, "eos_token"));
    if (status == ANEKIT_OK && eos_token &&
        !(chat->eos_token = ak_arena_format(&chat->arena, "%s", eos_token)))
        status = ak_fail_memory(diags);
    if (status == ANEKIT_OK)
        *out = chat;
    else
        anekit_chat_template_destroy(chat);
    return status;
}

static anekit_status load(const char *folder, const anekit_chat_template_options *options,
                          ak_arena *arena, anekit_chat_template **out, anekit_diags *diags)
{
    if (ak_path_kind_of(folder) != AK_PATH_FOLDER)
        return ak_fail(diags, ANEKIT_ERROR_IO, "cannot-read", AK_IN_FILE(folder),
                       "there is no such folder");
    ak_source source;
    AK_TRY(options->file ? read_file(options->file, arena, &source, diags)
                         : ak_chat_template_find(folder, options->name, arena, &source, diags));
    if (!source.text && options->name)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "no-chat-template", AK_IN_FILE(folder),
                       "the model has no chat template named '%s'", options->name);
    if (!source.text)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "no-chat-template", AK_IN_FILE(folder),
                       "the model has no chat template, in chat_template.jinja or "
                       "tokenizer_config.json; use plain text, or a model that was tuned for chat");
    json_t *tokens;
    AK_TRY(ak_special_tokens_load(folder, &tokens, diags));
    anekit_status status = ak_chat_template_parse(&source, tokens, out, diags);
    json_decref(tokens);
    return status;
}

anekit_status anekit_chat_template_load(const char *folder,
                                        const anekit_chat_template_options *options,
                                        anekit_chat_template **out, anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || !folder)
        return ak_fail_argument(diags, "`folder` or `out` is NULL");
    anekit_chat_template_options given;
    AK_TRY(ak_options_read(&given, sizeof given, options, diags));
    ak_arena arena = {0};
    anekit_status status = load(folder, &given, &arena, out, diags);
    ak_arena_free(&arena);
    return status;
}

int32_t anekit_chat_stop_token(const anekit_chat_template *chat, const anekit_tokenizer *tokenizer)
{
    return chat && chat->eos_token
               ? anekit_tokenizer_find(tokenizer, chat->eos_token, strlen(chat->eos_token))
               : -1;
}

void anekit_chat_template_destroy(anekit_chat_template *chat)
{
    if (chat)
        ak_arena_free(&chat->arena);
    free(chat);
}
