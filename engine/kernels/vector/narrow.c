/* Weights of a few bits, widened in registers. */
#include "engine/kernels/vector/vec.h"

/* Stores each weight at `out`, or else adds its product with `x` to `sums`. */
INLINE void visit_block(const NarrowPanel *panel, size_t block, float *out, const float *x,
                        Vec sums[TILE_VECTORS], int bits)
{
    const size_t each = 32 / (size_t)bits;
    Vec scales[TILE_VECTORS];
    Vec shifts[TILE_VECTORS];
    UNROLLED_FOR (size_t v = 0; v < TILE_VECTORS; v++) {
        const size_t at = block * PANEL_WIDTH + v * VEC_LANES;
        scales[v] = vec_load(panel->scales + at);
        shifts[v] = -scales[v] * (panel->zeros ? vec_load(panel->zeros + at)
                                               : vec_splat((float)(1 << (bits - 1))));
    }
    const size_t end = (block + 1) * panel->block;
    for (size_t k = block * panel->block; k < end; k += each) {
        const uint32_t *words = panel->words + k / each * PANEL_WIDTH;
        UNROLLED_FOR (size_t i = 0; i < each; i++) {
            UNROLLED_FOR (size_t v = 0; v < TILE_VECTORS; v++) {
                const VecBits word = (VecBits)vec_load(words + v * VEC_LANES);
                const VecInt integer = (VecInt)(word >> (i * bits) & ((1U << bits) - 1));
                const Vec weight =
                    vec_fma(__builtin_convertvector(integer, Vec), scales[v], shifts[v]);
                if (sums)
                    sums[v] = vec_fma(vec_splat(x[k + i]), weight, sums[v]);
                else
                    vec_store(out + (k + i) * PANEL_WIDTH + v * VEC_LANES, weight);
            }
        }
    }
}

INLINE void visit(const NarrowPanel *given, float *out, const float *x, Vec sums[TILE_VECTORS])
{
    const NarrowPanel panel = *given; /* which stores could otherwise be taken to change */
    for (size_t block = 0; block * panel.block < panel.depth; block++) {
        switch (panel.bits) {
            SPECIALISED_CASE(2, visit_block, &panel, block, out, x, sums);
            SPECIALISED_CASE(4, visit_block, &panel, block, out, x, sums);
        default:
            visit_block(&panel, block, out, x, sums, 8);
        }
    }
}

void KERNEL(narrow_widen)(float *out, const NarrowPanel *panel)
{
    visit(panel, out, NULL, NULL);
}

void KERNEL(narrow_multiply)(float *out, const float *x, const NarrowPanel *panel)
{
    Vec sums[TILE_VECTORS] = {0};
    visit(panel, NULL, x, sums);
    UNROLLED_FOR (size_t v = 0; v < TILE_VECTORS; v++)
        vec_store(out + v * VEC_LANES, sums[v]);
}
