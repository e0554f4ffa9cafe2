/* Elementary functions on vectors, to within a few units in the last place of 1. NaN gives NaN. */
#pragma once

#include <math.h>

#include "engine/kernels/vector/vec.h"

/* In these two, NaN wins. */
INLINE Vec vec_larger(Vec a, Vec b)
{
    return vec_select(a != a, a, vec_max(a, b)); // NOLINT(misc-redundant-expression)
}

INLINE Vec vec_smaller(Vec a, Vec b)
{
    return -vec_larger(-a, -b);
}

INLINE Vec vec_sqrt(Vec x)
{
    float lanes[VEC_LANES];
    vec_store(lanes, x);
    SIMD_FOR (int i = 0; i < VEC_LANES; i++)
        lanes[i] = sqrtf(lanes[i]);
    return vec_load(lanes);
}

/* Coefficients run from the highest power down. */
INLINE Vec vec_polynomial(Vec x, const float *coefficients, size_t count)
{
    Vec sum = vec_splat(coefficients[0]);
    UNROLLED_FOR (size_t i = 1; i < count; i++)
        sum = vec_fma(sum, x, vec_splat(coefficients[i]));
    return sum;
}

#define EXP_LEAST (-86.5F)
#define EXP_MOST 89.0F /* which overflows */

enum {
    EXP_TOGETHER = 4
};

/* x / EXP_SHARE * 2^(n - 1), or 0 where `whole` is below EXP_LEAST. `shifted` has that power's
 * biased exponent in its low bits. Both forms give the same bits. */
#ifdef ISA_avx512
#define EXP_SHARE 0.5F
INLINE Vec scale_exponential(Vec x, Vec n, Vec shifted, Vec whole)
{
    (void)shifted;
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(whole, vec_splat(EXP_LEAST), _CMP_NLT_UQ), x,
                                  n);
}
#else
#define EXP_SHARE 1.0F
INLINE Vec scale_exponential(Vec x, Vec n, Vec shifted, Vec whole)
{
    (void)n;
    return vec_select(whole < EXP_LEAST, vec_zero(), x * (Vec)((VecBits)shifted << 23));
}
#endif

/* For x up to EXP_MOST. Gives 0 below EXP_LEAST, since subnormal results are slow to compute on.
 * Up to EXP_TOGETHER vectors take each step in turn, which overlaps their long chains. */
INLINE void vec_exp_each(Vec *x, size_t count)
{
    /* x = n ln 2 + r. Adding `rounder` leaves n in a float's low bits. The series is a minimax fit
     * of 2 exp(r), so that the power 2^(n - 1) is always a normal float. */
    static const float series[] = {
        0.00276291207F, 0.0167374704F, 0.083336778F, 0.333330423F, 0.999999881F, 2, 2};
    const Vec rounder = vec_splat(0x1.8p23F + 126);
    Vec shifted[EXP_TOGETHER];
    Vec n[EXP_TOGETHER];
    Vec r[EXP_TOGETHER];
    Vec sums[EXP_TOGETHER];
    UNROLLED_FOR (size_t v = 0; v < count; v++) {
        shifted[v] = vec_fma(x[v], vec_splat((float)M_LOG2E), rounder);
        n[v] = shifted[v] - rounder;
        r[v] = vec_fma(n[v], vec_splat(-0x1.63p-1F), x[v]);
        r[v] = vec_fma(n[v], vec_splat((float)(0x1.63p-1 - M_LN2)), r[v]);
        sums[v] = vec_splat(series[0] * EXP_SHARE);
    }
    UNROLLED_FOR (size_t i = 1; i < COUNT_OF(series); i++) {
        UNROLLED_FOR (size_t v = 0; v < count; v++)
            sums[v] = vec_fma(sums[v], r[v], vec_splat(series[i] * EXP_SHARE));
    }
    UNROLLED_FOR (size_t v = 0; v < count; v++)
        x[v] = scale_exponential(sums[v], n[v], shifted[v], x[v]);
}

INLINE Vec vec_exp_bounded(Vec x)
{
    vec_exp_each(&x, 1);
    return x;
}

