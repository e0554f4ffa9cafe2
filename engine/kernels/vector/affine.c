#include "engine/kernels/vector/vec.h"

void KERNEL(affine)(float *out, const float *x, size_t n, const float *scales, const float *shifts)
{
    for (size_t i = 0; i < n; i += VEC_LANES) {
        Vec y = vec_load_n(x + i, n - i);
        if (scales)
            y *= vec_load_n(scales + i, n - i);
        if (shifts)
            y += vec_load_n(shifts + i, n - i);
        vec_store_n(out + i, y, n - i);
    }
}

void KERNEL(affine_uniform)(float *out, const float *x, size_t n, float scale, float shift)
{
    for (size_t i = 0; i < n; i += VEC_LANES)
        vec_store_n(out + i, vec_load_n(x + i, n - i) * scale + shift, n - i);
}
