/* Up to 19 digits are scaled in a wider type. Where that is too near the midpoint of two floats to
 * be sure of, the C library decides. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/codec/decimal.h"
#include "api/codec/decimal_powers.h"
#include "engine/base/sizes.h"

enum {
    SAFE_DIGITS = 19, /* always fit in 64 bits */
    HUGE_EXPONENT = 1000000000,
};

/* digits * 10^exponent. */
typedef struct {
    uint64_t digits;
    int64_t exponent;
    bool negative;
    bool inexact; /* digits other than zero were dropped */
} Decimal;

static inline bool is_digit(char c)
{
    return (unsigned char)(c - '0') < 10;
}

static inline uint64_t join_digits(uint64_t digits)
{
    const uint64_t pairs = (digits * 10 + (digits >> 8)) & UINT64_C(0x00FF00FF00FF00FF);
    const uint64_t fours = (pairs * 100 + (pairs >> 16)) & UINT64_C(0x0000FFFF0000FFFF);
    return (fours * 10000 + (fours >> 32)) & UINT32_MAX;
}

/* Appends a run of digits to *value, which may wrap. It takes eight at a time, so that the run's
 * length costs few branches. */
static inline const char *take_digits(const char *at, const char *end, uint64_t *value)
{
    static const uint64_t scales[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000};
    while (end - at >= 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word ^= EIGHT_ZEROS;
        const uint64_t others =
            ((word + UINT64_C(0x7676767676767676)) | word) & UINT64_C(0x8080808080808080);
        if (others) {
            const int count = __builtin_ctzll(others) / 8;
            *value = *value * scales[count] + join_digits(word << 8 << (56 - 8 * count));
            return at + count;
        }
        *value = *value * 100000000 + join_digits(word);
        at += 8;
    }
    for (; is_digit(*at); at++)
        *value = *value * 10 + (uint64_t)(*at - '0');
    return at;
}

/* Reads a long run of digits and a point again, keeping as many digits as fit. */
static void retake_digits(const char *at, const char *end, Decimal *number)
{
    number->digits = 0;
    bool full = false;
    for (; at < end; at++) {
        if (*at == '.')
            continue;
        uint64_t longer = 0;
        full = full || __builtin_mul_overflow(number->digits, 10, &longer) ||
               __builtin_add_overflow(longer, *at - '0', &longer);
        if (full) {
            number->exponent++;
            number->inexact |= *at != '0';
        } else {
            number->digits = longer;
        }
    }
}

static const char *take_exponent(const char *at, Decimal *number)
{
    const bool negative = *at == '-';
    at += negative || *at == '+';
    if (!is_digit(*at))
        return NULL;
    int64_t exponent = 0;
    for (; is_digit(*at); at++)
        exponent = exponent < HUGE_EXPONENT ? exponent * 10 + (*at - '0') : exponent;
    number->exponent += negative ? -exponent : exponent;
    return at;
}

__attribute__((always_inline)) static inline const char *scan(const char *text, const char *end,
                                                              Decimal *number)
{
    *number = (Decimal){.negative = *text == '-'};
    const char *first = text + number->negative;
    if (!is_digit(*first))
        return NULL;
    const char *at = first + 1;
    number->digits = (uint64_t)(*first - '0');
    if (is_digit(*at)) {
        if (*first == '0')
            return NULL;
        at = take_digits(at, end, &number->digits);
    }
    ptrdiff_t count = at - first;
    if (*at == '.') {
        const char *fraction = at + 1;
        at = take_digits(fraction, end, &number->digits);
        if (at == fraction)
            return NULL;
        number->exponent = fraction - at;
        count += at - fraction;
    }
    if (count > SAFE_DIGITS) {
        const char *significant = first;
        while (significant < at && (*significant == '0' || *significant == '.'))
            significant++;
        if (at - significant > SAFE_DIGITS)
            retake_digits(significant, at, number);
    }
    return (*at | ' ') == 'e' ? take_exponent(at + 1, number) : at;
}

static const char *read_non_finite(const char *text, const char *end, double *out)
{
    static const struct {
        const char *name;
        double value;
    } spellings[] = {{"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};
    const bool quoted = *text == '"';
    text += quoted;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const ptrdiff_t size = (ptrdiff_t)strlen(spellings[i].name);
        if (end - text < size + quoted || memcmp(text, spellings[i].name, (size_t)size) != 0)
            continue;
        *out = spellings[i].value;
        return quoted && text[size] != '"' ? NULL : text + size + quoted;
    }
    return NULL;
}

static const double signs[] = {1, -1};

const char *decimal_read_float(const char *text, const char *end, float *out)
{
    Decimal number;
    const char *after = scan(text, end, &number);
    if (!after) {
        double special = 0;
        after = read_non_finite(text, end, &special);
        *out = (float)special;
        return after;
    }
    if (llabs(number.exponent) <= FLOAT_POWER_REACH) {
        const double value = signs[number.negative] * (double)number.digits *
                             powers_for_floats[FLOAT_POWER_REACH + number.exponent];
        *out = (float)(value * (1 - 0x1p-50));
        if (*out == (float)(value * (1 + 0x1p-50)))
            return isinf(*out) ? NULL : after;
    }
    *out = strtof(text, NULL);
    return isinf(*out) ? NULL : after;
}

const char *decimal_read_double(const char *text, const char *end, double *out)
{
    Decimal number;
    const char *after = scan(text, end, &number);
    if (!after)
        return read_non_finite(text, end, out);
    if (llabs(number.exponent) <= DOUBLE_POWER_REACH && !number.inexact) {
        const long double value =
            (long double)number.digits * powers_for_doubles[DOUBLE_POWER_REACH + number.exponent];
        const double low = (double)(value * (1 - 0x1p-62L));
        *out = signs[number.negative] * low;
        if (low == (double)(value * (1 + 0x1p-62L)))
            return isinf(low) ? NULL : after;
    }
    *out = strtod(text, NULL);
    return isinf(*out) ? NULL : after;
}

const char *decimal_read_integer(const char *text, const char *end, bool *negative,
                                 uint64_t *magnitude)
{
    Decimal number;
    const char *after = scan(text, end, &number);
    if (!after || number.inexact)
        return NULL;
    for (; number.exponent < 0 && number.digits > 0; number.exponent++) {
        if (number.digits % 10 != 0)
            return NULL;
        number.digits /= 10;
    }
    for (; number.exponent > 0 && number.digits > 0; number.exponent--) {
        if (__builtin_mul_overflow(number.digits, 10, &number.digits))
            return NULL;
    }
    *negative = number.negative;
    *magnitude = number.digits;
    return after;
}
