/* How a model turns text into tokens. Each part is loaded when the data first needs it. */
#ifndef AK_TRAIN_VOCABULARY_H
#define AK_TRAIN_VOCABULARY_H

#include "base/text.h"
#include "llm/config.h"

#include <anekit/chat.h>
#include <anekit/tokenizer.h>

#define AK_BYTE_END_TOKEN "<|endoftext|>"

typedef struct ak_vocabulary {
    const char *folder;
    const ak_llm_config *config;
    const char *chat_file; /* in place of the folder's template, or NULL */
    bool may_invent;       /* a byte-level tokenizer, where the folder has none */

    anekit_tokenizer *tokenizer;
    int32_t end_token; /* ends a document or a completion; -1 if there is none */
    ak_text invented;  /* the tokenizer.json, if it is ours */
    anekit_chat_template *chat;
    bool has_turn_end;
    int32_t turn_end; /* the special token that ends the assistant's turns in the data */
} ak_vocabulary;

anekit_status ak_vocabulary_need_tokenizer(ak_vocabulary *vocabulary, anekit_diags *diags);
anekit_status ak_vocabulary_need_chat(ak_vocabulary *vocabulary, anekit_diags *diags);
/* Refuses ids that the tokenizer has and the model lacks. */
anekit_status ak_vocabulary_check(const ak_vocabulary *vocabulary, const anekit_tokens *tokens,
                                  const ak_loc *loc, anekit_diags *diags);
void ak_vocabulary_free(ak_vocabulary *vocabulary);

#endif
