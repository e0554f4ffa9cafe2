/* With I8 weights, sums hold exact integers until the last block. */
#include "engine/kernels/spills.h"
#include "engine/kernels/vector/bytes/vec_bytes.h"
#include "engine/kernels/vector/tiles.h"

INLINE void to_reals(const Tile *tile, Sums sums, int rows, int vectors, bool has_zeros)
{
    const Matmul *job = tile->job;
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        const size_t column = tile->column + v * VEC_LANES;
        const size_t n = lanes_of(tile, v, vectors);
        const VecInt column_sums = (VecInt)vec_load_n((const float *)job->b.sums + column, n);
        const Vec scales = vec_load_n(job->b.scales + column, n);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            const Quantization *how = &job->a_scales[tile->row + r];
            VecInt exact = (VecInt)sums[r][v];
            if (has_zeros)
                exact -= column_sums * (int32_t)how->zero;
            sums[r][v] = __builtin_convertvector(exact, Vec) * scales * how->scale;
        }
    }
}

INLINE void load_line(Vec weights[TILE_VECTORS], const char *b, int vectors)
{
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        weights[v] = vec_load(b + v * sizeof(Vec));
}

#ifdef BYTE_ISA_neoni8mm
INLINE Vec first_halves(Vec a, Vec b)
{
    return __builtin_shufflevector(a, b, 0, 1, 4, 5);
}

INLINE Vec second_halves(Vec a, Vec b)
{
    return __builtin_shufflevector(a, b, 2, 3, 6, 7);
}

/* Turns two rows of four sums into two squares of them, or back. */
INLINE void swap_squares(Sums sums, int rows, int vectors)
{
    UNROLLED_FOR (int r = 0; r + 1 < rows; r += 2) {
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            const Vec first = first_halves(sums[r][v], sums[r + 1][v]);
            sums[r + 1][v] = second_halves(sums[r][v], sums[r + 1][v]);
            sums[r][v] = first;
        }
    }
}

INLINE Vec add_square(Vec two_rows, Vec two_columns, Vec sums)
{
    return (Vec)vmmlaq_s32((int32x4_t)sums, (int8x16_t)two_rows, (int8x16_t)two_columns);
}

/* One instruction takes two steps for two rows by two columns. Gives the steps that it took. */
INLINE size_t add_steps_in_pairs(const Tile *tile, Sums sums, int rows, int vectors)
{
    const size_t stride = tile->job->a_stride;
    const char *ahead = tile->ahead;
    size_t step = 0;
    swap_squares(sums, rows, vectors);
    for (; step + 2 <= tile->steps; step += 2) {
        ahead = prefetch_step(ahead, 2 * tile->ahead_step, 2 * PANEL_LINE, rows);
        const float *a = tile->a + step;
        Vec x[BYTE_TILE_ROWS / 2];
        UNROLLED_FOR (int r = 0; r < rows; r += 2) {
            const float *next = a + (r + 1 < rows ? r + 1 : r) * stride;
            x[r / 2] = (Vec)vcombine_s8(vld1_s8((const int8_t *)(a + r * stride)),
                                        vld1_s8((const int8_t *)next));
        }
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            const char *b = tile->b + step * PANEL_LINE + v * sizeof(Vec);
            const Vec first = vec_load(b);
            const Vec second = vec_load(b + PANEL_LINE);
            if (rows % 2) {
                Vec *sum = &sums[rows - 1][v];
                const int8x16_t last = (int8x16_t)x[rows / 2];
                *sum = (Vec)vdotq_laneq_s32((int32x4_t)*sum, (int8x16_t)first, last, 0);
                *sum = (Vec)vdotq_laneq_s32((int32x4_t)*sum, (int8x16_t)second, last, 1);
            }
            UNROLLED_FOR (int r = 0; r + 1 < rows; r += 2) {
                sums[r][v] = add_square(x[r / 2], vec_zip_low(first, second), sums[r][v]);
                sums[r + 1][v] = add_square(x[r / 2], vec_zip_high(first, second), sums[r + 1][v]);
            }
        }
    }
    swap_squares(sums, rows, vectors);
    return step;
}
#else
#define add_steps_in_pairs(...) 0
#endif

INLINE void add_steps(const Tile *tile, Sums sums, size_t first, int rows, int vectors,
                      Vec dot(Vec, Vec, Vec))
{
    TileRows a = rows_from(tile->a, tile->job->a_stride, rows);
    advance_rows(&a, first * sizeof(float));
    const char *const end = tile->b + tile->steps * PANEL_LINE;
    const char *ahead = tile->ahead;
    const size_t share = tile->ahead_step;
    for (const char *b = tile->b + first * PANEL_LINE; b < end; b += PANEL_LINE) {
        ahead = prefetch_step(ahead, share, PANEL_LINE, rows);
        Vec weights[TILE_VECTORS];
        load_line(weights, b, vectors);
        add_products(sums, &a, weights, rows, vectors, dot);
    }
}

