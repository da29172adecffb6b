#include "base/fp16.h"
#include "llm/gguf/gguf.h"

void ak_gguf_put(ak_gguf_header *header, uint64_t value, size_t size_bytes)
{
    uint8_t bytes[8];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
    ak_text_append(&header->bytes, bytes, size_bytes);
}

void ak_gguf_put_string(ak_gguf_header *header, const char *text, size_t length)
{
    ak_gguf_put(header, length, 8);
    ak_text_append(&header->bytes, text, length);
}

static void put_key(ak_gguf_header *header, const char *key, ak_gguf_kind kind)
{
    header->key_count++;
    ak_gguf_put_string(header, key, strlen(key));
    ak_gguf_put(header, kind, 4);
}

void ak_gguf_uint(ak_gguf_header *header, const char *key, int64_t value)
{
    put_key(header, key, AK_GGUF_UINT32);
    ak_gguf_put(header, (uint64_t)value, 4);
}

void ak_gguf_float(ak_gguf_header *header, const char *key, double value)
{
    put_key(header, key, AK_GGUF_FLOAT32);
    ak_gguf_put(header, ak_float_bits((float)value), 4);
}

void ak_gguf_bool(ak_gguf_header *header, const char *key, bool value)
{
    put_key(header, key, AK_GGUF_BOOL);
    ak_gguf_put(header, value, 1);
}

void ak_gguf_string(ak_gguf_header *header, const char *key, const char *text)
{
    put_key(header, key, AK_GGUF_STRING);
    ak_gguf_put_string(header, text, strlen(text));
}

void ak_gguf_array(ak_gguf_header *header, const char *key, ak_gguf_kind kind, size_t count)
{
    put_key(header, key, AK_GGUF_ARRAY);
    ak_gguf_put(header, kind, 4);
    ak_gguf_put(header, count, 8);
}
