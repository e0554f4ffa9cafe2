/* The transforms of Winograd's F(2x2, 3x3), with a channel in each lane. */
#include "engine/kernels/vector/vec.h"

/* Four values that lie `step` apart become their four factors. */
INLINE void to_factors(Vec *v, int step)
{
    const Vec first = v[0];
    const Vec second = v[step];
    const Vec third = v[2 * step];
    v[0] = first - third;
    v[step] = second + third;
    v[2 * step] = third - second;
    v[3 * step] = second - v[3 * step];
}

/* The first two of four products become results. */
INLINE void to_results(Vec *v, int step)
{
    v[0] += v[step] + v[2 * step];
    v[step] = v[step] - v[2 * step] - v[3 * step];
}

INLINE void factor_lanes(float *out, size_t stride, const float *const *pixels, size_t c,
                         size_t lanes)
{
    Vec v[WINOGRAD_POINTS];
    UNROLLED_FOR (int i = 0; i < WINOGRAD_POINTS; i++)
        v[i] = vec_load_n(pixels[i] + c, lanes);
    UNROLLED_FOR (int i = 0; i < WINOGRAD_SIDE; i++)
        to_factors(v + i * WINOGRAD_SIDE, 1);
    UNROLLED_FOR (int i = 0; i < WINOGRAD_SIDE; i++)
        to_factors(v + i, WINOGRAD_SIDE);
    UNROLLED_FOR (int i = 0; i < WINOGRAD_POINTS; i++)
        vec_store_n(out + i * stride + c, v[i], lanes);
}

void KERNEL(winograd_factors)(float *out, size_t stride, const float *const *pixels, size_t n)
{
    size_t c = 0;
    for (; c + VEC_LANES <= n; c += VEC_LANES)
        factor_lanes(out, stride, pixels, c, VEC_LANES);
    if (c < n)
        factor_lanes(out, stride, pixels, c, n - c);
}

/* Gives the sum of the results. */
INLINE Vec result_lanes(float *const *pixels, const float *products, size_t stride, size_t c,
                        size_t lanes)
{
    Vec v[WINOGRAD_POINTS];
    UNROLLED_FOR (int i = 0; i < WINOGRAD_POINTS; i++)
        v[i] = vec_load_n(products + i * stride + c, lanes);
    UNROLLED_FOR (int i = 0; i < WINOGRAD_SIDE; i++)
        to_results(v + i, WINOGRAD_SIDE);
    UNROLLED_FOR (int row = 0; row < 2; row++) {
        Vec *line = v + row * WINOGRAD_SIDE;
        to_results(line, 1);
        vec_store_n(pixels[2 * row] + c, line[0], lanes);
        vec_store_n(pixels[2 * row + 1] + c, line[1], lanes);
    }
    return (v[0] + v[1]) + (v[WINOGRAD_SIDE] + v[WINOGRAD_SIDE + 1]);
}

bool KERNEL(winograd_results)(float *const *pixels, const float *products, size_t stride, size_t n)
{
    Vec sum = vec_zero();
    size_t c = 0;
    for (; c + VEC_LANES <= n; c += VEC_LANES)
        sum += result_lanes(pixels, products, stride, c, VEC_LANES);
    if (c < n)
        sum += result_lanes(pixels, products, stride, c, n - c);
    return __builtin_isfinite(vec_sum(sum));
}
