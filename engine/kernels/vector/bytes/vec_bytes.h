/* Products of bytes on each instruction set.
 *
 * vec_dot_bytes(x, weights, sum) adds to each lane of `sum`, as an integer, the products of that
 * lane's four bytes in `x`, which are of BYTE_TYPE, and in `weights`, of which none is -128.
 * A tile of them has BYTE_TILE_ROWS. */
#pragma once

#include "engine/kernels/vector/vec.h"

typedef uint16_t VecHalves __attribute__((vector_size(sizeof(Vec))));

/* Adds to each lane of `sum` the products of its signed halves in `a` and in `b`. */
INLINE Vec vec_dot_halves(VecHalves a, VecHalves b, Vec sum)
{
    VecBits total = (VecBits)sum;
#if defined(BYTE_ISA_avxvnni)
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(total) : "x"(a), "x"(b));
#elif defined(BYTE_ISA_avx512vnni)
    __asm__("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
#elif defined(ISA_avx512) || defined(ISA_avx2)
    total += (VecBits)INTRINSIC(madd_epi16)((VecRaw)a, (VecRaw)b);
#else
    total += (VecBits)(((VecInt)((VecBits)a << 16) >> 16) * ((VecInt)((VecBits)b << 16) >> 16));
    total += (VecBits)(((VecInt)a >> 16) * ((VecInt)b >> 16));
#endif
    return (Vec)total;
}

/* The least vocabulary for which that beats an exact output layer, where it is one instruction. */
#if defined(ISA_avx512) || defined(ISA_avx2)
#define LEAST_SCREENED 8192
#else
#define LEAST_SCREENED SIZE_MAX
#endif

#if defined(BYTE_ISA_avx512vnni) || defined(BYTE_ISA_avxvnni)
#define BYTE_TYPE DTYPE_U8
#define BYTE_TILE_ROWS 6
/* Screening bytes saves only reading, so it is not for a table that stays in cache. */
#define LEAST_SCREENED_BYTES (24 * MEBIBYTE)

INLINE Vec vec_dot_bytes(Vec x, Vec weights, Vec sum)
{
    /* Given the intrinsic, GCC 12 copies every sum to another register and back. */
#ifdef BYTE_ISA_avxvnni
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(weights));
#else
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(weights));
#endif
    return sum;
}

#elif defined(BYTE_ISA_avx512) || defined(BYTE_ISA_avx2)
#define BYTE_TYPE DTYPE_U8
#define BYTE_TILE_ROWS 4
#define PAIR_TILE_ROWS 5
#define LIKES_BUNDLES 1
#define BUNDLE_TILE_ROWS (VEC_LANES == 8 ? 6 : 5)

/* In each half of a lane, the sum of two products. It saturates. */
INLINE VecHalves vec_dot_pairs(Vec unsigned_bytes, Vec signed_bytes)
{
    return (VecHalves)INTRINSIC(maddubs_epi16)((VecRaw)unsigned_bytes, (VecRaw)signed_bytes);
}

/* As vec_dot_bytes, for weights whose pairs cannot saturate. */
INLINE Vec vec_dot_small_bytes(Vec x, Vec weights, Vec sum)
{
    return vec_dot_halves(vec_dot_pairs(x, weights), (VecHalves){0} + 1, sum);
}

/* One product of each pair at a time. */
INLINE Vec vec_dot_bytes(Vec x, Vec weights, Vec sum)
{
    sum = vec_dot_small_bytes((Vec)((VecHalves)x & 0x00FF), weights, sum);
    return vec_dot_small_bytes((Vec)((VecHalves)x & 0xFF00), weights, sum);
}

#elif defined(BYTE_ISA_neondot) || defined(BYTE_ISA_neoni8mm)
#define BYTE_TYPE DTYPE_I8
#ifdef BYTE_ISA_neoni8mm
#define BYTE_TILE_ROWS 6
#else
#define BYTE_TILE_ROWS 5
#endif

INLINE Vec vec_dot_bytes(Vec x, Vec weights, Vec sum)
{
    return (Vec)vdotq_s32((int32x4_t)sum, (int8x16_t)x, (int8x16_t)weights);
}

#else
#define BYTE_TYPE DTYPE_I8
#define BYTE_TILE_ROWS 3
#define LIKES_BYTES 0

/* Two products fit 16 bits. */
INLINE Vec vec_dot_bytes(Vec x, Vec weights, Vec sum)
{
    typedef int16_t Signed __attribute__((vector_size(sizeof(Vec))));
    const Signed even =
        ((Signed)((VecHalves)x << 8) >> 8) * ((Signed)((VecHalves)weights << 8) >> 8);
    const VecInt pairs = (VecInt)(even + ((Signed)x >> 8) * ((Signed)weights >> 8));
    return (Vec)((VecInt)sum + ((VecInt)((VecBits)pairs << 16) >> 16) + (pairs >> 16));
}
#endif

#ifndef LIKES_BYTES
#define LIKES_BYTES 1
#endif
#ifndef LEAST_SCREENED_BYTES
#define LEAST_SCREENED_BYTES SIZE_MAX
#endif

#ifndef LIKES_BUNDLES
#define LIKES_BUNDLES 0
#endif
