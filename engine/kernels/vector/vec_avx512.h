#pragma once

#include <immintrin.h>

#define VEC_LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 4
#define ZIP_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define ZIP_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#define VEC_HAS_MASKS

typedef float Vec __attribute__((vector_size(sizeof(__m512))));
typedef __m256i VecF16;
typedef __m512i VecRaw;

#define INTRINSIC(name) _mm512_##name
#include "engine/kernels/vector/vec_x86.h"

INLINE Vec vec_permute(Vec v, const int32_t sources[VEC_LANES])
{
    return _mm512_permutexvar_ps(_mm512_loadu_si512(sources), v);
}

INLINE bool vec_any_above(Vec a, Vec b)
{
    return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ) != 0;
}

INLINE Vec vec_load_masked(const float *from, size_t n, float fill)
{
    return _mm512_mask_loadu_ps(vec_splat(fill), (__mmask16)((1U << n) - 1), from);
}

INLINE void vec_store_masked(float *to, Vec v, size_t n)
{
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << n) - 1), v);
}

#define VEC_HAS_NARROWING

INLINE void vec_store_low_bytes(void *to, const Vec v[2])
{
    UNROLLED_FOR (int i = 0; i < 2; i++)
        _mm_storeu_si128((__m128i *)to + i, _mm512_cvtepi32_epi8((__m512i)v[i]));
}
