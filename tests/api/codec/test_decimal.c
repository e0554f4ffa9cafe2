/* The number reader and writer, against the C library's. */
#include <float.h>
#include <inttypes.h>
#include <stdio.h>

#include "api/codec/decimal.h"
#include "engine/base/random.h"
#include "engine/tensor/half.h"
#include "tests/support/testing.h"

enum {
    TRIALS = 100000
};

static uint64_t double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Spaces follow the number, so that the reader's eight-byte steps are used. */
static void assert_reads_as_libc(const char *number)
{
    char text[256];
    const char *end =
        text + snprintf(text, sizeof text, "%s,%*s", number, (int)strlen(number) % 9, "");
    const char *after = text + strlen(number);
    float narrow = 0;
    double wide = 0;
    if (isinf(strtof(text, NULL)))
        assert_null(decimal_read_float(text, end, &narrow));
    else
        require(decimal_read_float(text, end, &narrow) == after &&
                    float_bits(narrow) == float_bits(strtof(text, NULL)),
                "%s as a float", number);
    if (isinf(strtod(text, NULL)))
        assert_null(decimal_read_double(text, end, &wide));
    else
        require(decimal_read_double(text, end, &wide) == after &&
                    double_bits(wide) == double_bits(strtod(text, NULL)),
                "%s as a double", number);
}

static void check_float(float value)
{
    char text[DECIMAL_ROOM];
    decimal_write_floats(text, &value, 1)[-1] = '\0';
    require(float_bits(strtof(text, NULL)) == float_bits(value) &&
                (float)strtod(text, NULL) == value,
            "%a came out as %s", value, text);
    assert_reads_as_libc(text);
}

static void check_double(double value)
{
    char text[DECIMAL_ROOM];
    decimal_write_doubles(text, &value, 1)[-1] = '\0';
    require(double_bits(strtod(text, NULL)) == double_bits(value), "%a came out as %s", value,
            text);
    assert_reads_as_libc(text);
}

static void floats_round_trip(void **state)
{
    (void)state;
    Random random = {1};
    for (size_t i = 0; i < TRIALS; i++) {
        const uint64_t bits = random_next(&random);
        double wide;
        memcpy(&wide, &bits, sizeof wide);
        if (isfinite(wide))
            check_double(wide);
        if (isfinite(float_from_bits((uint32_t)bits)))
            check_float(float_from_bits((uint32_t)bits));
        check_double(ldexp(random_unit(&random), (int)(i % 80) - 20));
    }
    for (int exponent = -1074; exponent < 1024; exponent++) {
        const double power = ldexp(1, exponent);
        check_double(power);
        check_double(nextafter(power, 0));
        if (exponent >= -149 && exponent < 128) {
            check_float((float)power);
            check_float(nextafterf((float)power, 0));
        }
    }
    check_float(FLT_MAX);
    check_double(-DBL_MAX);
}

static void floats_are_short(void **state)
{
    (void)state;
    static const char *const spellings[] = {"0.1",  "-0.0", "1.0",   "100.0",   "0.00001", "1e-6",
                                            "-2.5", "1e16", "1e-45", "123.456", "1.5e30"};
    char text[DECIMAL_ROOM];
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        decimal_write_floats(text, &(float){strtof(spellings[i], NULL)}, 1)[-1] = '\0';
        assert_string_equal(text, spellings[i]);
        decimal_write_doubles(text, &(double){strtod(spellings[i], NULL)}, 1)[-1] = '\0';
        assert_string_equal(text, spellings[i]);
    }
}

/* Text on and about the midpoint of two neighbours is where a fast reader would go wrong. */
static void reads_midpoints(void **state)
{
    (void)state;
    Random random = {2};
    char text[200];
    for (size_t i = 0; i < TRIALS; i++) {
        const double wide = ldexp(random_unit(&random), (int)random_below(&random, 280) - 150);
        const float narrow = (float)fmin(wide, 1e38);
        const long double midpoint = i % 2 ? ((long double)wide + nextafter(wide, 0)) / 2
                                           : ((long double)narrow + nextafterf(narrow, 0)) / 2;
        snprintf(text, sizeof text, i % 3 ? "%.*Le" : "%.*Lf", (int)random_below(&random, 45),
                 midpoint);
        assert_reads_as_libc(text);
    }
    static const char *const extremes[] = {
        "1e39",  "3.4028235e38", "3.4028236e38",           "1e309", "-1E+2",
        "0e999", "1e-999",       "1e99999999999999999999", "-0"};
    for (size_t i = 0; i < COUNT_OF(extremes); i++)
        assert_reads_as_libc(extremes[i]);
}

static void refuses_what_is_not_json(void **state)
{
    (void)state;
    static const char *const texts[] = {"",   "-",   "+1",  "01",    "1.",   ".5",
                                        "1e", "1e+", "nan", "\"NaN", "\"1\""};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        double value;
        require(!decimal_read_double(texts[i], strchr(texts[i], '\0'), &value), "read %s",
                texts[i]);
    }
}

static bool reads_integer(const char *text, uint64_t expected)
{
    bool negative;
    uint64_t magnitude;
    const char *end = strchr(text, '\0');
    if (decimal_read_integer(text, end, &negative, &magnitude) != end)
        return false;
    assert_int_equal(negative ? -magnitude : magnitude, expected);
    return true;
}

static void integers_are_exact(void **state)
{
    (void)state;
    Random random = {3};
    char ours[DECIMAL_ROOM];
    char theirs[DECIMAL_ROOM];
    for (size_t i = 0; i < TRIALS; i++) {
        const uint64_t value = random_next(&random) >> i % 64;
        *decimal_write_unsigned(ours, value) = '\0';
        snprintf(theirs, sizeof theirs, "%" PRIu64, value);
        assert_string_equal(ours, theirs);
        assert_true(reads_integer(theirs, value));
        *decimal_write_signed(ours, (int64_t)-value) = '\0';
        snprintf(theirs, sizeof theirs, "%" PRId64, (int64_t)-value);
        assert_string_equal(ours, theirs);
        assert_true(reads_integer(theirs, -value));
    }
    assert_true(reads_integer("18446744073709551615.000", UINT64_MAX));
    assert_true(reads_integer("1.5e1", 15));
    assert_false(reads_integer("18446744073709551616", 0));
    assert_false(reads_integer("18446744073709551620", 0));
    assert_false(reads_integer("1.5", 0));
    assert_false(reads_integer("1.00000000000000000000001", 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_round_trip),  cmocka_unit_test(floats_are_short),
        cmocka_unit_test(reads_midpoints),    cmocka_unit_test(refuses_what_is_not_json),
        cmocka_unit_test(integers_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
