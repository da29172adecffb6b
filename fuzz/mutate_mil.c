/* Mutations that keep MIL text well-formed, so that they reach inference and the kernels. */
#include "mutate.h"

#include "base/random.h"
#include "base/text.h"
#include "ops/registry.h"

#include <ctype.h>
#include <stdio.h>

static const char *const edge_numbers[] = {
    "0",   "0",     "-1",         "-2",          "?",          "17",         "64",
    "257", "65536", "2147483647", "-2147483648", "1073741824", "4294967296", "1e30",
    "nan", "inf",   "-inf",       "0.5",         "1, 1",       "1, 0",       "-2147483647"};
static const char *const small_numbers[] = {"0", "1", "1", "2", "3", "4", "5", "8", "-1"};
static const char *const dtypes[] = {"fp16",  "fp32",   "int32", "bool", "int8",  "uint8", "int16",
                                     "uint4", "string", "bf16",  "fp64", "int64", "uint16"};
static const char *const literals[] = {"int32(0)",
                                       "int32(-1)",
                                       "int32(2)",
                                       "int32(2147483647)",
                                       "bool(true)",
                                       "bool(false)",
                                       "fp16(0.0)",
                                       "fp32(nan)",
                                       "tensor<int32, [0]>([])",
                                       "tensor<int32, [1]>([-1])",
                                       "tensor<int32, [2]>([0, 3])",
                                       "string(\"same\")"};

typedef struct editor {
    char *text;
    size_t size, capacity;
    uint64_t state;
} editor;

typedef struct span {
    size_t start, length;
} span;

static size_t below(editor *e, size_t bound)
{
    return ak_random_next(&e->state) % bound;
}
#define PICK(e, list) ((list)[below((e), AK_COUNT(list))])

static bool is_word_char(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.' || c == '+' || c == '?';
}

/* The word at or after `from`; empty at the end. */
static span next_word(const editor *e, size_t from)
{
    while (from < e->size && !is_word_char(e->text[from]))
        from++;
    size_t end = from;
    while (end < e->size && is_word_char(e->text[end]))
        end++;
    return (span){from, end - from};
}

typedef enum word_kind {
    NUMBER,
    DTYPE,
    OP,
    TRUTH,
    OPERAND,
    OTHER
} word_kind;

static void copy_word(const editor *e, span word, char out[64])
{
    size_t length = AK_MIN(word.length, 63);
    memcpy(out, e->text + word.start, length);
    out[length] = '\0';
}

static word_kind kind_of(const editor *e, span word)
{
    char text[64];
    copy_word(e, word, text);
    size_t end = word.start + word.length;
    bool is_called = end < e->size && e->text[end] == '(';
    bool is_assigned = word.start > 2 && e->text[word.start - 2] == '=';
    if (!isalpha((unsigned char)text[0]))
        return NUMBER;
    if (anekit_dtype_from_name(text) != ANEKIT_DTYPE_INVALID)
        return DTYPE;
    if (ak_streq(text, "true") || ak_streq(text, "false"))
        return TRUTH;
    if (!is_assigned || ak_streq(text, "const") || ak_streq(text, "tensor"))
        return OTHER;
    return is_called ? OP : OPERAND;
}

static span pick_word(editor *e, word_kind kind)
{
    span chosen = {0};
    size_t seen = 0;
    for (span w = next_word(e, 0); w.length; w = next_word(e, w.start + w.length)) {
        /* Long float literals would otherwise take most of the changes. */
        bool is_rare = kind == NUMBER && w.length > 4 && below(e, 16) > 0;
        if (!is_rare && kind_of(e, w) == kind && below(e, ++seen) == 0)
            chosen = w;
    }
    return chosen;
}

static size_t replace(editor *e, span old, const char *text)
{
    size_t length = strlen(text);
    size_t end = old.start + old.length;
    if (e->size - old.length + length > e->capacity)
        return end;
    memmove(e->text + old.start + length, e->text + end, e->size - end);
    /* NOLINTNEXTLINE(bugprone-not-null-terminated-result): the text has a size instead */
    memcpy(e->text + old.start, text, length);
    e->size = e->size - old.length + length;
    return old.start + length;
}

/* Changing every use of a size or a type keeps the arguments of an op in agreement. */
static void replace_one_or_all(editor *e, span word, const char *text)
{
    char old[64];
    copy_word(e, word, old);
    if (below(e, 3) > 0) {
        replace(e, word, text);
        return;
    }
    for (span w = next_word(e, 0); w.length;) {
        bool is_same = w.length == strlen(old) && memcmp(e->text + w.start, old, w.length) == 0;
        w = next_word(e, is_same ? replace(e, w, text) : w.start + w.length);
    }
}

/* Gives the op one more argument, or makes it another op with the same first parameter. */
static void change_op(editor *e, span word)
{
    char text[128];
    copy_word(e, word, text);
    const ak_op_def *def = ak_op_find(text, AK_OPSET_LAST);
    size_t count = def ? ak_param_count(def) : 0;
    if (count > 0 && below(e, 2) == 0) {
        (void)snprintf(text, sizeof text, "%s = %s, ", def->params[below(e, count)].name,
                       PICK(e, literals));
        replace(e, (span){word.start + word.length + 1, 0}, text);
        return;
    }
    for (int tries = 0; count > 0 && tries < 100; tries++) {
        const ak_op_def *other = ak_op_at(below(e, 512));
        if (other && ak_param_index(other, def->params[count - 1].name) >= 0) {
            replace(e, word, other->name);
            return;
        }
    }
}

