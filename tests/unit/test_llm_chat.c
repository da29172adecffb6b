/* Limits, messages and damage. tests/conformance/test_chat.py compares the text with Jinja's. */
#include "base/random.h"
#include "base/text.h"
#include "llm/chat/chat.h"
#include "support/workspace.h"

static const anekit_message talk[] = {{"user", "{{ é }}"}, {"assistant", " b ", "{\"n\": [1.5]}"}};

static const char sample[] =
    "{%- macro f(x, y='<|end|>') %}{{ x.content|trim + y }}{% endmacro %}"
    "{% set ns = namespace(n=0) %}{% for m in messages[::1] if m.role in ('user', 'assistant') %}"
    "<|{{ m['role'] }}|>{{ f(m) }}{% set ns.n = ns.n + loop.index * 2 // 1 %}{% endfor -%}\n"
    "{# c #}{{ '<|assistant|>' if add_generation_prompt else '' }}"
    "{% if not messages|map(attribute='n')|select|list|tojson(indent=1) ~ 'a\\tb'.split()[-1] %}"
    "{% elif {'a': 1}|dictsort is none %}{{ ns.n }}{% endif %}";

static anekit_status render(const char *text, size_t length, anekit_chat_text **out,
                            anekit_diags *diags)
{
    anekit_chat_template *chat;
    *out = NULL;
    AK_TRY(ak_chat_template_parse(&(ak_source){"t", text, length}, NULL, &chat, diags));
    anekit_status status = anekit_chat_render(chat, talk, 2, NULL, out, diags);
    anekit_chat_template_destroy(chat);
    return status;
}

static void spans_follow_the_messages(void **state)
{
    (void)state;
    anekit_chat_text *out;
    if (render(sample, strlen(sample), &out, NULL) != ANEKIT_OK) {
        fail();
        return;
    }
    assert_string_equal(out->text, "<|user|>{{ é }}<|end|><|assistant|>b<|end|><|assistant|>");
    assert_int_equal(out->answer_count, 1);
    assert_memory_equal(out->answers, (&(anekit_span){36, 44}), sizeof(anekit_span));
    assert_int_equal(out->content_count, 2);
    assert_memory_equal(out->contents, ((anekit_span[]){{8, 16}, {36, 37}}),
                        2 * sizeof(anekit_span));
    anekit_chat_text_destroy(out);
}

static void limits_and_gaps_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nests too deeply"},
        {"{{ '' * 99999999999 }}", "too many steps"},
        {"{{ ('a' * 99999) * 99999 }}", "too much memory"},
        {"{{ 2 ** 64 }}", "beyond 64 bits"},
        {"\n {% include 'x' %}", "t:2:5: error: the chat template uses the tag 'include'"},
        {"{{ 1 | wordwrap }}", "t:1:8: error: the chat template uses the filter 'wordwrap'"},
    };
    workspace *space = *state;
    anekit_chat_text *out;
    for (size_t i = 0; i < AK_COUNT(cases); i++)
        workspace_expect(space, render(cases[i][0], strlen(cases[i][0]), &out, space->diags),
                         ANEKIT_ERROR_UNSUPPORTED, cases[i][1]);
    ak_text deep = {0};
    for (int i = 0; i < 5000; i++)
        ak_text_puts(&deep, i ? "(" : "{{");
    workspace_expect(space, render(deep.data, deep.length, &out, space->diags),
                     ANEKIT_ERROR_UNSUPPORTED, "nests too deeply");
    ak_text_free(&deep);
}

static void damage_gives_text_or_a_message(void **state)
{
    workspace *space = *state;
    uint64_t seed = 1;
    for (size_t round = 0; round < 3000; round++) {
        char text[sizeof sample];
        size_t length = sizeof sample - 1;
        memcpy(text, sample, sizeof sample);
        size_t at = ak_random_next(&seed) % length, from = ak_random_next(&seed) % length;
        memcpy(text + at, sample + from, AK_MIN(1 + round % 6, length - AK_MAX(at, from)));
        anekit_chat_text *out;
        anekit_status status = render(text, AK_MIN(round, length), &out, space->diags);
        assert_int_equal(anekit_diags_count(space->diags), status != ANEKIT_OK);
        anekit_diags_clear(space->diags);
        anekit_chat_text_destroy(out);
    }
}

static const char *put(workspace *space, const char *name, const char *text)
{
    const char *path = workspace_path(space, name);
    assert_int_equal(ak_file_save(path, text, strlen(text), true, NULL), ANEKIT_OK);
    return path;
}

static void expect_text(workspace *space, const char *name, const char *expected)
{
    anekit_chat_template_options options = {sizeof options, .name = name};
    anekit_chat_template *chat;
    anekit_chat_text *out;
    assert_int_equal(anekit_chat_template_load(space->folder, &options, &chat, NULL), ANEKIT_OK);
    assert_int_equal(anekit_chat_render(chat, talk, 1, NULL, &out, NULL), ANEKIT_OK);
    assert_string_equal(out->text, expected);
    anekit_chat_text_destroy(out);
    anekit_chat_template_destroy(chat);
}

static void templates_are_found_where_transformers_saves_them(void **state)
{
    workspace *space = *state;
    anekit_chat_template *chat;
    workspace_expect(space, anekit_chat_template_load(space->folder, NULL, &chat, space->diags),
                     ANEKIT_ERROR_UNSUPPORTED, "has no chat template");
    put(space, "tokenizer_config.json",
        "{\"bos_token\": {\"content\": \"B\"}, \"eos_token\": \"E\", \"chat_template\": ["
        "{\"name\": \"rag\", \"template\": \"{{ eos_token }}\"},"
        "{\"name\": \"default\", \"template\": \"{{ bos_token }}\"}]}");
    expect_text(space, NULL, "B");
    expect_text(space, "rag", "E");
    put(space, "chat_template.jinja", "\xef\xbb\xbf{{ bos_token }}\r\n!\r\n");
    expect_text(space, NULL, "B\n!");
}

static void bad_messages_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"[]", "an empty list"},
        {"{\"messages\": [{\"content\": \"a\"}]}", "message 1 has no role"},
        {"[{\"role\": \"user\", \"content\": \"\"}, {\"role\": \"user\"}]", "2 has no content"},
        {"[{\"role\": \"user\", \"content\": [{\"type\": \"image\"}]}]", "not plain text"},
    };
    workspace *space = *state;
    for (size_t i = 0; i < AK_COUNT(cases); i++) {
        anekit_conversation *out;
        const char *path = put(space, "m.json", cases[i][0]);
        workspace_expect(space, anekit_conversation_load(path, &out, space->diags),
                         ANEKIT_ERROR_INVALID, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_follow_the_messages),
        WORKSPACE_TEST(limits_and_gaps_are_named),
        WORKSPACE_TEST(damage_gives_text_or_a_message),
        WORKSPACE_TEST(templates_are_found_where_transformers_saves_them),
        WORKSPACE_TEST(bad_messages_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
