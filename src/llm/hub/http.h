/* HTTP through libcurl, which is opened on first use so that nothing else depends on it. */
#ifndef AK_LLM_HUB_HTTP_H
#define AK_LLM_HUB_HTTP_H

#include "base/arena.h"
#include "base/diag.h"

/* A header that is absent is "", and a number -1. */
typedef struct ak_http_reply {
    int code;
    const char *location, *etag, *linked_etag, *commit, *error_code;
    int64_t content_bytes, linked_bytes;
    int64_t first_byte; /* of a partial reply */
} ak_http_reply;

typedef struct ak_http_request {
    const char *url;
    uint64_t first_byte; /* not 0: ask for the rest only */
    /* Takes the body of a successful reply. NULL makes it a HEAD request, which ends at the first
     * reply with a linked_etag. Either function returns false to stop. */
    bool (*receive)(void *context, const ak_http_reply *reply, const void *data, size_t size_bytes);
    bool (*tick)(void *context);
    void *context;
} ak_http_request;

/* Set the first fields, and leave the rest zero. */
typedef struct ak_http {
    ak_arena *arena; /* holds the replies' strings */
    const char *endpoint;
    const char *token; /* or NULL; goes only to the endpoint's scheme, host and port */
    long head_seconds, stall_seconds;
    void *curl;
} ak_http;

/* Follows redirects. Any status code is a success; a failure of the network is ANEKIT_ERROR_IO, and
 * a stop is ANEKIT_ERROR_CANCELLED without a message. */
anekit_status ak_http_send(ak_http *http, const ak_http_request *request, ak_http_reply *reply,
                           anekit_diags *diags);
void ak_http_close(ak_http *http);

#endif
