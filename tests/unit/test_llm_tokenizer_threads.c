#include "llm/tokenizer/export.h"

#include "base/common.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

/* Llama 2's layout, in small. */
static const char FILE_TEXT[] =
    "{\"added_tokens\":[{\"content\":\"<s>\",\"special\":true},{\"content\":\"[x]\",\"normalized\":"
    "true,\"lstrip\":true}],"
    "\"normalizer\":{\"type\":\"NFC\"},"
    "\"pre_tokenizer\":{\"type\":\"Metaspace\",\"replacement\":\"\\u2581\",\"prepend_scheme\":"
    "\"first\",\"split\":false},"
    "\"post_processor\":{\"type\":\"TemplateProcessing\",\"single\":[{\"SpecialToken\":{\"id\":\"<"
    "s>\"}},{\"Sequence\":{}}],"
    "\"special_tokens\":{\"<s>\":{\"ids\":[1]}}},"
    "\"decoder\":{\"type\":\"Sequence\",\"decoders\":[{\"type\":\"Replace\",\"pattern\":{"
    "\"String\":\"\\u2581\"},\"content\":\" \"},"
    "{\"type\":\"ByteFallback\"},{\"type\":\"Fuse\"},{\"type\":\"Strip\",\"content\":\" "
    "\",\"start\":1,\"stop\":0}]},"
    "\"model\":{\"unk_token\":\"<unk>\",\"byte_fallback\":true,\"vocab\":{\"<unk>\":0,\"<s>\":1,\"<"
    "0xC3>\":2,\"<0xA9>\":3,"
    "\"\\u2581\":4,\"a\":5,\"b\":6,\"ab\":7,\"\\u2581ab\":8},\"merges\":[\"a "
    "b\",[\"\\u2581\",\"ab\"]]}}";
static const char TEXT[] = "ab e\u0301b  [x]ab<s>?";
static const int32_t IDS[] = {8, 4, 2, 3, 6, 9, 7, 1, 0};

static anekit_tokenizer *load(void)
{
    anekit_tokenizer *tokenizer;
    assert_int_equal(anekit_tokenizer_parse(FILE_TEXT, strlen(FILE_TEXT), &tokenizer, NULL), 0);
    return tokenizer;
}

static void *encode_often(void *tokenizer)
{
    bool is_right = true;
    for (int i = 0; i < 200; i++) {
        anekit_tokens *tokens;
        is_right &=
            anekit_tokenizer_encode(tokenizer, TEXT, strlen(TEXT), NULL, &tokens, NULL) == 0 &&
            tokens->count == AK_COUNT(IDS) && memcmp(tokens->ids, IDS, sizeof IDS) == 0;
        anekit_tokens_destroy(tokens);
    }
    return is_right ? tokenizer : NULL;
}

