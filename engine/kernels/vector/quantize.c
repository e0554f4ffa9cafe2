/* ONNX's linear quantisation, to and from bytes. A signed byte is handled as an unsigned one with
 * its top bit flipped. */
#include "engine/kernels/vector/vec.h"

enum {
    BLOCK = 32 /* of vec_store_low_bytes */
};

/* Adding this leaves the nearest integer in a float's low bits. */
#define ROUNDER 0x1.8p23F

INLINE void quantize_block(uint8_t *restrict out, const float *restrict x, float scale, float zero,
                           uint8_t flip)
{
    Vec rounded[BLOCK / VEC_LANES];
    UNROLLED_FOR (int i = 0; i < BLOCK / VEC_LANES; i++) {
        const Vec y = vec_load(x + i * VEC_LANES) / scale;
        const Vec inside = vec_min(vec_max(y, vec_splat(-zero)), vec_splat(255 - zero));
        rounded[i] = inside + ROUNDER + (zero + (float)flip);
    }
    vec_store_low_bytes(out, rounded);
}

void KERNEL(quantize)(void *out, const float *x, size_t n, const Quantization *how)
{
    const uint8_t flip = how->dtype == DTYPE_I8 ? 0x80 : 0;
    const float scale = how->scale;
    const float zero = how->zero + flip;
    size_t i = 0;
    for (; i + BLOCK <= n; i += BLOCK)
        quantize_block((uint8_t *)out + i, x + i, scale, zero, flip);
    if (i < n) {
        float reals[BLOCK] = {0};
        uint8_t bytes[BLOCK];
        memcpy(reals, x + i, (n - i) * sizeof *x);
        quantize_block(bytes, reals, scale, zero, flip);
        memcpy((uint8_t *)out + i, bytes, n - i);
    }
}

void KERNEL(split_bytes)(void *high, void *low, const float *x, size_t n, DType dtype)
{
    const uint32_t flip = dtype == DTYPE_I8 ? 0x8080 : 0;
    for (size_t at = 0; at < n; at += BLOCK) {
        Vec lows[BLOCK / VEC_LANES];
        Vec highs[BLOCK / VEC_LANES];
        UNROLLED_FOR (int i = 0; i < BLOCK / VEC_LANES; i++) {
            const Vec rounded = vec_fma(vec_load(x + at + i * VEC_LANES), vec_splat(UINT16_MAX),
                                        vec_splat(ROUNDER));
            lows[i] = (Vec)((VecBits)rounded ^ flip);
            highs[i] = (Vec)((VecBits)lows[i] >> 8);
        }
        vec_store_low_bytes((uint8_t *)low + at, lows);
        vec_store_low_bytes((uint8_t *)high + at, highs);
    }
}

void KERNEL(dequantize)(float *out, const void *x, size_t n, const Quantization *how)
{
    const uint8_t flip = how->dtype == DTYPE_I8 ? 0x80 : 0;
    const float scale = how->scale;
    const float zero = how->zero + flip;
    const uint8_t *bytes = x;
    SIMD_FOR (size_t i = 0; i < n; i++)
        out[i] = ((float)(uint8_t)(bytes[i] ^ flip) - zero) * scale;
}

void KERNEL(widen_range)(float range[2], const float *x, size_t n)
{
    Vec negated_least = vec_splat(-range[0]);
    Vec most = vec_splat(range[1]);
    for (size_t i = 0; i < n; i += VEC_LANES) {
        const Vec v = vec_load_or(x + i, n - i, x[0]);
        negated_least = vec_max(-v, negated_least);
        most = vec_max(v, most);
    }
    range[0] = -vec_largest(negated_least);
    range[1] = vec_largest(most);
}
