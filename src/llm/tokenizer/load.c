#include "base/file.h"
#include "base/storage.h"
#include "llm/tokenizer/loader.h"

#include <stdlib.h>

/* Searching takes this many steps per byte at worst. */
enum {
    LONGEST_ADDED_TOKEN = 1024
};

static anekit_status check_model(ak_loader *loader, const json_t *model)
{
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    if (!json_is_object(model))
        return ak_loader_invalid(loader, "there is no 'model', so this is not a tokenizer.json");
    const char *type = json_string_value(json_object_get(model, "type"));
    if (type && !ak_streq(type, "BPE"))
        return ak_loader_unsupported(loader, "the model '%.80s' is not supported; only BPE is",
                                     type);
    if (json_number_value(json_object_get(model, "dropout")) != 0)
        return ak_loader_unsupported(loader, "BPE with 'dropout' is not supported");
    for (size_t i = 0; i < AK_COUNT(affixes); i++)
        if (json_string_length(json_object_get(model, affixes[i])) > 0)
            return ak_loader_unsupported(loader, "a model with '%s' is not supported", affixes[i]);
    return ANEKIT_OK;
}

/* If so, no text is unknown. */
static bool has_every_byte(const ak_bpe *bpe)
{
    for (unsigned byte = 0; byte < 256; byte++)
        if (bpe->byte_ids[byte] < 0 && bpe->code_ids[ak_byte_to_symbol((unsigned char)byte)] < 0)
            return false;
    return true;
}

static anekit_status read_model(ak_loader *loader, const json_t *model)
{
    anekit_tokenizer *tokenizer = loader->tokenizer;
    ak_bpe *bpe = &tokenizer->bpe;
    AK_TRY(check_model(loader, model));
    AK_TRY(ak_loader_flag(loader, model, "fuse_unk", &bpe->fuses_unknown));
    AK_TRY(ak_loader_flag(loader, model, "byte_fallback", &bpe->has_byte_fallback));
    AK_TRY(ak_loader_flag(loader, model, "ignore_merges", &bpe->ignores_merges));
    AK_TRY(ak_loader_read_vocabulary(loader));
    AK_TRY(ak_loader_read_merges(loader));
    if (!ak_bpe_prepare(bpe, tokenizer->tokens, &tokenizer->arena))
        return ak_fail_memory(loader->diags);
    bpe->unknown_id = -1;
    if (!json_is_string(json_object_get(model, "unk_token")))
        return ANEKIT_OK;
    ak_string name;
    AK_TRY(ak_loader_string(loader, model, "unk_token", &name));
    bpe->unknown_id = ak_bpe_find(bpe, name.data, name.length);
    if (bpe->unknown_id < 0 && name.length > 0 && !has_every_byte(bpe))
        return ak_loader_invalid(loader, "the vocabulary lacks the unk_token '%.80s'", name.data);
    return ANEKIT_OK;
}

/* As in the library, the file's id counts for nothing: a token that the vocabulary lacks takes the
 * next free id. */
static anekit_status name_added_token(ak_loader *loader, ak_string content, ak_token **out)
{
    anekit_tokenizer *tokenizer = loader->tokenizer;
    *out = ak_map_get(&tokenizer->added_by_name, content.data, content.length);
    if (*out)
        return ak_loader_invalid(loader, "'%.80s' is added twice", content.data);
    *out = ak_map_get(&tokenizer->bpe.vocabulary, content.data, content.length);
    if (!*out) {
        if (loader->next_id < tokenizer->size && tokenizer->tokens[loader->next_id])
            return ak_loader_invalid(
                loader, "'%.80s' would share the id %zu, since the vocabulary's ids have gaps",
                content.data, loader->next_id);
        *out = ak_tokenizer_add_token(tokenizer, content, (int32_t)loader->next_id);
    }
    if (!*out || !ak_map_put(&tokenizer->added_by_name, (*out)->text, content.length, *out))
        return ak_fail_memory(loader->diags);
    loader->next_id = AK_MAX(loader->next_id, (size_t)(*out)->id + 1);
    (*out)->is_added = true;
    return ANEKIT_OK;
}

static anekit_status normalize_pattern(ak_loader *loader, ak_string *pattern)
{
    ak_text text = {0};
    anekit_status status =
        ak_tokenizer_normalize(loader->tokenizer, 1, *pattern, &text, loader->diags);
    *pattern = (ak_string){
        ak_arena_copy(&loader->tokenizer->arena, ak_text_string(&text), text.length + 1),
        text.length};
    ak_text_free(&text);
    return status == ANEKIT_OK && !pattern->data ? ak_fail_memory(loader->diags) : status;
}

static anekit_status read_added_token(ak_loader *loader, const json_t *object)
{
    anekit_tokenizer *tokenizer = loader->tokenizer;
    ak_added_token added = {0};
    bool is_normalized = false;
    AK_TRY(ak_loader_string(loader, object, "content", &added.pattern));
    if (added.pattern.length == 0)
        return ANEKIT_OK;
    ak_token *token;
    AK_TRY(name_added_token(loader, added.pattern, &token));
    added.token = token;
    AK_TRY(ak_loader_flag(loader, object, "special", &token->is_special));
    AK_TRY(ak_loader_flag(loader, object, "single_word", &added.is_single_word));
    AK_TRY(ak_loader_flag(loader, object, "lstrip", &added.strips_left));
    AK_TRY(ak_loader_flag(loader, object, "rstrip", &added.strips_right));
    AK_TRY(ak_loader_flag(loader, object, "normalized", &is_normalized));
    if (is_normalized && added.pattern.length <= LONGEST_ADDED_TOKEN)
        AK_TRY(normalize_pattern(loader, &added.pattern));
    if (added.pattern.length == 0 || added.pattern.length > LONGEST_ADDED_TOKEN)
        return ak_loader_unsupported(loader, "the token comes to %zu bytes, and must have 1 to %d",
                                     added.pattern.length, LONGEST_ADDED_TOKEN);
    ak_added_set *set = is_normalized ? &tokenizer->normalized_added : &tokenizer->raw_added;
    set->has_first_byte[(unsigned char)added.pattern.data[0]] = true;
    set->any_strips_left |= added.strips_left;
    return AK_PUSH(&tokenizer->arena, set->items, set->count, added)
               ? ANEKIT_OK
               : ak_fail_memory(loader->diags);
}

