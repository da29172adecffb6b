#include "llm/hub/http.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define MAX_REDIRECTS 10

/* From libcurl's stable ABI, as curl_easy_option_by_name reports them. */
enum {
    OPTION_LOW_SPEED_LIMIT = 19,
    OPTION_LOW_SPEED_TIME = 20,
    OPTION_NOPROGRESS = 43,
    OPTION_NOBODY = 44,
    OPTION_TIMEOUT = 13,
    OPTION_CONNECTTIMEOUT = 78,
    OPTION_BUFFERSIZE = 98,
    OPTION_NOSIGNAL = 99,
    OPTION_SUPPRESS_CONNECT_HEADERS = 265, /* else a proxy's refusal passes for the hub's */
    OPTION_WRITEDATA = 10001,
    OPTION_URL = 10002,
    OPTION_RANGE = 10007,
    OPTION_ERRORBUFFER = 10010,
    OPTION_USERAGENT = 10018,
    OPTION_HTTPHEADER = 10023,
    OPTION_HEADERDATA = 10029,
    OPTION_XFERINFODATA = 10057,
    OPTION_CAINFO = 10065,
    OPTION_WRITEFUNCTION = 20011,
    OPTION_HEADERFUNCTION = 20079,
    OPTION_XFERINFOFUNCTION = 20219,
    GLOBAL_DEFAULT = 3,
    ERROR_BYTES = 256,
};

static struct {
    int (*global_init)(long flags);
    void *(*easy_init)(void);
    void (*easy_reset)(void *handle);
    int (*easy_setopt)(void *handle, int option, ...);
    int (*easy_perform)(void *handle);
    void (*easy_cleanup)(void *handle);
    const char *(*easy_strerror)(int code);
    void *(*slist_append)(void *list, const char *line);
    void (*slist_free_all)(void *list);
    bool is_ready;
} curl;

static void open_library(void)
{
    static const char *const names[] = {
#ifdef __APPLE__
        "/usr/lib/libcurl.4.dylib",
#else
        "libcurl.so.4",
        "libcurl-gnutls.so.4",
#endif
    };
    void *library = NULL;
    for (size_t i = 0; i < AK_COUNT(names) && !library; i++)
        library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
#define BIND(name) (curl.name = (__typeof__(curl.name))dlsym(library, "curl_" #name))
    curl.is_ready = library && BIND(global_init) && BIND(easy_init) && BIND(easy_reset) &&
                    BIND(easy_setopt) && BIND(easy_perform) && BIND(easy_cleanup) &&
                    BIND(easy_strerror) && BIND(slist_append) && BIND(slist_free_all) &&
                    curl.global_init(GLOBAL_DEFAULT) == 0;
#undef BIND
}

typedef struct exchange {
    ak_http *http;
    const ak_http_request *request;
    ak_http_reply *reply;
    bool is_stopped, is_out_of_memory;
    char error[ERROR_BYTES];
} exchange;

static const ak_http_reply no_reply = {0, "", "", "", "", "", -1, -1, -1};

static int64_t read_count(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits < 19 ? strtoll(text, NULL, 10) : -1;
}

