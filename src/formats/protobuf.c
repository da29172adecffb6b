#include "formats/protobuf.h"

#define MAX_VARINT_BYTES 10
#define BASE_ALLOWANCE_BYTES ((size_t)64 << 20)
#define ALLOWANCE_PER_BYTE 16

ak_proto ak_proto_open(const void *data, size_t size_bytes, ak_proto_fault *fault)
{
    fault->spare_bytes = BASE_ALLOWANCE_BYTES + ALLOWANCE_PER_BYTE * size_bytes;
    return (ak_proto){ak_reader_make(data, size_bytes), fault, data != NULL};
}

static bool set_fault(ak_proto_fault *fault, size_t offset, const char *cause)
{
    if (!fault->cause)
        *fault = (ak_proto_fault){.cause = cause, .offset = offset};
    return false;
}

static void set_memory_fault(ak_proto_fault *fault)
{
    *fault = (ak_proto_fault){.cause = "out of memory", .is_out_of_memory = true};
}

anekit_status ak_proto_check(const ak_proto_fault *fault, const char *what, const ak_loc *loc,
                             anekit_diags *diags)
{
    if (fault->is_out_of_memory)
        return ak_fail_memory(diags);
    if (fault->cause)
        return ak_fail(diags, ANEKIT_ERROR_INVALID, "bad-protobuf", loc,
                       "%s is damaged at byte %zu: %s", what, fault->offset, fault->cause);
    return ANEKIT_OK;
}

static uint64_t read_number(ak_reader *bytes, ak_wire wire)
{
    if (wire != AK_WIRE_VARINT)
        return ak_read_uint(bytes, wire == AK_WIRE_FIXED32 ? 4 : 8);
    uint64_t value = 0;
    for (int i = 0; i < MAX_VARINT_BYTES; i++) {
        uint8_t byte = ak_read_u8(bytes);
        value |= (uint64_t)(byte & 0x7fU) << 7 * i;
        if (byte < 0x80)
            return value;
    }
    bytes->failed = true;
    return 0;
}

bool ak_proto_next(ak_proto *message, ak_proto_field *field)
{
    ak_reader *bytes = &message->bytes;
    *field = (ak_proto_field){0};
    if (message->fault->cause || ak_reader_left(bytes) == 0)
        return false;
    size_t offset = bytes->offset;
    uint64_t tag = read_number(bytes, AK_WIRE_VARINT);
    uint64_t wire = tag & 7U;
    if (!bytes->failed && (tag < 8 || tag > UINT32_MAX || (wire > 2 && wire != AK_WIRE_FIXED32)))
        return set_fault(message->fault, offset, "this is not a protobuf field");
    *field = (ak_proto_field){(uint32_t)(tag >> 3), (ak_wire)wire};
    field->value = read_number(bytes, wire == AK_WIRE_BYTES ? AK_WIRE_VARINT : field->wire);
    if (wire == AK_WIRE_BYTES)
        field->message = (ak_proto){ak_read_slice(bytes, field->value), message->fault, true};
    return !bytes->failed || set_fault(message->fault, offset, "a field is truncated");
}

static bool next_numbered(ak_proto *message, uint32_t number, ak_wire wire, ak_proto_field *field)
{
    while (ak_proto_next(message, field)) {
        if (field->number == number)
            return field->wire == wire || set_fault(message->fault, message->bytes.offset,
                                                    "the field before has the wrong wire type");
    }
    return false;
}

bool ak_proto_each(ak_proto *message, uint32_t number, ak_proto *item)
{
    ak_proto_field field;
    if (!next_numbered(message, number, AK_WIRE_BYTES, &field))
        return false;
    *item = field.message;
    return true;
}

static ak_proto absent(ak_proto message)
{
    message.bytes.end = message.bytes.offset;
    message.is_present = false;
    return message;
}

ak_proto ak_proto_get(ak_proto message, uint32_t number)
{
    ak_proto last = absent(message);
    for (ak_proto item; ak_proto_each(&message, number, &item);)
        last = item;
    return last;
}

uint64_t ak_proto_uint(ak_proto message, uint32_t number)
{
    uint64_t last = 0;
    for (ak_proto_field field; next_numbered(&message, number, AK_WIRE_VARINT, &field);)
        last = field.value;
    return last;
}

size_t ak_proto_count(ak_proto message, uint32_t number)
{
    size_t count = 0;
    for (ak_proto item; ak_proto_each(&message, number, &item);)
        count++;
    return count;
}

