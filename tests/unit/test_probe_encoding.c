/* The decoder of Objective-C type encodings. */
#include "base/common.h"
#include "support/workspace.h"

#include <anekit/probe.h>

#include <stdlib.h>

typedef struct sample {
    anekit_probe_member member;
    const char *declaration;
} sample;

#define GETTER(encoding, type)                                                                     \
    {                                                                                              \
        {'-', "x", encoding "16@0:8"}, "- (" type ")x"                                             \
    }

static const sample samples[] = {
    {{'-', "loadModel:options:qos:error:", "B44@0:8@16@24I32^@36"},
     "- (BOOL)loadModel:(id) options:(id) qos:(uint32_t) error:(id *)"},
    {{'+', "objectWithIOSurface:", "@24@0:8^{__IOSurface=}16"},
     "+ (id)objectWithIOSurface:(struct __IOSurface *)"},
    {{'-', "setCompletionHandler:", "v24@0:8@?16"}, "- (void)setCompletionHandler:(block)"},
    {{'-', "a::", "Vv@:o^^i#"}, "- (oneway void)a:(out int32_t **) :(Class)"},
    GETTER("r*", "const char *"),
    GETTER("^?", "function *"),
    GETTER("[4[2f]]", "float[4][2]"),
    GETTER("{CGRect={CGPoint=dd}{?=dd}}",
           "struct CGRect { struct CGPoint { double; double; }; struct { double; double; }; }"),
    GETTER("(u=cb3^{node})", "union u { int8_t; unsigned : 3; struct node *; }"),
    GETTER("{ptr<a, void (*)(b<c>=})>=^v}", "struct ptr<a, void (*)(b<c>=})> { void *; }"),
    GETTER("{s=\"a\"@\"b\"@\"NSURL\"\"c\"@\"NSData\"}", "struct s { id a; NSURL *b; NSData *c; }"),
    GETTER("@\"<NSCopying>\"", "id<NSCopying>"),
    GETTER("@?<v@?B@\"NSError\">", "void (^)(BOOL, NSError *)"),
    GETTER("@?<q@?>", "int64_t (^)(void)"),
    GETTER("AQ", "_Atomic uint64_t"),
    {{'@', "key", "T@\"NSString\",R,C,N,V_key"},
     "@property (readonly, copy, nonatomic) NSString *key"},
    {{'@', "on", "TB,GisOn,SturnOn:"}, "@property (getter=isOn, setter=turnOn:) BOOL on"},
    {{'@', "pair", "T{pair<int, int>=ii},,"},
     "@property struct pair<int, int> { int32_t; int32_t; } pair"},
};

static void encodings_become_declarations(void **state)
{
    (void)state;
    for (size_t i = 0; i < AK_COUNT(samples); i++) {
        char text[256];
        assert_true(anekit_probe_declare(&samples[i].member, text, sizeof text));
        assert_string_equal(text, samples[i].declaration);
    }
}

static void damage_is_refused(void **state)
{
    (void)state;
    static const anekit_probe_member damaged[] = {
        {'-', "x", ""},        {'-', "x", "v@"},      {'-', "x", "v@:i"},   {'-', "x:", "v@:"},
        {'-', "x", "{a=i@:"},  {'-', "x", "[i]@:"},   {'-', "x", "\xff@:"}, {'-', "x", "@\"a@:"},
        {'-', "x", "{a=b}@:"}, {'-', "x", "{a=i)@:"}, {'@', "x", "i"},      {'@', "x", "Tii"},
        {'?', "x", "v@:"},     {'-', NULL, "v@:"},    {'-', "x", NULL},
    };
    for (size_t i = 0; i < AK_COUNT(damaged); i++) {
        char text[64] = "old";
        assert_false(anekit_probe_declare(&damaged[i], text, sizeof text));
        assert_string_equal(text, "");
    }
}

static void deep_nesting_does_not_exhaust_the_stack(void **state)
{
    (void)state;
    static char encoding[1 << 20];
    char text[64];
    memset(encoding, '^', sizeof encoding - 1);
    assert_false(anekit_probe_declare(&(anekit_probe_member){'-', "x", encoding}, text, 64));
}

static void a_short_buffer_gets_the_start(void **state)
{
    (void)state;
    for (size_t size = 1; size < strlen(samples[0].declaration); size++) {
        char *text = malloc(size);
        assert_true(anekit_probe_declare(&samples[0].member, text, size));
        assert_int_equal(strlen(text), size - 1);
        assert_memory_equal(text, samples[0].declaration, size - 1);
        free(text);
    }
}

/* Each is allocated to its exact length, so that a sanitizer sees a read past the end. */
static void every_cut_and_changed_byte_is_safe(void **state)
{
    (void)state;
    for (size_t i = 0; i < AK_COUNT(samples); i++) {
        anekit_probe_member member = samples[i].member;
        for (size_t length = 1; length <= strlen(samples[i].member.encoding); length++) {
            for (int byte = 0; byte < 512; byte++) {
                const char *whole = samples[i].member.encoding;
                char text[256], *encoding = byte < 256 ? strndup(whole, length) : strdup(whole);
                encoding[length - 1] = (char)byte;
                member.encoding = encoding;
                bool is_decoded = anekit_probe_declare(&member, text, sizeof text);
                assert_int_equal(is_decoded, text[0] != '\0');
                free(encoding);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encodings_become_declarations),
        cmocka_unit_test(damage_is_refused),
        cmocka_unit_test(deep_nesting_does_not_exhaust_the_stack),
        cmocka_unit_test(a_short_buffer_gets_the_start),
        cmocka_unit_test(every_cut_and_changed_byte_is_safe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
