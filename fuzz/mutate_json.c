/* Mutations that keep JSON well-formed. */
#include "mutate.h"

#include "base/random.h"
#include "formats/json.h"

static const char *const edge_values[] = {"null",
                                          "true",
                                          "false",
                                          "[]",
                                          "{}",
                                          "\"\"",
                                          "\" \"",
                                          "\"\\u0000\"",
                                          "\"\\u2581\"",
                                          "\"\\u0301\"",
                                          "\"\\ud83d\\ude00\"",
                                          "\"..\"",
                                          "[0]",
                                          "[[]]",
                                          "[\"\", \"\"]",
                                          "0.5",
                                          "1e-300",
                                          "1e300",
                                          "-0.0",
                                          "1e19"};
static const json_int_t edge_numbers[] = {-1,
                                          0,
                                          0,
                                          1,
                                          1,
                                          2,
                                          3,
                                          4,
                                          5,
                                          7,
                                          8,
                                          16,
                                          17,
                                          33,
                                          255,
                                          256,
                                          65536,
                                          1 << 20,
                                          1 << 24,
                                          INT32_MAX,
                                          INT32_MAX + 1LL,
                                          1LL << 32,
                                          INT64_MAX / 2,
                                          INT64_MAX,
                                          INT64_MIN};

/* A member of an object or of a list. */
typedef struct place {
    json_t *parent, *value;
    const char *key;
    size_t index;
} place;

static size_t below(uint64_t *state, size_t bound)
{
    return ak_random_next(state) % bound;
}

/* Descends by chance, so that a long vocabulary does not take most of the changes. */
static place pick(json_t *parent, uint64_t *state)
{
    place found = {parent};
    size_t count = json_array_size(parent) + json_object_size(parent);
    if (count == 0)
        return found;
    found.index = below(state, count);
    found.value = json_array_get(parent, found.index);
    void *member = json_object_iter(parent);
    for (size_t i = 0; member && i < found.index; i++)
        member = json_object_iter_next(parent, member);
    if (member) {
        found.key = json_object_iter_key(member);
        found.value = json_object_iter_value(member);
    }
    bool holds_more = json_is_object(found.value) || json_is_array(found.value);
    return holds_more && below(state, 5) ? pick(found.value, state) : found;
}

static json_t *changed_string(const json_t *old, uint64_t *state)
{
    char text[512];
    size_t length = AK_MIN(json_string_length(old), sizeof text / 2);
    memcpy(text, json_string_value(old), length);
    json_t *changed = json_stringn(text, LLVMFuzzerMutate((uint8_t *)text, length, length + 16));
    return changed ? changed : json_string(mutate_word(state));
}

static json_t *new_value(json_t *root, const json_t *old, uint64_t *state)
{
    size_t choice = below(state, 8);
    if (json_is_boolean(old) && choice < 6)
        return json_boolean(json_is_false(old));
    if (json_is_string(old) && choice < 3)
        return changed_string(old, state);
    if (json_is_string(old) ? choice < 5 : choice == 0)
        return json_string(mutate_word(state));
    if (json_is_integer(old) && choice < 3)
        return json_integer(json_integer_value(old) ^ (1 << below(state, 4)));
    if (choice < 6)
        return json_integer(edge_numbers[below(state, AK_COUNT(edge_numbers))]);
    if (choice == 6)
        return json_deep_copy(pick(root, state).value);
    return json_loads(edge_values[below(state, AK_COUNT(edge_values))],
                      JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

/* Takes a member of an earlier input, and puts it under the same key or into a list. */
static void borrow(json_t *root, uint64_t *state)
{
    static json_t *earlier[64];
    json_t **slot = &earlier[below(state, AK_COUNT(earlier))];
    place from = pick(*slot, state);
    for (int tries = 0; from.value && tries < 16; tries++) {
        place to = pick(root, state);
        if (from.key ? json_object_get(to.parent, from.key) != NULL : json_is_array(to.parent)) {
            json_t *copy = json_deep_copy(from.value);
            (void)(from.key ? json_object_set_new(to.parent, from.key, copy)
                            : json_array_insert_new(to.parent, to.index, copy));
            break;
        }
    }
    if (!*slot || below(state, 4) == 0) {
        json_decref(*slot);
        *slot = json_deep_copy(root);
    }
}

static void change(json_t *root, uint64_t *state)
{
    place at = pick(root, state);
    size_t choice = at.value ? below(state, 12) : 0;
    if (choice < 2 && json_is_array(at.parent)) {
        json_t *added = at.value ? json_deep_copy(at.value) : new_value(root, NULL, state);
        (void)json_array_append_new(at.parent, added);
    } else if (choice < 2) {
        (void)json_object_set_new(at.parent, mutate_word(state), new_value(root, at.value, state));
    } else if (choice == 2) {
        (void)(at.key ? json_object_del(at.parent, at.key)
                      : json_array_remove(at.parent, at.index));
    } else if (choice < 5) {
        borrow(root, state);
    } else {
        json_t *value = new_value(root, at.value, state);
        (void)(at.key ? json_object_set_new(at.parent, at.key, value)
                      : json_array_set_new(at.parent, at.index, value));
    }
}

size_t mutate_json(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    uint64_t state = seed;
    json_t *root = NULL;
    if (below(&state, 12) == 0 || ak_json_parse(data, size, NULL, 1, &root, NULL) != ANEKIT_OK)
        return LLVMFuzzerMutate(data, size, capacity);
    change(root, &state);
    size_t length = json_dumpb(root, NULL, 0, JSON_COMPACT);
    if (length > 0 && length <= capacity)
        size = json_dumpb(root, (char *)data, capacity, JSON_COMPACT);
    json_decref(root);
    return size;
}
