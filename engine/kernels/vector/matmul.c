/* Every output is one chain of multiply-adds in order of depth, whatever tile it falls in.
 * With I8 weights a step of depth is a word of four bytes, and sums hold integers until the end. */
#include <math.h>
#include <stdalign.h>

#include "engine/kernels/vector/vec.h"

enum {
    BLOCK_DEPTH = 512, /* this much of a panel stays in cache while each tile of rows reads it */
    FEW_TILES = 4,     /* up to this many, arithmetic is too short to hide reading from memory */
    SMALL_BLOCK_BYTES = 16384, /* so their block, and the next, stay in the nearest cache */
    STREAM_DISTANCE = 8192     /* bytes that a lone tile prefetches ahead of itself */
};

/* Up to TILE_ROWS rows by one panel, over one block of depth. */
typedef struct {
    const Matmul *job;
    size_t row;
    size_t column;
    size_t columns;
    size_t k;
    size_t depth;
    bool is_last;
    const char *b;
    const char *ahead; /* prefetches start here, and lie `ahead_gap` bytes apart */
    size_t ahead_gap;
    float *partial; /* where the panel's sums wait between blocks */
    size_t partial_stride;
} Tile;

typedef Vec Sums[TILE_ROWS][TILE_VECTORS];

INLINE Vec load_weights(const char *b, int vector, int member, DType dtype)
{
    if (dtype == DTYPE_F16)
        return vec_load_f16(b + vector * sizeof(Vec) / 2);
    const Vec loaded = vec_load(b + vector * sizeof(Vec));
    if (dtype != DTYPE_BF16)
        return loaded;
    return (Vec)(member == 0 ? (VecBits)loaded << 16 : (VecBits)loaded & 0xFFFF0000U);
}

INLINE Vec splat_word(const void *word)
{
    float value;
    memcpy(&value, word, sizeof value);
    return vec_splat(value);
}

INLINE void accumulate(const Tile *tile, Sums sums, int rows, int vectors, DType dtype)
{
    const int group = dtype == DTYPE_BF16 ? 2 : 1;
    const int group_bytes = PANEL_WIDTH * (dtype == DTYPE_F16 ? 2 : 4);
    const size_t stride = tile->job->a_stride;
    const float *a = tile->job->a + tile->row * stride + tile->k;
    const float *const a_end = a + tile->depth;
    const char *b = tile->b;
    const char *ahead = tile->ahead;
    const size_t gap = tile->ahead_gap;

    for (; a < a_end; a += group, b += group_bytes) {
        UNROLLED_FOR (int line = 0; line < group_bytes; line += CACHE_LINE) {
            /* A low tile mostly runs alone, close behind its prefetches, so they go to L1. */
            if (rows <= 4)
                __builtin_prefetch(ahead, 0, 3);
            else
                __builtin_prefetch(ahead, 0, 2);
            ahead += gap;
        }
        UNROLLED_FOR (int member = 0; member < group; member++) {
            Vec weights[TILE_VECTORS];
            /* Makes the compiler load again, where keeping both members would spill sums. */
            __asm__("" : "+r"(b));
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                weights[v] = load_weights(b, v, member, dtype);
            UNROLLED_FOR (int r = 0; r < rows; r++) {
                const Vec x = splat_word(&a[r * stride + member]);
                UNROLLED_FOR (int v = 0; v < vectors; v++)
                    sums[r][v] =
                        (dtype == DTYPE_I8 ? vec_dot_bytes : vec_fma)(x, weights[v], sums[r][v]);
            }
        }
    }
}

/* The lanes that vector `v` of a tile's row has. */
INLINE size_t lanes_of(const Tile *tile, int v, int vectors)
{
    return v == vectors - 1 ? tile->columns - (size_t)v * VEC_LANES : VEC_LANES;
}

INLINE void to_reals(const Tile *tile, Sums sums, int rows, int vectors)
{
    const Matmul *job = tile->job;
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        const size_t column = tile->column + v * VEC_LANES;
        const size_t n = lanes_of(tile, v, vectors);
        const VecInt column_sums = (VecInt)vec_load_n((const float *)job->b.sums + column, n);
        const Vec scales = vec_load_n(job->b.scales + column, n);
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            const Quantization *how = &job->a_scales[tile->row + r];
            const VecInt exact = (VecInt)sums[r][v] - column_sums * (int32_t)how->zero;
            sums[r][v] = __builtin_convertvector(exact, Vec) * scales * how->scale;
        }
    }
}

/* Adds a matrix that starts at the tile. With a stride of 0 it is one row. */
INLINE void add_rows(const Tile *tile, Sums sums, int rows, int vectors, const float *added,
                     size_t stride)
{
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        UNROLLED_FOR (int r = 0; r < rows; r++)
            sums[r][v] +=
                vec_load_n(added + r * stride + v * VEC_LANES, lanes_of(tile, v, vectors));
    }
}

/* Applies what the job adds to finished sums. Each choice is made once for the whole tile, which
 * counts where the depth is small. */
INLINE void finish(const Tile *tile, Sums sums, int rows, int vectors, DType dtype)
{
    const Matmul *job = tile->job;
    if (dtype == DTYPE_I8)
        to_reals(tile, sums, rows, vectors);
    if (job->bias)
        add_rows(tile, sums, rows, vectors, job->bias + tile->column, 0);
    if (job->residual)
        add_rows(tile, sums, rows, vectors,
                 job->residual + tile->row * job->out_stride + tile->column, job->out_stride);
    if (job->activation == ACTIVATION_RELU || job->activation == ACTIVATION_RELU6) {
        const float most = job->activation == ACTIVATION_RELU ? INFINITY : 6;
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                sums[r][v] = vec_clamp(sums[r][v], 0, most);
        }
    }
}

