#pragma once

#include "engine/tensor/half.h"

#define VEC_LANES 4
#define TILE_ROWS 4
#define TILE_VECTORS 2
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7

typedef float Vec __attribute__((vector_size(VEC_LANES * sizeof(float))));

INLINE Vec vec_splat(float value)
{
    return (Vec){value, value, value, value};
}

INLINE Vec vec_fma(Vec a, Vec b, Vec sum)
{
    return a * b + sum;
}

INLINE Vec vec_max(Vec a, Vec b)
{
    UNROLLED_FOR (int i = 0; i < VEC_LANES; i++)
        b[i] = a[i] > b[i] ? a[i] : b[i];
    return b;
}

INLINE Vec vec_min(Vec a, Vec b)
{
    return -vec_max(-a, -b);
}

INLINE Vec vec_load_f16(const void *from)
{
    const uint16_t *half = from;
    return (Vec){f16_to_float(half[0]), f16_to_float(half[1]), f16_to_float(half[2]),
                 f16_to_float(half[3])};
}

INLINE void vec_store_f16(void *to, Vec v)
{
    for (int i = 0; i < VEC_LANES; i++)
        ((uint16_t *)to)[i] = f16_from_float(v[i]);
}

INLINE bool vec_any_above(Vec a, Vec b)
{
    return a[0] > b[0] || a[1] > b[1] || a[2] > b[2] || a[3] > b[3];
}
