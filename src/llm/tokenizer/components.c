/* The normalizer, pre-tokenizer, post-processor and decoder of a tokenizer.json. */
#include "llm/tokenizer/loader.h"

#define LITERAL(text) ((ak_string){(text), sizeof(text) - 1})

enum {
    MOST_GROWTH = 4096,
    MOST_TEMPLATE_IDS = 1024
};

const char ak_byte_level_pattern[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

/* The library takes digits from Unicode 17, punctuation from Unicode 8, and counts joiners as
 * letters when it splits at white space. */
const char ak_digit_pattern[] = "[\\p{N}\\x{11DE0}-\\x{11DE9}\\x{16FF4}-\\x{16FF6}]";
static const char WORDS[] = "[\\w\\x{200C}\\x{200D}]+|[^\\w\\x{200C}\\x{200D}\\s]+";
static const char PUNCTUATION[] =
    "[$+<=>^`|~\\x{166D}\\x{111C9}\\p{P}](?<![\\x{61D}\\x{9FD}\\x{A76}\\x{C77}\\x{C84}"
    "\\x{1B4E}\\x{1B4F}\\x{1B7D}-\\x{1B7F}\\x{2E43}-\\x{2E5D}\\x{10D6E}-\\x{10F89}"
    "\\x{113D4}-\\x{1145D}\\x{11660}-\\x{116B9}\\x{1183B}-\\x{11FFF}\\x{12FF1}\\x{12FF2}"
    "\\x{16D6D}-\\x{16FE2}\\x{1E5FF}-\\x{1E95F}])";

typedef anekit_status reader(ak_loader *loader, const json_t *object, const char *type);

static bool is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

anekit_status ak_loader_flag(ak_loader *loader, const json_t *object, const char *key, bool *out)
{
    const json_t *value = json_object_get(object, key);
    if (json_is_boolean(value))
        *out = json_is_true(value);
    else if (!is_absent(value))
        return ak_loader_invalid(loader, "'%s' must be true or false", key);
    return ANEKIT_OK;
}

anekit_status ak_loader_string(ak_loader *loader, const json_t *object, const char *key,
                               ak_string *out)
{
    const json_t *value = json_object_get(object, key);
    if (!json_is_string(value))
        return ak_loader_invalid(loader, "'%s' must be a string", key);
    out->length = json_string_length(value);
    out->data = ak_arena_copy(&loader->tokenizer->arena, json_string_value(value), out->length + 1);
    return out->data ? ANEKIT_OK : ak_fail_memory(loader->diags);
}

/* Text that a stage or a step inserts. A chain of them could swell a text beyond any memory. */
static anekit_status read_insert(ak_loader *loader, const json_t *object, const char *key,
                                 ak_string *out)
{
    AK_TRY(ak_loader_string(loader, object, key, out));
    loader->growth = AK_MAX(loader->growth, 1) * AK_MAX(out->length, 1);
    if (out->length > MOST_GROWTH || loader->growth > MOST_GROWTH)
        return ak_loader_unsupported(loader, "'%s' could make a text over %d times as long", key,
                                     MOST_GROWTH);
    return ANEKIT_OK;
}

static bool is_one_character(ak_string text)
{
    return text.length > 0 && ak_utf8_start(text.data, text.length - 1) == 0;
}

static anekit_status read_character(ak_loader *loader, const json_t *object, const char *key,
                                    ak_string *out)
{
    AK_TRY(read_insert(loader, object, key, out));
    return is_one_character(*out) ? ANEKIT_OK
                                  : ak_loader_invalid(loader, "'%s' must be one character", key);
}

/* *out keeps its default where the key is absent. `names` ends in NULL. */
static anekit_status read_choice(ak_loader *loader, const json_t *object, const char *key,
                                 const char *const *names, int *out)
{
    const json_t *value = json_object_get(object, key);
    const char *name = json_is_string(value) ? json_string_value(value) : "";
    for (int i = 0; names[i]; i++) {
        if (ak_streq(names[i], name)) {
            *out = i;
            return ANEKIT_OK;
        }
    }
    return value ? ak_loader_unsupported(loader, "the %s '%.80s' is not supported", key, name)
                 : ANEKIT_OK;
}

static anekit_status read_component(ak_loader *loader, const json_t *object, const char *list_key,
                                    reader *read)
{
    const char *type = json_string_value(json_object_get(object, "type"));
    if (!type)
        return ak_loader_invalid(loader, "expected an object with a 'type'");
    if (!ak_streq(type, "Sequence"))
        return read(loader, object, type);
    const json_t *list = json_object_get(object, list_key);
    if (!json_is_array(list))
        return ak_loader_invalid(loader, "a Sequence needs the list '%s'", list_key);
    for (size_t i = 0; i < json_array_size(list); i++) /* Jansson has bounded the depth */
        AK_TRY(read_component(loader, json_array_get(list, i), list_key, read));
    return ANEKIT_OK;
}

static anekit_status read_section(ak_loader *loader, const json_t *root, const char *key,
                                  const char *list_key, reader *read)
{
    const json_t *object = json_object_get(root, key);
    anekit_status status =
        is_absent(object) ? ANEKIT_OK : read_component(loader, object, list_key, read);
    if (status != ANEKIT_OK)
        ak_diags_add_context(loader->diags, NULL, "%s", key);
    return status;
}

static anekit_status refuse_type(ak_loader *loader, const char *type, const char *supported)
{
    return ak_loader_unsupported(loader, "the type '%.80s' is not supported; these are: %s", type,
                                 supported);
}

anekit_status ak_loader_add_stage(ak_loader *loader, ak_stage stage)
{
    anekit_tokenizer *tokenizer = loader->tokenizer;
    if (tokenizer->stage_count == AK_MOST_STAGES)
        return ak_loader_unsupported(loader, "there are over %d stages", AK_MOST_STAGES);
    tokenizer->stages[tokenizer->stage_count++] = stage;
    return ANEKIT_OK;
}

static anekit_status add_search(ak_loader *loader, ak_stage stage, ak_string pattern,
                                ak_syntax syntax)
{
    stage.text = stage.kind == AK_STAGE_SPLIT ? pattern : stage.text;
    AK_TRY(ak_loader_add_stage(loader, stage));
    ak_stage *added = &loader->tokenizer->stages[loader->tokenizer->stage_count - 1];
    return ak_regex_compile(pattern.data, pattern.length, syntax, &added->regex, loader->diags);
}

static anekit_status add_search_as_written(ak_loader *loader, const json_t *object, ak_stage stage)
{
    const json_t *choice = json_object_get(object, "pattern");
    bool is_regex = json_object_get(choice, "Regex") != NULL;
    ak_string pattern;
    AK_TRY(ak_loader_string(loader, choice, is_regex ? "Regex" : "String", &pattern));
    return add_search(loader, stage, pattern, is_regex ? AK_SYNTAX_ONIGURUMA : AK_SYNTAX_LITERAL);
}

static anekit_status read_normalizer(ak_loader *loader, const json_t *object, const char *type)
{
    static const char *const forms[] = {"NFD", "NFC", "NFKD", "NFKC"};
    for (size_t i = 0; i < AK_COUNT(forms); i++)
        if (ak_streq(type, forms[i]))
            return ak_loader_add_stage(
                loader, (ak_stage){AK_STAGE_NORMALIZE, .form = {i % 2 == 1, i >= 2}});
    ak_stage stage = {AK_STAGE_PREFIX};
    if (ak_streq(type, "Prepend")) {
        AK_TRY(read_insert(loader, object, "prepend", &stage.text));
        return ak_loader_add_stage(loader, stage);
    }
    if (!ak_streq(type, "Replace"))
        return refuse_type(loader, type, "NFC, NFD, NFKC, NFKD, Prepend, Replace, Sequence");
    stage.kind = AK_STAGE_REPLACE;
    AK_TRY(read_insert(loader, object, "content", &stage.text));
    return add_search_as_written(loader, object, stage);
}

typedef struct metaspace {
    ak_string mark;
    bool prepends, only_first, splits;
} metaspace;

static anekit_status read_metaspace(ak_loader *loader, const json_t *object, metaspace *out)
{
    static const char *const schemes[] = {"always", "first", "never", NULL};
    int scheme = 0;
    *out = (metaspace){.prepends = true, .splits = true};
    AK_TRY(read_character(loader, object, "replacement", &out->mark));
    AK_TRY(read_choice(loader, object, "prepend_scheme", schemes, &scheme));
    AK_TRY(ak_loader_flag(loader, object, "add_prefix_space", &out->prepends));
    out->prepends = out->prepends && scheme != 2;
    out->only_first = scheme == 1;
    return ak_loader_flag(loader, object, "split", &out->splits);
}

static anekit_status add_metaspace(ak_loader *loader, const json_t *object)
{
    metaspace settings;
    AK_TRY(read_metaspace(loader, object, &settings));
    AK_TRY(add_search(loader, (ak_stage){AK_STAGE_REPLACE, .text = settings.mark}, LITERAL(" "),
                      AK_SYNTAX_LITERAL));
    if (settings.prepends)
        AK_TRY(ak_loader_add_stage(loader, (ak_stage){AK_STAGE_PREFIX, .text = settings.mark,
                                                      .unless_present = true,
                                                      .only_first = settings.only_first}));
    if (!settings.splits)
        return ANEKIT_OK;
    return add_search(loader, (ak_stage){AK_STAGE_SPLIT, AK_SPLIT_MERGED_WITH_NEXT}, settings.mark,
                      AK_SYNTAX_LITERAL);
}

static anekit_status add_byte_level(ak_loader *loader, const json_t *object)
{
    bool prepends = true, splits = true;
    AK_TRY(ak_loader_flag(loader, object, "add_prefix_space", &prepends));
    AK_TRY(ak_loader_flag(loader, object, "use_regex", &splits));
    for (size_t i = 0; i < loader->tokenizer->stage_count; i++)
        if (loader->tokenizer->stages[i].kind == AK_STAGE_BYTES)
            return ak_loader_unsupported(loader, "a second ByteLevel is not supported");
    if (prepends)
        AK_TRY(ak_loader_add_stage(
            loader, (ak_stage){AK_STAGE_PREFIX, .text = LITERAL(" "), .unless_present = true}));
    if (splits)
        AK_TRY(add_search(loader, (ak_stage){AK_STAGE_SPLIT}, LITERAL(ak_byte_level_pattern),
                          AK_SYNTAX_ONIGURUMA));
    return ak_loader_add_stage(loader, (ak_stage){AK_STAGE_BYTES});
}

static anekit_status read_pre_tokenizer(ak_loader *loader, const json_t *object, const char *type)
{
    static const char *const behaviors[] = {"Isolated",       "Removed",    "MergedWithPrevious",
                                            "MergedWithNext", "Contiguous", NULL};
    if (ak_streq(type, "ByteLevel"))
        return add_byte_level(loader, object);
    if (ak_streq(type, "Metaspace"))
        return add_metaspace(loader, object);
    ak_stage stage = {AK_STAGE_SPLIT, AK_SPLIT_REMOVED};
    if (ak_streq(type, "WhitespaceSplit"))
        return add_search(loader, stage, LITERAL("\\s+"), AK_SYNTAX_ONIGURUMA);
    if (ak_streq(type, "Whitespace")) {
        stage.inverts = true;
        return add_search(loader, stage, LITERAL(WORDS), AK_SYNTAX_ONIGURUMA);
    }
    if (ak_streq(type, "Digits")) {
        bool is_individual = false;
        AK_TRY(ak_loader_flag(loader, object, "individual_digits", &is_individual));
        stage.behavior = is_individual ? AK_SPLIT_ISOLATED : AK_SPLIT_CONTIGUOUS;
        return add_search(loader, stage, LITERAL(ak_digit_pattern), AK_SYNTAX_ONIGURUMA);
    }
    int behavior = AK_SPLIT_ISOLATED;
    AK_TRY(read_choice(loader, object, "behavior", behaviors, &behavior));
    stage.behavior = (ak_split_behavior)behavior;
    if (ak_streq(type, "Punctuation"))
        return add_search(loader, stage, LITERAL(PUNCTUATION), AK_SYNTAX_PCRE2);
    if (!ak_streq(type, "Split"))
        return refuse_type(loader, type,
                           "ByteLevel, Digits, Metaspace, Punctuation, Sequence, Split, "
                           "Whitespace, WhitespaceSplit");
    AK_TRY(ak_loader_flag(loader, object, "invert", &stage.inverts));
    return add_search_as_written(loader, object, stage);
}

static anekit_status add_template_ids(ak_loader *loader, const json_t *object, const json_t *item,
                                      ak_text *side)
{
    const char *name =
        json_string_value(json_object_get(json_object_get(item, "SpecialToken"), "id"));
    const json_t *ids =
        json_object_get(json_object_get(json_object_get(object, "special_tokens"), name), "ids");
    if (!json_is_array(ids))
        return ak_loader_invalid(loader, "the template's token '%.80s' has no ids",
                                 name ? name : "");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        json_int_t id = json_integer_value(json_array_get(ids, i));
        if (!json_is_integer(json_array_get(ids, i)) || id < 0 ||
            (size_t)id >= loader->tokenizer->size)
            return ak_loader_invalid(
                loader, "the template's token '%.80s' has an id outside the vocabulary", name);
        if (side->length >= MOST_TEMPLATE_IDS * sizeof(int32_t))
            return ak_loader_unsupported(loader, "the template adds over %d tokens",
                                         MOST_TEMPLATE_IDS);
        ak_text_append(side, &(int32_t){(int32_t)id}, sizeof(int32_t));
    }
    return side->failed ? ak_fail_memory(loader->diags) : ANEKIT_OK;
}

