/* What the commands that run a language model share. All that these give out is released when the
 * command ends. */
#ifndef ANEKIT_CLI_LLM_LANGUAGE_H
#define ANEKIT_CLI_LLM_LANGUAGE_H

#include "../model.h"

extern const cli_flag cli_language_flags[]; /* --model, --adapter, --weights and so on */

typedef struct cli_language {
    cli_context *cli;
    const char *folder;
    anekit_device *device, *prefill_device; /* the same, without --prefill-device */
    anekit_llm_options options;
    anekit_tokenizer *tokenizer; /* NULL where it is neither needed nor there */
    anekit_llm *llm;
    bool shows_progress;
} cli_language;

/* Reads the flags, opens the devices, fetches the model and loads its tokenizer. */
int cli_language_find(cli_context *cli, bool needs_tokenizer, cli_language **out);
/* Loads the weights and compiles, by model->options. */
int cli_language_open(cli_language *model);
/* Clears the progress line. Call it before printing. */
void cli_language_quiet(cli_language *model);

/* Reads --context, --chunk and --weights. */
int cli_language_sizes(cli_context *cli, anekit_llm_options *options);

/* text.c */
typedef struct cli_bytes {
    char *data; /* followed by a NUL */
    size_t length;
} cli_bytes;

/* "-" is standard input. */
int cli_read_bytes(cli_context *cli, const char *path, cli_bytes *out);
/* The same without a byte order mark, and with CRLF and CR as LF. */
int cli_read_text(cli_context *cli, const char *path, cli_bytes *out);
/* `name` is for messages. */
int cli_encode(const cli_language *model, const char *name, cli_bytes text, bool adds_special,
               anekit_tokens *out);
/* Numbers between commas or spaces. */
int cli_parse_ids(cli_context *cli, const char *flag, anekit_tokens *out);

/* reply.c */
typedef struct cli_replier {
    cli_language *model;
    anekit_generate_options options;
    const char **stop_texts;
    size_t stop_text_count;
    bool continues; /* the prompt is plain text, and not a turn of a chat */
} cli_replier;

/* `chat` is NULL for plain text. */
int cli_replier_init(cli_replier *replier, cli_language *model, const anekit_chat_template *chat,
                     size_t default_max_tokens);
/* Whether Ctrl-C has been pressed during the reply that is under way. */
bool cli_reply_is_interrupted(void);
/* Generates, and streams the text or prints the JSON. `text` may be NULL. Ctrl-C gives that
 * signal's exit code, and the text so far. */
int cli_reply(cli_replier *replier, anekit_tokens prompt, const char **text);

/* chat.c. `prompt` may be NULL. */
int cli_chat(cli_language *model, const char *prompt);

#endif