INLINE void bytes_tile(const Tile *tile, int rows, int vectors)
{
    Sums sums;
    begin_tile(tile, sums, rows, vectors);
    const size_t taken = add_steps_in_pairs(tile, sums, rows, vectors);
    add_steps(tile, sums, taken, rows, vectors, vec_dot_bytes);
    if (tile->is_last)
        to_reals(tile, sums, rows, vectors, true);
    end_tile(tile, sums, rows, vectors);
}

DEFINE_TILE_SET(bytes, BYTE_TILE_ROWS, 4, 1, PANEL_LINE);

#if LIKES_BUNDLES
INLINE void add_spills(const Tile *tile, Sums sums, int rows, int vectors)
{
    const Matmul *job = tile->job;
    const Spills spills = job->b.spills[tile->column / PANEL_WIDTH];
    const TileRows whole = rows_from(job->a + tile->row * job->a_stride, job->a_stride, rows);
    for (size_t i = 0; i < spills.count; i++) {
        TileRows a = whole;
        advance_rows(&a, spills.words[i] * sizeof(float));
        Vec weights[TILE_VECTORS];
        load_line(weights, (const char *)spills.lines + i * PANEL_LINE, vectors);
        add_products(sums, &a, weights, rows, vectors, vec_dot_small_bytes);
    }
}

INLINE void spilled_tile(const Tile *tile, int rows, int vectors)
{
    Sums sums;
    begin_tile(tile, sums, rows, vectors);
    add_steps(tile, sums, 0, rows, vectors, vec_dot_small_bytes);
    if (tile->is_last) {
        add_spills(tile, sums, rows, vectors);
        to_reals(tile, sums, rows, vectors, true);
    }
    end_tile(tile, sums, rows, vectors);
}

DEFINE_TILE_SET(spilled, PAIR_TILE_ROWS, 4, 1, PANEL_LINE);

enum {
    BUNDLE_LINES = BUNDLE / 4,
    BUNDLE_BYTES = BUNDLE_LINES * PANEL_LINE,
    BUNDLE_WORDS = sizeof(Bundle) / sizeof(float),
};

/* The registers hold the sums of halves, so those of the whole depth stay in memory. */
INLINE void add_bundle(Sums totals, TileRows *a, const char *b, int rows, int vectors)
{
    VecHalves sums[MOST_TILE_ROWS][TILE_VECTORS];
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        const Vec starts = splat_of_row(a, r, offsetof(Bundle, starts));
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[r][v] = (VecHalves)starts;
    }
    UNROLLED_FOR (int line = 0; line < BUNDLE_LINES; line++) {
        Vec weights[TILE_VECTORS];
        load_line(weights, b + line * PANEL_LINE, vectors);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            const Vec x = splat_of_row(a, r, line * sizeof(float));
            VecHalves pairs[TILE_VECTORS];
            UNROLLED_FOR (int v = 0; v < vectors; v++) {
                pairs[v] = vec_dot_pairs(weights[v], x);
                KEEP_IN_ORDER(pairs[v]);
            }
            UNROLLED_FOR (int v = 0; v < vectors; v++) {
                sums[r][v] += pairs[v];
                KEEP_IN_ORDER(sums[r][v]);
            }
        }
    }
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        const VecHalves scales = (VecHalves)splat_of_row(a, r, offsetof(Bundle, scales));
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            totals[r][v] = vec_dot_halves(sums[r][v], scales, totals[r][v]);
    }
}

INLINE void bundles_tile(const Tile *tile, int rows, int vectors)
{
    TileRows a = rows_from(tile->a, tile->job->a_stride, rows);
    const char *const end = tile->b + tile->steps * BUNDLE_BYTES;
    const char *ahead = tile->ahead;
    const size_t share = tile->ahead_step;

    Sums totals;
    begin_tile(tile, totals, rows, vectors);
    for (const char *b = tile->b; b < end; b += BUNDLE_BYTES) {
        for (size_t at = 0; at < share; at += CACHE_LINE)
            prefetch_for(ahead + at, rows);
        ahead += share;
        if (rows > 2)
            __asm__("" : "+m"(totals));
        add_bundle(totals, &a, b, rows, vectors);
        advance_rows(&a, sizeof(Bundle));
    }

    Sums sums;
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[r][v] = totals[r][v];
    }
    if (tile->is_last)
        to_reals(tile, sums, rows, vectors, false);
    end_tile(tile, sums, rows, vectors);
}

DEFINE_TILE_SET(bundles, BUNDLE_TILE_ROWS, BUNDLE, BUNDLE_WORDS, BUNDLE_BYTES);
#endif

void BYTE_KERNEL(matmul)(const Matmul *job, size_t first_panel, size_t end_panel)
{
    if (job->b.dtype != DTYPE_I8)
        KERNEL(multiply_floats)(job, first_panel, end_panel);
#if LIKES_BUNDLES
    else if (job->b.in_bundles)
        KERNEL(multiply_tiles)(job, &bundles, first_panel, end_panel);
    else if (job->b.spills)
        KERNEL(multiply_tiles)(job, &spilled, first_panel, end_panel);
#endif
    else
        KERNEL(multiply_tiles)(job, &bytes, first_panel, end_panel);
}