static anekit_status read_post_processor(ak_loader *loader, const json_t *object, const char *type)
{
    anekit_tokenizer *tokenizer = loader->tokenizer;
    if (ak_streq(type, "ByteLevel")) /* it changes only offsets */
        return ANEKIT_OK;
    if (!ak_streq(type, "TemplateProcessing"))
        return refuse_type(loader, type, "ByteLevel, Sequence, TemplateProcessing");
    if (tokenizer->before.length + tokenizer->after.length > 0)
        return ak_loader_unsupported(loader, "a second TemplateProcessing is not supported");
    const json_t *items = json_object_get(object, "single");
    size_t texts = 0;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (json_object_get(item, "Sequence"))
            texts++;
        else
            AK_TRY(add_template_ids(loader, object, item,
                                    texts ? &tokenizer->after : &tokenizer->before));
    }
    return texts == 1
               ? ANEKIT_OK
               : ak_loader_unsupported(loader, "the template 'single' must hold the text once");
}

static anekit_status read_strip(ak_loader *loader, const json_t *object, ak_step *step)
{
    const json_t *start = json_object_get(object, "start");
    if (!json_is_integer(start) || json_integer_value(start) < 0)
        return ak_loader_invalid(loader, "'start' must be a count");
    if (json_integer_value(json_object_get(object, "stop")) != 0)
        return ak_loader_unsupported(loader, "Strip with a 'stop' above 0 is not supported");
    step->kind = AK_STEP_STRIP;
    step->strip_count = (size_t)json_integer_value(start);
    return read_character(loader, object, "content", &step->pattern);
}

