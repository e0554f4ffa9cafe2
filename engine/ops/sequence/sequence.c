/* Operators that make, change and read sequences. Each is one item of work, since it only copies.
 */
#include <inttypes.h>
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/copy.h"
#include "engine/ops/sequence/tensor_list.h"

static bool construct_configure(OpPlan *plan, Error *err)
{
    size_t bytes = 0;
    if (!op_require_alike(plan, 0, err))
        return false;
    for (size_t i = 0; i < plan->node->input_count; i++)
        bytes += tensor_bytes(plan->in[i]);
    plan->phases[0].items = 1;
    return list_describe(plan->out[0], plan->node->input_count, bytes, err);
}

static void construct_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    list_clear(plan->out[0]);
    for (size_t i = 0; i < plan->node->input_count; i++)
        list_insert(plan->out[0], i, plan->in[i]);
}

/* Leaves in the state the position that an input names. With `added` 1, the end is one too. The
 * default is the last. */
static bool read_position(OpPlan *plan, size_t input, int64_t added, Error *err)
{
    const Tensor *given = op_input(plan, input);
    if (!list_require(plan->in[0], "the first input", err) ||
        (given && !op_require_indices(given, "the position", err)))
        return false;
    const int64_t count = (int64_t)list_count(plan->in[0]);
    int64_t position = added ? count : -1;
    if (!op_scalar(plan, input, "the position", DTYPE_I64, &position, err))
        return false;
    if (position < -count || position >= count + added)
        return error_set(err, ERR_INVALID,
                         "position %" PRId64 " is out of range for a sequence of %" PRId64,
                         position, count);
    *OP_STATE(size_t, plan) = (size_t)(position < 0 ? position + count : position);
    plan->phases[0].items = 1;
    return true;
}

static bool at_configure(OpPlan *plan, Error *err)
{
    if (!read_position(plan, 1, 0, err))
        return false;
    const Tensor item = list_at(plan->in[0], *OP_STATE(size_t, plan));
    tensor_describe(plan->out[0], item.dtype, &item.shape);
    return true;
}

static void at_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    const Tensor item = list_at(plan->in[0], *OP_STATE(const size_t, plan));
    memcpy(plan->out[0]->data, item.data, tensor_bytes(&item));
}

static bool insert_configure(OpPlan *plan, Error *err)
{
    if (!read_position(plan, 2, 1, err) || !list_refuse(plan->in[1], "the second input", err) ||
        !list_describe_grown(plan->out[0], plan->in[0], plan->in[1], err))
        return false;
    plan->in_place = tensor_bytes(plan->out[0]) == tensor_bytes(plan->in[0]);
    return true;
}

static void insert_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    list_copy(plan->out[0], plan->in[0]);
    list_insert(plan->out[0], *OP_STATE(const size_t, plan), plan->in[1]);
}

static bool erase_configure(OpPlan *plan, Error *err)
{
    tensor_describe(plan->out[0], DTYPE_SEQUENCE, &plan->in[0]->shape);
    plan->in_place = true;
    return read_position(plan, 1, 0, err);
}

static void erase_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    list_copy(plan->out[0], plan->in[0]);
    list_remove(plan->out[0], *OP_STATE(const size_t, plan));
}

static bool length_configure(OpPlan *plan, Error *err)
{
    tensor_describe(plan->out[0], DTYPE_I64, &(Shape){0});
    plan->phases[0].items = 1;
    return list_require(plan->in[0], "the input", err);
}

static void length_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    *(int64_t *)plan->out[0]->data = (int64_t)list_count(plan->in[0]);
}

typedef struct {
    Around around;
    size_t count;
    const Tensor *sizes; /* NULL where all parts but the last have `even_size` */
    int64_t even_size;
    bool drops_axis;
} Cuts;

static bool check_sizes(const Cuts *cuts, Error *err)
{
    size_t left = cuts->around.length;
    bool fits = true;
    for (size_t i = 0; i < cuts->count && fits; i++)
        fits = index_at(cuts->sizes, i) >= 0 &&
               !__builtin_sub_overflow(left, index_at(cuts->sizes, i), &left);
    return (fits && left == 0) ||
           error_set(err, ERR_INVALID, "the sizes must add up to the %zu of axis %d",
                     cuts->around.length, cuts->around.axis);
}

static bool split_configure(OpPlan *plan, Error *err)
{
    const Tensor *split = op_input(plan, 1);
    Cuts *cuts = OP_STATE(Cuts, plan);
    *cuts = (Cuts){.even_size = 1, .drops_axis = !split && !node_int(plan->node, "keepdims", 1)};
    if (!op_around(&plan->in[0]->shape, node_int(plan->node, "axis", 0), &cuts->around, err) ||
        (split && !op_require_indices(split, "split", err)))
        return false;
    if (split && split->shape.rank > 0) {
        cuts->sizes = split;
        cuts->count = shape_count(&split->shape);
        if (!check_sizes(cuts, err))
            return false;
    } else {
        cuts->even_size = split ? index_at(split, 0) : 1;
        if (cuts->even_size < 1)
            return error_set(err, ERR_INVALID, "a part cannot have size %" PRId64, cuts->even_size);
        cuts->count = divide_up(cuts->around.length, (size_t)cuts->even_size);
    }
    plan->phases[0].items = 1;
    return list_describe(plan->out[0], cuts->count, tensor_bytes(plan->in[0]), err);
}

