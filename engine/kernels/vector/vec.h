/* The vector type that kernels are written over. Arithmetic and comparisons are the compiler's
 * vector operators; each instruction set's header adds the few things that those cannot say. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "engine/kernels/kernels.h"

#define PASTE_(a, b) a##_##b
#define PASTE(a, b) PASTE_(a, b)
/* KERNEL(softmax) is softmax_avx2, say. */
#define KERNEL(name) PASTE(name, ISA)
/* Where an extension multiplies bytes, BYTE_KERNEL(matmul) is matmul_avxvnni, say. */
#define BYTE_KERNEL(name) PASTE(name, BYTE_ISA)

#define KERNEL_ROW(result, name, parameters) result KERNEL(name) parameters;
#define BYTE_KERNEL_ROW(result, name, parameters) result BYTE_KERNEL(name) parameters;
#include "engine/kernels/kernels.def"
#undef BYTE_KERNEL_ROW
#undef KERNEL_ROW

/* For code that is specialised by constant arguments, and for its loops over registers. Under a
 * sanitizer, so many instrumented copies would take minutes to compile. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define INLINE static inline
#define UNROLLED_FOR(...) for (__VA_ARGS__)
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED_FOR(...) _Pragma("GCC unroll 16") for (__VA_ARGS__)
#endif

/* For a switch that calls such code with each case's constant as its last argument. */
#define SPECIALISED_CASE(constant, function, ...)                                                  \
    case constant:                                                                                 \
        function(__VA_ARGS__, constant);                                                           \
        break

/* Each defines VEC_LANES, TILE_ROWS, TILE_VECTORS, ZIP_LOW, ZIP_HIGH and Vec, and vec_splat,
 * vec_fma, vec_max, vec_min, vec_load_f16, vec_store_f16 and vec_any_above. vec_max(a, b) gives `b`
 * where either is NaN, and vec_min(a, b) where `b` is. It may define masked and narrowing stores.
 * With over four lanes it defines vec_permute. Products of bytes are in bytes/vec_bytes.h. */
#if defined(ISA_avx512)
#include "engine/kernels/vector/vec_avx512.h"
#elif defined(ISA_avx2)
#include "engine/kernels/vector/vec_avx2.h"
#elif defined(ISA_neon)
#include "engine/kernels/vector/vec_neon.h"
#else
#include "engine/kernels/vector/vec_portable.h"
#endif

enum {
    PANEL_WIDTH = TILE_VECTORS * VEC_LANES
};

/* What a comparison gives: all ones in the lanes where it holds. */
typedef int32_t VecInt __attribute__((vector_size(sizeof(Vec))));
typedef uint32_t VecBits __attribute__((vector_size(sizeof(Vec))));

INLINE Vec vec_zero(void)
{
    return (Vec){0};
}