static int compare_added(const void *first, const void *second)
{
    const ak_added_token *a = first, *b = second;
    int order =
        memcmp(a->pattern.data, b->pattern.data, AK_MIN(a->pattern.length, b->pattern.length));
    if (order == 0)
        order = (int)a->pattern.length - (int)b->pattern.length;
    return order != 0 ? order : a->token->id - b->token->id;
}

static anekit_status read_added_tokens(ak_loader *loader, const json_t *list)
{
    anekit_tokenizer *tokenizer = loader->tokenizer;
    if (list && !json_is_array(list))
        return ak_loader_invalid(loader, "'added_tokens' must be a list");
    loader->next_id = tokenizer->bpe.vocabulary.count;
    for (size_t i = 0; i < json_array_size(list); i++) {
        anekit_status status = read_added_token(loader, json_array_get(list, i));
        if (status != ANEKIT_OK) {
            ak_diags_add_context(loader->diags, NULL, "added_tokens[%zu]", i);
            return status;
        }
    }
    ak_added_set *sets[] = {&tokenizer->raw_added, &tokenizer->normalized_added};
    for (size_t i = 0; i < AK_COUNT(sets); i++)
        if (sets[i]->count > 0)
            qsort(sets[i]->items, sets[i]->count, sizeof *sets[i]->items, compare_added);
    return ANEKIT_OK;
}

static anekit_status read_root(ak_loader *loader, const json_t *root)
{
    anekit_tokenizer *tokenizer = loader->tokenizer;
    AK_TRY(read_model(loader, json_object_get(root, "model")));
    AK_TRY(ak_loader_add_stage(loader, (ak_stage){AK_STAGE_ADDED, .added = &tokenizer->raw_added}));
    AK_TRY(ak_loader_read_normalizer(loader, root));
    AK_TRY(read_added_tokens(loader, json_object_get(root, "added_tokens")));
    if (tokenizer->normalized_added.count > 0)
        AK_TRY(ak_loader_add_stage(
            loader, (ak_stage){AK_STAGE_ADDED, .added = &tokenizer->normalized_added}));
    AK_TRY(ak_loader_read_pre_tokenizer(loader, root));
    AK_TRY(ak_loader_read_post_processor(loader, root));
    return ak_loader_read_decoder(loader, root);
}

static anekit_status parse(ak_source source, anekit_tokenizer **out, anekit_diags *diags)
{
    source.text = source.text ? source.text : "";
    ak_loader loader = {calloc(1, sizeof *loader.tokenizer), source, .diags = diags};
    if (!loader.tokenizer)
        return ak_fail_memory(diags);
    atomic_init(&loader.tokenizer->references, 1);
    json_t *root;
    anekit_status status = ak_loader_parse(&loader, &root);
    if (status == ANEKIT_OK)
        status = read_root(&loader, root);
    json_decref(root);
    if (status == ANEKIT_OK) {
        *out = loader.tokenizer;
        return ANEKIT_OK;
    }
    ak_diags_add_context(diags, AK_IN_FILE(source.path), "cannot read the tokenizer");
    anekit_tokenizer_destroy(loader.tokenizer);
    return status;
}

anekit_status anekit_tokenizer_parse(const void *json, size_t size_bytes, anekit_tokenizer **out,
                                     anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!out || (!json && size_bytes > 0))
        return ak_fail_argument(diags, "parsing a tokenizer needs its text and a place for it");
    return parse((ak_source){"tokenizer.json", json, size_bytes}, out, diags);
}

static anekit_status map_file(ak_arena *arena, const char **path, ak_storage **out,
                              anekit_diags *diags)
{
    if (ak_path_kind_of(*path) == AK_PATH_FOLDER) {
        const char *folder = *path;
        *path = ak_path_join(arena, folder, "tokenizer.json");
        if (!*path)
            return ak_fail_memory(diags);
        if (ak_path_kind_of(*path) == AK_PATH_MISSING)
            return ak_fail(diags, ANEKIT_ERROR_IO, "missing-tokenizer", AK_IN_FILE(folder),
                           "there is no tokenizer.json; transformers' save_pretrained makes one "
                           "from a tokenizer.model, or from vocab.json and merges.txt");
    }
    return ak_storage_map_file(*path, out, diags);
}

anekit_status anekit_tokenizer_load(const char *path, anekit_tokenizer **out, anekit_diags *diags)
{
    if (out)
        *out = NULL;
    if (!path || !out)
        return ak_fail_argument(diags, "loading a tokenizer needs a path and a place for it");
    ak_arena arena = {0};
    ak_storage *file = NULL;
    anekit_status status = map_file(&arena, &path, &file, diags);
    if (status == ANEKIT_OK)
        status = parse((ak_source){path, file->data, file->size_bytes}, out, diags);
    ak_storage_release(file);
    ak_arena_free(&arena);
    return status;
}
