#include "engine/kernels/vector/vec.h"

INLINE void move_square(const Transposition *job, ptrdiff_t row, ptrdiff_t column, size_t rows,
                        size_t columns)
{
    const ptrdiff_t stride = job->target_stride;
    float *target = job->target + row * stride + column;
    Vec square[VEC_LANES];
    vec_load_square(square, job->source + column * job->source_stride + row, job->source_stride,
                    columns, rows);
    UNROLLED_FOR (ptrdiff_t i = 0; i < VEC_LANES; i++) {
        if ((size_t)i < rows)
            vec_store_n(target + i * stride, square[i], columns);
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
