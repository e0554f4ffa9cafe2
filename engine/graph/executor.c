#include "engine/graph/executor.h"

#include <stdatomic.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/graph/control.h"
#include "engine/graph/profile.h"
#include "engine/graph/slot.h"
#include "engine/ops/control.h"

enum {
    LEAST_SPLIT_COST = 16384, /* below this, handing work to another thread takes longer */
    CALL_COST = 8192,         /* enough work to pay for claiming it */
};

struct Execution {
    const Graph *graph;
    Workspace *workspace;
    Slot *slots;
    const Tensor **in;
    Tensor **out;
    size_t next_node;
    size_t held;      /* slots with a buffer */
    Control *control; /* of the next node, once its body has begun */
    Control *parent;  /* whose body this is, or NULL */
    RowGuard guard;
    OpPlan plan;
};

/* One phase of a node, as its threads see it. */
typedef struct {
    const OpPlan *plan;
    size_t phase;
    size_t turn;
    char *scratch;
    size_t scratch_stride;
    atomic_bool failed;
    Error *err; /* written by the first thread to fail */
} PhaseRun;

Execution *execution_create(const Graph *graph, Workspace *workspace, Error *err)
{
    Execution *execution = mem_alloc(1, sizeof *execution, err);
    if (!execution)
        return NULL;
    execution->graph = graph;
    execution->workspace = workspace;
    execution->slots = mem_alloc(graph->value_count, sizeof *execution->slots, err);
    execution->in = mem_alloc(graph->widest_node, sizeof *execution->in, err);
    execution->out = mem_alloc(graph->widest_node, sizeof *execution->out, err);
    if (!execution->slots || !execution->in || !execution->out) {
        execution_free(execution);
        return NULL;
    }
    for (size_t i = 0; i < graph->value_count; i++)
        execution->slots[i].tensor = graph->values[i].tensor;
    return execution;
}

void execution_free(Execution *execution)
{
    if (!execution)
        return;
    execution_end(execution);
    free(execution->slots);
    free(execution->in);
    free(execution->out);
    free(execution);
}

void execution_set_parent(Execution *execution, Control *parent, RowGuard guard)
{
    execution->parent = parent;
    execution->guard = guard;
}

void execution_restart(Execution *execution)
{
    execution_end(execution);
    execution->next_node = 0;
    if (!execution->parent)
        execution->guard.rows = 0;
}

void execution_start(Execution *execution, const Tensor *inputs, const RaggedBatch *batch)
{
    const Graph *graph = execution->graph;
    execution_restart(execution);
    for (size_t i = 0; i < graph->inputs.count; i++)
        execution->slots[graph->inputs.ids[i]].tensor = inputs[i];
    execution->plan.batch = batch;
}

const Slot *execution_slot(const Execution *execution, ValueId id)
{
    return &execution->slots[id];
}

void execution_put(Execution *execution, ValueId id, Slot slot)
{
    execution->slots[id] = slot;
    execution->held += slot.buffer != NULL;
}

bool execution_is_done(const Execution *execution)
{
    return execution->next_node == execution->graph->node_count;
}

static bool check_joined_outputs(const Execution *execution, Error *err)
{
    return execution->guard.rows == 0 || execution->parent || !execution_is_done(execution) ||
           rows_end(&execution->guard, execution->graph, execution->slots, err);
}

bool execution_join(Execution *execution, size_t rows, Error *err)
{
    execution->guard = rows_begin(execution->graph, execution->slots, rows);
    return check_joined_outputs(execution, err);
}

static void release(Execution *execution, Slot *slot)
{
    execution->held -= slot->buffer != NULL;
    pool_give(&execution->workspace->pool, slot->buffer);
    slot->buffer = NULL;
}

static void release_dying(Execution *execution, const ValueId *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (ids[i] != NO_VALUE && execution->graph->values[ids[i]].last_use == execution->next_node)
            release(execution, &execution->slots[ids[i]]);
    }
}

static void begin_plan(Execution *execution, const Node *node)
{
    for (size_t i = 0; i < node->input_count; i++) {
        const ValueId id = node->inputs[i];
        execution->in[i] = id == NO_VALUE ? NULL : &execution->slots[id].tensor;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        const ValueId id = node->outputs[i];
        execution->out[i] = id == NO_VALUE ? NULL : &execution->slots[id].tensor;
    }

    OpPlan *plan = &execution->plan;
    const RaggedBatch *batch = plan->batch;
    memset(plan, 0, offsetof(OpPlan, state));
    plan->node = node;
    plan->kernels = execution->workspace->kernels;
    plan->threads = team_size(execution->workspace->team);
    plan->batch = batch;
    plan->in = execution->in;
    plan->out = execution->out;
}

