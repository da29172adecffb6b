#include "llm/tokenizer/bpe.h"

#include "llm/tokenizer/unicode.h"

#include <stdlib.h>

#define NONE UINT32_MAX

enum {
    SEAM_BITS = 20,
    CACHE_WORDS = 1 << 15,
    WORDS_BEFORE_CACHING = 1024, /* a prompt is done sooner than the cache is cleared */
    CACHED_BYTES = 30,
    CACHED_IDS = 8,
};

struct ak_merge_slot {
    int32_t left, right;
    uint32_t rank; /* NONE in a free slot */
};

struct ak_symbol {
    int32_t id;
    uint32_t rank; /* of merging it with the next one */
    uint32_t previous, next;
};

struct ak_cached_word {
    uint8_t length, count;
    char text[CACHED_BYTES];
    int32_t ids[CACHED_IDS];
};

static size_t hash_pair(uint32_t left, uint32_t right, unsigned shift)
{
    return (size_t)((((uint64_t)left << 32 | right) * 0x9e3779b97f4a7c15U) >> shift);
}

static struct ak_merge_slot *find_slot(const ak_bpe *bpe, int32_t left, int32_t right)
{
    size_t mask = (size_t)(UINT64_MAX >> bpe->slot_shift);
    for (size_t i = hash_pair((uint32_t)left, (uint32_t)right, bpe->slot_shift);; i++) {
        struct ak_merge_slot *slot = &bpe->slots[i & mask];
        if (slot->rank == NONE || (slot->left == left && slot->right == right))
            return slot;
    }
}

int32_t ak_bpe_find(const ak_bpe *bpe, const char *text, size_t length)
{
    const ak_token *token = ak_map_get(&bpe->vocabulary, text, length);
    return token ? token->id : -1;
}

int ak_bpe_fallback_byte(const char *text, size_t length)
{
    if (length != 6 || memcmp(text, "<0x", 3) != 0 || text[5] != '>' ||
        strspn(text + 3, "0123456789abcdefABCDEF") != 2)
        return -1;
    return (int)strtol(text + 3, NULL, 16);
}

bool ak_bpe_prepare(ak_bpe *bpe, ak_token *const *tokens, ak_arena *arena)
{
    size_t slot_count = 2;
    for (bpe->slot_shift = 63; slot_count < 2 * bpe->merge_count; bpe->slot_shift--)
        slot_count *= 2;
    bpe->slots = AK_NEW(arena, struct ak_merge_slot, slot_count);
    bpe->seams = AK_NEW(arena, uint64_t, (1 << SEAM_BITS) / 64);
    if (!bpe->slots || !bpe->seams)
        return false;
    memset(bpe->slots, 0xFF, slot_count * sizeof *bpe->slots);
    for (uint32_t rank = 0; rank < bpe->merge_count; rank++) {
        ak_merge merge = bpe->merges[rank];
        *find_slot(bpe, merge.left, merge.right) =
            (struct ak_merge_slot){merge.left, merge.right, rank};
        const ak_token *left = tokens[merge.left], *right = tokens[merge.right];
        size_t last = left->length ? ak_utf8_start(left->text, left->length - 1) : 0;
        size_t bit =
            hash_pair(ak_utf8_at(left->text, last), ak_utf8_at(right->text, 0), 64 - SEAM_BITS);
        bpe->seams[bit / 64] |= (uint64_t)1 << bit % 64;
    }
    ak_text name = {0};
    for (uint32_t code = 0; code < AK_BPE_DIRECT_CODES; code++) {
        ak_text_clear(&name);
        ak_utf8_append(&name, code);
        bpe->code_ids[code] = ak_bpe_find(bpe, name.data, name.length);
    }
    bpe->always_falls_back = true;
    for (unsigned byte = 0; byte < 256; byte++) {
        ak_text_clear(&name);
        ak_text_printf(&name, "<0x%02X>", byte);
        bpe->byte_ids[byte] =
            bpe->has_byte_fallback ? ak_bpe_find(bpe, name.data, name.length) : -1;
        bpe->always_falls_back &= bpe->byte_ids[byte] >= 0;
    }
    bool failed = name.failed;
    ak_text_free(&name);
    return !failed;
}

