/* RNN, GRU and LSTM. The inputs of all steps are multiplied at once; then each thread takes a few
 * rows of the batch through every step in one direction. Where rows are few and weights many,
 * threads share out the weights of each step instead. */
#include <inttypes.h>
#include <string.h>

#include "engine/ops/matmul/rhs.h"
#include "engine/ops/rnn/rnn_cell.h"

enum {
    IN_W = 1,
    IN_R,
    IN_BIAS,
    IN_LENGTHS,
    IN_INITIAL, /* the hidden state, then an LSTM's cell */
    IN_PEEPHOLES = IN_INITIAL + 2,

    PHASE_PACK = 0, /* W, then R */
    PHASE_PROJECT = 2,
    PHASE_STEP,
    PHASE_GATES, /* where weights are shared out; it takes turns with PHASE_STEP */

    MOST_ROWS = 48,          /* in an item */
    FEW_WEIGHTS = 96 * 1024, /* which one thread multiplies sooner than it could hand them out */
};

typedef enum {
    FORWARD,
    REVERSE,
    BIDIRECTIONAL,
} Direction;

typedef struct {
    Direction direction;
    size_t directions;
    bool batch_first;
    RnnActivation functions[2 * MAX_FUNCTIONS];
    Rhs weights[2]; /* W for each direction; R for each direction and gate */

    size_t steps;
    size_t batch;
    size_t size;
    size_t block;     /* rows in an item */
    size_t projected; /* the offset of [directions, the input's rows, gates * size] */
    size_t states;    /* where weights are shared out, the offset of each direction's */
} Recurrence;

static bool read_weights(Recurrence *all, const RnnCell *cell, size_t input, const Tensor *tensor,
                         Error *err)
{
    const char *role = input == IN_W ? "W" : "R";
    if (!op_require_dtype(tensor, role, DTYPE_F32, err) ||
        !op_require_rank(tensor, role, 3, 3, err))
        return false;
    if (dim(tensor, 0) != all->directions || dim(tensor, 1) % cell->gates != 0 || is_empty(tensor))
        return error_set(err, ERR_BAD_MODEL, "%s cannot be %s", role,
                         shape_text(&tensor->shape).text);
    const size_t parts = input == IN_W ? 1 : cell->gates;
    all->weights[input - IN_W] = (Rhs){.input = input,
                                       .count = all->directions * parts,
                                       .depth = dim(tensor, 2),
                                       .columns = dim(tensor, 1) / parts,
                                       .transposed = true};
    return true;
}

static bool recurrent_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                              Error *err)
{
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    const RnnCell *cell = node->op->variant;
    Recurrence *all = arena_alloc(packer->arena, 1, sizeof *all, err);
    int direction;
    if (!all || !node_choice(node, "direction", directions, &direction, err))
        return false;
    node->params = all;
    all->direction = direction;
    all->directions = direction == BIDIRECTIONAL ? 2 : 1;
    all->batch_first = node_int(node, "layout", 0) != 0;
    for (size_t input = IN_W; input <= IN_R; input++) {
        if (constants[input] &&
            (!read_weights(all, cell, input, constants[input], err) ||
             !rhs_prepack(&all->weights[input - IN_W], node, constants[input], packer, err)))
            return false;
    }
    return rnn_activations_read(all->functions, node, cell->functions, cell->function_count,
                                all->directions, err);
}

static Shape state_shape(const Recurrence *all)
{
    return all->batch_first ? (Shape){3, {all->batch, all->directions, all->size}}
                            : (Shape){3, {all->directions, all->batch, all->size}};
}