static anekit_status read_step(ak_loader *loader, const json_t *object, const char *type,
                               ak_step *step)
{
    if (ak_streq(type, "Strip"))
        return read_strip(loader, object, step);
    step->kind = AK_STEP_REPLACE;
    if (ak_streq(type, "Replace")) {
        const json_t *choice = json_object_get(object, "pattern");
        if (json_string_length(json_object_get(choice, "String")) == 0)
            return ak_loader_unsupported(loader, "Replace is supported only with a String to find");
        AK_TRY(ak_loader_string(loader, choice, "String", &step->pattern));
        return read_insert(loader, object, "content", &step->content);
    }
    if (ak_streq(type, "Metaspace")) {
        metaspace settings;
        AK_TRY(read_metaspace(loader, object, &settings));
        step->pattern = settings.mark;
        step->content = LITERAL(" ");
        step->deletes_in_first = settings.prepends;
        return ANEKIT_OK;
    }
    step->kind = ak_streq(type, "ByteLevel") ? AK_STEP_BYTE_LEVEL : AK_STEP_BYTE_FALLBACK;
    if (step->kind == AK_STEP_BYTE_LEVEL || ak_streq(type, "ByteFallback"))
        return ANEKIT_OK;
    return refuse_type(loader, type,
                       "ByteFallback, ByteLevel, Fuse, Metaspace, Replace, Sequence, Strip");
}

