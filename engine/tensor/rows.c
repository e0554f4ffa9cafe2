#include "engine/tensor/rows.h"

#include <stdlib.h>
#include <string.h>

#include "engine/base/sizes.h"

/* Of one position along `axis`. */
static size_t stride_bytes(const Tensor *tensor, int axis)
{
    return shape_span(&tensor->shape, axis + 1, tensor->shape.rank) * dtype_size(tensor->dtype);
}

Tensor tensor_with_rows(const Tensor *tensor, int axis, size_t count)
{
    Tensor out = {tensor->dtype, tensor->shape, NULL};
    out.shape.dims[axis] = (int64_t)count;
    return out;
}

bool tensor_rows_match(const Tensor *a, const Tensor *b, int axis)
{
    Shape shape = a->shape;
    shape.dims[axis] = b->shape.dims[axis];
    return a->dtype == b->dtype && shape_equal(&shape, &b->shape);
}

Tensor rows_view(Rows from, size_t count)
{
    Tensor view = tensor_with_rows(from.tensor, 0, count);
    view.data = (char *)from.tensor->data + from.first * stride_bytes(from.tensor, 0);
    return view;
}

void rows_copy(Rows to, Rows from, size_t count)
{
    const size_t row_bytes = stride_bytes(from.tensor, from.axis);
    const size_t blocks = row_bytes > 0 ? shape_span(&from.tensor->shape, 0, from.axis) : 0;
    for (size_t block = 0; block < blocks; block++) {
        const size_t target = block * tensor_row_count(to.tensor, to.axis) + to.first;
        const size_t source = block * tensor_row_count(from.tensor, from.axis) + from.first;
        memcpy((char *)to.tensor->data + target * row_bytes,
               (const char *)from.tensor->data + source * row_bytes, count * row_bytes);
    }
}

bool rows_extract(Rows row, Tensor *out, Error *err)
{
    *out = tensor_with_rows(row.tensor, row.axis, 1);
    if (!tensor_allocate(out, err))
        return false;
    rows_copy((Rows){out, row.axis, 0}, row, 1);
    out->shape.rank--;
    for (int axis = row.axis; axis < out->shape.rank; axis++)
        out->shape.dims[axis] = out->shape.dims[axis + 1];
    return true;
}

/* Copies the part's axes from `axis` on into the corner of the stack's from `axis + 1` on. */
static void copy_into_corner(const Tensor *stack, char *to, const Tensor *part, const char *from,
                             int axis)
{
    const size_t bytes = stride_bytes(part, axis - 1);
    if (bytes == 0)
        return;
    if (axis == part->shape.rank || stride_bytes(part, axis) == stride_bytes(stack, axis + 1)) {
        memcpy(to, from, bytes);
        return;
    }
    for (size_t i = 0; i < tensor_row_count(part, axis); i++)
        copy_into_corner(stack, to + i * stride_bytes(stack, axis + 1), part,
                         from + i * stride_bytes(part, axis), axis + 1);
}

static bool describe_stack(const Tensor *parts, size_t count, size_t length, Tensor *out,
                           Error *err)
{
    const int rank = parts[0].shape.rank;
    if (rank == MAX_RANK)
        return error_set(err, ERR_UNSUPPORTED, "it would have more than %d axes", MAX_RANK);
    *out = (Tensor){parts[0].dtype, {rank + 1, {(int64_t)length}}, NULL};
    for (const Tensor *part = parts; part < parts + count; part++) {
        if (part->dtype != out->dtype || part->shape.rank != rank)
            return error_set(err, ERR_BAD_MODEL,
                             "its type or number of axes does not stay the same");
        for (int axis = 0; axis < rank; axis++) {
            if (part->shape.dims[axis] > out->shape.dims[axis + 1])
                out->shape.dims[axis + 1] = part->shape.dims[axis];
        }
    }
    return true;
}

bool tensor_stack(const Tensor *parts, size_t count, size_t length, size_t most_bytes, Tensor *out,
                  Error *err)
{
    size_t bytes;
    if (!describe_stack(parts, count, length, out, err) || !tensor_measure(out, &bytes, err))
        return false;
    if (bytes > most_bytes)
        return error_set(err, ERR_INVALID,
                         "it would take %zu MiB, past the memory budget; send fewer rows",
                         divide_up(bytes, MEBIBYTE));
    if (!tensor_allocate(out, err))
        return false;
    memset(out->data, 0, bytes);
    for (size_t i = 0; i < count; i++)
        copy_into_corner(out, (char *)out->data + i * stride_bytes(out, 0), &parts[i],
                         parts[i].data, 0);
    return true;
}

void tensors_free(Tensor *tensors, size_t count)
{
    for (size_t i = 0; tensors && i < count; i++)
        free(tensors[i].data);
    free(tensors);
}