static void threads_share_a_tokenizer(void **state)
{
    (void)state;
    anekit_tokenizer *tokenizer = load();
    pthread_t threads[3];
    for (size_t i = 0; i < AK_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, encode_often, tokenizer), 0);
    for (size_t i = 0; i < AK_COUNT(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    anekit_tokenizer_destroy(tokenizer);
}

static void an_encoder_takes_any_cut_and_recovers(void **state)
{
    (void)state;
    anekit_tokenizer *tokenizer = load();
    anekit_encoder *encoder;
    assert_int_equal(anekit_encoder_create(tokenizer, NULL, &encoder, NULL), 0);
    anekit_tokenizer_destroy(tokenizer);
    const anekit_tokens *tokens;
    for (size_t cut = 0; cut <= strlen(TEXT); cut++) {
        assert_int_equal(anekit_encoder_push(encoder, "a\xE4", 2, false, &tokens, NULL), 0);
        assert_int_equal(anekit_encoder_push(encoder, "a", 1, false, &tokens, NULL),
                         ANEKIT_ERROR_INVALID);
        assert_int_equal(anekit_encoder_push(encoder, TEXT, cut, false, &tokens, NULL), 0);
        size_t count = tokens->count;
        assert_memory_equal(tokens->ids, IDS, count * sizeof *IDS);
        assert_int_equal(
            anekit_encoder_push(encoder, TEXT + cut, strlen(TEXT) - cut, true, &tokens, NULL), 0);
        assert_int_equal(count + tokens->count, AK_COUNT(IDS));
        assert_memory_equal(tokens->ids, IDS + count, tokens->count * sizeof *IDS);
    }
    /* One endless SentencePiece "word" still comes out as it goes in. */
    size_t count = 0;
    for (size_t i = 0; i < 2000; i++) {
        assert_int_equal(anekit_encoder_push(encoder, " ab", 3, false, &tokens, NULL), 0);
        count += tokens->count;
        assert_true(count + 4 >= i);
    }
    anekit_encoder_destroy(encoder);
}

static void a_decoder_keeps_characters_and_spaces(void **state)
{
    (void)state;
    anekit_tokenizer *tokenizer = load();
    for (uint32_t continues = 0; continues < 2; continues++) {
        const char *expected[] = {continues ? " ab" : "ab", " ", "", "", "\u00E9b"};
        anekit_decode_options options = {sizeof options, .continues = continues};
        anekit_decoder *decoder;
        assert_int_equal(anekit_decoder_create(tokenizer, &options, &decoder, NULL), 0);
        const anekit_decoded *decoded;
        for (size_t i = 0; i < AK_COUNT(expected); i++) {
            assert_int_equal(anekit_decoder_push(decoder, IDS + i, 1, false, &decoded, NULL), 0);
            assert_string_equal(decoded->text, expected[i]);
        }
        assert_int_equal(anekit_decoder_push(decoder, (int32_t[]){99, 2}, 2, true, &decoded, NULL),
                         0);
        assert_string_equal(decoded->text, "\xEF\xBF\xBD");
        assert_int_equal(anekit_decoder_push(decoder, (int32_t[]){-1}, 1, true, &decoded, NULL),
                         ANEKIT_ERROR_ARGUMENT);
        anekit_decoder_destroy(decoder);
    }
    anekit_tokenizer_destroy(tokenizer);
}

static void tokens_are_described(void **state)
{
    (void)state;
    anekit_tokenizer *tokenizer = load();
    assert_int_equal(anekit_tokenizer_size(tokenizer), 10);
    assert_int_equal(anekit_tokenizer_find(tokenizer, "[x]", 3), 9);
    assert_int_equal(anekit_tokenizer_find(tokenizer, "ba", 2), -1);
    assert_string_equal(anekit_tokenizer_token(tokenizer, 7, NULL), "ab");
    assert_true(anekit_tokenizer_is_special(tokenizer, 1));
    static const int kinds[] = {2, 3, 6, 6, 1, 1, 1, 1, 1, 4, 5};
    for (int32_t id = 0; id < (int32_t)AK_COUNT(kinds); id++)
        assert_int_equal(ak_tokenizer_kind_of(tokenizer, id), kinds[id]);
    ak_tokenizer_description description = ak_tokenizer_describe(tokenizer);
    assert_true(description.adds_space_prefix && !description.is_byte_level);
    assert_true(description.first_id == 1 && description.last_id == -1);
    assert_memory_equal(&description.merges[1], (&(ak_merge){4, 7, 8}), sizeof(ak_merge));
    anekit_tokenizer_destroy(tokenizer);
}

static void missing_arguments_are_refused(void **state)
{
    (void)state;
    anekit_tokenizer *tokenizer = load(), *other;
    anekit_tokens *tokens;
    anekit_decoded *decoded;
    const anekit_status statuses[] = {
        anekit_tokenizer_load(NULL, &other, NULL),
        anekit_tokenizer_parse(NULL, 1, &other, NULL),
        anekit_tokenizer_encode(NULL, "", 0, NULL, &tokens, NULL),
        anekit_tokenizer_encode(tokenizer, NULL, 1, NULL, &tokens, NULL),
        anekit_tokenizer_encode(tokenizer, "", 0, NULL, NULL, NULL),
        anekit_tokenizer_decode(tokenizer, NULL, 1, NULL, &decoded, NULL),
        anekit_encoder_push(NULL, "", 0, true, NULL, NULL),
        anekit_decoder_push(NULL, NULL, 0, true, NULL, NULL),
    };
    for (size_t i = 0; i < AK_COUNT(statuses); i++)
        assert_int_equal(statuses[i], ANEKIT_ERROR_ARGUMENT);
    assert_null(anekit_tokenizer_token(tokenizer, -1, NULL));
    assert_null(anekit_tokenizer_token(NULL, 0, NULL));
    anekit_tokenizer_destroy(tokenizer);
}

/* Whether a damaged file loads. If not, a message names it; if so, it works. */
static bool try_file(const char *text, size_t size)
{
    anekit_diags *diags = anekit_diags_create();
    anekit_tokenizer *tokenizer;
    bool loads = anekit_tokenizer_parse(text, size, &tokenizer, diags) == ANEKIT_OK;
    if (loads) {
        anekit_tokens *tokens;
        anekit_decoded *decoded;
        assert_int_equal(
            anekit_tokenizer_encode(tokenizer, TEXT, strlen(TEXT), NULL, &tokens, NULL), 0);
        assert_int_equal(
            anekit_tokenizer_decode(tokenizer, tokens->ids, tokens->count, NULL, &decoded, NULL),
            0);
        anekit_tokens_destroy(tokens);
        anekit_decoded_destroy(decoded);
    } else {
        assert_string_equal(anekit_diags_at(diags, 0)->file, "tokenizer.json");
    }
    anekit_tokenizer_destroy(tokenizer);
    anekit_diags_destroy(diags);
    return loads;
}

static void damaged_files_are_survived(void **state)
{
    (void)state;
    for (size_t size = 1; size < strlen(FILE_TEXT); size++) {
        char *cut = malloc(size), changed[sizeof FILE_TEXT];
        assert_non_null(cut);
        memcpy(cut, FILE_TEXT, size);
        assert_false(try_file(cut, size));
        free(cut);
        for (const char *byte = "\"\\]9\xE4"; *byte; byte++) {
            memcpy(changed, FILE_TEXT, sizeof changed);
            changed[size] = *byte;
            try_file(changed, sizeof changed - 1);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_tokenizer),
        cmocka_unit_test(an_encoder_takes_any_cut_and_recovers),
        cmocka_unit_test(a_decoder_keeps_characters_and_spaces),
        cmocka_unit_test(tokens_are_described),
        cmocka_unit_test(missing_arguments_are_refused),
        cmocka_unit_test(damaged_files_are_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