static bool check_inputs(const Recurrence *all, const OpPlan *plan, Error *err)
{
    const size_t width = ((const RnnCell *)plan->node->op->variant)->gates * all->size;
    const Tensor *lengths = op_input(plan, IN_LENGTHS);
    if (all->weights[1].columns != all->size || all->weights[0].columns != width ||
        node_int(plan->node, "hidden_size", (int64_t)all->size) != (int64_t)all->size)
        return error_set(err, ERR_BAD_MODEL, "W, R and hidden_size do not agree");
    if (!op_require_depth(plan->in[0], all->weights[0].depth, err) ||
        !op_require_shape(op_input(plan, IN_BIAS), "B", shape_matrix(all->directions, 2 * width),
                          err) ||
        !op_require_shape(op_input(plan, IN_INITIAL), "initial_h", state_shape(all), err) ||
        !op_require_shape(op_input(plan, IN_INITIAL + 1), "initial_c", state_shape(all), err) ||
        !op_require_shape(op_input(plan, IN_PEEPHOLES), "P",
                          shape_matrix(all->directions, 3 * all->size), err) ||
        !op_require_shape(lengths, "sequence_lens", shape_vector(all->batch), err) ||
        (lengths && !op_require_dtype(lengths, "sequence_lens", DTYPE_I32, err)))
        return false;
    for (size_t row = 0; lengths && row < all->batch; row++) {
        const int32_t length = ((const int32_t *)lengths->data)[row];
        if (length < 0 || (size_t)length > all->steps)
            return error_set(err, ERR_INVALID,
                             "sequence_lens holds %" PRId32 ", but there are %zu steps", length,
                             all->steps);
    }
    return true;
}

/* Of each gate's weights. */
static size_t gate_panels(const Recurrence *all, const OpPlan *plan)
{
    return divide_up(all->size, plan->kernels->panel_width);
}

static size_t state_floats(const Recurrence *all, const RnnCell *cell)
{
    return (2 + cell->gates) * all->block * all->size;
}

static void plan_steps(Recurrence *all, OpPlan *plan)
{
    const RnnCell *cell = plan->node->op->variant;
    const size_t weights = cell->gates * all->size * all->size;
    if (all->directions < plan->threads && all->batch <= plan->kernels->tile_rows &&
        weights > FEW_WEIGHTS) {
        const size_t panels = gate_panels(all, plan);
        all->block = all->batch;
        all->states =
            shared_reserve(plan, all->directions * state_floats(all, cell) * sizeof(float));
        plan->phases[PHASE_STEP].items = all->directions;
        plan->phases[PHASE_GATES] =
            (OpPhase){all->directions * rnn_early_gates(plan->node) * panels,
                      all->size * plan->kernels->panel_width / 4};
        plan->first_repeated = PHASE_STEP;
        plan->repeats = all->steps;
        return;
    }
    const size_t blocks =
        size_max(divide_up(plan->threads, all->directions), divide_up(all->batch, MOST_ROWS));
    all->block = divide_up(all->batch, blocks);
    plan->thread_bytes = state_floats(all, cell) * sizeof(float);
    plan->phases[PHASE_STEP] = (OpPhase){all->directions * divide_up(all->batch, all->block),
                                         all->steps * all->block * weights / 8};
}

static bool recurrent_configure(OpPlan *plan, Error *err)
{
    const RnnCell *cell = plan->node->op->variant;
    Recurrence *all = OP_STATE(Recurrence, plan);
    *all = *(const Recurrence *)plan->node->params;
    const Tensor *x = plan->in[0];
    if (!op_require_floats(plan, 0, IN_LENGTHS, err) ||
        !op_require_floats(plan, IN_INITIAL, IN_PEEPHOLES + 1, err) ||
        !op_require_rank(x, "the input", 3, 3, err))
        return false;
    for (size_t i = 0; i < 2; i++) {
        if (plan->in[IN_W + i] && !read_weights(all, cell, IN_W + i, plan->in[IN_W + i], err))
            return false;
        plan->phases[PHASE_PACK + i] = rhs_plan(&all->weights[i], plan);
    }
    all->steps = dim(x, all->batch_first);
    all->batch = dim(x, !all->batch_first);
    all->size = all->weights[1].depth;

    const Shape last = state_shape(all);
    const Shape every = all->batch_first
                            ? (Shape){4, {all->batch, all->steps, all->directions, all->size}}
                            : (Shape){4, {all->steps, all->directions, all->batch, all->size}};
    const Matmul job = rhs_matmul(&all->weights[0], plan, count_lines(x));
    if (!check_inputs(all, plan, err) || !op_describe(plan->out[0], DTYPE_F32, &every, err) ||
        !op_describe(op_output(plan, 1), DTYPE_F32, &last, err) ||
        !op_describe(op_output(plan, 2), DTYPE_F32, &last, err) ||
        !shared_reserve_floats(plan, (Shape){3, {all->directions, job.rows, job.out_stride}},
                               &all->projected, err))
        return false;
    if (all->batch == 0)
        return true;

    plan->phases[PHASE_PROJECT] = rhs_phase(&all->weights[0], plan, &job);
    for (size_t i = 0; i < 2; i++)
        rhs_count_load(&all->weights[i], plan, job.rows * all->directions);
    plan_steps(all, plan);
    return true;
}

