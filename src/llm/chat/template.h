/* A loaded chat template, and the marking of answers in what it renders. */
#ifndef AK_LLM_CHAT_TEMPLATE_H
#define AK_LLM_CHAT_TEMPLATE_H

#include "llm/chat/chat.h"
#include "llm/chat/jinja/jinja.h"

struct anekit_chat_template {
    ak_arena arena;
    ak_source source;
    const struct ak_jnode *body;
    ak_jvalue tokens;      /* a dict of bos_token and the like */
    const char *eos_token; /* or NULL */
};

/* What a template puts around an answer. Either string may be empty. */
typedef struct ak_turn_marks {
    ak_jvalue opening; /* from the end of a question to where the model starts to write */
    ak_jvalue closing; /* the token that ends the turn */
} ak_turn_marks;

/* answers.c. In every rendered text, the origin of message N's bytes is N + 1.
 *
 * Learns the marks from a question alone, the same with a generation prompt, and a question with
 * its answer. */
ak_turn_marks ak_turn_marks_learn(ak_jinja *j, ak_jvalue asked, ak_jvalue prompted,
                                  ak_jvalue answered, ak_jvalue eos_token);
/* `answers` has room for a span per message. Returns how many there are. */
size_t ak_answers_find(ak_jinja *j, ak_jvalue text, const anekit_message *messages, size_t count,
                       const ak_turn_marks *marks, anekit_span *answers);

#endif
