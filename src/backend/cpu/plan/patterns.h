/* Groups of ops that one kernel does better than each alone. */
#ifndef AK_CPU_PLAN_PATTERNS_H
#define AK_CPU_PLAN_PATTERNS_H

#include "ir/ir.h"

/* matmul(softmax(matmul(query, key) * scale + mask), value), as models for iOS 17 and before spell
 * attention. The scale and the mask are optional. */
typedef struct ak_attention_pattern {
    const ak_op *scores;  /* the first matmul */
    const ak_value *mask; /* or NULL */
    double scale;
    double hidden_score; /* unless 0, select(mask, hidden_score, ...) stands for the addition */
    const ak_value *inner[4]; /* the values that nothing else reads, which need not exist */
    size_t inner_count;
} ak_attention_pattern;

/* Whether `op` is the last of such a group. */
bool ak_match_attention(const ak_op *op, ak_attention_pattern *out);

#endif
