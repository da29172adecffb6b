/* Foundation's values, and Apple's errors. All of it needs a pool. */
#ifndef AK_BACKEND_ANE_OBJECTS_H
#define AK_BACKEND_ANE_OBJECTS_H

#include "backend/ane/apple.h"

/* These are ours to release. They return NULL on failure, and where they are given a NULL. */
NSString *ak_ns_string(const char *text);
NSNumber *ak_ns_number(int64_t value);
NSData *ak_ns_data(const void *bytes, size_t size_bytes);
NSArray *ak_ns_array(const id *items, size_t count);
/* At most 8 entries. */
NSDictionary *ak_ns_dictionary(const char *const *keys, const id *values, size_t count);
/* Accepts NULL. */
void ak_ns_release(const void *object);
void ak_ns_release_all(const id *objects, size_t count);

/* Readers of what Apple returns. Each takes any object or NULL, and checks its class, since a
 * message to the wrong one ends the process. Results last until the pool is popped. */
bool ak_ns_is(id object, const char *class_name);
const char *ak_ns_text(id string);
bool ak_ns_integer(id number, int64_t *out);
size_t ak_ns_count(id array);
id ak_ns_at(id array, size_t index);
id ak_ns_get(id dictionary, const char *key);
/* Never NULL. */
const char *ak_ns_describe(id object);

/* Reports that something failed, with each domain, code and text in the chain of errors. */
void ak_ns_report(anekit_diags *diags, const char *code, const char *what, NSError *error);
#define ak_fail_send(diags, status, code, name, error)                                             \
    (ak_ns_report((diags), (code), ak_message_text(ak_message_##name).text, (error)),              \
     (anekit_status)(status))
/* For a factory that returned nil. */
#define ak_fail_nil(diags, name)                                                                   \
    ak_fail((diags), ANEKIT_ERROR_RUN, "ane-call-failed", NULL, "%s returned nil",                 \
            ak_message_text(ak_message_##name).text)

/* Whether the error says that the engine is busy or full. */
bool ak_ns_is_transient(NSError *error);

#endif
