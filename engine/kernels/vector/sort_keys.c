/* Numbers of any type as unsigned keys, for the operators that rank them. */
#include "engine/kernels/vector/vec.h"

#define TOP_BIT (UINT64_C(1) << 63)

/* From a float's bits, of which `sign` is the top one. Both zeros have one key. */
#define FLOAT_KEY(bits, sign, infinity)                                                            \
    ((((bits) & (sign) ? (sign) - ((bits) & ~(sign)) : (sign) + (bits))) |                         \
     (((bits) & ~(sign)) > (infinity) ? (sign) | ~(sign) : 0))

INLINE uint64_t key_at(const void *x, size_t i, DType dtype)
{
    if (dtype == DTYPE_F32) {
        uint32_t bits;
        memcpy(&bits, (const float *)x + i, sizeof bits);
        return FLOAT_KEY(bits, UINT32_C(1) << 31, UINT32_C(0xFF) << 23);
    }
    uint64_t bits;
    memcpy(&bits, (const uint64_t *)x + i, sizeof bits);
    if (dtype == DTYPE_F64)
        return FLOAT_KEY(bits, TOP_BIT, UINT64_C(0x7FF) << 52);
    return bits;
}

INLINE uint64_t write_keys(uint64_t *keys, const void *x, size_t n, DType dtype, uint64_t flip)
{
    uint64_t largest = 0;
#pragma omp simd reduction(max : largest)
    for (size_t i = 0; i < n; i++) {
        const uint64_t key = keys[i] = key_at(x, i, dtype) ^ flip;
        largest = key > largest ? key : largest;
    }
    return largest;
}

uint64_t KERNEL(order_keys)(uint64_t *keys, const void *x, size_t n, DType dtype, uint64_t flip)
{
    if (dtype == DTYPE_F32)
        return write_keys(keys, x, n, DTYPE_F32, flip);
    if (dtype == DTYPE_F64)
        return write_keys(keys, x, n, DTYPE_F64, flip);
    return write_keys(keys, x, n, DTYPE_U64, dtype == DTYPE_I64 ? flip ^ TOP_BIT : flip);
}

size_t KERNEL(list_keys)(SortKey *out, const uint64_t *keys, size_t n, uint64_t bound, size_t first)
{
    typedef uint64_t VecKeys __attribute__((vector_size(sizeof(Vec))));
    const size_t lanes = sizeof(Vec) / sizeof *keys;
    size_t count = 0;
    for (size_t i = 0; i < n; i += lanes) {
        if (i + lanes <= n) {
            const VecInt is_within = (VecInt)((VecKeys)vec_load(keys + i) <= bound);
            if (!vec_any_above(vec_select(is_within, vec_splat(1), vec_zero()), vec_zero()))
                continue;
        }
        for (size_t at = i; at < size_min(i + lanes, n); at++) {
            out[count] = (SortKey){keys[at], first + at};
            count += keys[at] <= bound;
        }
    }
    return count;
}

void KERNEL(keep_best)(uint64_t *best, int64_t *winners, const uint64_t *keys, size_t n,
                       int64_t index)
{
    SIMD_FOR (size_t i = 0; i < n; i++) {
        const int64_t wins = -(int64_t)(keys[i] >= best[i]);
        best[i] = keys[i] >= best[i] ? keys[i] : best[i];
        winners[i] = (index & wins) | (winners[i] & ~wins);
    }
}
