/* Every output is one chain of multiply-adds in order of depth, whatever tile it falls in. */
#include "engine/kernels/vector/tiles.h"

INLINE Vec load_weights(const char *b, int vector, int member, DType dtype)
{
    if (dtype == DTYPE_F16)
        return vec_load_f16(b + vector * sizeof(Vec) / 2);
    const Vec loaded = vec_load(b + vector * sizeof(Vec));
    if (dtype != DTYPE_BF16)
        return loaded;
    return (Vec)(member == 0 ? (VecBits)loaded << 16 : (VecBits)loaded & 0xFFFF0000U);
}

INLINE void compute_tile(const Tile *tile, int rows, int vectors, DType dtype)
{
    const int group = dtype == DTYPE_BF16 ? 2 : 1;
    const int step_bytes = dtype == DTYPE_F16 ? PANEL_LINE / 2 : PANEL_LINE;
    TileRows a = rows_from(tile->a, tile->job->a_stride, rows);
    const char *const end = tile->b + tile->steps * step_bytes;
    const char *ahead = tile->ahead;
    const size_t share = tile->ahead_step;

    Sums sums;
    begin_tile(tile, sums, rows, vectors);
    for (const char *b = tile->b; b < end; b += step_bytes) {
        ahead = prefetch_step(ahead, share, step_bytes, rows);
        UNROLLED_FOR (int member = 0; member < group; member++) {
            Vec weights[TILE_VECTORS];
            /* Makes the compiler load again, where keeping both members would spill sums. */
            __asm__("" : "+r"(b));
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                weights[v] = load_weights(b, v, member, dtype);
            add_products(sums, &a, weights, rows, vectors, vec_fma);
        }
    }
    end_tile(tile, sums, rows, vectors);
}

#define f32_tile(...) compute_tile(__VA_ARGS__, DTYPE_F32)
#define f16_tile(...) compute_tile(__VA_ARGS__, DTYPE_F16)
#define bf16_tile(...) compute_tile(__VA_ARGS__, DTYPE_BF16)
DEFINE_TILE_SET(f32, TILE_ROWS, 1, 1, PANEL_LINE);
DEFINE_TILE_SET(f16, TILE_ROWS, 1, 1, PANEL_LINE / 2);
DEFINE_TILE_SET(bf16, TILE_ROWS, 2, 2, PANEL_LINE);

void KERNEL(multiply_floats)(const Matmul *job, size_t first_panel, size_t end_panel)
{
    const DType dtype = job->b.dtype;
    const TileSet *set = dtype == DTYPE_F32 ? &f32 : dtype == DTYPE_F16 ? &f16 : &bf16;
    KERNEL(multiply_tiles)(job, set, first_panel, end_panel);
}
