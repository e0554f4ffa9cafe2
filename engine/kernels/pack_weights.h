/* Packs a model's weights at load. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/arena.h"
#include "engine/base/team.h"
#include "engine/kernels/kernels.h"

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

typedef struct PrepackCache PrepackCache;

typedef struct {
    const Kernels *kernels;
    Arena *arena;
    Team *team;              /* may be NULL */
    bool int8;               /* round each column to bytes, where the depth is a multiple of 4 */
    PrepackCache *prepacked; /* NULL, or what ONNX operators have packed so far */
} Packer;

/* Packs matrices of one depth side by side, in the narrowest type that holds every value exactly,
 * so results are those of F32 while fewer bytes are read; or in I8, if asked. `width` is the
 * kernels' panel width, or 1 for a table that only packed_read_column reads. */
bool weights_pack(const Packer *packer, const MatrixView *parts, size_t part_count, size_t width,
                  Packed *out, Error *err);

/* Writes the `depth` values of one column. */
void packed_read_column(const Packed *matrix, size_t column, float *out);

/* Reads `count` floats of type F32, F16 or BF16 that lie `stride` elements apart. */
void floats_widen(float *out, const void *data, DType dtype, size_t stride, size_t count);
