#include "engine/kernels/vector/vec.h"

INLINE void move_square(const Transposition *job, ptrdiff_t row, ptrdiff_t column, size_t rows,
                        size_t columns)
{
    const ptrdiff_t source_stride = job->source_stride;
    const ptrdiff_t target_stride = job->target_stride;
    const float *source = job->source + column * source_stride + row;
    float *target = job->target + row * target_stride + column;
    Vec square[VEC_LANES];
    UNROLLED_FOR (ptrdiff_t c = 0; c < VEC_LANES; c++)
        square[c] = (size_t)c < columns ? vec_load_n(source + c * source_stride, rows) : vec_zero();
    vec_transpose(square);
    UNROLLED_FOR (ptrdiff_t r = 0; r < VEC_LANES; r++) {
        if ((size_t)r < rows)
            vec_store_n(target + r * target_stride, square[r], columns);
    }
}

void KERNEL(transpose)(const Transposition *job)
{
    for (size_t row = 0; row < job->rows; row += VEC_LANES) {
        const size_t rows = job->rows - row;
        for (size_t column = 0; column < job->columns; column += VEC_LANES) {
            const size_t columns = job->columns - column;
            if (rows >= VEC_LANES && columns >= VEC_LANES)
                move_square(job, row, column, VEC_LANES, VEC_LANES);
            else
                move_square(job, row, column, rows, columns);
        }
    }
}
