#include "engine/ops/matmul/matmul_int32.h"

#include <string.h>

enum {
    EXACT_DEPTH = 256, /* terms that cannot add up to MOST_EXACT */
    TILE_ELEMENTS = 4096,
};

/* For a job of one panel, whose results fit a tile. */
static void multiply_tile(const Kernels *kernels, const Matmul *job)
{
    const size_t columns = job->b.columns;
    float sums[TILE_ELEMENTS];
    uint32_t totals[TILE_ELEMENTS];
    memset(totals, 0, job->rows * columns * sizeof *totals);
    for (size_t k = 0; k < job->b.depth; k += EXACT_DEPTH) {
        const Matmul part = {
            .a = job->a + k,
            .a_stride = job->a_stride,
            .rows = job->rows,
            .b = packed_slice(&job->b, 0, k, size_min(EXACT_DEPTH, job->b.depth - k)),
            .out = sums,
            .out_stride = columns};
        kernels->matmul(&part, 0, 1);
        SIMD_FOR (size_t i = 0; i < job->rows * columns; i++)
            totals[i] += (uint32_t)(int32_t)sums[i];
    }
    for (size_t row = 0; row < job->rows; row++)
        memcpy(job->out + row * job->out_stride, totals + row * columns, columns * sizeof *totals);
}

void matmul_int32(const Kernels *kernels, const Matmul *job, size_t first_panel, size_t end_panel)
{
    const size_t width = job->b.width;
    for (size_t panel = first_panel; panel < end_panel; panel++) {
        Matmul tile = *job;
        tile.b = packed_slice(&job->b, panel, 0, job->b.depth);
        for (size_t row = 0; row < job->rows; row += tile.rows) {
            tile.rows = size_min(TILE_ELEMENTS / width, job->rows - row);
            tile.a = job->a + row * job->a_stride;
            tile.out = job->out + row * job->out_stride + panel * width;
            multiply_tile(kernels, &tile);
        }
    }
}
