#include "engine/kernels/vector/vec.h"

static float *column_start(const Packed *out, size_t column)
{
    return (float *)packed_panel(out, column / PANEL_WIDTH) + column % PANEL_WIDTH;
}

void KERNEL(pack_rows)(const Packed *out, const float *source, size_t stride)
{
    const size_t depth = out->depth;
    for (size_t first = 0; first < out->columns; first += PANEL_WIDTH) {
        float *panel = column_start(out, first);
        const size_t columns = size_min(PANEL_WIDTH, out->columns - first);
        for (size_t k = 0; k < depth; k++) {
            for (size_t c = 0; c < columns; c += VEC_LANES)
                vec_store(panel + k * PANEL_WIDTH + c,
                          vec_load_n(source + k * stride + first + c, columns - c));
        }
    }
}

INLINE void transpose_square(float *target, const float *source, size_t stride, size_t columns,
                             size_t depth)
{
    Vec square[VEC_LANES];
    UNROLLED_FOR (size_t c = 0; c < VEC_LANES; c++)
        square[c] = c < columns ? vec_load_n(source + c * stride, depth) : vec_zero();
    vec_transpose(square);
    UNROLLED_FOR (size_t k = 0; k < VEC_LANES; k++) {
        if (k < depth)
            vec_store(target + k * PANEL_WIDTH, square[k]);
    }
}

void KERNEL(pack_columns)(const Packed *out, const float *source, size_t stride)
{
    for (size_t column = 0; column < out->columns; column += VEC_LANES) {
        const size_t columns = out->columns - column;
        for (size_t k = 0; k < out->depth; k += VEC_LANES) {
            float *target = column_start(out, column) + k * PANEL_WIDTH;
            const float *from = source + column * stride + k;
            if (columns >= VEC_LANES && out->depth - k >= VEC_LANES)
                transpose_square(target, from, stride, VEC_LANES, VEC_LANES);
            else
                transpose_square(target, from, stride, columns, out->depth - k);
        }
    }
}
