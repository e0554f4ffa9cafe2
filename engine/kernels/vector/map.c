/* ONNX's functions of one element, other than the activations that a multiplication can fuse. */
#include <float.h>

#include "engine/kernels/vector/vec_math.h"

#define LARGEST_FAST_ANGLE 8192.0F

/* To the nearest whole number, ties to even. */
INLINE Vec nearest(Vec x)
{
    const Vec size = vec_abs(x);
    return vec_select(size < 0x1p23F, vec_copy_sign(size + 0x1p23F - 0x1p23F, x), x);
}

INLINE Vec round_down(Vec x)
{
    const Vec whole = nearest(x);
    return vec_select(whole > x, whole - 1, whole);
}

/* log((1 + s) / (1 - s)), for s up to 1/3 in size. */
INLINE Vec log_ratio(Vec s)
{
    static const float series[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
    return s * vec_polynomial(s * s, series, COUNT_OF(series));
}

INLINE Vec logarithm(Vec x)
{
    /* x = 2^n m, with m between the roots of 1/2 and of 2. */
    const VecInt subnormal = x < FLT_MIN;
    const VecBits bits = (VecBits)vec_select(subnormal, x * 0x1p24F, x);
    const VecInt n = (VecInt)(bits - (VecBits)vec_splat((float)M_SQRT1_2)) >> 23;
    const Vec m = (Vec)(bits - ((VecBits)n << 23));
    const Vec usual = vec_fma(__builtin_convertvector(n - (subnormal & 24), Vec),
                              vec_splat((float)M_LN2), log_ratio((m - 1) / (m + 1)));
    const Vec at_most_zero = vec_select(x == 0, vec_splat(-INFINITY), vec_splat(NAN));
    return vec_select(x > 0, vec_select(x < INFINITY, usual, x), at_most_zero);
}

/* log(1 + x). */
INLINE Vec log_one_plus(Vec x)
{
    return vec_select(vec_abs(x) < 0.5F, log_ratio(x / (2 + x)), logarithm(1 + x));
}

/* exp(x) - 1. */
INLINE Vec exp_less_one(Vec x)
{
    static const float series[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1};
    return vec_select(vec_abs(x) < 0.25F, x * vec_polynomial(x, series, COUNT_OF(series)),
                      vec_exp(x) - 1);
}

INLINE Vec softplus(Vec x)
{
    const Vec small = vec_exp_bounded(-vec_abs(x));
    return vec_max(vec_zero(), x) + log_ratio(small / (2 + small));
}

/* sin(x + quarters * pi / 2), for `quarters` of 0 or 1. */
INLINE Vec sine(Vec x, unsigned quarters)
{
    static const float odd[] = {1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1};
    static const float even[] = {1.0F / 40320, -1.0F / 720, 1.0F / 24, -1.0F / 2, 1};

    /* x = n pi / 2 + r. The first three parts of pi / 2 are short, so their products are exact. */
    const Vec shifted = x * (float)M_2_PI + 0x1.8p23F;
    const Vec n = shifted - 0x1.8p23F;
    const Vec r = x - n * 0x1.92p0F - n * 0x1.fb4p-12F - n * 0x1.444p-24F - n * 0x1.68c234p-39F;
    const VecBits quadrant = (VecBits)shifted + quarters;
    const Vec size = vec_select((quadrant & 1) == 0, r * vec_polynomial(r * r, odd, COUNT_OF(odd)),
                                vec_polynomial(r * r, even, COUNT_OF(even)));
    Vec result = (Vec)((VecBits)size ^ (quadrant & 2) << 30);
    if (!vec_any_above(vec_abs(x), vec_splat(LARGEST_FAST_ANGLE)))
        return result;
    for (int i = 0; i < VEC_LANES; i++) {
        if (fabsf(x[i]) > LARGEST_FAST_ANGLE)
            result[i] = quarters ? cosf(x[i]) : sinf(x[i]);
    }
    return result;
}

/* This polynomial and the next are minimax fits. */
INLINE Vec arctangent(Vec x)
{
    static const float fit[] = {0.00292068766F, -0.0163679104F, 0.0432118326F,
                                -0.0755221248F, 0.106660038F,   -0.142110556F,
                                0.199937731F,   -0.333331525F,  1};
    const Vec size = vec_abs(x);
    const Vec t = vec_select(size > 1, 1 / size, size);
    const Vec angle = t * vec_polynomial(t * t, fit, COUNT_OF(fit));
    return vec_copy_sign(vec_select(size > 1, (float)M_PI_2 - angle, angle), x);
}

/* asin(|x|) up to 1/2 in size, and past that acos(|x|). */
INLINE Vec lesser_arc(Vec x)
{
    static const float fit[] = {0.0421663299F, 0.0241795033F, 0.0454703793F,
                                0.0749529749F, 0.166667521F,  1};
    const Vec size = vec_abs(x);
    const Vec square = vec_select(size > 0.5F, 0.5F - 0.5F * size, x * x);
    return vec_select(size > 0.5F, 2 * vec_sqrt(square), size) *
           vec_polynomial(square, fit, COUNT_OF(fit));
}

INLINE Vec arcsine(Vec x)
{
    const Vec arc = lesser_arc(x);
    return vec_copy_sign(vec_select(vec_abs(x) > 0.5F, (float)M_PI_2 - arc, arc), x);
}

INLINE Vec arccosine(Vec x)
{
    const Vec arc = lesser_arc(x);
    const Vec inner = (float)M_PI_2 - vec_copy_sign(arc, x);
    return vec_select(x > 0.5F, arc, vec_select(x < -0.5F, (float)M_PI - arc, inner));
}

/* (exp(|x|) + sign * exp(-|x|)) / 2, by way of the root, which overflows later. */
INLINE Vec hyperbolic(Vec x, float sign)
{
    const Vec root = vec_exp(0.5F * vec_abs(x));
    return 0.5F * root * root + 0.5F * sign / (root * root);
}

INLINE Vec hyperbolic_sine(Vec x)
{
    static const float series[] = {1.0F / 362880, 1.0F / 5040, 1.0F / 120, 1.0F / 6, 1};
    return vec_select(vec_abs(x) < 1, x * vec_polynomial(x * x, series, COUNT_OF(series)),
                      vec_copy_sign(hyperbolic(x, -1), x));
}

/* asinh or acosh of x >= 0, which is log(1 + excess) until that overflows, and then log(2 x). */
INLINE Vec area(Vec x, Vec excess)
{
    const VecInt is_large = x > 0x1p30F;
    return log_one_plus(vec_select(is_large, x, excess)) +
           vec_select(is_large, vec_splat((float)M_LN2), vec_zero());
}

INLINE Vec area_sine(Vec x)
{
    const Vec size = vec_abs(x);
    return vec_copy_sign(area(size, size + x * x / (1 + vec_sqrt(1 + x * x))), x);
}

INLINE Vec area_cosine(Vec x)
{
    return vec_select(x < 1, vec_splat(NAN), area(x, x - 1 + vec_sqrt((x - 1) * (x + 1))));
}

INLINE Vec area_tangent(Vec x)
{
    const Vec size = vec_abs(x);
    return vec_copy_sign(0.5F * log_one_plus(2 * size / (1 - size)), x);
}

INLINE Vec is_infinite(Vec x, float negative, float positive)
{
    const Vec counts = vec_select(x < 0, vec_splat(negative != 0), vec_splat(positive != 0));
    return vec_select(vec_abs(x) == INFINITY, counts, vec_zero());
}

#define EACH(function, formula)                                                                    \
    case function:                                                                                 \
        for (size_t i = 0; i < n; i += VEC_LANES) {                                                \
            const Vec v = vec_load_n(x + i, n - i);                                                \
            vec_store_n(out + i, formula, n - i);                                                  \
        }                                                                                          \
        break

void KERNEL(map)(float *out, const float *x, size_t n, const Mapping *mapping)
{
    const float alpha = mapping->alpha;
    const float beta = mapping->beta;
    switch (mapping->function) {
        EACH(MAP_NONE, v);
        EACH(MAP_ABS, vec_abs(v));
        EACH(MAP_ACOS, arccosine(v));
        EACH(MAP_ACOSH, area_cosine(v));
        EACH(MAP_ASIN, arcsine(v));
        EACH(MAP_ASINH, area_sine(v));
        EACH(MAP_ATAN, arctangent(v));
        EACH(MAP_ATANH, area_tangent(v));
        EACH(MAP_CEIL, -round_down(-v));
        EACH(MAP_CELU, vec_select(v > 0, v, alpha * exp_less_one(v / alpha)));
        EACH(MAP_CLIP, vec_clamp(v, alpha, isnan(beta) ? INFINITY : beta));
        EACH(MAP_COS, sine(v, 1));
        EACH(MAP_COSH, hyperbolic(v, 1));
        EACH(MAP_ELU, vec_select(v > 0, v, alpha * exp_less_one(v)));
        EACH(MAP_FLOOR, round_down(v));
        EACH(MAP_HARD_SIGMOID, vec_clamp(v * alpha + beta, 0, 1));
        EACH(MAP_IS_INF, is_infinite(v, alpha, beta));
        EACH(MAP_LEAKY_RELU, vec_select(v < 0, alpha * v, v));
        EACH(MAP_LOG, logarithm(v));
        EACH(MAP_MISH, v * vec_tanh(softplus(v)));
        EACH(MAP_NEG, -v);
        EACH(MAP_RECIPROCAL, 1 / v);
        EACH(MAP_ROUND, nearest(v));
        EACH(MAP_SELU, beta * vec_select(v > 0, v, alpha * exp_less_one(v)));
        EACH(MAP_SHRINK,
             vec_select(v < -alpha, v + beta, vec_select(v > alpha, v - beta, vec_zero())));
        EACH(MAP_SIGN, vec_select(vec_abs(v) > 0, vec_copy_sign(vec_splat(1), v), v));
        EACH(MAP_SIN, sine(v, 0));
        EACH(MAP_SINH, hyperbolic_sine(v));
        EACH(MAP_SOFTPLUS, softplus(v));
        EACH(MAP_SOFTSIGN, v / (1 + vec_abs(v)));
        EACH(MAP_SQRT, vec_sqrt(v));
        EACH(MAP_SWISH, v * vec_sigmoid(alpha * v));
        EACH(MAP_TAN, sine(v, 0) / sine(v, 1));
        EACH(MAP_THRESHOLDED_RELU, vec_select(v > alpha, v, vec_zero()));
    }
}
