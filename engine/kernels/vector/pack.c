#include "engine/kernels/vector/vec.h"

/* Stores a vector at depth `k` of the columns from `column`. */
INLINE void store_at(const Packed *out, size_t k, size_t column, Vec v)
{
    void *panel = packed_panel(out, column / PANEL_WIDTH);
    const size_t at = k * PANEL_WIDTH + column % PANEL_WIDTH;
    if (out->dtype == DTYPE_F16)
        vec_store_f16((uint16_t *)panel + at, v);
    else
        vec_store((float *)panel + at, v);
}

/* These two copy the description, which their stores could otherwise be taken to change. */
void KERNEL(pack_rows)(const Packed *out, const float *source, size_t stride)
{
    const Packed to = *out;
    for (size_t first = 0; first < to.columns; first += PANEL_WIDTH) {
        const size_t end = size_min(first + PANEL_WIDTH, to.columns);
        const bool is_plain = to.dtype == DTYPE_F32 && end - first == PANEL_WIDTH;
        float *panel = packed_panel(&to, first / PANEL_WIDTH);
        for (size_t k = 0; k < to.depth && is_plain; k++) {
            UNROLLED_FOR (size_t i = 0; i < PANEL_WIDTH; i += VEC_LANES)
                vec_store(panel + k * PANEL_WIDTH + i, vec_load(source + k * stride + first + i));
        }
        for (size_t k = 0; k < to.depth && !is_plain; k++) {
            for (size_t column = first; column < end; column += VEC_LANES)
                store_at(&to, k, column, vec_load_n(source + k * stride + column, end - column));
        }
    }
}

INLINE void pack_square(const Packed *out, size_t k, size_t column, const float *source,
                        size_t stride, size_t columns, size_t depth)
{
    Vec square[VEC_LANES];
    vec_load_square(square, source + column * stride + k, (ptrdiff_t)stride, columns, depth);
    UNROLLED_FOR (size_t i = 0; i < VEC_LANES; i++) {
        if (i < depth)
            store_at(out, k + i, column, square[i]);
    }
}

void KERNEL(pack_columns)(const Packed *out, const float *source, size_t stride)
{
    const Packed to = *out;
    for (size_t column = 0; column < to.columns; column += VEC_LANES) {
        const size_t columns = to.columns - column;
        for (size_t k = 0; k < to.depth; k += VEC_LANES) {
            if (columns >= VEC_LANES && to.depth - k >= VEC_LANES)
                pack_square(&to, k, column, source, stride, VEC_LANES, VEC_LANES);
            else
                pack_square(&to, k, column, source, stride, columns, to.depth - k);
        }
    }
}