INLINE Vec vec_load(const void *from)
{
    Vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

/* The same 32 bits, in every lane. */
INLINE Vec vec_splat_word(const void *word)
{
    float value;
    memcpy(&value, word, sizeof value);
    return vec_splat(value);
}

INLINE void vec_store(void *to, Vec v)
{
    memcpy(to, &v, sizeof v);
}

#ifndef VEC_HAS_MASKS
INLINE Vec vec_load_masked(const float *from, size_t n, float fill)
{
    Vec v = vec_splat(fill);
    memcpy(&v, from, n * sizeof *from);
    return v;
}

INLINE void vec_store_masked(float *to, Vec v, size_t n)
{
    memcpy(to, &v, n * sizeof *to);
}
#endif

#ifndef VEC_HAS_NARROWING
/* Stores the low byte of each of 32 lanes. */
INLINE void vec_store_low_bytes(void *to, const Vec v[32 / VEC_LANES])
{
    uint32_t words[32];
    uint8_t bytes[32];
    memcpy(words, v, sizeof words);
    for (int i = 0; i < 32; i++)
        bytes[i] = (uint8_t)words[i];
    memcpy(to, bytes, sizeof bytes);
}
#endif

/* Loads at most `n` floats, and `fill` into the other lanes. */
INLINE Vec vec_load_or(const float *from, size_t n, float fill)
{
    return n >= VEC_LANES ? vec_load(from) : vec_load_masked(from, n, fill);
}

INLINE Vec vec_load_n(const float *from, size_t n)
{
    return vec_load_or(from, n, 0);
}

/* Stores at most `n` floats. */
INLINE void vec_store_n(float *to, Vec v, size_t n)
{
    if (n >= VEC_LANES)
        vec_store(to, v);
    else
        vec_store_masked(to, v, n);
}

INLINE Vec vec_select(VecInt condition, Vec yes, Vec no)
{
    return (Vec)((condition & (VecInt)yes) | (~condition & (VecInt)no));
}

/* Keeps NaN. `most` is not NaN, and wins where the bounds cross. */
INLINE Vec vec_clamp(Vec x, float least, float most)
{
    return vec_min(vec_splat(most), vec_max(vec_splat(least), x));
}

INLINE Vec vec_abs(Vec v)
{
    return (Vec)((VecInt)v & INT32_MAX);
}

INLINE Vec vec_copy_sign(Vec magnitude, Vec sign)
{
    return (Vec)((VecInt)magnitude | ((VecInt)sign & INT32_MIN));
}

#define FOUR_LANES(F, first, d) F(first, d), F(first + 1, d), F(first + 2, d), F(first + 3, d)
#if VEC_LANES == 4
#define EACH_LANE(F, d) FOUR_LANES(F, 0, d)
#elif VEC_LANES == 8
#define EACH_LANE(F, d) FOUR_LANES(F, 0, d), FOUR_LANES(F, 4, d)
#else
#define EACH_LANE(F, d)                                                                            \
    FOUR_LANES(F, 0, d), FOUR_LANES(F, 4, d), FOUR_LANES(F, 8, d), FOUR_LANES(F, 12, d)
#endif
#define PARTNER(lane, d) ((lane) ^ (d))

/* Swaps the lanes that lie `d` apart, a constant power of 2. */
#define VEC_PARTNERS(v, d) __builtin_shufflevector(v, v, EACH_LANE(PARTNER, d))

/* These interleave the first halves of two vectors, and the second halves. */
INLINE Vec vec_zip_low(Vec a, Vec b)
{
    return __builtin_shufflevector(a, b, ZIP_LOW);
}

INLINE Vec vec_zip_high(Vec a, Vec b)
{
    return __builtin_shufflevector(a, b, ZIP_HIGH);
}

INLINE Vec vec_add(Vec a, Vec b)
{
    return a + b;
}

/* Joins the lanes that lie a multiple of 4 apart, in each of them. */
INLINE Vec vec_join_fours(Vec v, Vec join(Vec, Vec))
{
#if VEC_LANES > 8
    v = join(v, VEC_PARTNERS(v, 8));
#endif
#if VEC_LANES > 4
    v = join(v, VEC_PARTNERS(v, 4));
#endif
    (void)join;
    return v;
}

INLINE float vec_join_lanes(Vec v, Vec join(Vec, Vec))
{
    v = vec_join_fours(v, join);
    v = join(v, VEC_PARTNERS(v, 2));
    return join(v, VEC_PARTNERS(v, 1))[0];
}

INLINE float vec_sum(Vec v)
{
    return vec_join_lanes(v, vec_add);
}

INLINE float vec_largest(Vec v)
{
    return vec_join_lanes(v, vec_max);
}

/* Lane i of the result is the sum of v[i]. Overwrites `v`. */
INLINE Vec vec_sum_each(Vec v[VEC_LANES])
{
    UNROLLED_FOR (int half = VEC_LANES / 2; half > 0; half /= 2) {
        UNROLLED_FOR (int i = 0; i < half; i++)
            v[i] = vec_zip_low(v[i], v[i + half]) + vec_zip_high(v[i], v[i + half]);
    }
    return v[0];
}

INLINE void vec_transpose(Vec v[VEC_LANES])
{
    UNROLLED_FOR (int lanes = VEC_LANES; lanes > 1; lanes /= 2) {
        Vec zipped[VEC_LANES];
        UNROLLED_FOR (int i = 0; i < VEC_LANES / 2; i++) {
            zipped[2 * i] = vec_zip_low(v[i], v[i + VEC_LANES / 2]);
            zipped[2 * i + 1] = vec_zip_high(v[i], v[i + VEC_LANES / 2]);
        }
        UNROLLED_FOR (int i = 0; i < VEC_LANES; i++)
            v[i] = zipped[i];
    }
}

/* Loads up to VEC_LANES lines of up to VEC_LANES floats, transposed. The rest is zero. */
INLINE void vec_load_square(Vec square[VEC_LANES], const float *source, ptrdiff_t stride,
                            size_t lines, size_t length)
{
    UNROLLED_FOR (ptrdiff_t i = 0; i < VEC_LANES; i++)
        square[i] = (size_t)i < lines ? vec_load_n(source + i * stride, length) : vec_zero();
    vec_transpose(square);
}
