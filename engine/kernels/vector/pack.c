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

void KERNEL(pack_columns)(const Packed *out, const float *source, size_t stride)
{
    for (size_t column = 0; column < out->columns; column += VEC_LANES) {
        const size_t columns = out->columns - column;
        for (size_t k = 0; k < out->depth; k += VEC_LANES) {
            float *target = column_start(out, column) + k * PANEL_WIDTH;
            const float *from = source + column * stride + k;
            if (columns >= VEC_LANES && out->depth - k >= VEC_LANES)
                vec_move_square(target, PANEL_WIDTH, VEC_LANES, from, stride, VEC_LANES, VEC_LANES);
            else
                vec_move_square(target, PANEL_WIDTH, VEC_LANES, from, stride, columns,
                                out->depth - k);
        }
    }
}
