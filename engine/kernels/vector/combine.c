/* Arithmetic on pairs of elements. */
#include "engine/kernels/vector/functions.h"

INLINE Vec power(Vec a, Vec b)
{
    const Vec usual = vec_select(b == 2, a * a, a * a * a);
    const VecInt is_rare = (b != 2) & (b != 3);
    if (!vec_any_above(vec_select(is_rare, vec_splat(1), vec_zero()), vec_zero()))
        return usual;
    float bases[VEC_LANES];
    float exponents[VEC_LANES];
    vec_store(bases, a);
    vec_store(exponents, b);
    for (int i = 0; i < VEC_LANES; i++)
        bases[i] = powf(bases[i], exponents[i]);
    return vec_select(is_rare, vec_load(bases), usual);
}

INLINE Vec apply(Vec a, Vec b, Binary operation)
{
    switch (operation) {
    case BINARY_ADD:
        return a + b;
    case BINARY_SUBTRACT:
        return a - b;
    case BINARY_MULTIPLY:
        return a * b;
    case BINARY_DIVIDE:
        return a / b;
    case BINARY_MAX:
        return vec_larger(a, b);
    case BINARY_MIN:
        return vec_smaller(a, b);
    case BINARY_PRELU:
        return vec_select(a < 0, a * b, a);
    default:
        return power(a, b);
    }
}

INLINE void combine_rows(float *out, Pairs pairs, Binary operation)
{
    const size_t n = pairs.length;
    for (size_t row = 0; row < pairs.rows; row++, out += n) {
        const float *a = pairs.a.data + row * pairs.a.row_stride;
        const float *b = pairs.b.data + row * pairs.b.row_stride;
        const Vec first_a = vec_splat(*a);
        const Vec first_b = vec_splat(*b);
        for (size_t i = 0; i < n; i += VEC_LANES) {
            const Vec left = pairs.a.repeats ? first_a : vec_load_n(a + i, n - i);
            const Vec right = pairs.b.repeats ? first_b : vec_load_n(b + i, n - i);
            vec_store_n(out + i, apply(left, right, operation), n - i);
        }
    }
}

#define COMBINE_CASE(constant)                                                                     \
    case constant:                                                                                 \
        combine_rows(out, *pairs, constant);                                                       \
        break

void KERNEL(combine)(float *out, const Pairs *pairs, Binary operation)
{
    switch (operation) {
        COMBINE_CASE(BINARY_ADD);
        COMBINE_CASE(BINARY_SUBTRACT);
        COMBINE_CASE(BINARY_MULTIPLY);
        COMBINE_CASE(BINARY_DIVIDE);
        COMBINE_CASE(BINARY_MAX);
        COMBINE_CASE(BINARY_MIN);
        COMBINE_CASE(BINARY_PRELU);
    default:
        combine_rows(out, *pairs, BINARY_POWER);
    }
}
