/* generate --chat: one answer, or a conversation on standard input. */
#include "language.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    DEFAULT_MAX_TOKENS = 1024
};

CLI_RELEASER(release_template, anekit_chat_template_destroy)
CLI_RELEASER(release_conversation, anekit_conversation_destroy)

typedef struct chat {
    cli_context *cli;
    cli_replier replier;
    anekit_chat_template *template;
    anekit_chat_options options;
    anekit_message *messages;
    size_t count, capacity;
    size_t kept; /* at the start, which are never forgotten */
} chat;

static void add(chat *c, anekit_message message)
{
    if (c->count == c->capacity) {
        c->capacity = 2 * c->capacity + 8;
        anekit_message *grown = cli_alloc(c->cli, c->capacity, sizeof *grown);
        for (size_t i = 0; i < c->count; i++)
            grown[i] = c->messages[i];
        c->messages = grown;
    }
    c->messages[c->count++] = message;
}

static int read_start(chat *c)
{
    cli_context *cli = c->cli;
    const char *thinking = cli_value(cli, "thinking");
    if (thinking && strcasecmp(thinking, "on") != 0 && strcasecmp(thinking, "off") != 0)
        return cli_usage(cli, "--thinking takes on or off, not '%s'", thinking);
    if (thinking)
        c->options.thinking =
            strcasecmp(thinking, "on") == 0 ? ANEKIT_THINKING_ON : ANEKIT_THINKING_OFF;
    if (cli_has(cli, "system"))
        add(c, (anekit_message){"system", cli_value(cli, "system")});
    if (cli_has(cli, "messages")) {
        anekit_conversation *file;
        CLI_TRY(
            cli_status(anekit_conversation_load(cli_value(cli, "messages"), &file, cli->diags)));
        cli_defer(cli, release_conversation, file);
        for (size_t i = 0; i < file->message_count; i++)
            add(c, file->messages[i]);
    }
    while (c->kept < c->count && strcmp(c->messages[c->kept].role, "system") == 0)
        c->kept++;
    return CLI_OK;
}

static int encode(const chat *c, anekit_tokens **prompt)
{
    anekit_tokens_destroy(*prompt);
    *prompt = NULL;
    anekit_chat_text *text;
    CLI_TRY(cli_status(
        anekit_chat_render(c->template, c->messages, c->count, &c->options, &text, c->cli->diags)));
    int code =
        cli_status(anekit_chat_encode(text, c->replier.model->tokenizer, prompt, c->cli->diags));
    anekit_chat_text_destroy(text);
    return code;
}

static bool forget_first_turn(chat *c)
{
    size_t next = c->kept + 1;
    while (next < c->count && strcmp(c->messages[next].role, "user") != 0)
        next++;
    if (next >= c->count)
        return false;
    memmove(c->messages + c->kept, c->messages + next, (c->count - next) * sizeof *c->messages);
    c->count -= next - c->kept;
    return true;
}

static int answer(chat *c, bool may_forget)
{
    size_t context = anekit_llm_describe(c->replier.model->llm)->context, before = c->count;
    size_t room =
        c->replier.options.max_tokens < context / 4 ? c->replier.options.max_tokens : context / 4;
    anekit_tokens *prompt = NULL;
    int code = encode(c, &prompt);
    while (code == CLI_OK && may_forget && prompt->count + room > context && forget_first_turn(c))
        code = encode(c, &prompt);
    if (c->count < before && code == CLI_OK && prompt->count <= context)
        cli_note(c->cli, "the %zu oldest messages are left out, to fit the context of %zu tokens",
                 before - c->count, context);
    const char *text = NULL;
    if (code == CLI_OK)
        code = cli_reply(&c->replier, *prompt, &text);
    if (text)
        add(c, (anekit_message){"assistant", text});
    anekit_tokens_destroy(prompt);
    return code;
}

/* NULL at the end of the input. */
static const char *read_line(cli_context *cli)
{
    char *line = NULL;
    size_t capacity = 0;
    ssize_t length = getline(&line, &capacity, stdin);
    cli_defer(cli, free, line);
    if (length < 0)
        return NULL;
    while (length > 0 && (line[length - 1] == '\n' || line[length - 1] == '\r'))
        line[--length] = '\0';
    return strncmp(line, "\xEF\xBB\xBF", 3) == 0 ? line + 3 : line;
}

/* A message that gets no answer leaves the conversation as it was. */
static int take_turn(chat *c, const char *line)
{
    size_t count = c->count;
    anekit_message *before = cli_alloc(c->cli, count + 1, sizeof *before);
    for (size_t i = 0; i < count; i++)
        before[i] = c->messages[i];
    add(c, (anekit_message){"user", line});
    int code = answer(c, true);
    if (strcmp(c->messages[c->count - 1].role, "user") == 0) {
        memcpy(c->messages, before, count * sizeof *before);
        c->count = count;
    }
    return code;
}

static int converse(chat *c)
{
    bool is_terminal = isatty(STDIN_FILENO);
    if (is_terminal)
        (void)fputs("Ctrl-C stops an answer, /reset starts afresh, and Ctrl-D leaves.\n", stderr);
    for (;;) {
        (void)fputs(is_terminal ? "\n> " : "", stderr);
        const char *line = read_line(c->cli);
        (void)fputs(is_terminal && !line ? "\n" : "", stderr);
        if (!line || strcmp(line, "/exit") == 0)
            return CLI_OK;
        if (strcmp(line, "/reset") == 0) {
            c->count = c->kept;
        } else if (line[strspn(line, " \t")]) {
            int code = take_turn(c, line);
            if (code != CLI_OK && !is_terminal)
                return code;
            cli_flush_diags(c->cli);
        }
    }
}

int cli_chat(cli_language *model, const char *prompt)
{
    cli_context *cli = model->cli;
    chat c = {cli, .options = {sizeof c.options}};
    CLI_TRY(read_start(&c));
    anekit_chat_template_options options = {sizeof options, cli_value(cli, "chat-template")};
    CLI_TRY(
        cli_status(anekit_chat_template_load(model->folder, &options, &c.template, cli->diags)));
    cli_defer(cli, release_template, c.template);
    CLI_TRY(cli_replier_init(&c.replier, model, c.template, DEFAULT_MAX_TOKENS));
    CLI_TRY(cli_language_open(model));
    if (prompt)
        add(&c, (anekit_message){"user", prompt});
    bool awaits_answer = c.count > c.kept && strcmp(c.messages[c.count - 1].role, "assistant") != 0;
    return awaits_answer ? answer(&c, false) : converse(&c);
}
