/* Chat templates: from a list of messages to the text that a model was trained on.
 *
 * A template never changes, so any number of threads may render with it at once. */
#ifndef ANEKIT_CHAT_H
#define ANEKIT_CHAT_H

#include <anekit/tokenizer.h>

typedef struct anekit_chat_template anekit_chat_template;

typedef struct anekit_chat_template_options {
    size_t size;
    const char *file; /* a Jinja file to use in place of the model's template */
    const char *name; /* which one, where the model has several; NULL: "default" */
} anekit_chat_template_options;

/* Reads the template and the special tokens of a Hugging Face folder. A model without a template
 * gives ANEKIT_ERROR_UNSUPPORTED, with the code "no-chat-template". */
ANEKIT_API anekit_status anekit_chat_template_load(const char *folder,
                                                   const anekit_chat_template_options *options,
                                                   anekit_chat_template **out, anekit_diags *diags);
ANEKIT_API void anekit_chat_template_destroy(anekit_chat_template *chat);

/* All text is UTF-8. */
typedef struct anekit_message {
    const char *role;    /* such as "system", "user" or "assistant" */
    const char *content; /* NULL is Python's None, as beside tool calls */
    const char *extra;   /* NULL, or a JSON object of further keys, such as "tool_calls" */
} anekit_message;

typedef enum anekit_thinking {
    ANEKIT_THINKING_DEFAULT = 0, /* the template's own choice */
    ANEKIT_THINKING_ON = 1,
    ANEKIT_THINKING_OFF = 2,
} anekit_thinking;

typedef struct anekit_chat_options {
    size_t size;
    /* Not 0: end with the last message, as for training. Otherwise the text goes on to open the
     * assistant's turn (add_generation_prompt). */
    uint32_t no_generation_prompt;
    uint32_t thinking;     /* an anekit_thinking: the template's enable_thinking */
    const char *variables; /* NULL, or a JSON object of further variables, such as "tools" */
} anekit_chat_options;

/* Bytes `begin` to `end` - 1 of a text. */
typedef struct anekit_span {
    size_t begin, end;
} anekit_span;

typedef struct anekit_chat_text {
    /* Ends in a NUL. It holds the model's special tokens already, so tokenize it without adding
     * any. */
    const char *text;
    size_t length;
    /* What the assistant wrote, in order, each with the token that ends its turn. To train on the
     * answers only, take the tokens that overlap these. */
    const anekit_span *answers;
    size_t answer_count;
    /* What was copied from the messages' contents, in order. A special token's spelling in here is
     * somebody's text, and not the template's. */
    const anekit_span *contents;
    size_t content_count;
} anekit_chat_text;

/* Gives the text of transformers' apply_chat_template. The result does not need the template. */
ANEKIT_API anekit_status anekit_chat_render(const anekit_chat_template *chat,
                                            const anekit_message *messages, size_t message_count,
                                            const anekit_chat_options *options,
                                            anekit_chat_text **out, anekit_diags *diags);
ANEKIT_API void anekit_chat_text_destroy(anekit_chat_text *text);

/* The text's tokens. A special token's spelling inside a message stays plain text. */
ANEKIT_API anekit_status anekit_chat_encode(const anekit_chat_text *text,
                                            const anekit_tokenizer *tokenizer, anekit_tokens **out,
                                            anekit_diags *diags);

/* The token that ends an answer, or -1. config.json may not list it, so give it to
 * anekit_llm_generate as a stop token. */
ANEKIT_API int32_t anekit_chat_stop_token(const anekit_chat_template *chat,
                                          const anekit_tokenizer *tokenizer);

typedef struct anekit_conversation {
    const anekit_message *messages;
    size_t message_count;
} anekit_conversation;

/* Reads a JSON file: a list of objects with "role" and "content", or an object with such a list as
 * "messages". */
ANEKIT_API anekit_status anekit_conversation_load(const char *path, anekit_conversation **out,
                                                  anekit_diags *diags);
ANEKIT_API void anekit_conversation_destroy(anekit_conversation *conversation);

#endif
