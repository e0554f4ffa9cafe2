/* Attention's two products, over cached rows that lie wherever their beam wrote them. */
#include "engine/kernels/vector/vec.h"

enum {
    MIX_VECTORS = VEC_LANES < 16 ? 8 : 4 /* enough chains to hide their latency, in a usual head */
};

INLINE int value_bytes(DType dtype)
{
    return dtype == DTYPE_F32 ? 4 : 2;
}

INLINE Vec load_part(const float *row, size_t at, size_t n, DType dtype)
{
    if (dtype == DTYPE_F32)
        return vec_load_n(row + at, n);
    const char *from = (const char *)row + at * sizeof(uint16_t);
    if (n >= VEC_LANES)
        return vec_load_f16(from);
    uint16_t padded[VEC_LANES] = {0};
    return vec_load_f16(memcpy(padded, from, n * sizeof *padded));
}

INLINE void prefetch_later(const ScatteredRows *rows, const float *row, size_t at, DType dtype)
{
    __builtin_prefetch((const char *)(row + rows->ahead) + at * value_bytes(dtype), 0, 2);
}

/* Adds the products of `n` values from `at` to each row's sums. */
INLINE void dot_part(Vec sums[VEC_LANES], const float *query, const float *const *rows, size_t at,
                     size_t n, DType dtype)
{
    const Vec part = vec_load_n(query + at, n);
    UNROLLED_FOR (size_t i = 0; i < VEC_LANES; i++)
        sums[i] = vec_fma(part, load_part(rows[i], at, n, dtype), sums[i]);
}

INLINE void dot_all(float *out, const float *query, const ScatteredRows *rows, DType dtype)
{
    const size_t size = rows->size;
    const size_t line = CACHE_LINE / value_bytes(dtype);
    for (size_t first = 0; first < rows->count; first += VEC_LANES) {
        /* Lanes past the end repeat the last row. */
        const float *group[VEC_LANES];
        Vec sums[VEC_LANES];
        UNROLLED_FOR (size_t i = 0; i < VEC_LANES; i++) {
            group[i] = rows->starts[size_min(first + i, rows->count - 1)] + rows->offset;
            sums[i] = vec_zero();
        }
        for (size_t at = 0; rows->ahead && at < size; at += line) {
            UNROLLED_FOR (size_t i = 0; i < VEC_LANES; i++)
                prefetch_later(rows, group[i], at, dtype);
        }
        size_t at = 0;
        for (; at + VEC_LANES <= size; at += VEC_LANES)
            dot_part(sums, query, group, at, VEC_LANES, dtype);
        if (at < size)
            dot_part(sums, query, group, at, size - at, dtype);
        vec_store_n(out + first, vec_sum_each(sums), rows->count - first);
    }
}

void KERNEL(dot_rows)(float *out, const float *query, const ScatteredRows *rows)
{
    if (rows->dtype == DTYPE_F16)
        dot_all(out, query, rows, DTYPE_F16);
    else
        dot_all(out, query, rows, DTYPE_F32);
}

/* Mixes `n` values from `at` of each row, in `vectors` registers. */
INLINE void mix_part(float *out, const float *weights, const ScatteredRows *rows, size_t at,
                     size_t n, int vectors, DType dtype)
{
    const int line = CACHE_LINE / value_bytes(dtype);
    Vec sums[MIX_VECTORS];
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        sums[v] = vec_load_n(out + at + v * VEC_LANES, n);
    for (size_t i = 0; i < rows->count; i++) {
        const float *row = rows->starts[i] + rows->offset;
        UNROLLED_FOR (int ahead = 0; ahead < vectors * VEC_LANES; ahead += line)
            prefetch_later(rows, row, at + ahead, dtype);
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[v] = vec_fma(vec_splat(weights[i]), load_part(row, at + v * VEC_LANES, n, dtype),
                              sums[v]);
    }
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        vec_store_n(out + at + v * VEC_LANES, sums[v], n);
}

INLINE void mix_all(float *out, const float *weights, const ScatteredRows *rows, DType dtype)
{
    size_t at = 0;
    for (; at + MIX_VECTORS * VEC_LANES <= rows->size; at += MIX_VECTORS * VEC_LANES)
        mix_part(out, weights, rows, at, VEC_LANES, MIX_VECTORS, dtype);
    for (; at + MIX_VECTORS / 2 * VEC_LANES <= rows->size; at += MIX_VECTORS / 2 * VEC_LANES)
        mix_part(out, weights, rows, at, VEC_LANES, MIX_VECTORS / 2, dtype);
    for (; at < rows->size; at += VEC_LANES)
        mix_part(out, weights, rows, at, rows->size - at, 1, dtype);
}

void KERNEL(mix_rows)(float *out, const float *weights, const ScatteredRows *rows)
{
    if (rows->dtype == DTYPE_F16)
        mix_all(out, weights, rows, DTYPE_F16);
    else
        mix_all(out, weights, rows, DTYPE_F32);
}
