/* 64-bit integers, one at a time. */
#include "engine/kernels/vector/vec.h"

void KERNEL(map_integers)(uint64_t *out, const uint64_t *x, size_t n, MapFunction function,
                          bool is_signed)
{
    const uint64_t negates_all = function == MAP_NEG ? UINT64_MAX : 0;
    const uint64_t clears = function == MAP_NONE ? UINT64_MAX : 0;
    SIMD_FOR (size_t i = 0; i < n; i++) {
        const uint64_t negates = -(x[i] >> 63 & is_signed) | negates_all;
        out[i] = ((x[i] ^ negates) - negates) & ~(negates & clears);
    }
}

void KERNEL(count_from)(uint64_t *out, size_t n, uint64_t first, uint64_t step)
{
#pragma omp simd linear(first : step)
    for (size_t i = 0; i < n; i++) {
        out[i] = first;
        first += step;
    }
}
