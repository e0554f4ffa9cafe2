/* The exact reading of a screened output layer: see engine/kernels/screen.h. */
#include "engine/kernels/screen.h"
#include "engine/kernels/vector/vec.h"

enum {
    CHAINS = 4,        /* of sums in an exact product, to hide their latency */
    COLUMNS_AHEAD = 4, /* that exact products prefetch */
};

INLINE Vec vec_load_bf16(const void *from)
{
#ifdef __AVX2__
    VecF16 halves;
    memcpy(&halves, from, sizeof halves);
    return (Vec)((VecBits)INTRINSIC(cvtepu16_epi32)(halves) << 16);
#else
    uint16_t halves __attribute__((vector_size(sizeof(Vec) / 2)));
    memcpy(&halves, from, sizeof halves);
    return (Vec)(__builtin_convertvector(halves, VecBits) << 16);
#endif
}

INLINE Vec vec_load_i8(const void *from)
{
#ifdef __AVX2__
    __m128i bytes = {0};
    memcpy(&bytes, from, VEC_LANES);
    return __builtin_convertvector((VecInt)INTRINSIC(cvtepi8_epi32)(bytes), Vec);
#else
    int8_t bytes __attribute__((vector_size(VEC_LANES)));
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, Vec);
#endif
}

INLINE Vec load_widened(const char *from, DType dtype)
{
    if (dtype == DTYPE_F32)
        return vec_load(from);
    if (dtype == DTYPE_I8)
        return vec_load_i8(from);
    return dtype == DTYPE_F16 ? vec_load_f16(from) : vec_load_bf16(from);
}

INLINE float dot_column(const float *x, const char *column, const char *ahead, size_t depth,
                        DType dtype)
{
    const size_t size = dtype == DTYPE_F32  ? sizeof(float)
                        : dtype == DTYPE_I8 ? 1
                                            : sizeof(uint16_t);
    Vec sums[CHAINS] = {0};
    size_t k = 0;
    for (; k + CHAINS * VEC_LANES <= depth; k += CHAINS * VEC_LANES) {
        UNROLLED_FOR (size_t line = 0; line < CHAINS * VEC_LANES * size; line += CACHE_LINE)
            __builtin_prefetch(ahead + k * size + line, 0, 3);
        UNROLLED_FOR (size_t c = 0; c < CHAINS; c++) {
            const size_t at = k + c * VEC_LANES;
            sums[c] = vec_fma(vec_load(x + at), load_widened(column + at * size, dtype), sums[c]);
        }
    }
    for (; k < depth; k += VEC_LANES) {
        char padded[sizeof(Vec)] = {0};
        memcpy(padded, column + k * size, size_min(depth - k, VEC_LANES) * size);
        sums[0] = vec_fma(vec_load_n(x + k, depth - k), load_widened(padded, dtype), sums[0]);
    }
    return vec_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

INLINE void dot_columns(float *out, const Screen *screen, const float *x, const int32_t *columns,
                        size_t count, DType dtype)
{
    const Packed *table = &screen->table;
    for (size_t i = 0; i < count; i++) {
        const size_t column = (size_t)columns[i];
        const size_t later = (size_t)columns[size_min(i + COLUMNS_AHEAD, count - 1)];
        float sum = dot_column(x, packed_panel(table, column), packed_panel(table, later),
                               table->depth, dtype);
        if (dtype == DTYPE_I8)
            sum *= table->scales[column];
        out[column] = screen->bias ? sum + screen->bias[column] : sum;
    }
}

void KERNEL(compute_logits)(float *out, const Screen *screen, const float *x,
                            const int32_t *columns, size_t count)
{
    switch (screen->table.dtype) {
        SPECIALISED_CASE(DTYPE_F16, dot_columns, out, screen, x, columns, count);
        SPECIALISED_CASE(DTYPE_BF16, dot_columns, out, screen, x, columns, count);
        SPECIALISED_CASE(DTYPE_I8, dot_columns, out, screen, x, columns, count);
    default:
        dot_columns(out, screen, x, columns, count, DTYPE_F32);
    }
}
