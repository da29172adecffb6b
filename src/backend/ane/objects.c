#include "backend/ane/objects.h"

#include "base/text.h"

#include <assert.h>
#include <inttypes.h>

enum {
    UTF8 = 0x08000100,
    SINT64 = 4,
    MAX_KEYS = 8,
    MAX_ERROR_DEPTH = 8,
    ERROR_TIMEOUT = 3,
    ERROR_NO_RESOURCES = 54,
};

NSString *ak_ns_string(const char *text)
{
    return text ? ak_apple.CFStringCreateWithCString(NULL, text, UTF8) : NULL;
}

NSNumber *ak_ns_number(int64_t value)
{
    return ak_apple.CFNumberCreate(NULL, SINT64, &value);
}

NSData *ak_ns_data(const void *bytes, size_t size_bytes)
{
    return bytes ? ak_apple.CFDataCreate(NULL, bytes, (long)size_bytes) : NULL;
}

static bool has_null(const id *objects, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!objects[i])
            return true;
    }
    return false;
}

NSArray *ak_ns_array(const id *items, size_t count)
{
    if (has_null(items, count))
        return NULL;
    return ak_apple.CFArrayCreate(NULL, (const void **)items, (long)count,
                                  ak_apple.kCFTypeArrayCallBacks);
}

NSDictionary *ak_ns_dictionary(const char *const *keys, const id *values, size_t count)
{
    assert(count <= MAX_KEYS);
    id strings[MAX_KEYS] = {0};
    for (size_t i = 0; i < count; i++)
        strings[i] = ak_ns_string(keys[i]);
    NSDictionary *dictionary = NULL;
    if (!has_null(strings, count) && !has_null(values, count))
        dictionary = ak_apple.CFDictionaryCreate(
            NULL, (const void **)strings, (const void **)values, (long)count,
            ak_apple.kCFTypeDictionaryKeyCallBacks, ak_apple.kCFTypeDictionaryValueCallBacks);
    ak_ns_release_all(strings, count);
    return dictionary;
}

void ak_ns_release(const void *object)
{
    if (object)
        ak_apple.CFRelease(object);
}

void ak_ns_release_all(const id *objects, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ak_ns_release(objects[i]);
}

bool ak_ns_is(id object, const char *class_name)
{
    Class wanted = object ? ak_apple.objc_getClass(class_name) : NULL;
    return wanted && AK_SEND(is_kind_of, object, wanted);
}

const char *ak_ns_text(id string)
{
    return ak_ns_is(string, "NSString") ? AK_GET(utf8, string) : NULL;
}

bool ak_ns_integer(id number, int64_t *out)
{
    return ak_ns_is(number, "NSNumber") && ak_apple.CFNumberGetValue(number, SINT64, out);
}

size_t ak_ns_count(id array)
{
    return ak_ns_is(array, "NSArray") ? (size_t)ak_apple.CFArrayGetCount(array) : 0;
}

id ak_ns_at(id array, size_t index)
{
    return index < ak_ns_count(array) ? ak_apple.CFArrayGetValueAtIndex(array, (long)index) : NULL;
}

id ak_ns_get(id dictionary, const char *key)
{
    NSString *string = ak_ns_is(dictionary, "NSDictionary") ? ak_ns_string(key) : NULL;
    id value = string ? ak_apple.CFDictionaryGetValue(dictionary, string) : NULL;
    ak_ns_release(string);
    return value;
}

const char *ak_ns_describe(id object)
{
    const char *text = object ? ak_ns_text(AK_GET(description, object)) : NULL;
    return text ? text : "nil";
}

static id underlying(NSError *error)
{
    NSDictionary *info = AK_GET(error_info, error);
    if (!ak_ns_is(info, "NSDictionary"))
        return NULL;
    return ak_apple.CFDictionaryGetValue(info, *ak_apple.NSUnderlyingErrorKey);
}

void ak_ns_report(anekit_diags *diags, const char *code, const char *what, NSError *error)
{
    ak_text text = {0};
    id cause = error;
    for (int depth = 0; cause && depth < MAX_ERROR_DEPTH; depth++) {
        ak_text_puts(&text, depth ? "; underlying error: " : "");
        if (!ak_ns_is(cause, "NSError")) {
            ak_text_puts(&text, ak_ns_describe(cause));
            break;
        }
        ak_text_printf(&text, "%s, code %" PRId64 ": %s",
                       ak_ns_describe(AK_GET(error_domain, cause)), AK_GET(error_code, cause),
                       ak_ns_describe(AK_GET(error_text, cause)));
        cause = underlying(cause);
    }
    ak_report(diags, ANEKIT_SEVERITY_ERROR, code, NULL, "%s failed: %s", what,
              error ? ak_text_string(&text) : "the result was NO, without an error");
    ak_text_free(&text);
}

bool ak_ns_is_transient(NSError *error)
{
    id cause = error;
    for (int depth = 0; depth < MAX_ERROR_DEPTH && ak_ns_is(cause, "NSError"); depth++) {
        int64_t code = AK_GET(error_code, cause);
        if (code == ERROR_TIMEOUT || code == ERROR_NO_RESOURCES ||
            strstr(ak_ns_describe(AK_GET(error_text, cause)), "transient"))
            return true;
        cause = underlying(cause);
    }
    return false;
}
