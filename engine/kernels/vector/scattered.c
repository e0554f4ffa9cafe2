/* Attention's two products, over cached rows that lie wherever their beam wrote them. */
#include "engine/kernels/vector/vec.h"

enum {
    MIX_VECTORS = 4
};

void KERNEL(dot_rows)(float *out, const float *query, const ScatteredRows *rows)
{
    const size_t size = rows->size;
    for (size_t first = 0; first < rows->count; first += VEC_LANES) {
        const size_t count = size_min(VEC_LANES, rows->count - first);
        Vec sums[VEC_LANES];
        UNROLLED_FOR (size_t i = 0; i < VEC_LANES; i++) {
            sums[i] = vec_zero();
            if (i >= count)
                continue;
            const float *row = rows->starts[first + i] + rows->offset;
            for (size_t at = 0; at < size; at += VEC_LANES)
                sums[i] = vec_fma(vec_load_n(query + at, size - at),
                                  vec_load_n(row + at, size - at), sums[i]);
        }
        vec_store_n(out + first, vec_sum_each(sums), count);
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
