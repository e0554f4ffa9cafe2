/* The Walsh-Hadamard transform. Its stages go from the nearest pairs to the farthest on every
 * instruction set. */
#include "engine/kernels/vector/vec.h"

enum {
    BLOCK_VECTORS = HADAMARD_BLOCK / VEC_LANES,
    FLOATS_AHEAD = 512, /* a batch's rows come from a far cache, one after another */
};

#define SIGN(lane, d) ((lane) & (d) ? -1.0F : 1.0F)

/* The sums and differences of lanes that lie `d` apart. */
#define PAIR_LANES(v, d) vec_fma(v, (Vec){EACH_LANE(SIGN, d)}, VEC_PARTNERS(v, d))

INLINE Vec transform_lanes(Vec v)
{
    v = PAIR_LANES(v, 1);
    v = PAIR_LANES(v, 2);
#if VEC_LANES > 4
    v = PAIR_LANES(v, 4);
#endif
#if VEC_LANES > 8
    v = PAIR_LANES(v, 8);
#endif
    return v;
}

INLINE void transform_vectors(Vec v[BLOCK_VECTORS])
{
    UNROLLED_FOR (int stage = 0; stage < __builtin_ctz(BLOCK_VECTORS); stage++) {
        UNROLLED_FOR (int i = 0; i < BLOCK_VECTORS; i++) {
            const int partner = i ^ (1 << stage);
            if (i < partner) {
                const Vec sum = v[i] + v[partner];
                v[partner] = v[i] - v[partner];
                v[i] = sum;
            }
        }
    }
}

static void transform_short_block(float *x, size_t size)
{
    for (size_t apart = 1; apart < size; apart *= 2) {
        for (size_t i = 0; i < size; i++) {
            if (i & apart)
                continue;
            const float sum = x[i] + x[i + apart];
            x[i + apart] = x[i] - x[i + apart];
            x[i] = sum;
        }
    }
}

void KERNEL(hadamard)(float *out, const float *x, size_t n, const Smoothing *first, float range[2])
{
    const float *scales = first->scales;
    const float *shifts = first->shifts;
    Vec least = vec_splat(range[0]);
    Vec most = vec_splat(range[1]);
    /* Any result of a block depends on all its values, so one shows whether they are finite. */
    float zero_if_finite = 0;
    size_t at = 0;
    for (; at + HADAMARD_BLOCK <= n; at += HADAMARD_BLOCK) {
        Vec v[BLOCK_VECTORS];
        UNROLLED_FOR (int i = 0; i < BLOCK_VECTORS; i++) {
            const size_t k = at + i * VEC_LANES;
            if (i * sizeof(Vec) % CACHE_LINE == 0)
                __builtin_prefetch(x + k + FLOATS_AHEAD);
            v[i] = vec_load(x + k);
            if (shifts)
                v[i] = vec_fma(v[i], vec_load(scales + k), vec_load(shifts + k));
            else if (scales)
                v[i] *= vec_load(scales + k);
            v[i] = transform_lanes(v[i]);
        }
        transform_vectors(v);
        Vec block_least = v[0];
        Vec block_most = v[0];
        UNROLLED_FOR (int i = 0; i < BLOCK_VECTORS; i++) {
            vec_store(out + at + i * VEC_LANES, v[i]);
            block_least = vec_min(v[i], block_least);
            block_most = vec_max(v[i], block_most);
        }
        least = vec_min(block_least, least);
        most = vec_max(block_most, most);
        zero_if_finite += v[0][0] * 0;
    }
    range[0] = -vec_largest(-least);
    range[1] = vec_largest(most);

    for (size_t size; at < n; at += size) {
        size = hadamard_block_size(n, at);
        KERNEL(affine)
        (out + at, x + at, size, scales ? scales + at : NULL, shifts ? shifts + at : NULL);
        transform_short_block(out + at, size);
        KERNEL(widen_range)(range, out + at, size);
        zero_if_finite += out[at] * 0;
    }
    range[0] += zero_if_finite;
    range[1] += zero_if_finite;
}
