/* Einsum. Two FP32 operands are rearranged into a batch of matrices and multiplied. */
#include "engine/ops/general/copy.h"
#include "engine/ops/matmul/einsum_equation.h"
#include "engine/ops/matmul/rhs.h"

enum {
    PHASE_GATHER,
    PHASE_PACK,
    PHASE_MULTIPLY,
    PHASE_SCATTER,
};

typedef enum {
    ROLE_BATCH,
    ROLE_ROW,
    ROLE_COLUMN,
    ROLE_DEPTH,
    ROLE_COUNT,
} Role;

typedef enum {
    SIDE_LEFT,
    SIDE_RIGHT,
    SIDE_OUT,
    SIDE_COUNT,
} Side;

static const Role layouts[SIDE_COUNT][3] = {
    [SIDE_LEFT] = {ROLE_BATCH, ROLE_ROW, ROLE_DEPTH},
    [SIDE_RIGHT] = {ROLE_BATCH, ROLE_DEPTH, ROLE_COLUMN},
    [SIDE_OUT] = {ROLE_BATCH, ROLE_ROW, ROLE_COLUMN},
};

typedef struct {
    Contraction contraction;
    bool multiplies;
    size_t sizes[ROLE_COUNT];
    size_t copied[SIDE_COUNT];  /* elements; none where a tensor is its side's matrices already */
    size_t offsets[SIDE_COUNT]; /* of the copies */
    Rhs right;
} EinsumState;

static Role role_of(const Contraction *contraction, int label)
{
    if (label >= contraction->kept)
        return ROLE_DEPTH;
    return contraction->strides[1][label] == 0   ? ROLE_ROW
           : contraction->strides[0][label] == 0 ? ROLE_COLUMN
                                                 : ROLE_BATCH;
}

static const Tensor *tensor_of(const OpPlan *plan, Side side)
{
    return side == SIDE_OUT ? plan->out[0] : plan->in[side];
}

/* Which array of a side's walk is its tensor. The other is its matrices. */
static int strided_array(Side side)
{
    return side == SIDE_OUT ? TARGET : SOURCE;
}

static void walk_side(const OpPlan *plan, Side side, Walk *walk)
{
    const Contraction *all = &OP_STATE(const EinsumState, plan)->contraction;
    walk_init(walk);
    for (int i = 2; i >= 0; i--) {
        for (int label = all->labels - 1; label >= 0; label--) {
            if (role_of(all, label) != layouts[side][i])
                continue;
            WalkAxis axis = {all->sizes[label], {walk->count, walk->count}};
            axis.strides[strided_array(side)] =
                side == SIDE_OUT ? shape_span(&plan->out[0]->shape, label + 1, all->kept)
                                 : all->strides[side][label];
            walk_add(walk, axis);
        }
    }
}

static float *matrices_of(const OpPlan *plan, Side side)
{
    const EinsumState *state = OP_STATE(const EinsumState, plan);
    return state->copied[side] ? shared_at(plan, state->offsets[side])
                               : tensor_of(plan, side)->data;
}

/* Whether the matrices would be the operands rearranged. */
static bool is_multiplication(EinsumState *state, const OpPlan *plan)
{
    if (plan->node->input_count != 2 || plan->in[0]->dtype != DTYPE_F32 || is_empty(plan->in[0]) ||
        is_empty(plan->in[1]))
        return false;
    const Contraction *all = &state->contraction;
    for (Role role = 0; role < ROLE_COUNT; role++)
        state->sizes[role] = 1;
    for (int label = 0; label < all->labels; label++) {
        const bool in_both = all->strides[0][label] > 0 && all->strides[1][label] > 0;
        if (label >= all->kept && all->sizes[label] > 1 && !in_both)
            return false;
        state->sizes[role_of(all, label)] *= all->sizes[label];
    }
    return true;
}

