/* What multiplications of floats and of bytes share. A product is cut into panels, each panel into
 * blocks of depth, and each block into tiles of a few rows, whose sums stay in registers. */
#pragma once

#include <math.h>

#include "engine/kernels/vector/vec.h"

enum {
    MOST_TILE_ROWS = 6,
    MOST_TILE_VECTORS = 4,
    LOW_TILE_ROWS = 4, /* a tile of no more mostly runs alone, close behind its prefetches */
    PANEL_LINE = PANEL_WIDTH * sizeof(float), /* a word of each column, in bytes */
};

typedef struct {
    const Matmul *job;
    size_t row;
    size_t column;
    size_t columns;

    const float *a; /* its first row, from the block on */
    const char *b;
    size_t steps;
    bool is_first;
    bool is_last;

    const char *ahead; /* where its share of the prefetching starts */
    size_t ahead_step; /* the bytes of that share for each step */

    const float *partial; /* the sums of the blocks before, for all but the first */
    size_t partial_stride;
    float *out;
    size_t out_stride;
} Tile;

typedef void TileFunction(const Tile *tile);

/* The tiles for one form of weights. A step is the least depth that they can take. */
typedef struct {
    size_t rows;
    size_t step_depth;
    size_t step_words; /* of a row */
    size_t step_bytes; /* of a panel */
    TileFunction *functions[MOST_TILE_ROWS][MOST_TILE_VECTORS];
} TileSet;

void KERNEL(multiply_tiles)(const Matmul *job, const TileSet *set, size_t first_panel,
                            size_t end_panel);
void KERNEL(multiply_floats)(const Matmul *job, size_t first_panel, size_t end_panel);

/* Defines `name`, a TileSet with a function for each count of rows and of vectors. Each calls
 * name_tile(tile, rows, vectors). */
#define DEFINE_TILE_SET(name, most_rows, depth, words, bytes)                                      \
    EACH_TILE(DEFINE_TILE, name, most_rows)                                                        \
    static const TileSet name = {                                                                  \
        most_rows, depth, words, bytes, {EACH_TILE(LIST_TILE, name, most_rows)}}

#define DEFINE_TILE(name, most_rows, rows, vectors)                                                \
    static void name##_##rows##_##vectors(const Tile *tile)                                        \
    {                                                                                              \
        if (rows <= most_rows && vectors <= TILE_VECTORS)                                          \
            name##_tile(tile, rows, vectors);                                                      \
    }
#define LIST_TILE(name, most_rows, rows, vectors)                                                  \
    [rows - 1][vectors - 1] = name##_##rows##_##vectors,
#define EACH_WIDTH(X, ...) X(__VA_ARGS__, 1) X(__VA_ARGS__, 2) X(__VA_ARGS__, 3) X(__VA_ARGS__, 4)
#define EACH_TILE(...)                                                                             \
    EACH_WIDTH(__VA_ARGS__, 1)                                                                     \
    EACH_WIDTH(__VA_ARGS__, 2)                                                                     \
    EACH_WIDTH(__VA_ARGS__, 3)                                                                     \
    EACH_WIDTH(__VA_ARGS__, 4) EACH_WIDTH(__VA_ARGS__, 5) EACH_WIDTH(__VA_ARGS__, 6)

typedef Vec Sums[MOST_TILE_ROWS][TILE_VECTORS];

/* x86 has few registers. Left to itself, the compiler reorders a tile's arithmetic, keeps an
 * address for each word that it reads, and spills both. */
#ifdef __x86_64__
#define KEEP_IN_ORDER(vector) __asm__ volatile("" : "+v"(vector))
#define KEEP_AS_GIVEN(pointer, stride) __asm__ volatile("" : "+r"(pointer), "+r"(stride))
#else
#define KEEP_IN_ORDER(vector) ((void)0)
#define KEEP_AS_GIVEN(pointer, stride) ((void)0)
#endif

/* Two pointers and a stride reach six rows. */
typedef struct {
    const char *starts[2];
    size_t stride;
} TileRows;

INLINE TileRows rows_from(const float *first, size_t stride, int rows)
{
    const float *fourth = rows > 3 ? first + 3 * stride : first;
    return (TileRows){{(const char *)first, (const char *)fourth}, stride * sizeof *first};
}

INLINE void advance_rows(TileRows *rows, size_t bytes)
{
    rows->starts[0] += bytes;
    rows->starts[1] += bytes;
}

INLINE Vec splat_of_row(TileRows *rows, int r, size_t offset)
{
    if (r % 3 == 0)
        KEEP_AS_GIVEN(rows->starts[r / 3], rows->stride);
    return vec_splat_word(rows->starts[r / 3] + r % 3 * rows->stride + offset);
}

/* Adds the products of the next word of each row and a line of weights. */
INLINE void add_products(Sums sums, TileRows *a, const Vec weights[TILE_VECTORS], int rows,
                         int vectors, Vec multiply_add(Vec, Vec, Vec))
{
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        const Vec x = splat_of_row(a, r, 0);
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            sums[r][v] = multiply_add(x, weights[v], sums[r][v]);
            KEEP_IN_ORDER(sums[r][v]);
        }
    }
    advance_rows(a, sizeof(float));
}

INLINE void prefetch_for(const char *ahead, int rows)
{
    if (rows <= LOW_TILE_ROWS)
        __builtin_prefetch(ahead, 0, 3);
    else
        __builtin_prefetch(ahead, 0, 2);
}

/* Prefetches for a step of `bytes`, and gives where the next step's share starts. */
INLINE const char *prefetch_step(const char *ahead, size_t share, int bytes, int rows)
{
    const int lines = (bytes + CACHE_LINE - 1) / CACHE_LINE;
    UNROLLED_FOR (int line = 0; line < lines; line++)
        prefetch_for(ahead + line * (share / lines), rows);
    return ahead + share;
}

/* The lanes that vector `v` of a tile's row has. */
INLINE size_t lanes_of(const Tile *tile, int v, int vectors)
{
    return v == vectors - 1 ? tile->columns - (size_t)v * VEC_LANES : VEC_LANES;
}

INLINE void begin_tile(const Tile *tile, Sums sums, int rows, int vectors)
{
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[r][v] = vec_zero();
    }
    if (tile->is_first)
        return;
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[r][v] = vec_load_n(tile->partial + r * tile->partial_stride + v * VEC_LANES,
                                    lanes_of(tile, v, vectors));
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
INLINE void finish_sums(const Tile *tile, Sums sums, int rows, int vectors)
{
    const Matmul *job = tile->job;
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

INLINE void end_tile(const Tile *tile, Sums sums, int rows, int vectors)
{
    if (tile->is_last)
        finish_sums(tile, sums, rows, vectors);
    float *const out = tile->out;
    const size_t stride = tile->out_stride;
    const size_t last_lanes = lanes_of(tile, vectors - 1, vectors);
    UNROLLED_FOR (int r = 0; r < rows; r++) {
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            vec_store_n(out + r * stride + v * VEC_LANES, sums[r][v],
                        v == vectors - 1 ? last_lanes : VEC_LANES);
    }
}
