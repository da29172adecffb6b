/* What the rest of the library needs of chat templates, beyond anekit/chat.h. */
#ifndef AK_LLM_CHAT_CHAT_H
#define AK_LLM_CHAT_CHAT_H

#include "base/arena.h"
#include "formats/json.h"

#include <anekit/chat.h>

/* Checks a JSON list of messages, and copies it into the arena. Errors are placed at `loc`. */
anekit_status ak_messages_from_json(const json_t *list, const ak_loc *loc, ak_arena *arena,
                                    anekit_message **messages, size_t *count, anekit_diags *diags);

/* A template from memory. `tokens` is NULL, or an object with bos_token and the like. */
anekit_status ak_chat_template_parse(const ak_source *source, const json_t *tokens,
                                     anekit_chat_template **out, anekit_diags *diags);

/* The text of a folder's template, unparsed; source->text is NULL where it has none. `name` may be
 * NULL. */
anekit_status ak_chat_template_find(const char *folder, const char *name, ak_arena *arena,
                                    ak_source *source, anekit_diags *diags);

/* The folder's special tokens by role: an object of strings, such as "eos_token": "</s>". */
anekit_status ak_special_tokens_load(const char *folder, json_t **out, anekit_diags *diags);

#endif