static void change_word(editor *e)
{
    static const word_kind odds[] = {NUMBER, NUMBER, NUMBER, NUMBER, NUMBER,
                                     DTYPE,  OP,     TRUTH,  OPERAND};
    word_kind kind = PICK(e, odds);
    span word = pick_word(e, kind);
    char other[64];
    if (word.length == 0)
        return;
    if (kind == NUMBER) {
        replace_one_or_all(e, word, below(e, 2) ? PICK(e, small_numbers) : PICK(e, edge_numbers));
    } else if (kind == DTYPE) {
        replace_one_or_all(e, word, PICK(e, dtypes));
    } else if (kind == TRUTH) {
        replace(e, word, e->text[word.start] == 't' ? "false" : "true");
    } else if (kind == OP) {
        change_op(e, word);
    } else {
        copy_word(e, pick_word(e, OPERAND), other);
        replace(e, word, below(e, 2) ? other : PICK(e, literals));
    }
}

/* `$` stands for the program's last output, `@` for any value, and `#` for a small number. */
static const char *const grafts[] = {
    "add(x = $, y = @)",
    "mul(x = @, y = $)",
    "sub(x = $, y = $)",
    "maximum(x = $, y = @)",
    "tanh(x = $)",
    "relu(x = @)",
    "identity(x = $)",
    "cast(x = $, dtype = string(\"fp16\"))",
    "cast(x = $, dtype = string(\"fp32\"))",
    "softmax(x = $, axis = int32(#))",
    "concat(values = ($, @), axis = int32(#))",
    "stack(values = ($, @), axis = int32(#))",
    "concat(values = ($, $), axis = int32(#), interleave = bool(true))",
    "matmul(x = $, y = @)",
    "matmul(x = $, y = @, transpose_y = bool(true))",
    "matmul(x = @, y = $, transpose_x = bool(true))",
    "transpose(x = $, perm = tensor<int32, [2]>([1, 0]))",
    "transpose(x = $, perm = tensor<int32, [3]>([2, 0, 1]))",
    "transpose(x = $, perm = tensor<int32, [4]>([0, 2, 3, 1]))",
    "transpose(x = $, perm = tensor<int32, [4]>([0, 1, 3, 2]))",
    "reshape(x = $, shape = tensor<int32, [2]>([#, -1]))",
    "reshape(x = $, shape = tensor<int32, [4]>([1, #, -1, #]))",
    "expand_dims(x = $, axes = tensor<int32, [1]>([#]))",
    "squeeze(x = $)",
    "reverse(x = $, axes = tensor<int32, [1]>([#]))",
    "tile(x = $, reps = tensor<int32, [2]>([#, #]))",
    "slice_by_size(x = $, begin = tensor<int32, [2]>([#, #]), size = tensor<int32, [2]>([#, -1]))",
    ("slice_by_index(x = $, begin = tensor<int32, [4]>([0, 0, #, #]), "
     "end = tensor<int32, [4]>([9, 9, 9, -1]), stride = tensor<int32, [4]>([1, #, 1, #]))"),
    "gather(x = $, indices = tensor<int32, [2]>([#, 0]), axis = int32(#))",
    "pad(x = $, pad = tensor<int32, [4]>([#, 0, 1, #]), mode = string(\"reflect\"))",
    "reduce_sum(x = $, axes = tensor<int32, [1]>([#]), keep_dims = bool(true))",
    "reduce_max(x = $, axes = tensor<int32, [2]>([#, #]))",
    "layer_norm(x = $, axes = tensor<int32, [1]>([#]))",
    "argsort(x = $, axis = int32(#))",
    "gelu(x = $)",
    "linear(x = $, weight = @)",
    "reduce_mean(x = $, axes = tensor<int32, [1]>([#]), keep_dims = bool(true))",
    "cumsum(x = $, axis = int32(#))",
    "conv(x = $, weight = @, pad_type = string(\"same\"))",
    ("max_pool(x = $, kernel_sizes = tensor<int32, [2]>([#, #]), "
     "strides = tensor<int32, [2]>([1, #]), pad_type = string(\"same\"))"),
    "scaled_dot_product_attention(query = $, key = @, value = @)"};

static void append_graft(editor *e, ak_text *out, const char *last)
{
    static const char *const numbers[] = {"-1", "0", "1", "1", "2", "2", "3"};
    char any[64];
    for (const char *c = PICK(e, grafts); *c; c++) {
        if (*c == '@') {
            copy_word(e, pick_word(e, OPERAND), any);
            ak_text_puts(out, below(e, 3) ? any : last);
        } else if (*c == '$' || *c == '#') {
            ak_text_puts(out, *c == '$' ? last : PICK(e, numbers));
        } else {
            ak_text_append(out, c, 1);
        }
    }
}

/* Appends an op, so that views, fusion and the memory planner meet many combinations. */
static void graft(editor *e)
{
    static const char ending[] = "} -> (";
    size_t length = sizeof ending - 1;
    size_t at = e->size;
    while (at >= length && memcmp(e->text + at - length, ending, length) != 0)
        at--;
    if (at < length)
        return;
    span output = next_word(e, at);
    char last[64];
    copy_word(e, output, last);
    size_t number = below(e, 10000);
    ak_text text = {0};
    ak_text_printf(&text, "fp32 g%zu = ", number);
    append_graft(e, &text, last);
    ak_text_printf(&text, ";\n%sg%zu", ending, number);
    if (below(e, 4) == 0)
        ak_text_printf(&text, ", %s", last);
    replace(e, (span){at - length, output.start + output.length - at + length},
            ak_text_string(&text));
    ak_text_free(&text);
}

size_t mutate_mil(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    editor e = {(char *)data, size, capacity, seed};
    if (size == 0 || below(&e, 16) == 0)
        return LLVMFuzzerMutate(data, size, capacity);
    if (below(&e, 3) == 0)
        graft(&e);
    else
        change_word(&e);
    return e.size;
}