static int32_t character_id(const ak_bpe *bpe, const char *text, size_t length, uint32_t code)
{
    return code < AK_BPE_DIRECT_CODES ? bpe->code_ids[code] : ak_bpe_find(bpe, text, length);
}

/* The symbols that merging starts from. As in the library, an unknown token is written only when
 * a known character follows, so fallback bytes overtake it. */
static uint32_t spell(const ak_bpe *bpe, const char *text, size_t length, struct ak_symbol *symbols)
{
    uint32_t count = 0;
    bool owes_unknown = false;
    for (size_t at = 0; at < length;) {
        size_t start = at;
        uint32_t code = ak_utf8_next(text, &at);
        int32_t id = character_id(bpe, text + start, at - start, code);
        size_t known = start;
        while (id < 0 && known < at && bpe->byte_ids[(unsigned char)text[known]] >= 0)
            known++;
        if (known == at) {
            for (; start < at; start++)
                symbols[count++].id = bpe->byte_ids[(unsigned char)text[start]];
            continue;
        }
        if (owes_unknown && (id >= 0 || !bpe->fuses_unknown))
            symbols[count++].id = bpe->unknown_id;
        owes_unknown = id < 0 && bpe->unknown_id >= 0;
        if (id >= 0)
            symbols[count++].id = id;
    }
    if (owes_unknown)
        symbols[count++].id = bpe->unknown_id;
    return count;
}

static void heap_push(uint64_t *heap, size_t *count, uint64_t key)
{
    size_t at = (*count)++;
    for (; at > 0 && heap[(at - 1) / 4] > key; at = (at - 1) / 4)
        heap[at] = heap[(at - 1) / 4];
    heap[at] = key;
}

static uint64_t heap_pop(uint64_t *heap, size_t *count)
{
    uint64_t top = heap[0], key = heap[--*count];
    size_t at = 0;
    for (size_t child = 1; child < *count; child = 4 * at + 1) {
        size_t least = child;
        for (size_t i = child + 1; i < AK_MIN(child + 4, *count); i++)
            least = heap[i] < heap[least] ? i : least;
        if (heap[least] >= key)
            break;
        heap[at] = heap[least];
        at = least;
    }
    heap[at] = key;
    return top;
}

static void offer(const ak_bpe *bpe, ak_bpe_scratch *scratch, size_t *waiting, uint32_t at)
{
    struct ak_symbol *symbol = &scratch->symbols[at];
    symbol->rank = symbol->next == NONE
                       ? NONE
                       : find_slot(bpe, symbol->id, scratch->symbols[symbol->next].id)->rank;
    if (symbol->rank != NONE)
        heap_push(scratch->heap, waiting, (uint64_t)symbol->rank << 32 | at);
}

/* The lowest rank goes first, and of equal ranks the leftmost. Each merge takes one entry from
 * the heap and adds two at most, so it never holds twice as many as there were symbols. */
static void merge_symbols(const ak_bpe *bpe, ak_bpe_scratch *scratch, uint32_t count)
{
    struct ak_symbol *symbols = scratch->symbols;
    size_t waiting = 0;
    for (uint32_t i = 0; i < count; i++) {
        symbols[i].previous = i > 0 ? i - 1 : NONE;
        symbols[i].next = i + 1 < count ? i + 1 : NONE;
        offer(bpe, scratch, &waiting, i);
    }
    while (waiting > 0) {
        uint64_t key = heap_pop(scratch->heap, &waiting);
        uint32_t at = (uint32_t)key;
        struct ak_symbol *left = &symbols[at];
        if (left->rank != key >> 32)
            continue;
        left->id = bpe->merges[left->rank].result;
        symbols[left->next].rank = NONE;
        left->next = symbols[left->next].next;
        if (left->next != NONE)
            symbols[left->next].previous = at;
        offer(bpe, scratch, &waiting, at);
        if (left->previous != NONE)
            offer(bpe, scratch, &waiting, left->previous);
    }
}