static anekit_status read_decoder(ak_loader *loader, const json_t *object, const char *type)
{
    anekit_tokenizer *tokenizer = loader->tokenizer;
    if (ak_streq(type, "Fuse")) {
        loader->is_fused = true;
        return ANEKIT_OK;
    }
    if (tokenizer->step_count == AK_MOST_STEPS)
        return ak_loader_unsupported(loader, "there are over %d steps", AK_MOST_STEPS);
    ak_step step = {.is_fused = loader->is_fused};
    AK_TRY(read_step(loader, object, type, &step));
    /* Fused tokens still arrive one by one, so a step must not need to see across them. */
    if (step.is_fused && (!is_one_character(step.pattern) || step.deletes_in_first))
        return ak_loader_unsupported(loader, "this %s is not supported after tokens are fused",
                                     type);
    loader->is_fused |= step.kind == AK_STEP_BYTE_LEVEL;
    tokenizer->steps[tokenizer->step_count++] = step;
    return ANEKIT_OK;
}

anekit_status ak_loader_read_normalizer(ak_loader *loader, const json_t *root)
{
    return read_section(loader, root, "normalizer", "normalizers", read_normalizer);
}

anekit_status ak_loader_read_pre_tokenizer(ak_loader *loader, const json_t *root)
{
    return read_section(loader, root, "pre_tokenizer", "pretokenizers", read_pre_tokenizer);
}

anekit_status ak_loader_read_post_processor(ak_loader *loader, const json_t *root)
{
    return read_section(loader, root, "post_processor", "processors", read_post_processor);
}

anekit_status ak_loader_read_decoder(ak_loader *loader, const json_t *root)
{
    loader->growth = 1;
    if (is_absent(json_object_get(root, "decoder")))
        loader->tokenizer->steps[loader->tokenizer->step_count++] = (ak_step){AK_STEP_JOIN};
    return read_section(loader, root, "decoder", "decoders", read_decoder);
}