static bool einsum_configure(OpPlan *plan, Error *err)
{
    EinsumState *state = OP_STATE(EinsumState, plan);
    Shape shape;
    bool crosses;
    if (!einsum_label(plan, &state->contraction, &shape, &crosses, err) ||
        !contraction_configure(&state->contraction, plan, &shape, err))
        return false;
    /* The two ways round differently, so the choice must not depend on the size of a batch. */
    state->multiplies = crosses && is_multiplication(state, plan);
    if (!state->multiplies)
        return true;

    for (Side side = 0; side < SIDE_COUNT; side++) {
        Walk walk;
        walk_side(plan, side, &walk);
        const bool is_dense = walk.rank == 1 && walk.axes[0].strides[strided_array(side)] == 1;
        state->copied[side] = is_dense ? 0 : walk.count;
        state->offsets[side] = shared_reserve(plan, state->copied[side] * sizeof(float));
    }
    state->right = (Rhs){.count = state->sizes[ROLE_BATCH],
                         .depth = state->sizes[ROLE_DEPTH],
                         .columns = state->sizes[ROLE_COLUMN]};
    const Matmul job = rhs_matmul(&state->right, plan, state->sizes[ROLE_ROW]);
    plan->phases[PHASE_GATHER] = (OpPhase){state->copied[SIDE_LEFT] + state->copied[SIDE_RIGHT], 1};
    plan->phases[PHASE_PACK] = rhs_plan(&state->right, plan);
    plan->phases[PHASE_MULTIPLY] = rhs_phase(&state->right, plan, &job);
    rhs_count_load(&state->right, plan, job.rows * state->right.count);
    plan->phases[PHASE_SCATTER] = (OpPhase){state->copied[SIDE_OUT], 1};
    return true;
}

/* Copies elements [begin, end) of a side's matrices from its operand, or to the output. */
static void rearrange(const OpPlan *plan, Side side, size_t begin, size_t end)
{
    Walk walk;
    walk_side(plan, side, &walk);
    void *arrays[2];
    arrays[TARGET] = arrays[SOURCE] = matrices_of(plan, side);
    arrays[strided_array(side)] = tensor_of(plan, side)->data;
    if (begin < end)
        copy_walk(plan->kernels, &walk, sizeof(float), arrays[TARGET], arrays[SOURCE], begin, end);
}

static void multiply(const EinsumState *state, const OpPlan *plan, const OpWork *work)
{
    Matmul job = rhs_matmul(&state->right, plan, state->sizes[ROLE_ROW]);
    job.a = matrices_of(plan, SIDE_LEFT);
    job.out = matrices_of(plan, SIDE_OUT);
    const MatmulSteps steps = {.a = job.rows * job.a_stride, .out = job.rows * job.out_stride};
    rhs_multiply(&state->right, plan, &job, steps, (Interval){work->begin, work->end});
}

static void einsum_run(const OpPlan *plan, const OpWork *work)
{
    const EinsumState *state = OP_STATE(const EinsumState, plan);
    if (!state->multiplies) {
        contraction_run(&state->contraction, plan, work);
    } else if (work->phase == PHASE_GATHER) {
        const size_t left = state->copied[SIDE_LEFT];
        rearrange(plan, SIDE_LEFT, work->begin, size_min(work->end, left));
        rearrange(plan, SIDE_RIGHT, size_max(work->begin, left) - left,
                  size_max(work->end, left) - left);
    } else if (work->phase == PHASE_PACK) {
        rhs_pack(&state->right, plan, matrices_of(plan, SIDE_RIGHT), work);
    } else if (work->phase == PHASE_MULTIPLY) {
        multiply(state, plan, work);
    } else {
        rearrange(plan, SIDE_OUT, work->begin, work->end);
    }
}

const OpDef einsum_ops[] = {
    {"Einsum", 1, MOST_TERMS, 1, .needs_f32 = true, .takes_f64 = true,
     .configure = einsum_configure, .run = einsum_run},
    {0},
};
