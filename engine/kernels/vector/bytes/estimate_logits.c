/* The rough reading of a screened output layer: see engine/kernels/screen.h. */
#include "engine/kernels/screen.h"
#include "engine/kernels/vector/bytes/vec_bytes.h"

enum {
    SCREEN_ROWS = 4,              /* of a tile */
    PAIR_BYTES = 2 * PANEL_WIDTH, /* of a panel, for two steps of depth */
    WORD_BYTES = 4 * PANEL_WIDTH, /* of a coarse one, for eight */
    PREFETCH_DISTANCE = 8192,
};

/* Widens signed bytes to 16 bits. */
INLINE VecHalves vec_load_bytes(const void *from)
{
#ifdef __AVX2__
    VecF16 bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (VecHalves)INTRINSIC(cvtepi8_epi16)(bytes);
#else
    int8_t bytes __attribute__((vector_size(sizeof(Vec) / 2)));
    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, VecHalves);
#endif
}

/* Some rows by one panel. */
typedef struct {
    const Screen *screen;
    const RoundedRows *rows;
    float *out;
    size_t panel;
    size_t row;
    const char *ahead; /* prefetches start here, and lie `ahead_gap` bytes apart */
    size_t ahead_gap;
} Tile;

typedef VecBits Sums[SCREEN_ROWS][TILE_VECTORS];

INLINE void accumulate(const Tile *tile, Sums sums, int rows)
{
    const size_t depth = tile->screen->table.depth;
    const int16_t *x = tile->rows->integers + tile->row * depth;
    const int16_t *const x_end = x + depth;
    const int8_t *bytes = packed_panel(&tile->screen->bytes, tile->panel);
    const char *ahead = tile->ahead;
    const size_t gap = tile->ahead_gap;
#pragma GCC unroll 2
    for (; x < x_end; x += 2, bytes += PAIR_BYTES) {
        UNROLLED_FOR (size_t line = 0; line < PAIR_BYTES; line += CACHE_LINE) {
            __builtin_prefetch(ahead, 0, 3);
            ahead += gap;
        }
        VecHalves weights[TILE_VECTORS];
        UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++)
            weights[v] = vec_load_bytes(bytes + 2 * v * VEC_LANES);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            const VecHalves pair = (VecHalves)vec_splat_word(x + r * depth);
            UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++)
                sums[r][v] = (VecBits)vec_dot_halves(pair, weights[v], (Vec)sums[r][v]);
        }
    }
}

INLINE void accumulate_coarse(const Tile *tile, Sums sums, int rows)
{
    const size_t depth = tile->screen->table.depth;
    const size_t stride = depth * sizeof *tile->rows->integers;
    const int8_t *x = (const int8_t *)tile->rows->integers + tile->row * stride;
    const int8_t *const x_end = x + depth;
    const char *words = packed_panel(&tile->screen->bytes, tile->panel);
    const char *ahead = tile->ahead;
    const size_t gap = tile->ahead_gap;
    for (; x < x_end; x += 8, words += WORD_BYTES) {
        UNROLLED_FOR (size_t line = 0; line < WORD_BYTES; line += CACHE_LINE) {
            __builtin_prefetch(ahead, 0, 3);
            ahead += gap;
        }
        Vec weights[TILE_VECTORS];
        UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++)
            weights[v] = vec_load(words + v * sizeof(Vec));
        UNROLLED_FOR (int first = 4; first >= 0; first -= 4) {
            UNROLLED_FOR (int r = 0; r < rows; r++) {
                const Vec four = vec_splat_word(x + r * stride + first);
                UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++)
                    sums[r][v] = (VecBits)vec_dot_bytes(weights[v], four, (Vec)sums[r][v]);
            }
            UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++)
                weights[v] = (Vec)((VecBits)weights[v] << 4);
        }
    }
}

INLINE void estimate_tile(const Tile *tile, bool is_coarse, int rows)
{
    Sums sums;
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++)
            sums[r][v] = (VecBits){0} + (uint32_t)tile->rows->scales[tile->row + r].start;
    }
    if (is_coarse)
        accumulate_coarse(tile, sums, rows);
    else
        accumulate(tile, sums, rows);

    const Screen *screen = tile->screen;
    const size_t columns = screen->table.columns;
    UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++) {
        const size_t column = size_min(tile->panel * PANEL_WIDTH + v * VEC_LANES, columns);
        const Vec steps = vec_load_n(screen->steps + column, columns - column);
        const Vec shifts = vec_load_n(screen->shifts + column, columns - column);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            const RowScale how = tile->rows->scales[tile->row + r];
            const Vec sum = __builtin_convertvector((VecInt)sums[r][v], Vec);
            vec_store_n(tile->out + (tile->row + r) * columns + column,
                        vec_fma(sum, steps * how.scale, shifts + how.offset), columns - column);
        }
    }
}

INLINE void estimate_rows(const Tile *tile, bool is_coarse)
{
    switch (size_min(tile->rows->count - tile->row, SCREEN_ROWS)) {
        SPECIALISED_CASE(1, estimate_tile, tile, is_coarse);
        SPECIALISED_CASE(2, estimate_tile, tile, is_coarse);
        SPECIALISED_CASE(3, estimate_tile, tile, is_coarse);
    default:
        estimate_tile(tile, is_coarse, SCREEN_ROWS);
    }
}

void BYTE_KERNEL(estimate_logits)(float *out, const Screen *screen, const RoundedRows *rows,
                                  size_t first_panel, size_t end_panel)
{
    /* A panel's tiles share out the prefetching of what follows it. */
    const size_t tiles = size_max(divide_up(rows->count, SCREEN_ROWS), 1);
    const size_t panel_bytes = screen->bytes.panel_bytes;
    Tile tile = {.screen = screen, .rows = rows, .out = out};
    tile.ahead_gap = divide_up(size_min(CACHE_LINE, PAIR_BYTES), tiles);
    for (tile.panel = first_panel; tile.panel < end_panel; tile.panel++) {
        tile.ahead = (const char *)packed_panel(&screen->bytes, tile.panel) +
                     (tiles == 1 ? PREFETCH_DISTANCE : panel_bytes);
        for (tile.row = 0; tile.row < rows->count; tile.row += SCREEN_ROWS) {
            if (screen->is_coarse)
                estimate_rows(&tile, true);
            else
                estimate_rows(&tile, false);
            tile.ahead += panel_bytes / tiles;
        }
    }
}
