/* For tests that start from MIL text. */
#ifndef AK_TESTS_MIL_TEXT_H
#define AK_TESTS_MIL_TEXT_H

#include "formats/mil_print.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* A program as Apple's compiler lays it out. Each of `ops` is a MIL_OP. */
#define MIL_PROGRAM(inputs, ops, outputs)                                                          \
    "program(1.3)\n{\n    func main<ios18>(" inputs ") {\n" ops "        } -> (" outputs ");\n}"
#define MIL_OP(statement) "            " statement ";\n"

/* Fails the test, with the diagnostics, unless the text loads. `folder` may be NULL. */
ak_module *mil_parse(const char *text, const char *folder, anekit_missing_weights missing);

/* Fails the test unless loading does, with `expected` in its diagnostics. */
void assert_mil_refused(const char *text, const char *folder, const char *expected);

/* `options` may be NULL. */
void assert_mil_prints(const ak_module *module, const ak_mil_print_options *options,
                       const char *expected);

/* The default function's output number `index`. */
const ak_tensor *mil_output(const ak_module *module, size_t index);

#endif
