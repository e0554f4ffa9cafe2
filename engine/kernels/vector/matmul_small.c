#include "engine/kernels/vector/vec.h"

enum {
    ROWS_AT_ONCE = 4
};

INLINE void multiply_rows(const SmallProducts *job, float *out, const float *a, const float *b,
                          size_t lanes, int rows)
{
    Vec sums[ROWS_AT_ONCE] = {0};
    for (size_t k = 0; k < job->depth; k++) {
        const Vec right = vec_load_n(b + k * job->columns, lanes);
        UNROLLED_FOR (int r = 0; r < rows; r++)
            sums[r] = vec_fma(vec_splat(a[r * job->depth + k]), right, sums[r]);
    }
    UNROLLED_FOR (int r = 0; r < rows; r++)
        vec_store_n(out + r * job->columns, sums[r], lanes);
}

void KERNEL(multiply_small)(const SmallProducts *given)
{
    const SmallProducts job = *given; /* a copy, which stores cannot change */
    for (size_t column = 0; column < job.columns; column += VEC_LANES) {
        const size_t lanes = job.columns - column;
        for (size_t i = 0; i < job.count; i++) {
            float *out = job.out + i * job.rows * job.columns + column;
            const float *a = job.a + i * job.a_step;
            const float *b = job.b + i * job.b_step + column;
            size_t r = 0;
            for (; r + ROWS_AT_ONCE <= job.rows; r += ROWS_AT_ONCE)
                multiply_rows(&job, out + r * job.columns, a + r * job.depth, b, lanes,
                              ROWS_AT_ONCE);
            for (; r < job.rows; r++)
                multiply_rows(&job, out + r * job.columns, a + r * job.depth, b, lanes, 1);
        }
    }
}
