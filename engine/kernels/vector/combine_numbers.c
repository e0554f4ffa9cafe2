/* Arithmetic on pairs of numbers of the wide types, left to the compiler to vectorise. */
#include <math.h>

#include "engine/kernels/vector/vec.h"

#define EACH(operation, In, Out, formula)                                                          \
    case operation: /* NOLINT(bugprone-branch-clone): it cannot see into the loop */               \
        SIMD_FOR (size_t i = 0; i < arrays.n; i++) {                                               \
            const In a = ((const In *)arrays.a)[i];                                                \
            const In b = ((const In *)arrays.b)[i];                                                \
            ((Out *)arrays.out)[i] = (Out)(formula);                                               \
        }                                                                                          \
        break

#define COMPARISONS(In)                                                                            \
    EACH(BINARY_EQUAL, In, uint8_t, a == b);                                                       \
    EACH(BINARY_LESS, In, uint8_t, a < b);                                                         \
    EACH(BINARY_LESS_OR_EQUAL, In, uint8_t, a <= b)

static void on_floats(Binary operation, BinaryArrays arrays)
{
    switch (operation) {
        COMPARISONS(float);
    default: {
        const BinaryRows pairs = {{.data = arrays.a}, {.data = arrays.b}, 1, arrays.n};
        KERNEL(combine)(arrays.out, &pairs, operation);
    }
    }
}

static double real_modulo(double a, double b)
{
    const double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static void on_reals(Binary operation, BinaryArrays arrays)
{
    switch (operation) {
        COMPARISONS(double);
        EACH(BINARY_ADD, double, double, a + b);
        EACH(BINARY_SUBTRACT, double, double, a - b);
        EACH(BINARY_MULTIPLY, double, double, (a * b));
        EACH(BINARY_DIVIDE, double, double, a / b);
        EACH(BINARY_MAX, double, double, a > b || isnan(a) ? a : b);
        EACH(BINARY_MIN, double, double, a < b || isnan(a) ? a : b);
        EACH(BINARY_PRELU, double, double, a < 0 ? a * b : a);
        EACH(BINARY_POWER, double, double, pow(a, b));
        EACH(BINARY_MODULO, double, double, real_modulo(a, b));
        EACH(BINARY_REMAINDER, double, double, fmod(a, b));
    default:
        break;
    }
}

static uint64_t natural_power(uint64_t base, uint64_t exponent)
{
    uint64_t power = 1;
    for (; exponent > 0; exponent /= 2, base *= base)
        power *= exponent % 2 ? base : 1;
    return power;
}

static void on_naturals(Binary operation, BinaryArrays arrays)
{
    switch (operation) {
        COMPARISONS(uint64_t);
        EACH(BINARY_ADD, uint64_t, uint64_t, a + b);
        EACH(BINARY_SUBTRACT, uint64_t, uint64_t, a - b);
        EACH(BINARY_MULTIPLY, uint64_t, uint64_t, (a * b));
        EACH(BINARY_DIVIDE, uint64_t, uint64_t, a / b);
        EACH(BINARY_MAX, uint64_t, uint64_t, a > b ? a : b);
        EACH(BINARY_MIN, uint64_t, uint64_t, a < b ? a : b);
        EACH(BINARY_POWER, uint64_t, uint64_t, natural_power(a, b));
        EACH(BINARY_SHIFT_LEFT, uint64_t, uint64_t, b < 64 ? a << b : 0);
        EACH(BINARY_SHIFT_RIGHT, uint64_t, uint64_t, b < 64 ? a >> b : 0);
    case BINARY_MODULO:
        EACH(BINARY_REMAINDER, uint64_t, uint64_t, a % b);
    default: /* PRelu, with nothing negative */
        memmove(arrays.out, arrays.a, arrays.n * sizeof(uint64_t));
    }
}

static int64_t integer_modulo(int64_t a, int64_t b)
{
    const int64_t rest = b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static uint64_t integer_power(int64_t base, int64_t exponent)
{
    const bool is_fraction = exponent < 0 && base != 1 && base != -1;
    return is_fraction ? 0 : natural_power((uint64_t)base, (uint64_t)exponent);
}

static void on_integers(Binary operation, BinaryArrays arrays)
{
    switch (operation) {
        COMPARISONS(int64_t);
        EACH(BINARY_DIVIDE, int64_t, uint64_t, b == -1 ? -(uint64_t)a : (uint64_t)(a / b));
        EACH(BINARY_MAX, int64_t, int64_t, a > b ? a : b);
        EACH(BINARY_MIN, int64_t, int64_t, a < b ? a : b);
        EACH(BINARY_PRELU, int64_t, uint64_t, (uint64_t)a * (uint64_t)(a < 0 ? b : 1));
        EACH(BINARY_POWER, int64_t, uint64_t, integer_power(a, b));
        EACH(BINARY_MODULO, int64_t, int64_t, integer_modulo(a, b));
        EACH(BINARY_REMAINDER, int64_t, int64_t, b == -1 ? 0 : a % b);
        EACH(BINARY_SHIFT_RIGHT, int64_t, int64_t, a >> ((uint64_t)b < 64 ? b : 63));
    default: /* the sign makes no difference */
        on_naturals(operation, arrays);
    }
}

static void on_words(Binary operation, BinaryArrays arrays)
{
    switch (operation) {
        COMPARISONS(int32_t);
        EACH(BINARY_ADD, uint32_t, uint32_t, a + b);
        EACH(BINARY_SUBTRACT, uint32_t, uint32_t, a - b);
    default:
        EACH(BINARY_MULTIPLY, uint32_t, uint32_t, (a * b));
    }
}

static void on_bits(Binary operation, BinaryArrays arrays, size_t size)
{
    arrays.n *= size;
    switch (operation) {
        EACH(BINARY_AND, uint8_t, uint8_t, (a & b));
        EACH(BINARY_OR, uint8_t, uint8_t, a | b);
    default:
        EACH(BINARY_XOR, uint8_t, uint8_t, a ^ b);
    }
}

static bool divides_by_zero(Binary operation, BinaryArrays arrays)
{
    if (operation != BINARY_DIVIDE && operation != BINARY_MODULO && operation != BINARY_REMAINDER)
        return false;
    size_t zeros = 0;
#pragma omp simd reduction(+ : zeros)
    for (size_t i = 0; i < arrays.n; i++)
        zeros += ((const uint64_t *)arrays.b)[i] == 0;
    return zeros > 0;
}

bool KERNEL(combine_numbers)(const BinaryArrays *arrays, DType dtype, Binary operation)
{
    if (binary_is_bitwise(operation))
        on_bits(operation, *arrays, dtype_size(dtype));
    else if (dtype == DTYPE_F32)
        on_floats(operation, *arrays);
    else if (dtype == DTYPE_F64)
        on_reals(operation, *arrays);
    else if (dtype == DTYPE_I32)
        on_words(operation, *arrays);
    else if (divides_by_zero(operation, *arrays))
        return false;
    else if (dtype == DTYPE_U64)
        on_naturals(operation, *arrays);
    else
        on_integers(operation, *arrays);
    return true;
}
