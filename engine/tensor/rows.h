/* Moving rows between tensors, where the rows may lie along any axis. */
#pragma once

#include "engine/tensor/tensor.h"

/* Some tensor's rows, from one of them on. */
typedef struct {
    const Tensor *tensor;
    int axis;
    size_t first;
} Rows;

static inline size_t tensor_row_count(const Tensor *tensor, int axis)
{
    return (size_t)tensor->shape.dims[axis];
}

/* A tensor of the same type and shape but for its number of rows, with no data. */
Tensor tensor_with_rows(const Tensor *tensor, int axis, size_t count);

/* Whether two tensors differ in nothing but their number of rows and their data. */
bool tensor_rows_match(const Tensor *a, const Tensor *b, int axis);

/* `count` rows along axis 0, which share the tensor's data. */
Tensor rows_view(Rows from, size_t count);

/* Copies `count` rows between tensors whose rows match. */
void rows_copy(Rows to, Rows from, size_t count);

/* One row, without its axis, in data that is released with free(). */
bool rows_extract(Rows row, Tensor *out, Error *err);

/* Stacks tensors of one type and rank along a new first axis of `length`, which is at least
 * `count`, and pads with zeros up to the largest. Refuses a result of more than `most_bytes`. */
bool tensor_stack(const Tensor *parts, size_t count, size_t length, size_t most_bytes, Tensor *out,
                  Error *err);

/* Releases the data of `count` tensors, and their array, with free(). Accepts NULL. */
void tensors_free(Tensor *tensors, size_t count);
