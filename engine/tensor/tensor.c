#include "engine/tensor/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/memory.h"

/* Far past any memory, and small enough that sums and small multiples of sizes cannot overflow. */
#define MAX_TENSOR_BYTES (UINT64_C(1) << 48)

bool shape_equal(const Shape *a, const Shape *b)
{
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++) {
        if (a->dims[axis] != b->dims[axis])
            return false;
    }
    return true;
}

bool shape_fits(const Shape *shape, const Shape *declared)
{
    if (declared->rank != UNKNOWN_RANK && shape->rank != declared->rank)
        return false;
    for (int axis = 0; axis < declared->rank; axis++) {
        if (declared->dims[axis] != UNKNOWN_DIM && declared->dims[axis] != shape->dims[axis])
            return false;
    }
    return true;
}

ShapeText shape_text(const Shape *shape)
{
    if (shape->rank == UNKNOWN_RANK)
        return (ShapeText){"[...]"};
    ShapeText out = {"["};
    size_t at = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s%" PRId64, axis ? ", " : "",
                               shape->dims[axis]);
    out.text[at] = ']';
    return out;
}

bool tensor_measure(const Tensor *tensor, size_t *bytes, Error *err)
{
    /* Empty axes are left out of the bound, so that no partial product overflows either. */
    size_t bound = dtype_size(tensor->dtype);
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        const int64_t dim = tensor->shape.dims[axis];
        if (dim < 0)
            return error_set(err, ERR_INVALID, "shape %s has a negative dimension",
                             shape_text(&tensor->shape).text);
        if (dim > 0 && (__builtin_mul_overflow(bound, dim, &bound) || bound > MAX_TENSOR_BYTES))
            return error_set(err, ERR_INVALID, "shape %s is too large",
                             shape_text(&tensor->shape).text);
    }
    *bytes = tensor_bytes(tensor);
    return true;
}

bool tensor_allocate(Tensor *tensor, Error *err)
{
    size_t bytes = 0;
    tensor->data = tensor_measure(tensor, &bytes, err) ? mem_alloc_aligned(bytes, err) : NULL;
    return tensor->data != NULL;
}

static size_t count_strings(const Tensor *tensor)
{
    return tensor->dtype == DTYPE_BYTES ? shape_count(&tensor->shape) : 0;
}

size_t tensor_clone_bytes(const Tensor *tensor)
{
    size_t total = tensor_bytes(tensor);
    for (size_t i = count_strings(tensor); i-- > 0;)
        total += ((const Bytes *)tensor->data)[i].size;
    return total;
}

bool tensor_clone(const Tensor *tensor, Tensor *out, Error *err)
{
    const size_t bytes = tensor_bytes(tensor);
    const size_t string_count = count_strings(tensor);
    const Bytes *strings = tensor->data;
    char *data = mem_alloc_aligned(tensor_clone_bytes(tensor), err);
    if (!data)
        return false;
    if (bytes > 0)
        memcpy(data, tensor->data, bytes);
    char *text = data + bytes;
    for (size_t i = 0; i < string_count; i++) {
        ((Bytes *)data)[i].data = text;
        if (strings[i].size > 0)
            text = mempcpy(text, strings[i].data, strings[i].size);
    }
    *out = (Tensor){.dtype = tensor->dtype, .shape = tensor->shape, .data = data};
    return true;
}
