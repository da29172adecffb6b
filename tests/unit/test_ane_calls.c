/* The prototypes that messages are cast to, against the published record of Apple's methods. */
#include "backend/ane/apple.h"
#include "support/workspace.h"

#define RECORD "tests/apple/selectors.tsv"

typedef struct call {
    const char *owner;
    char kind;
    const char *selector, *encoding, *result, *parameters;
} call;

static const call calls[] = {
#define MESSAGE(part, name, owner, kind, selector, encoding, result, ...)                          \
    {owner, kind, selector, encoding, #result, #__VA_ARGS__},
#include "backend/ane/messages.inc"
#undef MESSAGE
};

enum {
    OWNER,
    KIND,
    SELECTOR,
    RESULT,
    ARGUMENTS,
    ENCODING,
    COLUMN_COUNT
};

typedef struct row {
    char line[1024];
    const char *cells[COLUMN_COUNT];
} row;

static bool find_row(const call *wanted, row *out)
{
    FILE *file = fopen(RECORD, "r");
    assert_non_null(file);
    bool is_found = false;
    while (!is_found && fgets(out->line, sizeof out->line, file)) {
        char *rest = out->line;
        for (size_t i = 0; i < COLUMN_COUNT; i++)
            out->cells[i] = rest ? strsep(&rest, "\t") : "";
        is_found = ak_streq(out->cells[OWNER], wanted->owner) &&
                   out->cells[KIND][0] == wanted->kind &&
                   ak_streq(out->cells[SELECTOR], wanted->selector);
    }
    fclose(file);
    return is_found;
}

/* Without spaces and the record's marks, and with a block as the struct that it points to. */
static ak_label spell(const char *types)
{
    ak_label out = {""};
    for (const char *at = types; *at; at++) {
        size_t length = strlen(out.text);
        bool is_block = strncmp(at, "block(", strlen("block(")) == 0;
        if (is_block)
            snprintf(out.text + length, sizeof out.text - length, "ak_block_literal*");
        if (is_block || *at == '(')
            at += strcspn(at, ")");
        else if (*at != ' ' && *at != '?' && length + 1 < sizeof out.text)
            out.text[length] = *at;
    }
    return out;
}

static ak_label without_digits(const char *encoding)
{
    ak_label out = {""};
    for (size_t length = 0; *encoding; encoding++) {
        if (*encoding < '0' || *encoding > '9')
            out.text[length++] = *encoding;
    }
    return out;
}

static const char *encode(const char *type)
{
    static const char *const known[][2] = {
        {"bool", "B"},
        {"uint32_t", "I"},
        {"uint64_t", "Q"},
        {"int64_t", "q"},
        {"uint32_t*", "^I"},
        {"NSError**", "^@"},
        {"IOSurfaceRef", "^{__IOSurface=}"},
    };
    for (size_t i = 0; i < AK_COUNT(known); i++) {
        if (ak_streq(type, known[i][0]))
            return known[i][1];
    }
    return strncmp(type, "NS", 2) == 0 || strncmp(type, "_ANE", 4) == 0 ? "@" : "unknown";
}

/* A private method whose encoding was not published still has one to be checked against. */
static ak_label expected_encoding(const row *record)
{
    if (*record->cells[ENCODING] || strncmp(record->cells[OWNER], "_ANE", 4) != 0)
        return without_digits(record->cells[ENCODING]);
    ak_label out, arguments = spell(record->cells[ARGUMENTS]);
    snprintf(out.text, sizeof out.text, "%s@:", encode(spell(record->cells[RESULT]).text));
    for (char *rest = arguments.text; rest && *rest;) {
        size_t length = strlen(out.text);
        snprintf(out.text + length, sizeof out.text - length, "%s", encode(strsep(&rest, ",")));
    }
    return out;
}

/* NULL where the call is as recorded. */
static const char *difference(const call *ours)
{
    row record;
    if (!find_row(ours, &record))
        return "is not in the record";
    char parameters[512];
    snprintf(parameters, sizeof parameters, "AK_SELF%s%s", *record.cells[ARGUMENTS] ? "," : "",
             record.cells[ARGUMENTS]);
    if (!ak_streq(spell(ours->result).text, spell(record.cells[RESULT]).text))
        return "has another result";
    if (!ak_streq(spell(ours->parameters).text, spell(parameters).text))
        return "has other parameters";
    if (!ak_streq(ours->encoding ? ours->encoding : "", expected_encoding(&record).text))
        return "has another encoding";
    return NULL;
}

static void every_message_is_as_recorded(void **state)
{
    (void)state;
    assert_int_equal(AK_COUNT(calls), AK_MESSAGE_COUNT);
    for (size_t i = 0; i < AK_COUNT(calls); i++) {
        const char *fault = difference(&calls[i]);
        if (fault)
            fail_msg("[%s %s] %s", calls[i].owner, calls[i].selector, fault);
    }
}

static void a_wrong_prototype_is_noticed(void **state)
{
    (void)state;
    const call right = calls[ak_message_memory_evaluate];
    call wrong = right;
    wrong.parameters = "AK_SELF, NSDictionary *, _ANERequest *, uint32_t, NSError **";
    assert_string_equal(difference(&wrong), "has other parameters");
    wrong.parameters = "AK_SELF, uint64_t, NSDictionary *, _ANERequest *, NSError **";
    assert_string_equal(difference(&wrong), "has other parameters");
    wrong = right;
    wrong.result = "int";
    assert_string_equal(difference(&wrong), "has another result");
    wrong = right;
    wrong.encoding = "B@:Q@@^@";
    assert_string_equal(difference(&wrong), "has another encoding");
    wrong = calls[ak_message_chain_buffer];
    wrong.encoding = "@@:@@i";
    assert_string_equal(difference(&wrong), "has another encoding");
    wrong = right;
    wrong.kind = '+';
    assert_string_equal(difference(&wrong), "is not in the record");
}

static void encodings_are_compared_without_their_digits(void **state)
{
    (void)state;
    assert_true(ak_encoding_matches("B44@0:8@16@24I32^@36", "B@:@@I^@"));
    assert_true(ak_encoding_matches("@24@0:8^{__IOSurface=}16", "@@:^{__IOSurface=}"));
    assert_false(ak_encoding_matches("B48@0:8@16@24Q32^@40", "B@:@@I^@"));
    assert_false(ak_encoding_matches("B36@0:8@16@24I32", "B@:@@I^@"));
    assert_false(ak_encoding_matches("B52@0:8@16@24I32^@36B44", "B@:@@I^@"));
}

static void a_block_is_laid_out_as_clang_does(void **state)
{
    (void)state;
    assert_int_equal(offsetof(ak_block_literal, flags), 8);
    assert_int_equal(offsetof(ak_block_literal, invoke), 16);
    assert_int_equal(offsetof(ak_block_literal, descriptor), 24);
    assert_int_equal(sizeof(ak_block_literal), 40);
    assert_int_equal(offsetof(struct ak_block_descriptor, signature), 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_message_is_as_recorded),
        cmocka_unit_test(a_wrong_prototype_is_noticed),
        cmocka_unit_test(encodings_are_compared_without_their_digits),
        cmocka_unit_test(a_block_is_laid_out_as_clang_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
