/* What the builder's own files share. */
#ifndef AK_IR_BUILDER_PRIVATE_H
#define AK_IR_BUILDER_PRIVATE_H

#include "ir/builder.h"

/* Appends to an array that the module owns. A failure is recorded. */
#define AK_BUILDER_PUSH(builder, items, count, item)                                               \
    (AK_PUSH(&(builder)->module->arena, items, count, item) || ak_builder_fail_memory(builder))

/* Whether building can go on. Begins "main" if no function has begun. */
bool ak_builder_ready(ak_builder *builder);

/* A nameless value with the next id. */
ak_value *ak_builder_new_value(ak_builder *builder, const ak_tensor *tensor);
/* Gives a value the name that a program declares for it. */
bool ak_builder_declare(ak_builder *builder, ak_value *value, const char *name);
/* Gives a value an unused identifier that resembles `hint`. */
bool ak_builder_name_after(ak_builder *builder, ak_value *value, const char *hint);
/* Gives a value a name that is known to be free. */
bool ak_builder_rename(ak_builder *builder, ak_value *value, const char *name);
/* Applies what a declaration says besides the name and the type. */
bool ak_builder_describe(ak_builder *builder, ak_value *value, const ak_decl *decl);
/* Checks that the open block can see a value, and counts the use. */
bool ak_builder_use(ak_builder *builder, ak_value *value);

#endif
