/* A float is scaled, in a wider type, by the power of ten that leaves its neighbours 1 to 10 apart.
 * The nearest integer then reads back as that float, and so may one multiple of ten, which is
 * shorter. A margin covers the scaling's error, and readers that round twice. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/codec/decimal.h"
#include "api/codec/decimal_powers.h"
#include "engine/base/sizes.h"
#include "engine/tensor/half.h"

enum {
    GROUP = 100000000, /* eight digits */
    MOST_LEADING_ZEROS = 4,
    MOST_WHOLE_DIGITS = 16,
    CHUNK = 32,
};

/* The eight digits of a value below GROUP, one to a byte: it is halved three times in parallel. */
static inline uint64_t spread_digits(uint64_t value)
{
    const uint64_t fours = value / 10000 | value % 10000 << 32;
    const uint64_t hundreds = fours * 10486 >> 20 & UINT64_C(0x0000007F0000007F);
    const uint64_t pairs = hundreds | (fours - 100 * hundreds) << 16;
    const uint64_t tens = pairs * 103 >> 10 & UINT64_C(0x000F000F000F000F);
    return tens | (pairs - 10 * tens) << 8;
}

static inline char *put_digits(char *out, uint64_t digits, int count)
{
    digits |= EIGHT_ZEROS;
    memcpy(out, &digits, sizeof digits);
    return out + count;
}

static inline char *write_leading_group(char *out, uint64_t value)
{
    const uint64_t digits = spread_digits(value);
    const int zeros = __builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    return put_digits(out, digits >> 8 * zeros, 8 - zeros);
}

char *decimal_write_unsigned(char *out, uint64_t value)
{
    if (value < GROUP)
        return write_leading_group(out, value);
    out = decimal_write_unsigned(out, value / GROUP);
    return put_digits(out, spread_digits(value % GROUP), 8);
}

