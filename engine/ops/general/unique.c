/* Unique sorts the slices along an axis, and groups those that are equal. */
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/numbers.h"
#include "engine/ops/general/sort_keys.h"

/* Each list has room for every slice. */
typedef struct {
    SortKey *slices; /* in sorted order */
    SortKey *groups; /* the slice of each that occurs first, and where it starts in `slices` */
    SortKey *spare;
    uint64_t *keys; /* [elements of a slice, slices] */
} Lists;

/* The outputs have room for every slice, and are cut down once the groups are known. */
static bool unique_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const bool is_flat = !node_attribute(plan->node, "axis");
    const Shape shape = is_flat ? shape_vector(shape_count(&x->shape)) : x->shape;
    Around *around = OP_STATE(Around, plan);
    if (!op_require_numbers(x, "the input", err) ||
        !op_around(&shape, node_int(plan->node, "axis", 0), around, err))
        return false;
    const Shape list = shape_vector(around->length);
    for (size_t i = 0; i < plan->node->output_count; i++) {
        if (!op_describe(plan->out[i], i ? DTYPE_I64 : x->dtype, i ? &list : &shape, err))
            return false;
    }
    plan->phases[0].items = around->length > 0;
    plan->shared_bytes =
        shape_count(&shape) * sizeof(uint64_t) + 3 * around->length * sizeof(SortKey);
    return true;
}

/* By each of their elements in turn, from the last. */
static void sort_slices(const OpPlan *plan, const Lists *lists)
{
    const Around around = *OP_STATE(const Around, plan);
    for (size_t i = 0; i < around.length; i++)
        lists->slices[i].index = i;
    for (size_t part = around.outer * around.inner; part-- > 0;) {
        const size_t start =
            part / around.inner * around.length * around.inner + part % around.inner;
        uint64_t *keys = lists->keys + part * around.length;
        for (size_t first = 0; first < around.length; first += BLOCK)
            sort_keys_read(plan->kernels, keys + first, 0, plan->in[0],
                           start + first * around.inner, around.inner,
                           size_min(BLOCK, around.length - first));
        for (size_t i = 0; i < around.length; i++)
            lists->slices[i].key = keys[lists->slices[i].index];
        radix_sort(lists->slices, lists->spare, around.length);
    }
}

/* Gives their count, and leaves the size of each as the key of its first slice. */
static size_t find_groups(const Around *around, const Lists *lists)
{
    const uint64_t *const end = lists->keys + around->outer * around->inner * around->length;
    SortKey *slices = lists->slices;
    size_t count = 0;
    for (size_t i = 0; i < around->length; i++) {
        const uint64_t *keys = lists->keys;
        while (i > 0 && keys < end && keys[slices[i - 1].index] == keys[slices[i].index])
            keys += around->length;
        if (i == 0 || keys < end) {
            lists->groups[count++] = (SortKey){slices[i].index, i};
            slices[i].key = 0;
        }
        slices[lists->groups[count - 1].index].key++;
    }
    return count;
}

static void write_index(const Tensor *out, size_t at, size_t value)
{
    if (out)
        ((int64_t *)out->data)[at] = (int64_t)value;
}

static void unique_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    const Around around = *OP_STATE(const Around, plan);
    const Tensor *x = plan->in[0];
    const Tensor *values = op_output(plan, 0);
    SortKey *memory = plan->shared;
    const size_t n = around.length;
    const Lists lists = {memory, memory + n, memory + 2 * n, (uint64_t *)(memory + 3 * n)};
    sort_slices(plan, &lists);
    const size_t count = find_groups(&around, &lists);
    if (!node_int(plan->node, "sorted", 1))
        radix_sort(lists.groups, lists.spare, count);

    for (size_t g = 0; g < count; g++) {
        const SortKey *members = &lists.slices[lists.groups[g].index];
        for (size_t outer = 0; values && around.inner > 0 && outer < around.outer; outer++)
            memcpy(tensor_at(values, (outer * count + g) * around.inner),
                   tensor_at(x, (outer * n + members->index) * around.inner),
                   around.inner * dtype_size(x->dtype));
        write_index(op_output(plan, 1), g, members->index);
        for (size_t i = 0; i < members->key; i++)
            write_index(op_output(plan, 2), members[i].index, g);
        write_index(op_output(plan, 3), g, members->key);
    }
    for (size_t i = 0; i < plan->node->output_count; i++) {
        if (plan->out[i] && i != 2)
            plan->out[i]->shape.dims[i == 0 ? around.axis : 0] = (int64_t)count;
    }
}

const OpDef unique_ops[] = {
    {"Unique", 1, 1, 4, .configure = unique_configure, .run = unique_run},
    {0},
};