static bool reserve(ak_bpe_scratch *scratch, size_t length)
{
    if (length <= scratch->capacity)
        return true;
    size_t capacity = AK_MAX(length, 2 * scratch->capacity);
    free(scratch->symbols);
    free(scratch->heap);
    scratch->symbols = length < NONE ? malloc(capacity * sizeof *scratch->symbols) : NULL;
    scratch->heap = scratch->symbols ? malloc(2 * capacity * sizeof *scratch->heap) : NULL;
    scratch->capacity = scratch->heap ? capacity : 0;
    return scratch->heap != NULL;
}

static struct ak_cached_word *cache_entry(ak_bpe_scratch *scratch, const char *text, size_t length)
{
    if (++scratch->word_count == WORDS_BEFORE_CACHING)
        scratch->cache = calloc(CACHE_WORDS, sizeof *scratch->cache); /* we can do without it */
    if (!scratch->cache || length > CACHED_BYTES)
        return NULL;
    return &scratch->cache[ak_hash_bytes(text, length) % CACHE_WORDS];
}

static void encode_part(const ak_bpe *bpe, const char *text, size_t length, ak_bpe_scratch *scratch,
                        ak_text *ids)
{
    struct ak_cached_word *word = cache_entry(scratch, text, length);
    if (word && word->length == length && memcmp(word->text, text, length) == 0) {
        ak_text_append(ids, word->ids, word->count * sizeof *word->ids);
        return;
    }
    if (!reserve(scratch, length)) {
        ids->failed = true;
        return;
    }
    uint32_t count = spell(bpe, text, length, scratch->symbols);
    merge_symbols(bpe, scratch, count);
    size_t before = ids->length;
    for (uint32_t at = 0; at < count; at = scratch->symbols[at].next)
        ak_text_append(ids, &scratch->symbols[at].id, sizeof(int32_t));
    size_t size_bytes = ids->length - before;
    if (word && size_bytes > 0 && size_bytes <= sizeof word->ids) {
        word->length = (uint8_t)length;
        word->count = (uint8_t)(size_bytes / sizeof *word->ids);
        memcpy(word->text, text, length);
        memcpy(word->ids, ids->data + before, size_bytes);
    }
}

size_t ak_bpe_encode(const ak_bpe *bpe, const char *text, size_t length, bool starts, bool ends,
                     ak_bpe_scratch *scratch, ak_text *ids)
{
    if (bpe->ignores_merges && starts && length <= bpe->longest_token) {
        int32_t id = ak_bpe_find(bpe, text, length);
        if (!ends)
            return 0;
        if (id >= 0 && length > 0) {
            ak_text_append(ids, &id, sizeof id);
            return length;
        }
    }
    /* SentencePiece's "word" is a whole document. It falls apart between any two symbols that no
     * merge joins, which keeps the parts small and lets the cache serve them. Fallback bytes are
     * spelled like "<0x0A>", and an unknown character may fuse with the next. */
    size_t taken = 0;
    uint32_t previous = NONE;
    for (size_t at = 0; at < length && (length > CACHED_BYTES || !ends);) {
        size_t start = at;
        uint32_t first = ak_utf8_next(text, &at), last = first;
        if (character_id(bpe, text + start, at - start, first) < 0) {
            first = bpe->always_falls_back ? '<' : NONE;
            last = bpe->always_falls_back ? '>' : NONE;
        }
        size_t bit = hash_pair(previous, first, 64 - SEAM_BITS);
        if (previous != NONE && first != NONE && !(bpe->seams[bit / 64] >> bit % 64 & 1)) {
            encode_part(bpe, text + taken, start - taken, scratch, ids);
            taken = start;
        }
        previous = last;
    }
    if (ends && taken < length)
        encode_part(bpe, text + taken, length - taken, scratch, ids);
    return ends ? length : taken;
}

void ak_bpe_scratch_free(ak_bpe_scratch *scratch)
{
    free(scratch->symbols);
    free(scratch->heap);
    free(scratch->cache);
    *scratch = (ak_bpe_scratch){0};
}
