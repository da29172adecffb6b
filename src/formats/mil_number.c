#include "formats/mil_number.h"

#include <fenv.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A tie between two doubles has at most 768 decimal digits, so later ones only break ties. */
#define KEPT_DIGITS 780
#define EXPONENT_LIMIT ((int64_t)1 << 40)

int ak_hex_digit(int c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

typedef struct cursor {
    const char *at, *end;
} cursor;

static bool take(cursor *text, char lower_case)
{
    if (text->at == text->end)
        return false;
    bool is_letter = lower_case >= 'a';
    bool found = (is_letter ? *text->at | 0x20 : *text->at) == lower_case;
    text->at += found;
    return found;
}

static bool take_minus(cursor *text)
{
    return !take(text, '+') && take(text, '-');
}

/* -1 where no digit is next. */
static int take_digit(cursor *text, int base)
{
    int digit = text->at < text->end ? ak_hex_digit(*text->at) : -1;
    if (digit < 0 || digit >= base)
        return -1;
    text->at++;
    return digit;
}

static int take_base(cursor *text)
{
    cursor after = *text;
    if (!take(&after, '0') || !take(&after, 'x'))
        return 10;
    *text = after;
    return 16;
}

static bool is_word(cursor text, const char *word)
{
    while (*word && take(&text, *word))
        word++;
    return !*word && text.at == text.end;
}

/* A number respelled as an integer and an exponent. Only the point depends on the locale. */
typedef struct spelling {
    char text[KEPT_DIGITS + 32];
    size_t length;
    int64_t places; /* by which the integer is shifted */
} spelling;

static bool take_digits(cursor *text, int base, spelling *out)
{
    size_t start = out->length;
    bool any = false;
    bool dropped = false;
    for (bool in_fraction = false;;) {
        int digit = take_digit(text, base);
        if (digit < 0) {
            if (in_fraction || !take(text, '.'))
                break;
            in_fraction = true;
            continue;
        }
        any = true;
        out->places -= in_fraction;
        if (out->length - start == KEPT_DIGITS) {
            dropped |= digit != 0;
            out->places++;
        } else if (digit != 0 || out->length > start) {
            out->text[out->length++] = text->at[-1];
        }
    }
    out->text[out->length++] = dropped ? '1' : '0';
    out->places--;
    return any;
}

static bool take_exponent(cursor *text, int64_t *out)
{
    bool negative = take_minus(text);
    const char *start = text->at;
    for (int digit = take_digit(text, 10); digit >= 0; digit = take_digit(text, 10))
        *out = AK_MIN(*out * 10 + digit, EXPONENT_LIMIT);
    *out = negative ? -*out : *out;
    return text->at > start;
}

static double read_rounded(const char *text, int mode)
{
    int before = fegetround();
    (void)fesetround(mode);
    double value = strtod(text, NULL);
    (void)fesetround(before);
    return value;
}

/* The nearest double may lie exactly on a tie of a narrower type when the text does not. The
 * neighbour on the text's side then rounds the right way. */
static double leave_false_tie(const char *text, double nearest)
{
    uint64_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    if (bits << 36 != 0)
        return nearest;
    double below = read_rounded(text, FE_DOWNWARD);
    return below != nearest ? below : read_rounded(text, FE_UPWARD);
}

static bool parse_magnitude(cursor text, bool will_narrow, double *out)
{
    if (is_word(text, "inf") || is_word(text, "infinity") || is_word(text, "nan")) {
        *out = is_word(text, "nan") ? NAN : INFINITY;
        return true;
    }
    int base = take_base(&text);
    spelling number;
    memcpy(number.text, "0x", 2);
    number.length = base == 16 ? 2 : 0;
    number.places = 0;
    char marker = base == 16 ? 'p' : 'e';
    int64_t exponent = 0;
    if (!take_digits(&text, base, &number) ||
        (take(&text, marker) && !take_exponent(&text, &exponent)) || text.at != text.end)
        return false;
    exponent += number.places * (base == 16 ? 4 : 1);
    (void)snprintf(number.text + number.length, sizeof number.text - number.length, "%c%" PRId64,
                   marker, exponent);
    *out = strtod(number.text, NULL);
    bool is_exact = base == 16 && number.length <= 2 + 13;
    if (will_narrow && !is_exact)
        *out = leave_false_tie(number.text, *out);
    return true;
}

static bool parse_integer(cursor text, bool negative, anekit_dtype dtype, int64_t *out)
{
    int base = take_base(&text);
    const char *start = text.at;
    uint64_t magnitude = 0;
    for (int digit = take_digit(&text, base); digit >= 0; digit = take_digit(&text, base)) {
        if (__builtin_mul_overflow(magnitude, (uint64_t)base, &magnitude) ||
            __builtin_add_overflow(magnitude, (uint64_t)digit, &magnitude))
            return false;
    }
    uint64_t greatest = UINT64_MAX >> (64 - anekit_dtype_bits(dtype));
    if (ak_dtype_is_signed(dtype))
        greatest = greatest / 2 + negative;
    else if (negative)
        greatest = 0;
    *out = (int64_t)(negative ? 0 - magnitude : magnitude);
    return text.at > start && text.at == text.end && magnitude <= greatest;
}

bool ak_mil_number_parse(const char *text, size_t length, anekit_dtype dtype, void *data,
                         size_t index)
{
    cursor rest = {text, text + length};
    if (dtype == ANEKIT_BOOL) {
        ak_store_int(dtype, data, index, is_word(rest, "true"));
        return is_word(rest, "true") || is_word(rest, "false");
    }
    bool negative = take_minus(&rest);
    if (anekit_dtype_is_float(dtype)) {
        double magnitude = 0;
        if (!parse_magnitude(rest, dtype != ANEKIT_FP64, &magnitude))
            return false;
        ak_store(dtype, data, index, negative ? -magnitude : magnitude);
        return true;
    }
    int64_t value = 0;
    if (!parse_integer(rest, negative, dtype, &value))
        return false;
    ak_store_int(dtype, data, index, value);
    return true;
}

static void print_float(ak_text *text, double value)
{
    if (signbit(value))
        ak_text_puts(text, "-");
    if (!isfinite(value) || value == 0) {
        const char *word = isnan(value) ? "nan" : "inf";
        ak_text_puts(text, value == 0 ? "0x0p+0" : word);
        return;
    }
    int exponent = 0;
    uint64_t fraction = (uint64_t)ldexp(frexp(fabs(value), &exponent), 53) - ((uint64_t)1 << 52);
    int digits = 13;
    for (; digits > 0 && (fraction & 15) == 0; digits--)
        fraction >>= 4;
    ak_text_printf(text, "0x1%s%.*" PRIx64 "p%+d", digits ? "." : "", digits, fraction,
                   exponent - 1);
}

void ak_mil_number_print(ak_text *text, anekit_dtype dtype, const void *data, size_t index)
{
    if (anekit_dtype_is_float(dtype))
        print_float(text, ak_load(dtype, data, index));
    else if (dtype == ANEKIT_BOOL)
        ak_text_puts(text, ak_load_int(dtype, data, index) ? "true" : "false");
    else if (dtype == ANEKIT_UINT64)
        ak_text_printf(text, "%" PRIu64, (uint64_t)ak_load_int(dtype, data, index));
    else
        ak_text_printf(text, "%" PRId64, ak_load_int(dtype, data, index));
}
