/* Look-ups by index. */
#include <inttypes.h>
#include <string.h>

#include "engine/ops/general/indices.h"
#include "engine/ops/general/numbers.h"

enum {
    PREFETCH_AHEAD = 4 /* slices; a table is often far larger than the caches */
};

/* Inlined with a constant `bytes` where that is small. */
static inline __attribute__((always_inline)) void fetch_sized(char *out, const char *table,
                                                              const size_t *offsets, size_t n,
                                                              size_t size, size_t bytes)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < n; i++) {
        if (bytes >= CACHE_LINE && i + PREFETCH_AHEAD < n)
            __builtin_prefetch(table + offsets[i + PREFETCH_AHEAD] * size);
        memcpy(out + i * bytes, table + offsets[i] * size, bytes);
    }
}

/* Fills slices [first, first + n) of the output from these offsets of the table. */
static void fetch(const OpPlan *plan, size_t first, const size_t *offsets, size_t n, size_t slice)
{
    const char *table = plan->in[0]->data;
    const size_t size = dtype_size(plan->in[0]->dtype);
    const size_t bytes = slice * size;
    char *out = (char *)plan->out[0]->data + first * bytes;
    if (bytes == 1)
        fetch_sized(out, table, offsets, n, size, 1);
    else if (bytes == 2)
        fetch_sized(out, table, offsets, n, size, 2);
    else if (bytes == 4)
        fetch_sized(out, table, offsets, n, size, 4);
    else if (bytes == 8)
        fetch_sized(out, table, offsets, n, size, 8);
    else
        fetch_sized(out, table, offsets, n, size, bytes);
}

/* An item is a slice of the output. */
static bool describe_slices(OpPlan *plan, const Shape *shape, size_t slice, Error *err)
{
    if (!op_describe(plan->out[0], plan->in[0]->dtype, shape, err))
        return false;
    if (slice > 0)
        plan->phases[0] = (OpPhase){shape_count(shape) / slice, 2 + slice / 2};
    return true;
}

static bool gather_configure(OpPlan *plan, Error *err)
{
    const Shape *from = &plan->in[0]->shape;
    const Tensor *indices = plan->in[1];
    Around *table = OP_STATE(Around, plan);
    if (!op_around(from, node_int(plan->node, "axis", 0), table, err) ||
        !op_require_room((size_t)(from->rank + indices->shape.rank - 1), err) ||
        !indices_check(indices, from, table->axis, 1, err))
        return false;
    Shape shape = {0};
    shape_append(&shape, from, 0, table->axis);
    shape_append(&shape, &indices->shape, 0, indices->shape.rank);
    shape_append(&shape, from, table->axis + 1, from->rank);
    return describe_slices(plan, &shape, table->inner, err);
}

static void gather_run(const OpPlan *plan, const OpWork *work)
{
    const Around table = *OP_STATE(const Around, plan);
    const Tensor indices = *plan->in[1];
    const size_t count = shape_count(&indices.shape);
    size_t outer = work->begin / count;
    size_t next = work->begin % count;
    for (size_t first = work->begin; first < work->end; first += BLOCK) {
        size_t offsets[BLOCK];
        const size_t n = size_min(BLOCK, work->end - first);
        for (size_t i = 0; i < n; i++) {
            offsets[i] = (outer * table.length + index_from_start(&indices, next, table.length)) *
                         table.inner;
            if (++next == count) {
                next = 0;
                outer++;
            }
        }
        fetch(plan, first, offsets, n, table.inner);
    }
}

static bool gather_elements_configure(OpPlan *plan, Error *err)
{
    ElementIndex *index = OP_STATE(ElementIndex, plan);
    return element_index_init(index, plan, err) &&
           describe_slices(plan, &plan->in[1]->shape, 1, err);
}

/* Gives false at an index out of range. Inlined with constant types where they are the usual. */
static inline __attribute__((always_inline)) bool pick_patch(const OpPlan *plan, const Patch *patch,
                                                             DType index_type, size_t size)
{
    const Around table = OP_STATE(const ElementIndex, plan)->table;
    const Tensor indices = {.dtype = index_type, .data = plan->in[1]->data};
    const size_t step = (size_t)patch->walk->axes[0].strides[0] * size;
    char *out = plan->out[0]->data;
    for (size_t row = 0, at = patch->position; row < patch->rows; row++) {
        const char *from = (char *)plan->in[0]->data + patch_offset(patch, 0, row, 0) * size;
#pragma GCC unroll 4
        for (const size_t end = at + patch->length; at < end; at++, from += step) {
            size_t index = (size_t)index_at(&indices, at);
            if (index >= table.length)
                index += table.length;
            if (index >= table.length)
                return false;
            memcpy(out + at * size, from + index * table.inner * size, size);
        }
    }
    return true;
}

static void gather_elements_run(const OpPlan *plan, const OpWork *work)
{
    const ElementIndex *index = OP_STATE(const ElementIndex, plan);
    const DType index_type = plan->in[1]->dtype;
    const size_t size = dtype_size(plan->in[0]->dtype);
    for (Patch patch = patch_before(&index->walk, work->begin, work->end); patch_next(&patch);) {
        const bool is_valid = index_type != DTYPE_I64 ? pick_patch(plan, &patch, DTYPE_I32, size)
                              : size == 4             ? pick_patch(plan, &patch, DTYPE_I64, 4)
                              : size == 8             ? pick_patch(plan, &patch, DTYPE_I64, 8)
                                                      : pick_patch(plan, &patch, DTYPE_I64, size);
        if (!is_valid && !element_index_check(index, plan, work->err))
            return;
    }
}

