#include "engine/ops/general/indices.h"

#include <inttypes.h>

/* An index is in range when neither of its distances from the ends is negative. */
static bool all_in_range(const Tensor *indices, uint64_t size)
{
    const size_t count = shape_count(&indices->shape);
    const int64_t *wide = indices->data;
    const int32_t *narrow = indices->data;
    uint64_t distances = 0;
    if (indices->dtype == DTYPE_I64) {
#pragma omp simd reduction(| : distances)
        for (size_t i = 0; i < count; i++)
            distances |= (wide[i] + size) | (size - 1 - wide[i]);
    } else {
#pragma omp simd reduction(| : distances)
        for (size_t i = 0; i < count; i++)
            distances |= (narrow[i] + size) | (size - 1 - narrow[i]);
    }
    return distances <= INT64_MAX;
}

bool indices_check(const Tensor *indices, const Shape *table, int first, int count, Error *err)
{
    if (!op_require_indices(indices, "the indices", err))
        return false;
    if (count == 1 && all_in_range(indices, (uint64_t)table->dims[first]))
        return true;
    const Tensor list = *indices;
    const size_t total = shape_count(&list.shape);
    for (int axis = first; axis < first + count; axis++) {
        const int64_t size = table->dims[axis];
        for (size_t i = (size_t)(axis - first); i < total; i += (size_t)count) {
            const int64_t index = index_at(&list, i);
            if (index < -size || index >= size)
                return error_set(err, ERR_INVALID,
                                 "index %" PRId64 " is out of range for a table of size %" PRId64
                                 " (axis %d of %s)",
                                 index, size, axis, shape_text(table).text);
        }
    }
    return true;
}

bool element_index_init(ElementIndex *index, OpPlan *plan, Error *err)
{
    const Shape *table = &plan->in[0]->shape;
    const Tensor *indices = plan->in[1];
    if (!op_around(table, node_int(plan->node, "axis", 0), &index->table, err) ||
        !op_require_rank(indices, "the tensor of indices", table->rank, table->rank, err) ||
        !op_require_indices(indices, "the indices", err))
        return false;
    ptrdiff_t strides[MAX_RANK];
    shape_strides(table, strides);
    strides[index->table.axis] = 0;
    plan->crossed_axes = axis_bit(index->table.axis);
    walk_init(&index->walk);
    for (int at = table->rank - 1; at >= 0; at--) {
        if (at != index->table.axis && indices->shape.dims[at] > table->dims[at])
            return error_set(err, ERR_INVALID, "indices of %s reach past a table of %s",
                             shape_text(&indices->shape).text, shape_text(table).text);
        walk_add(&index->walk, (WalkAxis){(size_t)indices->shape.dims[at], {strides[at]}});
    }
    return true;
}

bool element_index_check(const ElementIndex *index, const OpPlan *plan, Error *err)
{
    return indices_check(plan->in[1], &plan->in[0]->shape, index->table.axis, 1, err);
}

void element_index_offsets(const ElementIndex *index, const Tensor *indices, size_t first, size_t n,
                           size_t *offsets)
{
    const Tensor list = *indices;
    const Around table = index->table;
    const size_t step = (size_t)index->walk.axes[0].strides[0];
    for (Patch patch = patch_before(&index->walk, first, first + n); patch_next(&patch);) {
        for (size_t row = 0, length = patch.length; row < patch.rows; row++) {
            const size_t start = (size_t)patch_offset(&patch, 0, row, 0);
            const size_t position = patch.position + row * length;
#pragma GCC unroll 4
            for (size_t i = 0; i < length; i++)
                *offsets++ = start + i * step +
                             index_from_start(&list, position + i, table.length) * table.inner;
        }
    }
}

bool tuple_index_init(TupleIndex *index, const Shape *table, const Tensor *indices,
                      int64_t batch_axes, Error *err)
{
    if (!op_require_rank(indices, "the tensor of indices", 1, MAX_RANK, err))
        return false;
    const Shape *given = &indices->shape;
    const int last = given->rank - 1;
    bool fits =
        batch_axes >= 0 && batch_axes <= last && given->dims[last] <= table->rank - batch_axes;
    for (int axis = 0; fits && axis < batch_axes; axis++)
        fits = given->dims[axis] == table->dims[axis];
    if (!fits)
        return error_set(err, ERR_INVALID, "indices of %s do not fit a table of %s",
                         shape_text(given).text, shape_text(table).text);

    *index = (TupleIndex){.batch_axes = (int)batch_axes, .depth = (int)given->dims[last]};
    const int first_whole = index->batch_axes + index->depth;
    if (!op_require_room((size_t)(last + table->rank - first_whole), err))
        return false;
    shape_append(&index->shape, given, 0, last);
    shape_append(&index->shape, table, first_whole, table->rank);
    index->tuples = shape_span(given, 0, last);
    index->tuples_per_batch = shape_span(given, index->batch_axes, last);
    index->slice = shape_span(table, first_whole, table->rank);
    return indices_check(indices, table, index->batch_axes, index->depth, err);
}

size_t tuple_index_offset(const TupleIndex *index, const Shape *table, const Tensor *indices,
                          size_t tuple)
{
    size_t offset = index->batch_axes > 0 ? tuple / index->tuples_per_batch : 0;
    for (int i = 0; i < index->depth; i++) {
        const size_t size = (size_t)table->dims[index->batch_axes + i];
        offset = offset * size + index_from_start(indices, tuple * index->depth + i, size);
    }
    return offset * index->slice;
}
