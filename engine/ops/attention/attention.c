/* ONNX's Attention. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "engine/ops/attention/multi_head.h"

enum {
    IN_QUERIES,
    IN_KEYS, /* and then values, here and in each pair below */
    IN_MASK = 3,
    IN_PAST,
    IN_LENGTHS = 6,

    OUT_PRESENT = 1,
    OUT_SCORES = 3,

    PHASE_JOIN = 0,
    PHASE_MASK,
    PHASE_ATTEND,
};

/* An input as [batch, heads, rows, size], whichever rank it came in. */
typedef struct {
    Shape shape;
    HeadStrides strides;
} Split;

typedef struct {
    MultiHead heads;
    Split fresh[2];
    bool joins;       /* the past and the new keys and values are put together */
    size_t joined[2]; /* their offsets, where they are not outputs */
    Shape mask;       /* as floats, padded to the keys; of rank 0 if the input serves as it is */
    size_t mask_offset;
} AttentionState;

static bool split_heads(const Tensor *tensor, int64_t heads, Split *out, Error *err)
{
    *out = (Split){tensor->shape, head_strides(&tensor->shape)};
    out->strides.column = 1;
    if (tensor->shape.rank == 4)
        return true;
    const int64_t *dims = tensor->shape.dims;
    if (heads < 1 || heads > INT32_MAX || dims[2] % heads != 0)
        return error_set(err, ERR_INVALID, "%s cannot be split into %" PRId64 " heads",
                         shape_text(&tensor->shape).text, heads);
    out->shape = (Shape){4, {dims[0], heads, dims[1], dims[2] / heads}};
    out->strides = (HeadStrides){dims[1] * dims[2], dims[2] / heads, dims[2], 1};
    return true;
}

static bool read_inputs(AttentionState *state, const OpPlan *plan, Error *err)
{
    const Node *node = plan->node;
    Split queries;
    if (!op_require_floats(plan, 0, IN_MASK, err) ||
        !op_require_floats(plan, IN_PAST, IN_LENGTHS, err) ||
        !op_require_rank(plan->in[IN_QUERIES], "Q", 3, 4, err) ||
        !split_heads(plan->in[IN_QUERIES], node_int(node, "q_num_heads", 0), &queries, err))
        return false;
    for (size_t i = 0; i < 2; i++) {
        const Tensor *fresh = plan->in[IN_KEYS + i];
        if (!op_require_rank(fresh, "each of K and V", 3, 4, err) ||
            !op_require_rank(op_input(plan, IN_PAST + i), "the past", 4, 4, err) ||
            !split_heads(fresh, node_int(node, "kv_num_heads", 0), &state->fresh[i], err))
            return false;
    }
    const int64_t *q = queries.shape.dims;
    const int64_t *k = state->fresh[0].shape.dims;
    const int64_t *v = state->fresh[1].shape.dims;
    if (k[0] != q[0] || v[0] != q[0] || k[1] != v[1] || k[1] == 0 || q[1] % k[1] != 0 ||
        k[2] != v[2] || k[3] != q[3] || q[3] == 0 || v[3] == 0)
        return error_set(err, ERR_INVALID, "Q %s, K %s and V %s do not fit together",
                         shape_text(&queries.shape).text, shape_text(&state->fresh[0].shape).text,
                         shape_text(&state->fresh[1].shape).text);
    if (!op_input(plan, IN_PAST) != !op_input(plan, IN_PAST + 1))
        return error_set(err, ERR_INVALID, "past_key and past_value must be given together");

    const size_t past = op_input(plan, IN_PAST) ? dim(plan->in[IN_PAST], 2) : 0;
    state->heads = (MultiHead){.batches = q[0],
                               .heads = q[1],
                               .group = q[1] / k[1],
                               .rows = q[2],
                               .key_count = past + k[2],
                               .key_size = q[3],
                               .value_size = v[3],
                               .queries = queries.strides,
                               .keys = state->fresh[0].strides,
                               .values = state->fresh[1].strides,
                               .scale = node_float(node, "scale", 1 / sqrtf((float)q[3])),
                               .softcap = fmaxf(node_float(node, "softcap", 0), 0),
                               .causal = node_int(node, "is_causal", 0) != 0,
                               .past = past,
                               .stage = (ScoreStage)node_int(node, "qk_matmul_output_mode", 0)};
    return true;
}

