/* Arithmetic on pairs of elements. */
#include <stdalign.h>

#include "engine/kernels/vector/vec_math.h"

enum {
    SHORT_ROW = 64,
    SPREAD_ELEMENTS = 2048,
};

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

INLINE void combine_rows(float *out, BinaryRows pairs, Binary operation)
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

/* Gives `rows` rows from `first` as a dense array, which is made in `spare` if need be. */
static const float *spread(Operand side, size_t first, size_t rows, size_t n, float *spare)
{
    const float *from = side.data + first * side.row_stride;
    if (!side.repeats && side.row_stride == n)
        return from;
    /* Whole vectors run past their row, and are overwritten by the next. */
    for (size_t row = 0; row < rows; row++, from += side.row_stride) {
        size_t i = 0;
        do {
            vec_store(spare + row * n + i,
                      side.repeats ? vec_splat(*from) : vec_load_n(from + i, n - i));
        } while ((i += VEC_LANES) < n);
    }
    return spare;
}

/* Many short rows as one. Alone, each would fill part of a vector, and in place its load would wait
 * for the last row's store. */
static void combine_short(float *out, const BinaryRows *pairs, Binary operation)
{
    const size_t n = pairs->length;
    const size_t most = SPREAD_ELEMENTS / n;
    alignas(CACHE_LINE) float spare[2][SPREAD_ELEMENTS + VEC_LANES];
    for (size_t first = 0; first < pairs->rows; first += most) {
        const size_t rows = size_min(most, pairs->rows - first);
        const BinaryRows joined = {.a.data = spread(pairs->a, first, rows, n, spare[0]),
                                   .b.data = spread(pairs->b, first, rows, n, spare[1]),
                                   .rows = 1,
                                   .length = rows * n};
        KERNEL(combine)(out + first * n, &joined, operation);
    }
}

void KERNEL(combine)(float *out, const BinaryRows *pairs, Binary operation)
{
    if (pairs->rows > 1 && pairs->length < SHORT_ROW && pairs->length % VEC_LANES != 0) {
        combine_short(out, pairs, operation);
        return;
    }
    switch (operation) {
        SPECIALISED_CASE(BINARY_ADD, combine_rows, out, *pairs);
        SPECIALISED_CASE(BINARY_SUBTRACT, combine_rows, out, *pairs);
        SPECIALISED_CASE(BINARY_MULTIPLY, combine_rows, out, *pairs);
        SPECIALISED_CASE(BINARY_DIVIDE, combine_rows, out, *pairs);
        SPECIALISED_CASE(BINARY_MAX, combine_rows, out, *pairs);
        SPECIALISED_CASE(BINARY_MIN, combine_rows, out, *pairs);
        SPECIALISED_CASE(BINARY_PRELU, combine_rows, out, *pairs);
    default:
        combine_rows(out, *pairs, BINARY_POWER);
    }
}
