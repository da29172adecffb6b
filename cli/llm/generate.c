/* anekit generate */
#include "language.h"

#include <string.h>

enum {
    DEFAULT_MAX_TOKENS = 256
};

static const cli_flag prompt_flags[] = {
    {"prompt", "TEXT", "the text to continue, or with --chat the user's message"},
    {"prompt-file", "FILE", "the same from a file; - is standard input"},
    {"prompt-ids", "IDS", "the prompt as token ids between commas"},
    {"chat", NULL, "use the model's chat template; without a prompt, hold a conversation"},
    {"system", "TEXT", "with --chat, the system message"},
    {"messages", "FILE", "with --chat, the conversation so far, as a JSON list"},
    {"thinking", "on|off", "with --chat, Qwen3's switch (default: the template's choice)"},
    {"chat-template", "FILE", "with --chat, a Jinja template in place of the model's"},
    {0},
};

static const cli_flag generate_flags[] = {
    {"max-tokens", "N", "the most tokens to write (default: 256, or 1024 with --chat)"},
    {"temperature", "T", "0 takes the likeliest token (default: 0, or 1 with --top-k or --top-p)"},
    {"top-k", "K", "draw from the K likeliest tokens (default: all)"},
    {"top-p", "P", "draw from the likeliest tokens that make up this share (default: 1)"},
    {"seed", "N", "for the draws (default: 0)"},
    {"stop", "TEXT", "end before this text or special token; may be repeated"},
    {"ignore-eos", NULL, "go on past the model's own stop tokens"},
    {"context", "N", "the most tokens held (default: 2048, or the model's limit if lower)"},
    {"prefill-device", "D", "the device that reads the prompt (default: that of --device)"},
    {"logits", "FILE.npy", "save the logits that follow the prompt"},
    {0},
};

static int check_flags(cli_context *cli)
{
    static const char *const for_chat[] = {"system", "messages", "thinking", "chat-template"};
    size_t prompts = cli_value_count(cli, "prompt") + cli_value_count(cli, "prompt-file") +
                     cli_value_count(cli, "prompt-ids");
    bool chats = cli_has(cli, "chat");
    for (size_t i = 0; i < CLI_COUNT(for_chat); i++)
        if (!chats && cli_has(cli, for_chat[i]))
            return cli_usage(cli, "--%s needs --chat", for_chat[i]);
    if (prompts > 1)
        return cli_usage(cli, "give one of --prompt, --prompt-file and --prompt-ids, once");
    if (prompts == 0 && !chats)
        return cli_usage(cli, "'generate' needs --prompt, or --chat for a conversation");
    if (chats && cli_has(cli, "prompt-ids"))
        return cli_usage(cli, "--prompt-ids does not go with --chat");
    return CLI_OK;
}

static int run_generate(cli_context *cli)
{
    CLI_TRY(check_flags(cli));
    cli_bytes text = {(char *)cli_value(cli, "prompt")};
    text.length = text.data ? strlen(text.data) : 0;
    anekit_tokens prompt = {0};
    if (cli_has(cli, "prompt-file"))
        CLI_TRY(cli_read_text(cli, cli_value(cli, "prompt-file"), &text));
    if (cli_has(cli, "prompt-ids"))
        CLI_TRY(cli_parse_ids(cli, "prompt-ids", &prompt));
    cli_language *model;
    CLI_TRY(cli_language_find(cli, !prompt.ids || cli_has(cli, "stop"), &model));
    if (cli_has(cli, "chat")) {
        if (text.data && strlen(text.data) != text.length)
            return cli_fail(cli, "%s holds a NUL, which a message cannot",
                            cli_value(cli, "prompt-file"));
        return cli_chat(model, text.data);
    }
    cli_replier replier;
    CLI_TRY(cli_replier_init(&replier, model, NULL, DEFAULT_MAX_TOKENS));
    if (text.data)
        CLI_TRY(cli_encode(model, "the prompt", text, true, &prompt));
    CLI_TRY(cli_language_open(model));
    const int32_t *start = &anekit_llm_describe(model->llm)->start_token;
    if (prompt.count == 0 && *start >= 0)
        prompt = (anekit_tokens){start, 1};
    return cli_reply(&replier, prompt, NULL);
}

const cli_command cli_generate_command = {
    .name = "generate",
    .operands = "",
    .summary = "Continue a text, or chat, with a Hugging Face language model",
    .example = "anekit generate --model HuggingFaceTB/SmolLM2-135M-Instruct --chat --prompt "
               "\"Why is the sky blue?\"",
    .flags = {cli_language_flags, prompt_flags, generate_flags, cli_device_flags, cli_cache_flags},
    .run = run_generate,
};
