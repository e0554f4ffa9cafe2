#include "engine/kernels/vector/tiles.h"

#include <stdalign.h>

enum {
    BLOCK_LINES = 512, /* this much of a panel stays in cache while each tile of rows reads it */
    FEW_TILES = 4,     /* up to this many, arithmetic is too short to hide reading from memory */
    SMALL_BLOCK_BYTES = 16384, /* so their block, and the next, stay in the nearest cache */
    STREAM_DISTANCE = 8192,    /* bytes that a lone tile prefetches ahead of itself */
};

/* The rows are shared evenly between the tiles. */
typedef struct {
    const TileSet *set;
    size_t tiles;
    size_t rows;
    size_t taller_tiles; /* the first, which have one more */
    float *partial;      /* where the panel's sums wait between blocks */
} Tiling;

/* An activation is fastest on many values in a row, so the tile's are first put side by side. */
static void compute_and_activate(Tile *tile, TileFunction *function, size_t rows)
{
    alignas(CACHE_LINE) float values[MOST_TILE_ROWS * PANEL_WIDTH];
    const size_t columns = tile->columns;
    float *const out = tile->out;
    const size_t stride = tile->out_stride;
    tile->out = values;
    tile->out_stride = columns;
    function(tile);
    tile->out_stride = stride;
    KERNEL(activate)(values, values, rows * columns, tile->job->activation);
    for (size_t r = 0; r < rows; r++) {
        UNROLLED_FOR (size_t at = 0; at < PANEL_WIDTH; at += VEC_LANES) {
            if (at < columns)
                vec_store_n(out + r * stride + at,
                            vec_load_n(values + r * columns + at, columns - at), columns - at);
        }
    }
}

/* Runs every row over one block of a panel. The tiles share out the prefetching of the next block,
 * so that reading weights from memory overlaps with arithmetic. */
static void compute_block(const Tiling *tiling, Tile *tile, const float *a)
{
    const Matmul *job = tile->job;
    const size_t block_bytes = tile->steps * tiling->set->step_bytes;
    const size_t vectors = divide_up(tile->columns, VEC_LANES);
    const bool activates = !activation_is_clamp(job->activation) && tile->is_last;
    float *const out = tile->is_last ? job->out + tile->column : tiling->partial;
    tile->out_stride = tile->is_last ? job->out_stride : tile->partial_stride;
    tile->ahead = tile->b + (tiling->tiles == 1 ? STREAM_DISTANCE : block_bytes);

    tile->row = 0;
    for (size_t i = 0; i < tiling->tiles; i++) {
        const size_t rows = tiling->rows + (i < tiling->taller_tiles);
        TileFunction *const function = tiling->set->functions[rows - 1][vectors - 1];
        tile->a = a + tile->row * job->a_stride;
        tile->partial = tiling->partial + tile->row * tile->partial_stride;
        tile->out = out + tile->row * tile->out_stride;
        if (activates)
            compute_and_activate(tile, function, rows);
        else
            function(tile);
        tile->row += rows;
        tile->ahead += tile->steps * tile->ahead_step;
    }
}

void KERNEL(multiply_tiles)(const Matmul *job, const TileSet *set, size_t first_panel,
                            size_t end_panel)
{
    if (job->rows == 0)
        return;
    const size_t tiles = divide_up(job->rows, set->rows);
    Tiling tiling = {set, tiles, job->rows / tiles, job->rows % tiles, NULL};
    const size_t steps = job->b.depth / set->step_depth;
    const bool are_few = tiles <= FEW_TILES;
    const size_t block_bytes = are_few ? SMALL_BLOCK_BYTES : BLOCK_LINES * PANEL_LINE;
    const size_t block_steps = tiles == 1 ? steps : block_bytes / set->step_bytes;

    alignas(CACHE_LINE) float partial[FEW_TILES * MOST_TILE_ROWS * PANEL_WIDTH];
    Tile tile = {.job = job,
                 .ahead_step = divide_up(set->step_bytes, tiles),
                 .partial_stride = are_few ? PANEL_WIDTH : job->out_stride};
    for (size_t panel = first_panel; panel < end_panel; panel++) {
        tile.column = panel * PANEL_WIDTH;
        tile.columns = size_min(PANEL_WIDTH, job->b.columns - tile.column);
        tiling.partial = are_few ? partial : job->out + tile.column;
        size_t step = 0;
        do {
            tile.steps = size_min(block_steps, steps - step);
            tile.is_first = step == 0;
            tile.is_last = step + tile.steps == steps;
            tile.b = (const char *)packed_panel(&job->b, panel) + step * set->step_bytes;
            compute_block(&tiling, &tile, job->a + step * set->step_words);
            step += tile.steps;
        } while (!tile.is_last);
    }
}
