/* Rounds rows to the bundles of engine/kernels/bundles.h. A lane belongs to the second half if its
 * index has the bit of 2. */
#include <math.h>

#include "engine/kernels/vector/vec_math.h"

enum {
    BUNDLE_VECTORS = BUNDLE / VEC_LANES
};

typedef uint16_t Quad __attribute__((vector_size(4 * sizeof(float)))); /* the first four lanes */

/* The squares of what is smaller may have vanished, so nothing is rounded more finely. */
#define LEAST_STEP 0x1p-60F

#define IN_SECOND_HALF(lane, d) ((lane) & (d) ? -1 : 0)

INLINE Vec add_integers(Vec a, Vec b)
{
    return (Vec)((VecBits)a + (VecBits)b);
}

INLINE Vec squared_lengths(const float *bundle)
{
    Vec sum = vec_load(bundle) * vec_load(bundle);
    UNROLLED_FOR (int i = VEC_LANES; i < BUNDLE; i += VEC_LANES)
        sum = vec_fma(vec_load(bundle + i), vec_load(bundle + i), sum);
    return vec_join_fours(sum + VEC_PARTNERS(sum, 1), vec_add);
}

float KERNEL(longest_half_bundle)(const float *x, size_t n)
{
    Vec most = vec_splat(LEAST_STEP * LEAST_STEP);
    for (size_t at = 0; at < n; at += BUNDLE)
        most = vec_max(squared_lengths(x + at), most);
    return sqrtf(vec_largest(most)) + LEAST_STEP;
}

INLINE Vec pair_sizes(const float *x)
{
    const Vec sizes = vec_abs(vec_load(x));
    return sizes + VEC_PARTNERS(sizes, 1);
}

/* The least step that keeps each half within its limits. */
INLINE Vec least_steps(const float *bundle)
{
    Vec pairs = pair_sizes(bundle);
    UNROLLED_FOR (int i = VEC_LANES; i < BUNDLE; i += VEC_LANES)
        pairs = vec_max(pair_sizes(bundle + i), pairs);
    return vec_max(vec_sqrt(squared_lengths(bundle)) * (1.0F / BUNDLE_ROW_LENGTH),
                   vec_join_fours(pairs, vec_max) * (1.0F / BUNDLE_ROW_PAIR));
}

/* `scales` are in units of the row's scale, but not yet whole. */
INLINE void round_bundle(Bundle *out, const float *bundle, Vec scales, float unit)
{
    /* Adding this leaves the nearest integer in a float's low bits. */
    const Vec rounder = vec_splat(0x1.8p23F);
    const Vec whole = vec_max(scales + 0.5F, vec_splat(1)) + rounder;
    const Vec factors = 1 / ((whole - rounder) * unit);
    Vec rounded[BUNDLE_VECTORS];
    Vec sum = vec_zero();
    UNROLLED_FOR (int i = 0; i < BUNDLE_VECTORS; i++) {
        rounded[i] = vec_fma(vec_load(bundle + i * VEC_LANES), factors, rounder);
        sum = add_integers(sum, rounded[i]);
    }
    vec_store_low_bytes(out->values, rounded);
    sum = vec_join_fours(add_integers(sum, VEC_PARTNERS(sum, 1)), add_integers);
    const VecBits starts = (VecBits)sum * -BUNDLE_BIAS;
    Quad first, second;
    memcpy(&first, &starts, sizeof first);
    memcpy(&second, &whole, sizeof second);
    const Quad both = __builtin_shufflevector(first, second, 0, 4, 8, 12, 0, 4, 8, 12);
    memcpy((char *)out + offsetof(Bundle, starts), &both, sizeof out->starts + sizeof out->scales);
}

float KERNEL(round_bundles)(Bundle *out, const float *x, size_t n)
{
    const size_t count = n / BUNDLE;
    Vec most = vec_splat(LEAST_STEP);
    for (size_t s = 0; s < count; s++) {
        /* Each bundle's steps wait where its values will be. */
        const Vec steps = least_steps(x + s * BUNDLE);
        memcpy(out[s].values, &steps, 4 * sizeof(float));
        most = vec_max(steps, most);
    }

    /* With no larger scale than this, the sum of the whole row fits 32 bits. */
    const size_t largest_scale = size_min(INT16_MAX, (INT16_MAX + 1) / size_max(count, 1));
    const float unit = vec_largest(most) / (float)(largest_scale - 1);
    for (size_t s = 0; s < count; s++) {
        const Vec steps = vec_select((VecInt){EACH_LANE(IN_SECOND_HALF, 2)},
                                     vec_splat_word(out[s].values + 2 * sizeof(float)),
                                     vec_splat_word(out[s].values));
        round_bundle(&out[s], x + s * BUNDLE, steps * (1 / unit), unit);
    }
    return unit;
}
