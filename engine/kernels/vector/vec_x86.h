/* What AVX2 and AVX-512 spell alike but for the prefix that INTRINSIC adds. */
#pragma once

INLINE Vec vec_splat(float value)
{
    return INTRINSIC(set1_ps)(value);
}

INLINE Vec vec_fma(Vec a, Vec b, Vec sum)
{
    return INTRINSIC(fmadd_ps)(a, b, sum);
}

INLINE Vec vec_max(Vec a, Vec b)
{
    return INTRINSIC(max_ps)(a, b);
}

INLINE Vec vec_min(Vec a, Vec b)
{
    return INTRINSIC(min_ps)(a, b);
}

INLINE Vec vec_load_f16(const void *from)
{
    VecF16 halves;
    memcpy(&halves, from, sizeof halves);
    return INTRINSIC(cvtph_ps)(halves);
}

INLINE void vec_store_f16(void *to, Vec v)
{
    const VecF16 halves = INTRINSIC(cvtps_ph)(v, _MM_FROUND_TO_NEAREST_INT);
    memcpy(to, &halves, sizeof halves);
}