static bool gather_nd_configure(OpPlan *plan, Error *err)
{
    TupleIndex *index = OP_STATE(TupleIndex, plan);
    return tuple_index_init(index, &plan->in[0]->shape, plan->in[1],
                            node_int(plan->node, "batch_dims", 0), err) &&
           describe_slices(plan, &index->shape, index->slice, err);
}

static void gather_nd_run(const OpPlan *plan, const OpWork *work)
{
    const TupleIndex *index = OP_STATE(const TupleIndex, plan);
    for (size_t first = work->begin; first < work->end; first += BLOCK) {
        size_t offsets[BLOCK];
        const size_t n = size_min(BLOCK, work->end - first);
        for (size_t i = 0; i < n; i++)
            offsets[i] = tuple_index_offset(index, &plan->in[0]->shape, plan->in[1], first + i);
        fetch(plan, first, offsets, n, index->slice);
    }
}

static size_t count_true(const Tensor *conditions, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += ((const uint8_t *)conditions->data)[i];
    return count;
}

static bool compress_configure(OpPlan *plan, Error *err)
{
    const Tensor *conditions = plan->in[1];
    const bool is_flat = !node_attribute(plan->node, "axis");
    Shape shape = is_flat ? shape_vector(shape_count(&plan->in[0]->shape)) : plan->in[0]->shape;
    Around *table = OP_STATE(Around, plan);
    if (!op_require_dtype(conditions, "the condition", DTYPE_BOOL, err) ||
        !op_around(&shape, node_int(plan->node, "axis", 0), table, err))
        return false;
    const size_t length = size_min(shape_count(&conditions->shape), table->length);
    shape.dims[table->axis] = (int64_t)count_true(conditions, length);
    if (shape_count(&shape) > 0)
        plan->phases[0] = (OpPhase){table->outer, length * table->inner};
    return op_describe(plan->out[0], plan->in[0]->dtype, &shape, err);
}

static void compress_run(const OpPlan *plan, const OpWork *work)
{
    const Around table = *OP_STATE(const Around, plan);
    const uint8_t *conditions = plan->in[1]->data;
    const size_t kept = (size_t)plan->out[0]->shape.dims[table.axis];
    for (size_t outer = work->begin; outer < work->end; outer++) {
        for (size_t first = 0, next = 0; first < kept; first += BLOCK) {
            size_t offsets[BLOCK] = {0};
            const size_t n = size_min(BLOCK, kept - first);
            for (size_t i = 0; i < n; i += conditions[next++])
                offsets[i] = (outer * table.length + next) * table.inner;
            fetch(plan, outer * kept + first, offsets, n, table.inner);
        }
    }
}

static bool reverse_sequence_configure(OpPlan *plan, Error *err)
{
    const Shape *shape = &plan->in[0]->shape;
    const Tensor *lengths = plan->in[1];
    const int time_axis = node_int(plan->node, "time_axis", 0) != 0;
    if (!op_require_rank(plan->in[0], "the input", 2, MAX_RANK, err) ||
        !op_require_indices(lengths, "sequence_lens", err))
        return false;
    const size_t batch = (size_t)shape->dims[!time_axis];
    if (shape_count(&lengths->shape) != batch)
        return error_set(err, ERR_INVALID, "sequence_lens must have %zu values, not %zu", batch,
                         shape_count(&lengths->shape));
    for (size_t i = 0; i < batch; i++) {
        if (index_at(lengths, i) < 0 || index_at(lengths, i) > shape->dims[time_axis])
            return error_set(err, ERR_INVALID, "length %" PRId64 " is not from 0 to %" PRId64,
                             index_at(lengths, i), shape->dims[time_axis]);
    }
    *OP_STATE(int, plan) = time_axis;
    return describe_slices(plan, shape, shape_span(shape, 2, shape->rank), err);
}

static void reverse_sequence_run(const OpPlan *plan, const OpWork *work)
{
    const int time_axis = *OP_STATE(const int, plan);
    const Shape *shape = &plan->in[0]->shape;
    const size_t columns = (size_t)shape->dims[1];
    const size_t slice = shape_span(shape, 2, shape->rank);
    for (size_t item = work->begin; item < work->end; item++) {
        size_t at[] = {item / columns, item % columns};
        const size_t length = (size_t)index_at(plan->in[1], at[!time_axis]);
        if (at[time_axis] < length)
            at[time_axis] = length - 1 - at[time_axis];
        const size_t offset = (at[0] * columns + at[1]) * slice;
        fetch(plan, item, &offset, 1, slice);
    }
}

const OpDef gather_ops[] = {
    {"Compress", 2, 2, 1, .configure = compress_configure, .run = compress_run},
    {"Gather", 2, 2, 1, .configure = gather_configure, .run = gather_run},
    {"GatherElements", 2, 2, 1, .configure = gather_elements_configure, .run = gather_elements_run},
    {"GatherND", 2, 2, 1, .configure = gather_nd_configure, .run = gather_nd_run},
    {"ReverseSequence", 2, 2, 1, .configure = reverse_sequence_configure,
     .run = reverse_sequence_run},
    {0},
};
