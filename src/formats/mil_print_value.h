/* Types and values in MIL text: the lower half of the printer, and private to it. */
#ifndef AK_FORMATS_MIL_PRINT_VALUE_H
#define AK_FORMATS_MIL_PRINT_VALUE_H

#include "formats/mil_name.h"
#include "formats/mil_print.h"

typedef struct ak_mil_printer {
    ak_text *text;
    ak_mil_print_options options;
    bool is_long; /* the dialect, in which a scalar's type is tensor<T, []> */
    ak_arena scratch;
} ak_mil_printer;

static inline void put(ak_mil_printer *out, const char *string)
{
    ak_text_puts(out->text, string);
}

static inline void put_name(ak_mil_printer *out, const char *name)
{
    const char *spelled = ak_mil_name(&out->scratch, name);
    out->text->failed |= !spelled;
    put(out, spelled ? spelled : "");
}

/* Before item number `index` of a list. */
static inline void put_comma(ak_mil_printer *out, size_t index)
{
    put(out, index ? ", " : "");
}

void ak_mil_print_type(ak_mil_printer *out, const anekit_type *type);
/* A variable's type and name. */
void ak_mil_print_decl(ak_mil_printer *out, const ak_value *value);
/* The elements alone. */
void ak_mil_print_tensor(ak_mil_printer *out, const ak_tensor *tensor);
void ak_mil_print_string_literal(ak_mil_printer *out, const char *string);
/* As a literal, without the name. */
void ak_mil_print_attribute(ak_mil_printer *out, const ak_attribute *attribute);

#endif