char *decimal_write_signed(char *out, int64_t value)
{
    *out = '-';
    return decimal_write_unsigned(out + (value < 0),
                                  value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/* The digits of a number, as a first one and up to sixteen more, with zeros after the last. */
typedef struct {
    uint64_t first; /* 0 when none were found */
    uint64_t rest[2];
    int whole; /* how many come before the point; negative for zeros after it */
    bool negative;
} Digits;

static inline int count_digits(const Digits *digits)
{
    const int in_second = digits->rest[1] != 0;
    const uint64_t last = in_second ? digits->rest[1] : digits->rest[0];
    return 1 + 8 * in_second + (70 - __builtin_clzll(last << 1 | 1)) / 8;
}

static inline void put_rest(char *out, const Digits *digits)
{
    put_digits(put_digits(out, digits->rest[0], 8), digits->rest[1], 8);
}

/* Always writes a point or an exponent, so that untyped readers see a float and keep -0.0. */
__attribute__((always_inline)) static inline char *lay_out(char *out, const Digits *digits)
{
    const int count = count_digits(digits);
    const int whole = digits->whole;
    *out = '-';
    out += digits->negative;
    if (whole <= 1 && whole >= -MOST_LEADING_ZEROS) {
        /* "0.00123" and "1.23" share a path, as real data would make a branch a coin toss. */
        put_digits(out, 0, 8);
        out[1] = '.';
        out[2 - whole - (whole == 1)] = (char)('0' + digits->first);
        put_rest(out + 3 - whole, digits);
        const int size = 2 - whole + count;
        return out + size + (size == 2);
    }
    out[0] = (char)('0' + digits->first);
    if (whole > 1 && whole <= MOST_WHOLE_DIGITS) {
        char rest[32] = "";
        put_rest(rest, digits);
        put_rest(out + 1, digits);
        out[whole] = '.';
        memcpy(out + whole + 1, rest + whole - 1, 16);
        return out + 1 + (count > whole ? count : whole + 1);
    }
    out[1] = '.';
    put_rest(out + 2, digits);
    out += count > 1 ? count + 1 : 1;
    *out = 'e';
    return decimal_write_signed(out + 1, whole - 1);
}

/* Those of integer * 10^power, for an integer of up to 9 digits. */
static inline Digits short_digits(uint64_t integer, int power, bool negative)
{
    int whole = power + 9;
    /* All but subnormals have seven digits or more: those steps are free of branches. */
    for (; integer < GROUP / 100 && integer > 0; whole--)
        integer *= 10;
    const int missing = (integer < GROUP) + (integer < GROUP / 10);
    static const uint64_t scales[] = {1, 10, 100};
    integer *= scales[missing];
    return (Digits){integer / GROUP, {spread_digits(integer % GROUP)}, whole - missing, negative};
}

/* The same, for up to 17 digits. */
static inline Digits long_digits(uint64_t integer, int power, bool negative)
{
    const uint64_t two_groups = (uint64_t)GROUP * GROUP;
    int whole = power + 17;
    for (; integer < two_groups / 10 && integer > 0; whole--)
        integer *= 10;
    const int missing = integer < two_groups;
    integer *= 1 + 9 * (uint64_t)missing;
    return (Digits){integer / two_groups,
                    {spread_digits(integer / GROUP % GROUP), spread_digits(integer % GROUP)},
                    whole - missing,
                    negative};
}

/* For a value whose digits were not found. */
static char *write_rare(char *out, double value)
{
    if (value == 0)
        return stpcpy(out, signbit(value) ? "-0.0" : "0.0");
    if (isfinite(value))
        return out + snprintf(out, DECIMAL_ROOM, "%.16e", value);
    return stpcpy(out, isnan(value) ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"");
}

/* floor(log10(2^exponent)), or that of three quarters of it: below a power of two, floats lie half
 * as far apart, so the span that reads back is that much narrower. */
static inline int span_power(int exponent, bool is_power_of_two)
{
    return (exponent * 315653 - (is_power_of_two ? 131008 : 0)) >> 20;
}

/* Picks among the integers that lie less than `below` under, or `above` over, whole + fraction.
 * Gives 0 when the margin leaves none. */
static inline uint64_t pick_shortest(uint64_t whole, double fraction, double below, double above)
{
    const uint64_t last = whole % 10;
    const double past_ten = (double)last + fraction;
    const bool up = (fraction > 0.5) | (fraction >= below);
    const uint64_t nearest = (whole + up) * (!up | (1 - fraction < above));
    const bool ten_above = 10 - past_ten < above;
    const uint64_t use_ten = -(uint64_t)((past_ten < below) | ten_above);
    return ((whole - last + 10 * ten_above) & use_ten) | (nearest & ~use_ten);
}

static inline Digits float_digits(float value)
{
    if (value == 0 || !isfinite(value))
        return (Digits){0};
    const uint32_t biased = float_bits(value) >> 23 & 0xFF;
    const uint32_t stored = float_bits(value) & 0x7FFFFF;
    const int exponent = (biased ? (int)biased : 1) - 150;
    const bool is_power_of_two = stored == 0 && biased > 1;
    const int power = span_power(exponent, is_power_of_two);
    const double scaled = fabs((double)value) * powers_for_floats[FLOAT_POWER_REACH - power];
    const double half_gap = scaled / (2.0 * (stored | (biased ? 0x800000 : 0)));
    const double margin = 1e-6;
    const int64_t whole = (int64_t)scaled;
    const uint64_t integer =
        pick_shortest((uint64_t)whole, scaled - (double)whole,
                      (is_power_of_two ? half_gap / 2 : half_gap) - margin, half_gap - margin);
    return short_digits(integer, power, float_bits(value) >> 31);
}

static inline Digits double_digits(double value)
{
    if (value == 0 || !isfinite(value))
        return (Digits){0};
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const int biased = (int)(bits >> 52 & 0x7FF);
    const int64_t stored = (int64_t)(bits & ((UINT64_C(1) << 52) - 1));
    const int exponent = (biased ? biased : 1) - 1075;
    const bool is_power_of_two = stored == 0 && biased > 1;
    const int power = span_power(exponent, is_power_of_two);
    const long double scaled = fabs(value) * powers_for_doubles[DOUBLE_POWER_REACH - power];
    const double half_gap = (double)scaled / (2.0 * (double)(stored | (int64_t)(biased > 0) << 52));
    const double margin = 0.02;
    /* Split through doubles, as converting a long double to an integer is slow. */
    const int64_t rough = (int64_t)(double)scaled - 16;
    const double rest = (double)(scaled - (long double)rough);
    const int64_t steps = (int64_t)rest;
    const uint64_t integer =
        pick_shortest((uint64_t)(rough + steps), rest - (double)steps,
                      (is_power_of_two ? half_gap / 2 : half_gap) - margin, half_gap - margin);
    return long_digits(integer, power, bits >> 63);
}

/* Digits are found for a chunk of values before any is written. Where the next text goes depends on
 * the last one's length, and would otherwise make each value wait for the one before. */
__attribute__((always_inline)) static inline char *write_list(char *out, const void *values,
                                                              bool are_doubles, size_t count)
{
    const float *floats = values;
    const double *doubles = values;
    for (size_t first = 0; first < count; first += CHUNK) {
        const size_t size = size_min(CHUNK, count - first);
        Digits digits[CHUNK];
        for (size_t i = 0; i < size; i++)
            digits[i] =
                are_doubles ? double_digits(doubles[first + i]) : float_digits(floats[first + i]);
        for (size_t i = 0; i < size; i++) {
            out = digits[i].first
                      ? lay_out(out, &digits[i])
                      : write_rare(out, are_doubles ? doubles[first + i] : floats[first + i]);
            *out++ = ',';
        }
    }
    return out;
}

char *decimal_write_floats(char *out, const float *values, size_t count)
{
    return write_list(out, values, false, count);
}

char *decimal_write_doubles(char *out, const double *values, size_t count)
{
    return write_list(out, values, true, count);
}