static size_t on_header(const char *data, size_t one, size_t length, void *context)
{
    (void)one;
    exchange *call = context;
    ak_http_reply *reply = call->reply;
    char *name = ak_arena_strndup(call->http->arena, data, length);
    call->is_out_of_memory |= !name;
    if (!name)
        return 0;
    name[strcspn(name, "\r\n")] = '\0';
    if (strncmp(name, "HTTP/", 5) == 0 && strchr(name, ' ')) {
        *reply = no_reply;
        reply->code = (int)AK_MIN(read_count(strchr(name, ' ') + 1), 999);
        return length;
    }
    char *value = strchr(name, ':');
    if (!value)
        return length;
    *value++ = '\0';
    value += strspn(value, " \t");
    if (strcasecmp(name, "location") == 0)
        reply->location = value;
    else if (strcasecmp(name, "etag") == 0)
        reply->etag = value;
    else if (strcasecmp(name, "x-linked-etag") == 0)
        reply->linked_etag = value;
    else if (strcasecmp(name, "x-repo-commit") == 0)
        reply->commit = value;
    else if (strcasecmp(name, "x-error-code") == 0)
        reply->error_code = value;
    else if (strcasecmp(name, "content-length") == 0)
        reply->content_bytes = read_count(value);
    else if (strcasecmp(name, "x-linked-size") == 0)
        reply->linked_bytes = read_count(value);
    else if (strcasecmp(name, "content-range") == 0 && strncasecmp(value, "bytes ", 6) == 0)
        reply->first_byte = read_count(value + 6);
    return length;
}

static bool is_success(const ak_http_reply *reply)
{
    return reply->code == 200 || reply->code == 206;
}

static size_t on_body(const char *data, size_t one, size_t length, void *context)
{
    (void)one;
    exchange *call = context;
    const ak_http_request *request = call->request;
    if (!is_success(call->reply) || !request->receive)
        return 0; /* an error page may have no end */
    call->is_stopped |= !request->receive(request->context, call->reply, data, length);
    return call->is_stopped ? 0 : length;
}

static int on_tick(void *context, int64_t total, int64_t done, int64_t to_send, int64_t sent)
{
    (void)total, (void)done, (void)to_send, (void)sent;
    exchange *call = context;
    call->is_stopped = call->is_stopped || !call->request->tick(call->request->context);
    return call->is_stopped;
}

