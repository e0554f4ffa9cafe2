/* Against the formats' definition: a sign, a biased exponent and a fraction. */
#include "engine/tensor/half.h"
#include "tests/support/testing.h"

typedef struct {
    int fraction_bits;
    int bias;
    float (*widen)(uint16_t);
    uint16_t (*narrow)(float);
} Format;

static double defined_value(const Format *format, unsigned bits)
{
    const unsigned one = 1U << format->fraction_bits;
    const int exponent = (int)(bits / one);
    const double significand = exponent ? one + bits % one : bits;
    return ldexp(significand, (exponent ? exponent : 1) - format->bias - format->fraction_bits);
}

static void check_format(const Format *format)
{
    const unsigned infinity = (2U * format->bias + 1) << format->fraction_bits;
    for (unsigned bits = 0; bits < infinity; bits++) {
        const float value = (float)defined_value(format, bits);
        const float midpoint = (float)((value + defined_value(format, bits + 1)) / 2);
        assert_true(format->widen((uint16_t)bits) == value);
        assert_true(format->widen((uint16_t)(bits | 0x8000)) == -value);
        assert_int_equal(format->narrow(-value), bits | 0x8000);
        assert_int_equal(format->narrow(nextafterf(midpoint, 0)), bits);
        assert_int_equal(format->narrow(midpoint), bits + bits % 2);
        assert_int_equal(format->narrow(nextafterf(midpoint, INFINITY)), bits + 1);
    }
    assert_true(format->widen((uint16_t)infinity) == INFINITY);
    assert_true(isnan(format->widen(format->narrow(NAN))));
}

static void every_value_widens_exactly_and_rounds_to_even(void **state)
{
    (void)state;
    check_format(&(Format){10, 15, f16_to_float, f16_from_float});
    check_format(&(Format){7, 127, bf16_to_float, bf16_from_float});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_value_widens_exactly_and_rounds_to_even),
    };
    return cmocka_run_group_tests_name("half", tests, NULL, NULL);
}
