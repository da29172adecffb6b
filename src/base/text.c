#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

static bool reserve(ak_text *text, size_t extra)
{
    if (text->failed)
        return false;
    if (extra < text->capacity - text->length)
        return true;
    size_t capacity = AK_MAX(2 * text->capacity, text->length + extra + 128);
    char *data = extra < SIZE_MAX / 4 ? realloc(text->data, capacity) : NULL;
    text->failed = !data;
    if (data) {
        text->data = data;
        text->capacity = capacity;
    }
    return !text->failed;
}

void ak_text_append(ak_text *text, const void *bytes, size_t length)
{
    if (!reserve(text, length))
        return;
    if (length)
        memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void ak_text_puts(ak_text *text, const char *string)
{
    ak_text_append(text, string, strlen(string));
}

void ak_text_vprintf(ak_text *text, const char *format, va_list args)
{
    size_t needed = 0;
    while (reserve(text, needed)) {
        size_t room = text->capacity - text->length;
        va_list copy;
        va_copy(copy, args);
        int length = vsnprintf(text->data + text->length, room, format, copy);
        va_end(copy);
        text->failed = length < 0;
        needed = (size_t)length;
        if (needed < room) {
            text->length += needed;
            return;
        }
    }
}

void ak_text_printf(ak_text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    ak_text_vprintf(text, format, args);
    va_end(args);
}

const char *ak_text_string(const ak_text *text)
{
    return text->data ? text->data : "";
}

void ak_text_free(ak_text *text)
{
    free(text->data);
    *text = (ak_text){0};
}
