/* Attention's two products, over cached rows that lie wherever their beam wrote them. */
#include "engine/kernels/vector/vec.h"

enum {
    MIX_VECTORS = 4
};

/* Adds the products of `n` floats from `at` to each row's sums. */
INLINE void dot_part(Vec sums[VEC_LANES], const float *query, const float *const *rows, size_t at,
                     size_t n)
{
    const Vec part = vec_load_n(query + at, n);
    UNROLLED_FOR (size_t i = 0; i < VEC_LANES; i++)
        sums[i] = vec_fma(part, vec_load_n(rows[i] + at, n), sums[i]);
}

void KERNEL(dot_rows)(float *out, const float *query, const ScatteredRows *rows)
{
    const size_t size = rows->size;
    for (size_t first = 0; first < rows->count; first += VEC_LANES) {
        /* Lanes past the end repeat the last row. */
        const float *group[VEC_LANES];
        Vec sums[VEC_LANES];
        UNROLLED_FOR (size_t i = 0; i < VEC_LANES; i++) {
            group[i] = rows->starts[size_min(first + i, rows->count - 1)] + rows->offset;
            sums[i] = vec_zero();
        }
        size_t at = 0;
        for (; at + VEC_LANES <= size; at += VEC_LANES)
            dot_part(sums, query, group, at, VEC_LANES);
        if (at < size)
            dot_part(sums, query, group, at, size - at);
        vec_store_n(out + first, vec_sum_each(sums), rows->count - first);
    }
}

/* Mixes `n` floats from `at` of each row, in `vectors` registers. */
INLINE void mix_part(float *out, const float *weights, const ScatteredRows *rows, size_t at,
                     size_t n, int vectors)
{
    Vec sums[MIX_VECTORS];
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        sums[v] = vec_load_n(out + at + v * VEC_LANES, n);
    for (size_t i = 0; i < rows->count; i++) {
        const float *row = rows->starts[i] + rows->offset + at;
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[v] = vec_fma(vec_splat(weights[i]), vec_load_n(row + v * VEC_LANES, n), sums[v]);
    }
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        vec_store_n(out + at + v * VEC_LANES, sums[v], n);
}

void KERNEL(mix_rows)(float *out, const float *weights, const ScatteredRows *rows)
{
    size_t at = 0;
    for (; at + MIX_VECTORS * VEC_LANES <= rows->size; at += MIX_VECTORS * VEC_LANES)
        mix_part(out, weights, rows, at, VEC_LANES, MIX_VECTORS);
    for (; at < rows->size; at += VEC_LANES)
        mix_part(out, weights, rows, at, rows->size - at, 1);
}