static void split_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    const Cuts *cuts = OP_STATE(const Cuts, plan);
    const Tensor *x = plan->in[0];
    Slice slice = {.whole = x, .around = cuts->around};
    list_clear(plan->out[0]);
    for (size_t i = 0; i < cuts->count; i++, slice.start += slice.length) {
        slice.length = cuts->sizes
                           ? (size_t)index_at(cuts->sizes, i)
                           : size_min((size_t)cuts->even_size, cuts->around.length - slice.start);
        Tensor part = {.dtype = x->dtype};
        shape_append(&part.shape, &x->shape, 0, cuts->around.axis);
        if (!cuts->drops_axis)
            part.shape.dims[part.shape.rank++] = (int64_t)slice.length;
        shape_append(&part.shape, &x->shape, cuts->around.axis + 1, x->shape.rank);
        slice.part = list_insert(plan->out[0], i, &part);
        copy_slice(plan->kernels, &slice, SOURCE, 0, shape_count(&x->shape));
    }
}

/* The shape of a tensor as a part of the result, where stacking gives it an axis of length 1. */
static Shape part_shape(const OpPlan *plan, size_t index, int axis)
{
    const Shape own = list_at(plan->in[0], index).shape;
    if (!node_int(plan->node, "new_axis", 0))
        return own;
    Shape shape = {0};
    shape_append(&shape, &own, 0, axis);
    shape.dims[shape.rank++] = 1;
    shape_append(&shape, &own, axis, own.rank);
    return shape;
}

static bool concat_configure(OpPlan *plan, Error *err)
{
    const Tensor *list = plan->in[0];
    if (!list_require(list, "the input", err))
        return false;
    if (list_count(list) == 0)
        return error_set(err, ERR_INVALID, "the sequence is empty");
    const Tensor first = list_at(list, 0);
    const int rank = first.shape.rank + (node_int(plan->node, "new_axis", 0) != 0);
    int axis;
    if (!op_require_room((size_t)rank, err) ||
        !op_resolve_axis(node_int(plan->node, "axis", 0), rank, &axis, err))
        return false;

    Shape shape = part_shape(plan, 0, axis);
    for (size_t i = 1; i < list_count(list); i++) {
        const Tensor next = list_at(list, i);
        const bool is_alike = next.dtype == first.dtype && next.shape.rank == first.shape.rank;
        Shape rest = is_alike ? part_shape(plan, i, axis) : shape;
        const int64_t length = rest.dims[axis];
        rest.dims[axis] = shape.dims[axis];
        if (!is_alike || !shape_equal(&rest, &shape) ||
            __builtin_add_overflow(shape.dims[axis], length, &shape.dims[axis]))
            return error_set(err, ERR_INVALID, "cannot join %s %s and %s %s along axis %d",
                             dtype_name(first.dtype), shape_text(&first.shape).text,
                             dtype_name(next.dtype), shape_text(&next.shape).text, axis);
    }
    plan->phases[0].items = 1;
    return op_describe(plan->out[0], first.dtype, &shape, err) &&
           op_around(&shape, axis, OP_STATE(Around, plan), err);
}

static void concat_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    Slice slice = {.whole = plan->out[0], .around = *OP_STATE(const Around, plan)};
    const int axis = slice.around.axis;
    for (size_t i = 0; i < list_count(plan->in[0]); i++, slice.start += slice.length) {
        slice.length = (size_t)part_shape(plan, i, axis).dims[axis];
        slice.part = list_at(plan->in[0], i).data;
        copy_slice(plan->kernels, &slice, TARGET, 0, shape_count(&slice.whole->shape));
    }
}

const OpDef sequence_ops[] = {
    {"ConcatFromSequence", 1, 1, 1, .takes_sequences = true, .configure = concat_configure,
     .run = concat_run},
    {"SequenceAt", 2, 2, 1, .takes_sequences = true, .configure = at_configure, .run = at_run},
    {"SequenceConstruct", 1, MANY, 1, .configure = construct_configure, .run = construct_run},
    {"SequenceEmpty", 0, 0, 1, .configure = construct_configure, .run = construct_run},
    {"SequenceErase", 1, 2, 1, .takes_sequences = true, .configure = erase_configure,
     .run = erase_run},
    {"SequenceInsert", 2, 3, 1, .takes_sequences = true, .configure = insert_configure,
     .run = insert_run},
    {"SequenceLength", 1, 1, 1, .takes_sequences = true, .configure = length_configure,
     .run = length_run},
    {"SplitToSequence", 1, 2, 1, .configure = split_configure, .run = split_run},
    {0},
};
