/* What the operators of ai.onnx.ml share: an input that is rows of features, and long attributes.
 */
#pragma once

#include "engine/ops/general/arguments.h"

/* Begins the name of each. */
#define ML "ai.onnx.ml."

typedef struct {
    size_t rows;
    size_t features;
} RowShape;

/* A tensor of rank 1 is one row. */
static inline RowShape row_shape(const Tensor *x)
{
    return (RowShape){count_lines(x), dim(x, -1)};
}

/* FP32, FP64, INT32 or INT64. */
bool op_require_features(const Tensor *x, Error *err);

/* The same, of rank 1 or 2, with from `least` to `most` features in a row. */
bool op_require_rows(const Tensor *x, size_t least, size_t most, Error *err);

/* Integers are rounded to FP32, as the libraries that train on them do. */
static inline double feature_at(const Tensor *x, size_t index)
{
    if (x->dtype == DTYPE_F32)
        return ((const float *)x->data)[index];
    if (x->dtype == DTYPE_F64)
        return ((const double *)x->data)[index];
    return (float)index_at(x, index);
}

static inline size_t list_length(const Tensor *list)
{
    return list ? shape_count(&list->shape) : 0;
}

/* The first of these attributes that has any elements, or NULL. `names` ends with NULL. */
const Tensor *node_first_list(const Node *node, const char *const *names);

#define NODE_LIST(node, ...) node_first_list(node, (const char *const[]){__VA_ARGS__, NULL})

/* An attribute that must have just `count` elements of this type. */
const void *node_require_list(const Node *node, const char *name, DType dtype, size_t count,
                              Error *err);

/* Gives the node zeroed params. */
void *node_add_params(Node *node, const Packer *packer, size_t size, Error *err);

/* Sorts numbers that are not NaN, and drops repeats. Gives how many are left. */
size_t sort_distinct(double *numbers, size_t count);