static const float *bias_of(const OpPlan *plan, size_t direction, size_t half)
{
    const Tensor *bias = op_input(plan, IN_BIAS);
    return bias ? floats_of(bias) + (2 * direction + half) * dim(bias, 1) / 2 : NULL;
}

static void project(const Recurrence *all, const OpPlan *plan, size_t item)
{
    Matmul job = rhs_matmul(&all->weights[0], plan, count_lines(plan->in[0]));
    job.a = plan->in[0]->data;
    job.bias = bias_of(plan, 0, 0);
    job.out = shared_at(plan, all->projected);
    const MatmulSteps steps = {.out = job.rows * job.out_stride, .bias = 2 * job.out_stride};
    rhs_multiply(&all->weights[0], plan, &job, steps, (Interval){item, item + 1});
}

/* Rows of the batch, from `first`, in one direction. */
typedef struct {
    size_t direction;
    size_t first;
    RnnStep step;
} Traversal;

static size_t length_of(const Recurrence *all, const OpPlan *plan, size_t row)
{
    const Tensor *lengths = op_input(plan, IN_LENGTHS);
    return lengths ? (size_t)((const int32_t *)lengths->data)[row] : all->steps;
}

/* Copies a row, or zeros for NULL. */
static void copy_row(float *out, const float *row, size_t n)
{
    if (row)
        memcpy(out, row, n * sizeof *out);
    else
        memset(out, 0, n * sizeof *out);
}

/* Reads the initial states, or writes the final ones. */
static void move_states(const Recurrence *all, const OpPlan *plan, const Traversal *walk,
                        bool is_final)
{
    for (size_t i = 0; i < 2; i++) {
        const Tensor *tensor = is_final ? op_output(plan, 1 + i) : op_input(plan, IN_INITIAL + i);
        for (size_t r = 0; r < walk->step.rows; r++) {
            const size_t row = walk->first + r;
            const size_t at = all->batch_first ? row * all->directions + walk->direction
                                               : walk->direction * all->batch + row;
            float *outer = tensor ? (float *)tensor->data + at * all->size : NULL;
            float *inner = (i == 0 ? walk->step.hidden : walk->step.memory) + r * all->size;
            if (!is_final)
                copy_row(inner, outer, all->size);
            else if (outer)
                copy_row(outer, length_of(all, plan, row) > 0 ? inner : NULL, all->size);
        }
    }
}

static void take_step(const Recurrence *all, const OpPlan *plan, const Traversal *walk,
                      size_t index)
{
    const bool reverses = walk->direction == 1 || all->direction == REVERSE;
    const size_t time = reverses ? all->steps - 1 - index : index;
    const size_t width = all->weights[0].columns;
    const float *projected = (float *)shared_at(plan, all->projected) +
                             walk->direction * all->steps * all->batch * width;
    const float *inputs[MOST_ROWS] = {0};
    RnnStep step = walk->step;
    step.inputs = inputs;
    for (size_t r = 0, row = walk->first; r < step.rows; r++, row++) {
        const size_t at = all->batch_first ? row * all->steps + time : time * all->batch + row;
        inputs[r] = time < length_of(all, plan, row) ? projected + at * width : NULL;
    }
    ((const RnnCell *)plan->node->op->variant)->step(&step);

    for (size_t r = 0, row = walk->first; r < step.rows && op_output(plan, 0); r++, row++) {
        const size_t at = all->batch_first
                              ? (row * all->steps + time) * all->directions + walk->direction
                              : (time * all->directions + walk->direction) * all->batch + row;
        copy_row((float *)plan->out[0]->data + at * all->size,
                 inputs[r] ? step.hidden + r * all->size : NULL, all->size);
    }
}

