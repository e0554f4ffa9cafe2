#pragma once

#include <immintrin.h>

#define VEC_LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#define VEC_HAS_MASKS

typedef float Vec __attribute__((vector_size(sizeof(__m256))));
typedef __m128i VecF16;
typedef __m256i VecRaw;

#define INTRINSIC(name) _mm256_##name
#include "engine/kernels/vector/vec_x86.h"

INLINE Vec vec_permute(Vec v, const int32_t sources[VEC_LANES])
{
    return _mm256_permutevar8x32_ps(v, _mm256_loadu_si256((const __m256i *)sources));
}

INLINE bool vec_any_above(Vec a, Vec b)
{
    return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ)) != 0;
}

INLINE __m256i first_lanes(size_t n)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE Vec vec_load_masked(const float *from, size_t n, float fill)
{
    const __m256i mask = first_lanes(n);
    return _mm256_blendv_ps(vec_splat(fill), _mm256_maskload_ps(from, mask), (Vec)mask);
}

INLINE void vec_store_masked(float *to, Vec v, size_t n)
{
    _mm256_maskstore_ps(to, first_lanes(n), v);
}

#define VEC_HAS_NARROWING

/* Packing works within each half of a register, and one permutation mends that. */
INLINE void vec_store_low_bytes(void *to, const Vec v[4])
{
    __m256i low[4];
    UNROLLED_FOR (int i = 0; i < 4; i++)
        low[i] = _mm256_and_si256((__m256i)v[i], _mm256_set1_epi32(UINT8_MAX));
    const __m256i bytes = _mm256_packus_epi16(_mm256_packus_epi32(low[0], low[1]),
                                              _mm256_packus_epi32(low[2], low[3]));
    _mm256_storeu_si256(
        to, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}