INLINE void compute_tile(const Tile *tile, int rows, int vectors, DType dtype)
{
    size_t stride = tile->partial_stride;
    float *out = tile->partial + tile->row * stride;
    const size_t last_lanes = lanes_of(tile, vectors - 1, vectors);

    Sums sums;
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[r][v] = vec_zero();
    }
    if (tile->k > 0) {
        UNROLLED_FOR (int r = 0; r < rows; r++) {
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                sums[r][v] =
                    vec_load_n(out + r * stride + v * VEC_LANES, lanes_of(tile, v, vectors));
        }
    }
    accumulate(tile, sums, rows, vectors, dtype);
    if (tile->is_last) {
        finish(tile, sums, rows, vectors, dtype);
        stride = tile->job->out_stride;
        out = tile->job->out + tile->row * stride + tile->column;
    }

    UNROLLED_FOR (int r = 0; r < rows; r++) {
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            vec_store_n(out + r * stride + v * VEC_LANES, sums[r][v],
                        v == vectors - 1 ? last_lanes : VEC_LANES);
    }
}

INLINE size_t tile_rows(DType dtype)
{
    return dtype == DTYPE_I8 ? BYTE_TILE_ROWS : TILE_ROWS;
}

typedef void TileFunction(const Tile *tile);

/* One function for each type, count of rows and count of vectors. */
#define DEFINE_TILE(type, rows, vectors)                                                           \
    static void tile_##type##_##rows##_##vectors(const Tile *tile)                                 \
    {                                                                                              \
        if (rows <= tile_rows(DTYPE_##type) && vectors <= TILE_VECTORS)                            \
            compute_tile(tile, rows, vectors, DTYPE_##type);                                       \
    }
#define LIST_TILE(type, rows, vectors)                                                             \
    [DTYPE_##type][rows - 1][vectors - 1] = tile_##type##_##rows##_##vectors,
#define EACH_WIDTH(X, type, rows)                                                                  \
    X(type, rows, 1) X(type, rows, 2) X(type, rows, 3) X(type, rows, 4)
#define EACH_SIZE(X, type)                                                                         \
    EACH_WIDTH(X, type, 1)                                                                         \
    EACH_WIDTH(X, type, 2)                                                                         \
    EACH_WIDTH(X, type, 3) EACH_WIDTH(X, type, 4) EACH_WIDTH(X, type, 5) EACH_WIDTH(X, type, 6)
#define EACH_TILE(X) EACH_SIZE(X, F16) EACH_SIZE(X, BF16) EACH_SIZE(X, F32) EACH_SIZE(X, I8)

EACH_TILE(DEFINE_TILE)

static TileFunction *const tile_functions[DTYPE_COUNT][6][4] = {EACH_TILE(LIST_TILE)};

/* Runs every row over one block of a panel. The tiles share out the prefetching of the next block,
 * so that reading weights from memory overlaps with arithmetic. */
static void compute_block(Tile *tile, size_t row_bytes)
{
    const Matmul *job = tile->job;
    const size_t count = divide_up(job->rows, tile_rows(job->b.dtype));
    const size_t block_bytes = tile->depth * row_bytes;
    const size_t vectors = divide_up(tile->columns, VEC_LANES);
    const bool activates = !activation_is_clamp(job->activation) && tile->is_last;
    tile->ahead = tile->b + (count == 1 ? STREAM_DISTANCE : block_bytes);
    tile->ahead_gap =
        divide_up(size_min(CACHE_LINE, row_bytes * packed_group(job->b.dtype)), count);

    tile->row = 0;
    for (size_t left = count; left > 0; left--) {
        const size_t rows = divide_up(job->rows - tile->row, left);
        tile_functions[job->b.dtype][rows - 1][vectors - 1](tile);
        for (size_t r = 0; r < rows && activates; r++) {
            float *out = job->out + (tile->row + r) * job->out_stride + tile->column;
            KERNEL(activate)(out, out, tile->columns, job->activation);
        }
        tile->row += rows;
        tile->ahead += block_bytes / count;
    }
}

void KERNEL(matmul)(const Matmul *job, size_t first_panel, size_t end_panel)
{
    const Packed *b = &job->b;
    const size_t per_step = b->dtype == DTYPE_I8 ? 4 : 1;
    const size_t depth = b->depth / per_step;
    const size_t row_bytes = PANEL_WIDTH * dtype_size(b->dtype) * per_step;
    const size_t tiles = divide_up(job->rows, tile_rows(b->dtype));
    const bool are_few = tiles <= FEW_TILES;
    const size_t block_depth = tiles == 1 ? depth
                               : are_few  ? SMALL_BLOCK_BYTES / row_bytes
                                          : BLOCK_DEPTH;
    alignas(CACHE_LINE) float partial[FEW_TILES * TILE_ROWS * PANEL_WIDTH];
    for (size_t panel = first_panel; panel < end_panel && job->rows > 0; panel++) {
        Tile tile = {.job = job, .column = panel * PANEL_WIDTH};
        tile.columns = size_min(PANEL_WIDTH, b->columns - tile.column);
        tile.partial = are_few ? partial : job->out + tile.column;
        tile.partial_stride = are_few ? PANEL_WIDTH : job->out_stride;
        do {
            tile.depth = size_min(block_depth, depth - tile.k);
            tile.is_last = tile.k + tile.depth == depth;
            tile.b = (const char *)packed_panel(b, panel) + tile.k * row_bytes;
            compute_block(&tile, row_bytes);
            tile.k += tile.depth;
        } while (!tile.is_last);
    }
}