/* exp(x * scale) to one part in 10,000, where that is at most 1. It is never under 2^-40, whose
 * square is still a normal float. */
INLINE Vec vec_exp_roughly(Vec x, float scale)
{
    static const float power[] = {0.05517167F, 0.24261112F, 0.69326099F, 0.99992807F};
    const Vec exponent = vec_max(vec_splat(-40), x * (scale * (float)M_LOG2E));
    const Vec rounder = vec_splat(0x1.8p23F + 127);
    const Vec shifted = exponent + rounder;
    const Vec fraction = vec_polynomial(exponent - (shifted - rounder), power, COUNT_OF(power));
    return fraction * (Vec)((VecBits)shifted << 23);
}

INLINE Vec vec_exp(Vec x)
{
    return vec_exp_bounded(vec_min(vec_splat(EXP_MOST), x));
}

INLINE Vec vec_sigmoid(Vec x)
{
    const Vec small = vec_exp_bounded(-vec_abs(x));
    return vec_select(x < 0, small, vec_splat(1)) / (small + 1);
}

/* A rational minimax fit of tanh(x) / x, up to where tanh(x) rounds to 1. */
INLINE Vec vec_tanh(Vec x)
{
    static const float above[] = {1.33842137e-08F, 2.06357672e-05F, 0.00349745434F, 0.133826852F,
                                  1};
    static const float below[] = {7.79021775e-07F, 0.000328851194F, 0.0258843489F, 0.467160046F, 1};
    x = vec_clamp(x, -9.02F, 9.02F);
    return vec_clamp(x * vec_polynomial(x * x, above, COUNT_OF(above)) /
                         vec_polynomial(x * x, below, COUNT_OF(below)),
                     -1, 1);
}

/* For x >= 0. The polynomial is a weighted minimax fit of log(erfc(x)) / x on [0, 4]. */
INLINE Vec vec_erfc(Vec x)
{
    static const float fit[] = {-1.33654567e-05F, 0.000159955162F, -0.000559106178F,
                                -0.00128063967F,  0.020195879F,    -0.103175782F,
                                -0.636549473F,    -1.12838316F};
    const Vec near = vec_exp_bounded(x * vec_polynomial(x, fit, COUNT_OF(fit)));
    return vec_select(x > 4, vec_zero(), near);
}

INLINE Vec vec_erf(Vec x)
{
    static const float series[] = {1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1};
    const Vec size = vec_abs(x);
    const Vec near_zero = (float)M_2_SQRTPI * x * vec_polynomial(x * x, series, COUNT_OF(series));
    return vec_select(size < 0.25F, near_zero, vec_copy_sign(1 - vec_erfc(size), x));
}

/* max(x, 0) - |x| Q(|x|), for the normal distribution's tail Q. The polynomials are minimax fits:
 * of log2(Q) at -|x|, weighted by what it adds to the result, and of 2^f on [-0.5, 0.5]. */
INLINE Vec vec_gelu(Vec x)
{
    static const float tail[] = {-5.00747599e-06F, -2.0895159e-05F, 0.000540740343F, 0.0075957748F,
                                 0.0528657117F,    -0.459088103F,   1.15111821F,     -1};
    static const float power[] = {0.00132647458F, 0.00967152109F, 0.0555073378F,
                                  0.24022242F,    0.693146978F,   1};
    const Vec below = vec_max(vec_splat(-5.7F), -vec_abs(x));
    const Vec exponent = vec_polynomial(below, tail, COUNT_OF(tail));
    const Vec rounder = vec_splat(0x1.8p23F + 127);
    const Vec shifted = exponent + rounder;
    const Vec fraction = vec_polynomial(exponent - (shifted - rounder), power, COUNT_OF(power));
    return vec_fma(below * (Vec)((VecBits)shifted << 23), fraction, vec_max(vec_zero(), x));
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u). */
INLINE Vec vec_gelu_tanh(Vec x)
{
    const Vec cubic = x * vec_fma(x * x, vec_splat(0.044715F), vec_splat(1));
    return x * vec_sigmoid((float)(M_2_SQRTPI * M_SQRT2) * cubic);
}
