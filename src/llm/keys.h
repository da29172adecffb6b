/* Reading typed keys from a JSON object. The first failure is kept, so a reader checks once. A null
 * counts as an absent key. */
#ifndef AK_LLM_KEYS_H
#define AK_LLM_KEYS_H

#include "formats/json.h"

/* As a default: the key must be there. */
#define AK_KEY_REQUIRED (-1)

typedef struct ak_keys {
    const json_t *object;
    const char *path;
    anekit_diags *diags;
    anekit_status status;
} ak_keys;

const json_t *ak_keys_get(const ak_keys *keys, const char *key);
void ak_keys_fail(ak_keys *keys, const char *format, ...) AK_PRINTF(2, 3);
/* Fails, quoting the key's value. `instead` says what would work, and may be NULL. */
void ak_keys_refuse(ak_keys *keys, const char *key, const char *instead);
/* Refuses each key, up to a NULL, that is there and not false, 0 or empty. */
void ak_keys_refuse_set(ak_keys *keys, const char *const *names);

/* From 1 to `most`; 1 after a failure. */
int64_t ak_keys_size(ak_keys *keys, const char *key, int64_t absent, int64_t most);
/* Above 0; 1 after a failure. */
double ak_keys_positive(ak_keys *keys, const char *key, double absent);
bool ak_keys_flag(ak_keys *keys, const char *key, bool absent);
/* `absent` also after a failure. */
const char *ak_keys_text(ak_keys *keys, const char *key, const char *absent);

#endif
