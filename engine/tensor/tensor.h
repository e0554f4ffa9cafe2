/* Dense, row-major tensors. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/error.h"
#include "engine/tensor/dtype.h"

enum {
    MAX_RANK = 8,
    UNKNOWN_RANK = -1, /* these two appear only in declared shapes */
    UNKNOWN_DIM = -1,
};

typedef struct {
    int rank;
    int64_t dims[MAX_RANK];
} Shape;

/* A view: whoever made it says who owns the data. */
typedef struct {
    DType dtype;
    Shape shape;
    void *data;
} Tensor;

/* What a model declares of an input or output. */
typedef struct {
    const char *name;
    DType dtype;
    Shape shape;
} TensorSpec;

typedef struct {
    char text[MAX_RANK * 22 + 3];
} ShapeText;

static inline Shape shape_vector(size_t length)
{
    return (Shape){1, {(int64_t)length}};
}

static inline Shape shape_matrix(size_t rows, size_t columns)
{
    return (Shape){2, {(int64_t)rows, (int64_t)columns}};
}

/* The product of dimensions [first, end), for a shape that has passed tensor_measure. */
static inline size_t shape_span(const Shape *shape, int first, int end)
{
    size_t count = 1;
    for (int axis = first; axis < end; axis++)
        count *= (size_t)shape->dims[axis];
    return count;
}

static inline size_t shape_count(const Shape *shape)
{
    return shape_span(shape, 0, shape->rank);
}

bool shape_equal(const Shape *a, const Shape *b);

/* Whether `shape` is one of those that `declared` allows. */
bool shape_fits(const Shape *shape, const Shape *declared);

/* "[2, 3]", for messages: shape_text(&shape).text. */
ShapeText shape_text(const Shape *shape);

static inline void tensor_describe(Tensor *tensor, DType dtype, const Shape *shape)
{
    tensor->dtype = dtype;
    tensor->shape = *shape;
}

/* Gives the tensor's size, or refuses a negative dimension or a size that overflows. */
bool tensor_measure(const Tensor *tensor, size_t *bytes, Error *err);

static inline size_t tensor_bytes(const Tensor *tensor)
{
    return shape_count(&tensor->shape) * dtype_size(tensor->dtype);
}

/* Gives a described tensor uninitialised data of its own, to be released with free(). */
bool tensor_allocate(Tensor *tensor, Error *err);

/* Copies a tensor into one allocation, the strings of a BYTES tensor included. */
size_t tensor_clone_bytes(const Tensor *tensor);
bool tensor_clone(const Tensor *tensor, Tensor *out, Error *err);