static const char *certificate_bundle(void)
{
    static const char *const names[] = {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"};
    for (size_t i = 0; i < AK_COUNT(names); i++) {
        const char *path = getenv(names[i]);
        if (path && path[0])
            return path;
    }
    return NULL;
}

/* False if libcurl refuses an option, which it does only without memory. */
static bool set_options(exchange *call, const char *url, void *headers)
{
    const ak_http *http = call->http;
    bool is_head = !call->request->receive;
    char range[32];
    (void)snprintf(range, sizeof range, "%" PRIu64 "-", call->request->first_byte);
    const char *bundle = certificate_bundle();
    curl.easy_reset(http->curl);
#define SET(option, value) (curl.easy_setopt(http->curl, OPTION_##option, value) == 0)
    return SET(URL, url) && SET(HTTPHEADER, headers) && SET(NOBODY, (long)is_head) &&
           SET(USERAGENT, "anekit/" ANEKIT_VERSION) && SET(NOSIGNAL, 1L) &&
           SET(SUPPRESS_CONNECT_HEADERS, 1L) && SET(ERRORBUFFER, call->error) &&
           SET(BUFFERSIZE, 1L << 18) && SET(CONNECTTIMEOUT, http->head_seconds) &&
           SET(TIMEOUT, is_head ? http->head_seconds : 0L) && SET(LOW_SPEED_LIMIT, 1L) &&
           SET(LOW_SPEED_TIME, http->stall_seconds) && SET(HEADERFUNCTION, on_header) &&
           SET(HEADERDATA, call) && SET(WRITEFUNCTION, on_body) && SET(WRITEDATA, call) &&
           SET(XFERINFOFUNCTION, on_tick) && SET(XFERINFODATA, call) && SET(NOPROGRESS, 0L) &&
           (call->request->first_byte == 0 || SET(RANGE, range)) &&
           (!bundle || SET(CAINFO, bundle));
#undef SET
}

static bool is_https(const char *url)
{
    return strncasecmp(url, "https://", 8) == 0;
}

/* The length of "scheme://host:port"; 0 for anything but HTTP. */
static size_t origin_length(const char *url)
{
    size_t scheme = is_https(url) ? 8 : strncasecmp(url, "http://", 7) == 0 ? 7 : 0;
    return scheme ? scheme + strcspn(url + scheme, "/?#") : 0;
}

static anekit_status perform(exchange *call, const char *url, const char *token,
                             anekit_diags *diags)
{
    const char *line = token ? ak_arena_format(call->http->arena, "Authorization: Bearer %s", token)
                             : "Accept: */*";
    void *headers = line ? curl.slist_append(NULL, line) : NULL;
    *call->reply = no_reply;
    bool is_ready = headers && set_options(call, url, headers);
    int result = is_ready ? curl.easy_perform(call->http->curl) : 0;
    curl.easy_reset(call->http->curl);
    curl.slist_free_all(headers);
    if (!is_ready || call->is_out_of_memory)
        return ak_fail_memory(diags);
    if (call->is_stopped)
        return ANEKIT_ERROR_CANCELLED;
    if (result == 0 || call->reply->code >= 300)
        return ANEKIT_OK;
    return ak_fail(diags, ANEKIT_ERROR_IO, "hub-unreachable", NULL, "the hub cannot be reached: %s",
                   call->error[0] ? call->error : curl.easy_strerror(result));
}

static const char *resolve(ak_arena *arena, const char *base, const char *location)
{
    size_t kept = origin_length(base);
    if (location[strcspn(location, ":/?#")] == ':')
        return location;
    if (strncmp(location, "//", 2) == 0)
        kept = strcspn(base, "/");
    else if (location[0] != '/')
        for (size_t i = kept; base[i] && base[i] != '?'; i++)
            kept = base[i] == '/' ? i + 1 : kept;
    return ak_arena_format(arena, "%.*s%s", (int)kept, base, location);
}

static anekit_status follow(exchange *call, anekit_diags *diags)
{
    const ak_http *http = call->http;
    ak_http_reply *reply = call->reply;
    const char *url = call->request->url, *token = http->token, *commit = "";
    size_t home = origin_length(http->endpoint);
    for (int hop = 0; hop <= MAX_REDIRECTS; hop++) {
        /* Compared as text, so another spelling of the host loses the token too. */
        if (origin_length(url) != home || strncasecmp(url, http->endpoint, home) != 0)
            token = NULL;
        AK_TRY(perform(call, url, token, diags));
        commit = reply->commit = commit[0] ? commit : reply->commit;
        if (reply->code / 100 != 3 || !reply->location[0] ||
            (!call->request->receive && reply->linked_etag[0]))
            return ANEKIT_OK;
        const char *next = resolve(http->arena, url, reply->location);
        if (!next)
            return ak_fail_memory(diags);
        if (origin_length(next) == 0 || (is_https(url) && !is_https(next)))
            return ak_fail(diags, ANEKIT_ERROR_IO, "hub-reply", NULL,
                           "the hub redirects to an address that is not %s",
                           is_https(url) ? "HTTPS" : "HTTP");
        url = next;
    }
    return ak_fail(diags, ANEKIT_ERROR_IO, "hub-reply", NULL,
                   "the hub redirects more than %d times", MAX_REDIRECTS);
}

anekit_status ak_http_send(ak_http *http, const ak_http_request *request, ak_http_reply *reply,
                           anekit_diags *diags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *reply = no_reply;
    if (origin_length(http->endpoint) == 0)
        return ak_fail_argument(diags, "HF_ENDPOINT must start with https:// or http://");
    pthread_once(&once, open_library);
    if (!curl.is_ready)
        return ak_fail(diags, ANEKIT_ERROR_UNSUPPORTED, "no-libcurl", NULL,
                       "downloading needs libcurl (on Debian, the package libcurl4)");
    if (!http->curl)
        http->curl = curl.easy_init();
    exchange call = {http, request, reply};
    return http->curl ? follow(&call, diags) : ak_fail_memory(diags);
}

void ak_http_close(ak_http *http)
{
    if (http->curl)
        curl.easy_cleanup(http->curl);
    http->curl = NULL;
}