static bool plan_join(AttentionState *state, OpPlan *plan, Error *err)
{
    MultiHead *heads = &state->heads;
    state->joins =
        op_input(plan, IN_PAST) || op_output(plan, OUT_PRESENT) || op_output(plan, OUT_PRESENT + 1);
    for (size_t i = 0; i < 2 && state->joins; i++) {
        Shape shape = state->fresh[i].shape;
        shape.dims[2] = (int64_t)heads->past;
        if (!op_require_shape(op_input(plan, IN_PAST + i), "the past", shape, err))
            return false;
        shape.dims[2] = (int64_t)heads->key_count;
        if (op_output(plan, OUT_PRESENT + i)
                ? !op_describe(op_output(plan, OUT_PRESENT + i), DTYPE_F32, &shape, err)
                : !shared_reserve_floats(plan, shape, &state->joined[i], err))
            return false;
        *(i == 0 ? &heads->keys : &heads->values) = head_strides(&shape);
        plan->phases[PHASE_JOIN] = (OpPhase){heads->key_count ? shape_span(&shape, 0, 2) : 0,
                                             heads->key_count * heads->key_size};
    }
    return true;
}

static bool plan_mask(AttentionState *state, OpPlan *plan, const Shape *scores, Error *err)
{
    const Tensor *mask = op_input(plan, IN_MASK);
    const Tensor *lengths = op_input(plan, IN_LENGTHS);
    const size_t keys = state->heads.key_count;
    if (!op_require_rank(mask, "the mask", 1, 4, err) ||
        !op_require_shape(lengths, "nonpad_kv_seqlen", shape_vector(state->heads.batches), err) ||
        (lengths && !op_require_dtype(lengths, "nonpad_kv_seqlen", DTYPE_I64, err)) ||
        (mask && mask->dtype != DTYPE_BOOL && !op_require_dtype(mask, "the mask", DTYPE_F32, err)))
        return false;

    Shape shape = {4, {lengths ? scores->dims[0] : 1, 1, 1, (int64_t)keys}};
    if (mask) {
        Shape leading = mask->shape;
        leading.dims[leading.rank - 1] = 1;
        if (dim(mask, -1) > keys || !broadcasts_to(&leading, scores) ||
            !shape_broadcast_with(&shape, &leading, err))
            return error_set(err, ERR_INVALID, "the mask is %s, which does not broadcast to %s",
                             shape_text(&mask->shape).text, shape_text(scores).text);
    }
    state->heads.mask = head_strides(&shape);
    state->mask.rank = 0;
    if (!lengths && (!mask || (mask->dtype == DTYPE_F32 && dim(mask, -1) == keys)))
        return true;
    state->mask = shape;
    plan->phases[PHASE_MASK] = (OpPhase){keys ? shape_span(&shape, 0, 3) : 0, keys};
    return shared_reserve_floats(plan, shape, &state->mask_offset, err);
}

static bool attention_configure(OpPlan *plan, Error *err)
{
    AttentionState *state = OP_STATE(AttentionState, plan);
    MultiHead *heads = &state->heads;
    if (!read_inputs(state, plan, err))
        return false;
    if (heads->stage > STAGE_WEIGHTS)
        return error_set(err, ERR_BAD_MODEL, "qk_matmul_output_mode must be from 0 to 3");

    const Shape scores = {4, {heads->batches, heads->heads, heads->rows, heads->key_count}};
    Shape shape = {4, {heads->batches, heads->heads, heads->rows, heads->value_size}};
    if (!op_describe(plan->out[0], DTYPE_F32, &shape, err))
        return false;
    if (plan->in[IN_QUERIES]->shape.rank == 3)
        plan->out[0]->shape =
            (Shape){3, {heads->batches, heads->rows, heads->heads * heads->value_size}};
    if (!plan_join(state, plan, err) || !plan_mask(state, plan, &scores, err) ||
        !op_describe(op_output(plan, OUT_SCORES), DTYPE_F32, &scores, err))
        return false;
    Split out;
    if (!split_heads(plan->out[0], (int64_t)heads->heads, &out, err))
        return false;
    heads->out = out.strides;
    plan->phases[PHASE_ATTEND] = multi_head_plan(heads, plan);
    return true;
}

