/* Continues a prompt with a Hugging Face model, and prints the text as it comes.
 *
 *     llm_generate HuggingFaceTB/SmolLM2-135M "The capital of France is" */
#include <anekit/anekit.h>

#include <stdio.h>
#include <string.h>

static bool print_tokens(anekit_decoder *decoder, const int32_t *tokens, size_t count)
{
    const anekit_decoded *piece;
    return !anekit_decoder_push(decoder, tokens, count, count == 0, &piece, NULL) &&
           fputs(piece->text, stdout) >= 0 && fflush(stdout) == 0;
}

static bool on_token(void *decoder, int32_t token)
{
    return print_tokens(decoder, &token, 1);
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "HuggingFaceTB/SmolLM2-135M";
    const char *text = argc > 2 ? argv[2] : "The capital of France is";
    anekit_diags *diags = anekit_diags_create();
    anekit_snapshot *files = NULL;
    anekit_tokenizer *tokenizer = NULL;
    anekit_tokens *prompt = NULL;
    anekit_decoder *decoder = NULL;
    anekit_device *device = NULL;
    anekit_llm *llm = NULL;
    anekit_encode_options encoding = {sizeof encoding, .add_special = 1};
    anekit_decode_options decoding = {sizeof decoding, .skip_special = 1, .continues = 1};

    bool ok = !anekit_hub_fetch(name, NULL, &files, diags) &&
              !anekit_tokenizer_load(files->folder, &tokenizer, diags) &&
              !anekit_tokenizer_encode(tokenizer, text, strlen(text), &encoding, &prompt, diags) &&
              !anekit_decoder_create(tokenizer, &decoding, &decoder, diags) &&
              !anekit_device_open("auto", NULL, &device, diags) &&
              !anekit_llm_open(device, files->folder, NULL, &llm, diags);
    anekit_generate_options options = {sizeof options, .max_tokens = 32, .on_token = on_token,
                                       .context = decoder};
    ok = ok && !anekit_llm_generate(llm, prompt->ids, prompt->count, &options, NULL, diags) &&
         print_tokens(decoder, NULL, 0) && puts("") >= 0;

    fputs(anekit_diags_text(diags), stderr);
    anekit_llm_destroy(llm);
    anekit_device_destroy(device);
    anekit_decoder_destroy(decoder);
    anekit_tokens_destroy(prompt);
    anekit_tokenizer_destroy(tokenizer);
    anekit_snapshot_destroy(files);
    anekit_diags_destroy(diags);
    return ok ? 0 : 1;
}