/* Whether the first output can take over the first input's data. */
static bool reuses_input(const Execution *execution, const Node *node)
{
    if (!execution->plan.in_place)
        return execution->plan.is_view;
    const void *buffer = execution->slots[node->inputs[0]].buffer;
    return buffer && !pool_is_shared(buffer) &&
           execution->graph->values[node->inputs[0]].last_use == execution->next_node;
}

static bool place_outputs(Execution *execution, const Node *node, Error *err)
{
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == NO_VALUE)
            continue;
        Slot *slot = &execution->slots[node->outputs[i]];
        size_t bytes;
        if (!tensor_measure(&slot->tensor, &bytes, err))
            return false;

        if (i == 0 && reuses_input(execution, node)) {
            const Slot *source = &execution->slots[node->inputs[0]];
            slot->tensor.data = source->tensor.data;
            slot->buffer = source->buffer;
            if (slot->buffer)
                pool_retain(slot->buffer);
        } else {
            slot->tensor.data = slot->buffer = pool_take(&execution->workspace->pool, bytes, err);
            if (!slot->buffer)
                return false;
        }
        execution->held += slot->buffer != NULL;
    }
    return true;
}

static void run_items(void *context, size_t begin, size_t end, size_t thread)
{
    PhaseRun *run = context;
    const OpWork work = {.phase = run->phase,
                         .turn = run->turn,
                         .begin = begin,
                         .end = end,
                         .scratch = run->scratch + thread * run->scratch_stride};
    Error err;
    if (!run->plan->node->op->run(run->plan, &work, &err) && !atomic_exchange(&run->failed, true))
        *run->err = err;
}

static bool run_phases(Execution *execution, Error *err)
{
    OpPlan *plan = &execution->plan;
    Workspace *workspace = execution->workspace;
    const size_t shared_bytes = round_up(plan->shared_bytes, CACHE_LINE);
    PhaseRun run = {.plan = plan, .scratch_stride = round_up(plan->thread_bytes, CACHE_LINE)};
    run.err = err;
    plan->shared =
        pool_take(&workspace->pool, shared_bytes + plan->threads * run.scratch_stride, err);
    if (!plan->shared)
        return false;
    run.scratch = (char *)plan->shared + shared_bytes;

    while (run.phase < MAX_PHASES && !atomic_load(&run.failed)) {
        const size_t items = plan->phases[run.phase].items;
        const size_t cost = size_max(plan->phases[run.phase].cost, 1);
        const size_t grain = items < LEAST_SPLIT_COST / cost ? items : divide_up(CALL_COST, cost);
        team_run(workspace->team, run_items, &run, items, grain);
        if (++run.phase == MAX_PHASES && run.turn++ < plan->repeats)
            run.phase = plan->first_repeated;
    }
    pool_give(&workspace->pool, plan->shared);
    return !atomic_load(&run.failed);
}

static bool run_operator(Execution *execution, const Node *node, Error *err)
{
    const double began = profile_begin_node();
    begin_plan(execution, node);
    if (!node->op->configure(&execution->plan, err) ||
        (execution->guard.rows > 0 &&
         !rows_follow(&execution->guard, &execution->plan, execution->slots, err)) ||
        !place_outputs(execution, node, err) || !run_phases(execution, err))
        return false;
    profile_end_node(&execution->plan, began);
    return true;
}

static bool step_control(Execution *execution, const Node *node, Error *err)
{
    bool is_done;
    if (!execution->control)
        execution->control = control_start(node, execution, execution->parent, execution->workspace,
                                           execution->guard, err);
    if (!execution->control || !control_step(execution->control, &is_done, err))
        return false;
    if (is_done) {
        control_free(execution->control);
        execution->control = NULL;
    }
    return true;
}

bool execution_step(Execution *execution, Error *err)
{
    const Node *node = &execution->graph->nodes[execution->next_node];
    if (!(op_is_control(node->op) ? step_control : run_operator)(execution, node, err))
        return error_prefix(err, "node '%s' (%s)", node->name, node->op->name);
    if (execution->control)
        return true;

    release_dying(execution, node->inputs, node->input_count);
    release_dying(execution, node->outputs, node->output_count);
    execution->next_node++;
    return check_joined_outputs(execution, err);
}

bool execution_finish(Execution *execution, Error *err)
{
    while (!execution_is_done(execution)) {
        if (!execution_step(execution, err))
            return false;
    }
    return true;
}

const Tensor *execution_output(const Execution *execution, size_t index)
{
    return &execution->slots[execution->graph->outputs.ids[index]].tensor;
}

void execution_end(Execution *execution)
{
    control_free(execution->control);
    execution->control = NULL;
    /* Outputs are mostly the last values, and all that a finished run still holds. */
    for (size_t i = execution->graph->value_count; i > 0 && execution->held > 0; i--)
        release(execution, &execution->slots[i - 1]);
}
