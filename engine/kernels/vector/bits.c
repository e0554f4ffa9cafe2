#include "engine/kernels/vector/vec.h"

void KERNEL(flip_bits)(uint8_t *out, const uint8_t *x, size_t n, uint8_t mask)
{
    SIMD_FOR (size_t i = 0; i < n; i++)
        out[i] = x[i] ^ mask;
}
