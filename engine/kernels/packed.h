/* The right-hand side of a matrix multiplication, laid out as the kernel reads it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/sizes.h"
#include "engine/kernels/bundles.h"
#include "engine/tensor/dtype.h"

typedef struct Spills Spills;

/* A [depth, columns] matrix cut into panels of `width` columns. A panel is
 * [depth / group][width][group]: `group` consecutive values of a column lie together, filling the
 * 32-bit lane that widens them or, for integers, multiplies them at once. Columns past the last
 * are zero up to the end of their vector. */
typedef struct {
    void *data;
    DType dtype; /* F32, BF16, F16 or I8 */
    size_t depth;
    size_t columns;
    size_t width;
    size_t panel_bytes; /* from one panel to the next */

    /* For I8, whose values run from -127 to 127: each column's scale, and the sum of its values. */
    float *scales;
    int32_t *sums;
    bool in_bundles;      /* it is I8 in the form of bundles.h, and multiplies rows of Bundle */
    const Spills *spills; /* NULL, or for each panel, the weights that spills.h has moved out */
} Packed;

static inline size_t packed_group(DType dtype)
{
    if (dtype == DTYPE_I8)
        return 4;
    return dtype == DTYPE_BF16 ? 2 : 1;
}

/* The 32-bit words in a row that it multiplies. */
static inline size_t packed_row_words(const Packed *matrix)
{
    if (matrix->in_bundles)
        return matrix->depth / BUNDLE * (sizeof(Bundle) / sizeof(uint32_t));
    return matrix->dtype == DTYPE_I8 ? matrix->depth / packed_group(DTYPE_I8) : matrix->depth;
}

/* Describes a matrix with no gaps. The caller sets `data`, aligned to a cache line. */
static inline Packed packed_describe(DType dtype, size_t depth, size_t columns, size_t width)
{
    return (Packed){.dtype = dtype,
                    .depth = depth,
                    .columns = columns,
                    .width = width,
                    .panel_bytes = depth * width * dtype_size(dtype)};
}

static inline size_t packed_panels(const Packed *matrix)
{
    return divide_up(matrix->columns, matrix->width);
}

static inline size_t packed_bytes(const Packed *matrix)
{
    return packed_panels(matrix) * matrix->panel_bytes;
}

static inline void *packed_panel(const Packed *matrix, size_t panel)
{
    return (char *)matrix->data + panel * matrix->panel_bytes;
}

/* Part of the depth of one panel of floats. `first` is a multiple of the group. */
static inline Packed packed_slice(const Packed *matrix, size_t panel, size_t first, size_t depth)
{
    Packed slice = *matrix;
    slice.data =
        (char *)packed_panel(matrix, panel) + first * matrix->width * dtype_size(matrix->dtype);
    slice.depth = depth;
    slice.columns = size_min(matrix->width, matrix->columns - panel * matrix->width);
    return slice;
}
