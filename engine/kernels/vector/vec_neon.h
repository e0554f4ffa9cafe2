#pragma once

#include <arm_neon.h>

#define VEC_LANES 4
#define TILE_ROWS 5
#define TILE_VECTORS 4
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7

typedef float32x4_t Vec;

INLINE Vec vec_splat(float value)
{
    return vdupq_n_f32(value);
}

INLINE Vec vec_fma(Vec a, Vec b, Vec sum)
{
    return vfmaq_f32(sum, a, b);
}

INLINE Vec vec_max(Vec a, Vec b)
{
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

INLINE Vec vec_min(Vec a, Vec b)
{
    return vminq_f32(a, b);
}

INLINE Vec vec_load_f16(const void *from)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

INLINE void vec_store_f16(void *to, Vec v)
{
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(v)));
}

INLINE bool vec_any_above(Vec a, Vec b)
{
    return vmaxvq_u32(vcgtq_f32(a, b)) != 0;
}
