/* Fails the allocations of tokenizing, chat, generating and training. */
#include "failing.h"

#define MODEL "model"
#define TEXT "It's 42 caf\xc3\xa9s<|endoftext|> "

static anekit_status encode_and_decode(const anekit_tokenizer *tokenizer, double *result,
                                       anekit_diags *diags)
{
    anekit_tokens *tokens = NULL;
    anekit_decoded *decoded = NULL;
    AK_TRY(anekit_tokenizer_encode(tokenizer, TEXT, strlen(TEXT), NULL, &tokens, diags));
    anekit_status status =
        anekit_tokenizer_decode(tokenizer, tokens->ids, tokens->count, NULL, &decoded, diags);
    if (status == ANEKIT_OK)
        *result = (double)(fuzz_hash(tokens->ids, tokens->count * sizeof *tokens->ids) ^
                           fuzz_hash(decoded->text, decoded->length));
    anekit_decoded_destroy(decoded);
    anekit_tokens_destroy(tokens);
    return status;
}

static anekit_status tokenize(const void *path, double *result, anekit_diags *diags)
{
    anekit_tokenizer *tokenizer = NULL;
    AK_TRY(anekit_tokenizer_load(path, &tokenizer, diags));
    anekit_status status = encode_and_decode(tokenizer, result, diags);
    anekit_tokenizer_destroy(tokenizer);
    return status;
}

static anekit_status chat(const void *file, double *result, anekit_diags *diags)
{
    static const anekit_message messages[] = {
        {"system", "Be brief."}, {"user", TEXT, "{\"name\": [1.5]}"}, {"assistant", " Yes\n"}};
    const anekit_chat_template_options source = {sizeof source, .file = file};
    const anekit_chat_options options = {sizeof options,
                                         .variables = "{\"tools\": [{\"name\": \"f\"}]}"};
    anekit_chat_template *template = NULL;
    anekit_chat_text *text = NULL;
    AK_TRY(anekit_chat_template_load(MODEL, &source, &template, diags));
    anekit_status status =
        anekit_chat_render(template, messages, AK_COUNT(messages), &options, &text, diags);
    if (status == ANEKIT_OK)
        *result = (double)(fuzz_hash(text->text, text->length) ^
                           fuzz_hash(text->answers, text->answer_count * sizeof *text->answers) ^
                           fuzz_hash(text->contents, text->content_count * sizeof *text->contents));
    anekit_chat_text_destroy(text);
    anekit_chat_template_destroy(template);
    return status;
}

typedef struct subject {
    anekit_device *device;
    anekit_train_options options;
} subject;

static anekit_status generate(const void *context, double *result, anekit_diags *diags)
{
    static const int32_t prompt[] = {1, 2, 3};
    const anekit_llm_options options = {sizeof options, .context = 8, .chunk = 2};
    const anekit_generate_options sampling = {sizeof sampling, .max_tokens = 2, .temperature = 1};
    const anekit_generation *made = NULL;
    anekit_llm *llm = NULL;
    AK_TRY(anekit_llm_open(((const subject *)context)->device, MODEL, &options, &llm, diags));
    anekit_status status =
        anekit_llm_generate(llm, prompt, AK_COUNT(prompt), &sampling, &made, diags);
    if (status == ANEKIT_OK)
        *result = (double)fuzz_hash(made->tokens, made->token_count * sizeof *made->tokens);
    anekit_llm_destroy(llm);
    return status;
}

static anekit_status train(const void *context, double *result, anekit_diags *diags)
{
    const subject *s = context;
    const anekit_train_update *update = NULL;
    anekit_trainer *trainer = NULL;
    AK_TRY(anekit_trainer_create(s->device, MODEL, "data.jsonl", &s->options, &trainer, diags));
    anekit_status status = anekit_trainer_step(trainer, &update, diags);
    if (status == ANEKIT_OK)
        *result = update->loss + update->gradient_norm;
    anekit_trainer_destroy(trainer);
    return status;
}

static void fail_in(const char *name, failing_work *work, const void *context)
{
    fuzz_require(fail_each_allocation(name, work, context), name, NULL);
}

void fail_in_language_models(void)
{
    static const char data[] = "{\"text\": \"one document\"}\n"
                               "{\"prompt\": \"a\", \"completion\": \"b\"}\n"
                               "{\"messages\": [{\"role\": \"assistant\", \"content\": \"c\"}]}\n";
    anekit_diags *diags = anekit_diags_create();
    fuzz_write_model(MODEL, diags);
    anekit_diags_destroy(diags);
    fuzz_write("data.jsonl", data, strlen(data));
    fail_in("byte-level tokenizer", tokenize, MODEL);
    fail_in("tokenizer with every stage", tokenize, FUZZ_ROOT "/fuzz/allocations/tokenizer.json");
    fail_in("chat", chat, NULL);
    fail_in("chat with tools", chat, FUZZ_ROOT "/tests/conformance/chat_templates/thinking.jinja");

    subject s = {fuzz_device("cpu"), {sizeof s.options, .steps = 1, .seq = 4, .batch = 1}};
    fail_in("generate on cpu", generate, &s);
    fail_in("train on cpu", train, &s);
    subject saved = s;
    saved.options.out = "run";
    saved.options.overwrite = 1;
    saved.options.lora_rank = 2;
    saved.options.schedule = "constant";
    fail_in("train and save an adapter", train, &saved);
    double unused;
    fuzz_require(train(&saved, &unused, NULL) == ANEKIT_OK, "a run is saved", NULL);
    saved.options.overwrite = 0;
    saved.options.resume = 1;
    saved.options.steps = 9; /* so that it saves nothing more */
    fail_in("resume", train, &saved);
    anekit_device_destroy(s.device);
    s.device = fuzz_device("sim:m4");
    fail_in("generate on sim", generate, &s);
    fail_in("train on sim", train, &s);
    anekit_device_destroy(s.device);
}