static Traversal traversal_of(const Recurrence *all, const OpPlan *plan, size_t item,
                              float *scratch)
{
    const RnnCell *cell = plan->node->op->variant;
    const size_t blocks = divide_up(all->batch, all->block);
    const size_t direction = item / blocks;
    const size_t area = all->block * all->size;
    const float *peepholes = floats_of(op_input(plan, IN_PEEPHOLES));
    Traversal walk = {.direction = direction, .first = item % blocks * all->block};
    walk.step = (RnnStep){.kernels = plan->kernels,
                          .node = plan->node,
                          .functions = all->functions + direction * cell->function_count,
                          .bias = bias_of(plan, direction, 1),
                          .peepholes = peepholes ? peepholes + direction * 3 * all->size : NULL,
                          .size = all->size,
                          .rows = size_min(all->block, all->batch - walk.first),
                          .hidden = scratch,
                          .memory = scratch + area};
    for (size_t gate = 0; gate < cell->gates; gate++) {
        walk.step.weights[gate] =
            rhs_matrix(&all->weights[1], plan, direction * cell->gates + gate);
        walk.step.gates[gate] = scratch + (2 + gate) * area;
    }
    return walk;
}

static void walk_block(const Recurrence *all, const OpPlan *plan, size_t item, float *scratch)
{
    const Traversal walk = traversal_of(all, plan, item, scratch);
    const size_t gates = rnn_early_gates(plan->node);
    move_states(all, plan, &walk, false);
    for (size_t i = 0; i < all->steps; i++) {
        /* Going back and forth starts with the weights that are still in cache. */
        for (size_t gate = 0; gate < gates; gate++)
            rnn_multiply_gate(&walk.step, i % 2 ? gates - 1 - gate : gate, 0,
                              gate_panels(all, plan));
        take_step(all, plan, &walk, i);
    }
    move_states(all, plan, &walk, true);
}

static Traversal shared_traversal(const Recurrence *all, const OpPlan *plan, size_t direction)
{
    float *states = shared_at(plan, all->states);
    return traversal_of(all, plan, direction,
                        states + direction * state_floats(all, plan->node->op->variant));
}

/* Finishes the step whose gates the last turn multiplied. */
static void take_turn(const Recurrence *all, const OpPlan *plan, size_t direction, size_t turn)
{
    const Traversal walk = shared_traversal(all, plan, direction);
    if (turn == 0)
        move_states(all, plan, &walk, false);
    else
        take_step(all, plan, &walk, turn - 1);
    if (turn == all->steps)
        move_states(all, plan, &walk, true);
}

static void multiply_panel(const Recurrence *all, const OpPlan *plan, size_t item)
{
    const size_t items = plan->phases[PHASE_GATES].items / all->directions;
    const Traversal walk = shared_traversal(all, plan, item / items);
    const size_t panels = gate_panels(all, plan);
    rnn_multiply_gate(&walk.step, item % items / panels, item % panels, item % panels + 1);
}

static void recurrent_run(const OpPlan *plan, const OpWork *work)
{
    const Recurrence *all = OP_STATE(const Recurrence, plan);
    if (work->phase < PHASE_PROJECT) {
        rhs_pack(&all->weights[work->phase], plan, plan->in[IN_W + work->phase]->data, work);
        return;
    }
    for (size_t item = work->begin; item < work->end; item++) {
        if (work->phase == PHASE_PROJECT)
            project(all, plan, item);
        else if (plan->phases[PHASE_GATES].items == 0)
            walk_block(all, plan, item, work->scratch);
        else if (work->phase == PHASE_STEP)
            take_turn(all, plan, item, work->turn);
        else if (work->turn < all->steps)
            multiply_panel(all, plan, item);
    }
}

#define RECURRENT(title, cell, inputs, outputs)                                                    \
    {                                                                                              \
        title, 3, inputs, outputs, .variant = &cell, .needs_f32 = true,                            \
                                   .prepare = recurrent_prepare, .configure = recurrent_configure, \
                                   .run = recurrent_run                                            \
    }

const OpDef recurrent_ops[] = {
    RECURRENT("RNN", rnn_cell, 6, 2),
    RECURRENT("GRU", gru_cell, 6, 2),
    RECURRENT("LSTM", lstm_cell, 8, 3),
    {0},
};
