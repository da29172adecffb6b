/* The types and literals of MIL text: the lower half of the parser. Each function returns false or
 * NULL once an error is recorded in the builder. */
#ifndef AK_FORMATS_MIL_LITERAL_H
#define AK_FORMATS_MIL_LITERAL_H

#include "base/text.h"
#include "formats/mil_lexer.h"
#include "formats/weights.h"

/* How deep types may lie within types. */
#define AK_MAX_TYPE_NESTING 32

typedef struct ak_mil_parser {
    ak_lexer lexer;
    ak_builder *builder;
    ak_weights *weights;
    ak_text elements; /* of the tensor being read, which grows with the text and not the shape */
    bool has_repeated_const;
} ak_mil_parser;

/* Whether a type can begin with this token. */
bool ak_mil_begins_type(const ak_token *token);

/* `first` is the type's first word, already taken. Parts are allocated in `arena`. */
bool ak_mil_parse_decl(ak_mil_parser *parser, const ak_token *first, ak_arena *arena, ak_decl *out);
ak_value *ak_mil_parse_literal(ak_mil_parser *parser, const ak_token *first, ak_arena *arena);

/* A literal of any type, as an attribute's type and value. */
bool ak_mil_parse_attribute(ak_mil_parser *parser, ak_arena *arena, ak_attribute *out);
/* A literal that must be one string. */
const char *ak_mil_parse_string(ak_mil_parser *parser, ak_arena *arena);

#endif
