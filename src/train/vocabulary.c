#include "train/vocabulary.h"

#include "base/file.h"
#include "llm/chat/chat.h"

#include <inttypes.h>

#define BYTE_COUNT 256
#define BYTE_LEVEL                                                                                 \
    "{\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"trim_offsets\": true, "              \
    "\"use_regex\": true}"

/* Byte B has id B. As in GPT-2, bytes that do not print are spelled with code points from 256. */
static void write_byte_tokenizer(ak_text *json, bool has_end_token)
{
    ak_text_puts(json, "{\"version\": \"1.0\",\n\"added_tokens\": [");
    if (has_end_token)
        ak_text_puts(json, "{\"id\": 256, \"content\": \"" AK_BYTE_END_TOKEN "\", "
                           "\"single_word\": false, \"lstrip\": false, \"rstrip\": false, "
                           "\"normalized\": false, \"special\": true}");
    ak_text_puts(json, "],\n\"normalizer\": null,\n\"pre_tokenizer\": " BYTE_LEVEL
                       ",\n\"post_processor\": null,\n\"decoder\": " BYTE_LEVEL
                       ",\n\"model\": {\"type\": \"BPE\", \"merges\": [], \"vocab\": {");
    for (unsigned byte = 0, spare = BYTE_COUNT; byte < BYTE_COUNT; byte++) {
        bool prints = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
        ak_text_printf(json, "%s\"\\u%04x\": %u", byte ? ", " : "", prints ? byte : spare++, byte);
    }
    ak_text_puts(json, "}}}\n");
}

static anekit_status invent_tokenizer(ak_vocabulary *vocabulary, anekit_diags *diags)
{
    int64_t size = vocabulary->config->vocabulary;
    if (!vocabulary->may_invent)
        return ak_fail(diags, ANEKIT_ERROR_IO, "no-tokenizer", AK_IN_FILE(vocabulary->folder),
                       "there is no tokenizer.json to read text with; add the model's own, or "
                       "train on token ids (.npy or .bin)");
    if (size < BYTE_COUNT)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "no-tokenizer", AK_IN_FILE(vocabulary->folder),
                       "there is no tokenizer.json, and a vocabulary of %" PRId64
                       " is too small for a byte-level one; raise vocab_size to 257, or train on "
                       "token ids (.npy or .bin)",
                       size);
    ak_text *json = &vocabulary->invented;
    vocabulary->end_token = size > BYTE_COUNT ? BYTE_COUNT : -1;
    write_byte_tokenizer(json, vocabulary->end_token >= 0);
    if (json->failed)
        return ak_fail_memory(diags);
    ak_report(diags, ANEKIT_SEVERITY_NOTE, "byte-tokenizer", AK_IN_FILE(vocabulary->folder),
              "there is no tokenizer.json, so each byte of text is a token");
    return anekit_tokenizer_parse(json->data, json->length, &vocabulary->tokenizer, diags);
}

/* The tokenizer's eos_token, unless generation would not stop at it. */
static anekit_status find_end_token(ak_vocabulary *vocabulary, anekit_diags *diags)
{
    const ak_llm_config *config = vocabulary->config;
    json_t *special;
    AK_TRY(ak_special_tokens_load(vocabulary->folder, &special, diags));
    const char *name = ak_json_text(json_object_get(special, "eos_token"));
    int32_t named = name ? anekit_tokenizer_find(vocabulary->tokenizer, name, strlen(name)) : -1;
    json_decref(special);
    int32_t end = -1;
    for (size_t i = 0; i < config->stop_count; i++) {
        int32_t stop = config->stop_tokens[i];
        if (stop < config->vocabulary && (end < 0 || stop == named))
            end = stop;
    }
    vocabulary->end_token = end < 0 && named < config->vocabulary ? named : end;
    return ANEKIT_OK;
}

anekit_status ak_vocabulary_need_tokenizer(ak_vocabulary *vocabulary, anekit_diags *diags)
{
    if (vocabulary->tokenizer)
        return ANEKIT_OK;
    if (!ak_folder_has(vocabulary->folder, "tokenizer.json"))
        return invent_tokenizer(vocabulary, diags);
    AK_TRY(anekit_tokenizer_load(vocabulary->folder, &vocabulary->tokenizer, diags));
    return find_end_token(vocabulary, diags);
}

anekit_status ak_vocabulary_need_chat(ak_vocabulary *vocabulary, anekit_diags *diags)
{
    if (vocabulary->chat)
        return ANEKIT_OK;
    anekit_chat_template_options options = {sizeof options, .file = vocabulary->chat_file};
    anekit_status status =
        anekit_chat_template_load(vocabulary->folder, &options, &vocabulary->chat, diags);
    if (status != ANEKIT_OK && !vocabulary->chat_file)
        ak_report(diags, ANEKIT_SEVERITY_NOTE, "no-chat-template", NULL,
                  "data with \"messages\" needs a chat template: start from an instruction-tuned "
                  "model, give one with --chat-template, or use \"prompt\" and \"completion\"");
    return status;
}

anekit_status ak_vocabulary_check(const ak_vocabulary *vocabulary, const anekit_tokens *tokens,
                                  const ak_loc *loc, anekit_diags *diags)
{
    for (size_t i = 0; i < tokens->count; i++)
        if (tokens->ids[i] >= vocabulary->config->vocabulary)
            return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-token", loc,
                           "the tokenizer gives token id %d, outside the model's vocabulary of "
                           "%" PRId64 "; raise vocab_size in config.json to %zu",
                           tokens->ids[i], vocabulary->config->vocabulary,
                           anekit_tokenizer_size(vocabulary->tokenizer));
    return ANEKIT_OK;
}

void ak_vocabulary_free(ak_vocabulary *vocabulary)
{
    anekit_tokenizer_destroy(vocabulary->tokenizer);
    anekit_chat_template_destroy(vocabulary->chat);
    ak_text_free(&vocabulary->invented);
}
