/* Packs a model's weights at load. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/arena.h"
#include "engine/base/team.h"
#include "engine/kernels/kernels.h"

enum {
    MOST_PARTS = 3,            /* that a layer joins */
    SLAB_BYTES = 8 * MEBIBYTE, /* of a source that are resident at once */
};

/* A [depth, columns] matrix of F32, F16 or BF16, at any alignment. Strides count elements. */
typedef struct {
    const void *data;
    DType dtype;
    size_t depth;
    size_t columns;
    size_t depth_stride;
    size_t column_stride;
    bool mapped; /* lies in a mapped file, whose pages are evicted as they are read */
} MatrixView;

/* Writes the `depth` values of one column. */
void view_read_column(const MatrixView *view, size_t column, float *out);

/* Lets go of its pages, if it is mapped. */
void view_evict(const MatrixView *view);

typedef struct PrepackCache PrepackCache;

typedef struct {
    const Kernels *kernels;
    Arena *arena;
    Team *team;              /* may be NULL */
    bool int8;               /* round the matrices that weights_can_round */
    PrepackCache *prepacked; /* NULL, or what ONNX operators have packed so far */
} Packer;

/* Packs matrices of one depth side by side, in the narrowest type that holds every value exactly,
 * so results are those of F32 while fewer bytes are read. `width` is the
 * kernels' panel width, or 1 for a table that only packed_read_column reads. */
bool weights_pack(const Packer *packer, const MatrixView *parts, size_t part_count, size_t width,
                  Packed *out, Error *err);

/* What happens to each column before it is rounded. */
typedef struct {
    Smoothing smoothing; /* for the `hadamard` kernel */
    const float *centres;
    float *bias; /* NULL, or one for each column, which gains its product with the centres */
} ColumnChange;

/* Packing in I8, with a scale for each column, takes two steps: the memory, and then the values.
 * `change` may be NULL. */
bool weights_can_round(const Packer *packer, size_t depth);
bool weights_reserve_bytes(const Packer *packer, const MatrixView *parts, size_t part_count,
                           size_t width, Packed *out, Error *err);
bool weights_fill_bytes(const Packer *packer, const MatrixView *parts, size_t part_count,
                        const ColumnChange *change, const Packed *out, Error *err);

/* The second step on this thread alone, and with no allocation. */
size_t weights_scratch_bytes(size_t depth, size_t width);
void weights_fill_bytes_here(const Kernels *kernels, const MatrixView *view,
                             const ColumnChange *change, const Packed *out, float *scratch);

/* Writes the `depth` values of one column. */
void packed_read_column(const Packed *matrix, size_t column, float *out);

/* Reads `count` floats of type F32, F16 or BF16 that lie `stride` elements apart. */
void floats_widen(float *out, const void *data, DType dtype, size_t stride, size_t count);

float floats_dot(const float *a, const float *b, size_t n);
