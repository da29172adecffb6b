/* The protobuf wire format, without a schema: fields are asked for by number. */
#ifndef AK_FORMATS_PROTOBUF_H
#define AK_FORMATS_PROTOBUF_H

#include "base/arena.h"
#include "base/diag.h"
#include "base/reader.h"
#include "base/text.h"

typedef enum ak_wire {
    AK_WIRE_VARINT = 0,
    AK_WIRE_FIXED64 = 1,
    AK_WIRE_BYTES = 2,
    AK_WIRE_FIXED32 = 5,
} ak_wire;

/* The first damage met in a file. From then on every message of that file reads as empty, so a
 * parser checks once, and prefers this error to whatever followed from it. */
typedef struct ak_proto_fault {
    const char *cause; /* NULL while all is well */
    size_t offset;
    bool is_out_of_memory;
    size_t spare_bytes; /* for ak_proto_afford */
} ak_proto_fault;

/* A message, a string or a run of bytes. An absent one is empty. */
typedef struct ak_proto {
    ak_reader bytes;
    ak_proto_fault *fault;
    bool is_present;
} ak_proto;

typedef struct ak_proto_field {
    uint32_t number;
    ak_wire wire;
    uint64_t value;   /* of a number */
    ak_proto message; /* of AK_WIRE_BYTES */
} ak_proto_field;

ak_proto ak_proto_open(const void *data, size_t size_bytes, ak_proto_fault *fault);
/* Reports the fault, if there is one. `what` names the data, as in "the model". */
anekit_status ak_proto_check(const ak_proto_fault *fault, const char *what, const ak_loc *loc,
                             anekit_diags *diags);

/* These two consume the message: its next field, and the next item of a repeated field. */
bool ak_proto_next(ak_proto *message, ak_proto_field *field);
bool ak_proto_each(ak_proto *message, uint32_t number, ak_proto *item);

/* Each of these scans the message's own fields. Of duplicates, the last wins. */
ak_proto ak_proto_get(ak_proto message, uint32_t number);
uint64_t ak_proto_uint(ak_proto message, uint32_t number);
size_t ak_proto_count(ak_proto message, uint32_t number);
/* The last field that holds bytes or a message, as the member of a oneof does; 0 without one. */
uint32_t ak_proto_choice(ak_proto message, ak_proto *member);

/* Never NULL: "" after a fault, which running out of memory and a NUL in the text are. */
const char *ak_proto_text(ak_proto text, ak_arena *arena);
const char *ak_proto_string(ak_proto message, uint32_t number, ak_arena *arena);
/* An empty item takes two bytes of a file and hundreds of memory, so all of a file's arrays share
 * an allowance in proportion to its size. Going beyond it is a fault. */
bool ak_proto_afford(ak_proto message, size_t count, size_t size_bytes);
/* An array for the items of a repeated field. Without memory that is a fault, and *count is 0. */
void *ak_proto_array(ak_proto message, uint32_t number, ak_arena *arena, size_t size_bytes,
                     size_t *count);

/* Walks a repeated numeric field, packed or not. Set the first three members. */
typedef struct ak_proto_numbers {
    ak_proto message;
    uint32_t number;
    ak_wire wire;
    ak_reader packed;
} ak_proto_numbers;
bool ak_proto_next_number(ak_proto_numbers *numbers, uint64_t *value);

/* Writing. A message or a packed field is what is written between begin and end. */
size_t ak_proto_begin(ak_text *out, uint32_t number);
void ak_proto_end(ak_text *out, size_t begun);
void ak_proto_put_varint(ak_text *out, uint64_t value);
void ak_proto_put_uint(ak_text *out, uint32_t number, uint64_t value);
void ak_proto_put_bytes(ak_text *out, uint32_t number, const void *data, size_t size_bytes);
void ak_proto_put_string(ak_text *out, uint32_t number, const char *text);
/* Copies a message that was read, if it is present. */
void ak_proto_put_copy(ak_text *out, uint32_t number, ak_proto message);

#endif
