#include "engine/ops/attention/multi_head.h"
#include "engine/ops/fused.h"

enum {
    RANK = 4,
    QUERIES = 0,
    KEYS = 1,
    VALUES = 2,
    MASK = 3,
    RESULT = 3, /* among the permutations */
};

/* A tensor as a permutation shows it. */
typedef struct {
    Shape shape;
    size_t strides[RANK];
} View;

static View permute(const Shape *shape, const int64_t *perm)
{
    const HeadStrides plain = head_strides(shape);
    const size_t strides[RANK] = {plain.batch, plain.head, plain.row, plain.column};
    View view = {.shape.rank = RANK};
    for (int axis = 0; axis < RANK; axis++) {
        view.shape.dims[axis] = shape->dims[perm[axis]];
        view.strides[axis] = strides[perm[axis]];
    }
    return view;
}

static HeadStrides strides_of(const View *view, int row, int column)
{
    return (HeadStrides){view->strides[0], view->strides[1], view->strides[row],
                         view->strides[column]};
}

/* The shape of MatMul's result. */
static bool multiply_shapes(Shape a, Shape b, Shape *out, Error *err)
{
    if (a.dims[3] != b.dims[2])
        return error_set(err, ERR_INVALID, "%s and %s cannot be multiplied", shape_text(&a).text,
                         shape_text(&b).text);
    a.dims[3] = b.dims[2] = 1;
    *out = a;
    return shape_broadcast_with(out, &b, err);
}

static bool fused_attention_configure(OpPlan *plan, Error *err)
{
    const FusedAttention *params = plan->node->params;
    const Tensor *mask = op_input(plan, MASK);
    View views[VALUES + 1];
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        if (!op_require_rank(plan->in[i], "each of the queries, keys and values", RANK, RANK, err))
            return false;
        views[i] = permute(&plan->in[i]->shape, params->perms[i]);
    }
    Shape scores;
    Shape mixed;
    if (!op_require_floats(plan, 0, MASK + 1, err) ||
        !op_require_rank(mask, "the mask", 0, RANK, err) ||
        !multiply_shapes(views[QUERIES].shape, views[KEYS].shape, &scores, err) ||
        (mask && !shape_broadcast_with(&scores, &mask->shape, err)) ||
        !multiply_shapes(scores, views[VALUES].shape, &mixed, err))
        return false;

    const Shape shape = permute(&mixed, params->perms[RESULT]).shape;
    int64_t inverse[RANK];
    for (int axis = 0; axis < RANK; axis++)
        inverse[params->perms[RESULT][axis]] = axis;
    const View out = permute(&shape, inverse);
    if (!op_describe(plan->out[0], DTYPE_F32, &shape, err))
        return false;

    MultiHead *heads = OP_STATE(MultiHead, plan);
    *heads = (MultiHead){.batches = (size_t)mixed.dims[0],
                         .heads = (size_t)mixed.dims[1],
                         .group = 1,
                         .rows = (size_t)mixed.dims[2],
                         .key_count = (size_t)scores.dims[3],
                         .key_size = (size_t)views[QUERIES].shape.dims[3],
                         .value_size = (size_t)mixed.dims[3],
                         .queries = strides_of(&views[QUERIES], 2, 3),
                         .keys = strides_of(&views[KEYS], 3, 2),
                         .values = strides_of(&views[VALUES], 2, 3),
                         .mask = mask ? head_strides(&mask->shape) : (HeadStrides){0},
                         .out = strides_of(&out, 2, 3),
                         .scale = params->scale,
                         .zeroes_nan = params->zeroes_nan};
    if (!is_empty(plan->out[0]))
        plan->phases[0] = multi_head_plan(heads, plan);
    return true;
}

static void fused_attention_run(const OpPlan *plan, const OpWork *work)
{
    const HeadData data = {.queries = plan->in[QUERIES]->data,
                           .keys = plan->in[KEYS]->data,
                           .values = plan->in[VALUES]->data,
                           .mask = floats_of(op_input(plan, MASK)),
                           .out = plan->out[0]->data};
    multi_head_run(OP_STATE(const MultiHead, plan), &data, plan, work);
}

const OpDef op_fused_attention = {
    "FusedAttention", 3, 4, 1, .configure = fused_attention_configure, .run = fused_attention_run};