static float *joined(const OpPlan *plan, size_t i)
{
    const Tensor *present = op_output(plan, OUT_PRESENT + i);
    return present ? present->data
                   : shared_at(plan, OP_STATE(const AttentionState, plan)->joined[i]);
}

/* Puts together the keys, or the values, of one head of one row of the batch. */
static void join(const OpPlan *plan, size_t i, size_t item)
{
    const AttentionState *state = OP_STATE(const AttentionState, plan);
    const Split *fresh = &state->fresh[i];
    const size_t heads = (size_t)fresh->shape.dims[1];
    const size_t size = (size_t)fresh->shape.dims[3];
    const size_t past = state->heads.past * size;
    float *out = joined(plan, i) + item * state->heads.key_count * size;
    if (past > 0)
        out = mempcpy(out, floats_of(plan->in[IN_PAST + i]) + item * past, past * sizeof *out);
    const float *rows = floats_of(plan->in[IN_KEYS + i]) + item / heads * fresh->strides.batch +
                        item % heads * fresh->strides.head;
    for (size_t row = 0; row < (size_t)fresh->shape.dims[2]; row++)
        out = mempcpy(out, rows + row * fresh->strides.row, size * sizeof *out);
}

static void write_mask_row(const OpPlan *plan, size_t row)
{
    const AttentionState *state = OP_STATE(const AttentionState, plan);
    const Tensor *mask = op_input(plan, IN_MASK);
    const Tensor *lengths = op_input(plan, IN_LENGTHS);
    const size_t keys = state->heads.key_count;
    size_t open = mask ? dim(mask, -1) : keys;
    if (lengths) {
        const int64_t length = ((int64_t *)lengths->data)[row / shape_span(&state->mask, 1, 3)];
        open = length < 0 ? 0 : size_min(open, (size_t)length);
    }
    size_t start = 0;
    if (mask && open > 0) {
        Shape stretched = state->mask;
        stretched.dims[3] = (int64_t)dim(mask, -1);
        start = broadcast_index(&mask->shape, &stretched, row * dim(mask, -1));
    }
    float *out = (float *)shared_at(plan, state->mask_offset) + row * keys;
    for (size_t i = 0; i < keys; i++) {
        if (i < open && mask && mask->dtype == DTYPE_F32)
            out[i] = floats_of(mask)[start + i];
        else
            out[i] = i < open && (!mask || ((uint8_t *)mask->data)[start + i]) ? 0 : -INFINITY;
    }
}

static void attention_run(const OpPlan *plan, const OpWork *work)
{
    const AttentionState *state = OP_STATE(const AttentionState, plan);
    if (work->phase == PHASE_ATTEND) {
        const Tensor *scores = op_output(plan, OUT_SCORES);
        const HeadData data = {.queries = plan->in[IN_QUERIES]->data,
                               .keys = state->joins ? joined(plan, 0) : plan->in[IN_KEYS]->data,
                               .values =
                                   state->joins ? joined(plan, 1) : plan->in[IN_KEYS + 1]->data,
                               .mask = state->mask.rank ? shared_at(plan, state->mask_offset)
                                                        : floats_of(op_input(plan, IN_MASK)),
                               .out = plan->out[0]->data,
                               .scores = scores ? scores->data : NULL};
        multi_head_run(&state->heads, &data, plan, work);
        return;
    }
    for (size_t item = work->begin; item < work->end; item++) {
        if (work->phase == PHASE_MASK) {
            write_mask_row(plan, item);
        } else {
            join(plan, 0, item);
            join(plan, 1, item);
        }
    }
}

const OpDef attention_ops[] = {
    {"Attention", 3, 7, 4, .needs_f32 = true, .configure = attention_configure,
     .run = attention_run},
    {0},
};