uint32_t ak_proto_choice(ak_proto message, ak_proto *member)
{
    uint32_t number = 0;
    *member = absent(message);
    for (ak_proto_field field; ak_proto_next(&message, &field);) {
        if (field.wire == AK_WIRE_BYTES) {
            number = field.number;
            *member = field.message;
        }
    }
    return number;
}

const char *ak_proto_text(ak_proto text, ak_arena *arena)
{
    size_t length = ak_reader_left(&text.bytes);
    const char *begin = (const char *)text.bytes.data + text.bytes.offset;
    if (length == 0)
        return "";
    if (memchr(begin, 0, length)) {
        set_fault(text.fault, text.bytes.offset, "a string holds a NUL byte");
        return "";
    }
    const char *copy = ak_arena_strndup(arena, begin, length);
    if (!copy)
        set_memory_fault(text.fault);
    return copy ? copy : "";
}

const char *ak_proto_string(ak_proto message, uint32_t number, ak_arena *arena)
{
    return ak_proto_text(ak_proto_get(message, number), arena);
}

bool ak_proto_afford(ak_proto message, size_t count, size_t size_bytes)
{
    if (count > message.fault->spare_bytes / size_bytes)
        return set_fault(message.fault, message.bytes.offset,
                         "a list has more items than a file of this size can describe");
    message.fault->spare_bytes -= count * size_bytes;
    return true;
}

void *ak_proto_array(ak_proto message, uint32_t number, ak_arena *arena, size_t size_bytes,
                     size_t *count)
{
    *count = ak_proto_count(message, number);
    if (!ak_proto_afford(message, *count, size_bytes))
        *count = 0;
    void *items = ak_arena_alloc(arena, *count, size_bytes);
    if (!items) {
        *count = 0;
        set_memory_fault(message.fault);
    }
    return items;
}

bool ak_proto_next_number(ak_proto_numbers *numbers, uint64_t *value)
{
    ak_proto_fault *fault = numbers->message.fault;
    while (ak_reader_left(&numbers->packed) == 0) {
        ak_proto_field field;
        if (!ak_proto_next(&numbers->message, &field))
            return false;
        if (field.number != numbers->number)
            continue;
        if (field.wire == numbers->wire) {
            *value = field.value;
            return true;
        }
        if (field.wire != AK_WIRE_BYTES)
            return set_fault(fault, numbers->message.bytes.offset,
                             "the number before has the wrong wire type");
        numbers->packed = field.message.bytes;
    }
    *value = read_number(&numbers->packed, numbers->wire);
    return !numbers->packed.failed ||
           set_fault(fault, numbers->packed.offset, "a number is truncated");
}

static size_t encode_varint(uint8_t bytes[MAX_VARINT_BYTES], uint64_t value)
{
    size_t length = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[length++] = (uint8_t)(value | 0x80U);
    bytes[length++] = (uint8_t)value;
    return length;
}

void ak_proto_put_varint(ak_text *out, uint64_t value)
{
    uint8_t bytes[MAX_VARINT_BYTES];
    ak_text_append(out, bytes, encode_varint(bytes, value));
}

size_t ak_proto_begin(ak_text *out, uint32_t number)
{
    ak_proto_put_varint(out, (uint64_t)number << 3 | AK_WIRE_BYTES);
    return out->length;
}

/* The length goes first but is known last, so the contents move up to make room for it. */
void ak_proto_end(ak_text *out, size_t begun)
{
    uint8_t prefix[MAX_VARINT_BYTES];
    size_t size_bytes = out->length - begun;
    size_t prefix_bytes = encode_varint(prefix, size_bytes);
    ak_text_append(out, prefix, prefix_bytes);
    if (out->failed)
        return;
    memmove(out->data + begun + prefix_bytes, out->data + begun, size_bytes);
    memcpy(out->data + begun, prefix, prefix_bytes);
}

void ak_proto_put_uint(ak_text *out, uint32_t number, uint64_t value)
{
    ak_proto_put_varint(out, (uint64_t)number << 3 | AK_WIRE_VARINT);
    ak_proto_put_varint(out, value);
}

void ak_proto_put_bytes(ak_text *out, uint32_t number, const void *data, size_t size_bytes)
{
    ak_proto_begin(out, number);
    ak_proto_put_varint(out, size_bytes);
    if (size_bytes > 0)
        ak_text_append(out, data, size_bytes);
}

void ak_proto_put_string(ak_text *out, uint32_t number, const char *text)
{
    ak_proto_put_bytes(out, number, text, strlen(text));
}

void ak_proto_put_copy(ak_text *out, uint32_t number, ak_proto message)
{
    if (message.is_present)
        ak_proto_put_bytes(out, number, message.bytes.data + message.bytes.offset,
                           ak_reader_left(&message.bytes));
}
