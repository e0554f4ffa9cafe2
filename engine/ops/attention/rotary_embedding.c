#include <inttypes.h>
#include <string.h>

#include "engine/ops/fused.h"

typedef struct {
    size_t heads;
    size_t tokens; /* in each row of the batch */
    size_t size;
    size_t half;    /* of the elements that turn */
    Shape indexed;  /* the [batch, tokens] of the positions or the tables, which may broadcast */
    bool counts_on; /* from one position, which is all that is given */
} RotaryState;

static bool rotary_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    const Tensor *cosines = plan->in[1];
    const Tensor *positions = op_input(plan, 3);
    const bool counts_on =
        positions && positions->shape.rank < 2 && shape_count(&positions->shape) == 1;
    const int table_rank = positions ? 2 : 3;
    if (!op_require_floats(plan, 0, 3, err) || !op_require_rank(x, "the input", 3, 4, err) ||
        !op_require_rank(cosines, "cos_cache", table_rank, table_rank, err) ||
        !op_require_shape(plan->in[2], "sin_cache", cosines->shape, err) ||
        !op_require_rank(positions, "position_ids", counts_on ? 0 : 2, 2, err) ||
        (positions && !op_require_dtype(positions, "position_ids", DTYPE_I64, err)))
        return false;

    const bool is_split = x->shape.rank == 4;
    int64_t heads = is_split ? x->shape.dims[1] : node_int(plan->node, "num_heads", 0);
    if (!is_split && heads == 0)
        heads = (int64_t)(dim(x, -1) / size_max(2 * dim(cosines, -1), 1));
    if (!is_split && (heads < 1 || dim(x, -1) % (size_t)heads != 0))
        return error_set(err, ERR_INVALID, "%s cannot be split into %" PRId64 " heads",
                         shape_text(&x->shape).text, heads);
    RotaryState *state = OP_STATE(RotaryState, plan);
    *state = (RotaryState){.heads = (size_t)heads,
                           .tokens = dim(x, -2),
                           .size = dim(x, -1) / (is_split ? 1 : (size_t)heads),
                           .half = dim(cosines, -1),
                           .indexed = counts_on ? shape_matrix(1, 1)
                                                : (positions ? positions : cosines)->shape,
                           .counts_on = counts_on};
    state->indexed.rank = 2;
    const int64_t given = node_int(plan->node, "rotary_embedding_dim", 0);
    const size_t turned = given == ROTARY_AS_TABLES ? 2 * state->half
                          : given                   ? (size_t)given
                                                    : state->size;
    if (turned > state->size || turned != 2 * state->half)
        return error_set(err, ERR_INVALID, "tables of %s cannot turn %zu of a head's %zu elements",
                         shape_text(&cosines->shape).text, turned, state->size);
    const Shape wanted = shape_matrix(dim(x, 0), state->tokens);
    if (!broadcasts_to(&state->indexed, &wanted))
        return error_set(err, ERR_INVALID, "there are positions for %s, but tokens for %s",
                         shape_text(&state->indexed).text, shape_text(&wanted).text);

    tensor_describe(plan->out[0], DTYPE_F32, &x->shape);
    plan->phases[0] =
        (OpPhase){shape_count(&x->shape) / size_max(state->size, 1), state->size + 32};
    return true;
}

static void rotary_run(const OpPlan *plan, const OpWork *work)
{
    const RotaryState *state = OP_STATE(const RotaryState, plan);
    const Tensor *positions = op_input(plan, 3);
    const bool interleaved = node_int(plan->node, "interleaved", 0) != 0;
    const Shape all = shape_matrix(dim(plan->in[0], 0), state->tokens);
    for (size_t item = work->begin; item < work->end; item++) {
        const size_t token =
            plan->in[0]->shape.rank == 3
                ? item / state->heads
                : item / state->tokens / state->heads * state->tokens + item % state->tokens;
        size_t row = broadcast_index(&state->indexed, &all, token);
        if (positions) {
            row = (size_t)index_at(positions, row) + (state->counts_on ? token % state->tokens : 0);
            if (row >= dim(plan->in[1], 0)) {
                error_format(work->err, ERR_INVALID,
                             "position %" PRId64 " is out of range for a table of %zu",
                             (int64_t)row, dim(plan->in[1], 0));
                return;
            }
        }
        const float *cosines = floats_of(plan->in[1]) + row * state->half;
        const float *sines = floats_of(plan->in[2]) + row * state->half;
        const float *x = floats_of(plan->in[0]) + item * state->size;
        float *out = (float *)plan->out[0]->data + item * state->size;
        memcpy(out, x, state->size * sizeof *out);
        if (!interleaved)
            plan->kernels->rotate(out, cosines, sines, state->half);
        for (size_t i = 0; i < state->half && interleaved; i++) {
            out[2 * i] = x[2 * i] * cosines[i] - x[2 * i + 1] * sines[i];
            out[2 * i + 1] = x[2 * i + 1] * cosines[i] + x[2 * i] * sines[i];
        }
    }
}

const OpDef rotary_embedding_ops[] = {
    {"RotaryEmbedding", 3, 4, 1, .needs_f32 = true, .configure = rotary_configure,
     .run = rotary_run},
    {0},
};
