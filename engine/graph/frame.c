#include "engine/graph/frame.h"

#include <string.h>

#include "engine/base/memory.h"
#include "engine/graph/profile.h"
#include "engine/ops/sequence/tensor_list.h"

enum {
    LEAST_SPLIT_COST = 16384, /* below this, handing work to another thread takes longer */
    CALL_COST = 8192,         /* enough work to pay for claiming it */
    LONE_CALL_COST = 1 << 19, /* a fraction of a millisecond, after which it can be interrupted */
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

bool frame_init(Frame *frame, const Graph *graph, Workspace *workspace, Error *err)
{
    frame->graph = graph;
    frame->workspace = workspace;
    frame->slots = mem_alloc(graph->value_count, sizeof *frame->slots, err);
    frame->in = mem_alloc(graph->widest_node, sizeof *frame->in, err);
    frame->out = mem_alloc(graph->widest_node, sizeof *frame->out, err);
    for (size_t i = 0; frame->slots && i < graph->value_count; i++)
        frame->slots[i].tensor = graph->values[i].tensor;
    return frame->slots && frame->in && frame->out;
}

void frame_free(Frame *frame)
{
    frame_clear(frame);
    free(frame->slots);
    free(frame->in);
    free(frame->out);
}

void frame_put(Frame *frame, ValueId id, Slot slot)
{
    frame->slots[id] = slot;
    frame->held += slot.buffer != NULL;
}

static void release(Frame *frame, Slot *slot)
{
    frame->held -= slot->buffer != NULL;
    pool_give(&frame->workspace->pool, slot->buffer);
    slot->buffer = NULL;
}

static void release_dying(Frame *frame, const ValueId *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (ids[i] != NO_VALUE && frame->graph->values[ids[i]].last_use == frame->next_node)
            release(frame, &frame->slots[ids[i]]);
    }
}

static bool begin_plan(Frame *frame, const Node *node, Error *err)
{
    for (size_t i = 0; i < node->input_count; i++) {
        const ValueId id = node->inputs[i];
        const Tensor *input = frame->in[i] = id == NO_VALUE ? NULL : &frame->slots[id].tensor;
        if (input && input->dtype == DTYPE_SEQUENCE && !node->op->takes_sequences)
            return list_refuse(input, "each input", err);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        const ValueId id = node->outputs[i];
        frame->out[i] = id == NO_VALUE ? NULL : &frame->slots[id].tensor;
    }

    OpPlan *plan = &frame->plan;
    const RaggedBatch *batch = plan->batch;
    memset(plan, 0, offsetof(OpPlan, state));
    plan->node = node;
    plan->kernels = frame->workspace->kernels;
    plan->threads = team_size(frame->workspace->team);
    plan->batch = batch;
    plan->in = frame->in;
    plan->out = frame->out;
    return true;
}

/* Whether the first output can take over the first input's data. */
static bool reuses_input(const Frame *frame, const Node *node)
{
    if (!frame->plan.in_place)
        return frame->plan.is_view;
    const void *buffer = frame->slots[node->inputs[0]].buffer;
    return buffer && !pool_is_shared(buffer) &&
           frame->graph->values[node->inputs[0]].last_use == frame->next_node;
}

static bool place_outputs(Frame *frame, const Node *node, Error *err)
{
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == NO_VALUE)
            continue;
        Slot *slot = &frame->slots[node->outputs[i]];
        size_t bytes;
        if (!tensor_measure(&slot->tensor, &bytes, err))
            return false;

        if (i == 0 && reuses_input(frame, node)) {
            const Slot *source = &frame->slots[node->inputs[0]];
            slot->tensor.data = source->tensor.data;
            slot->buffer = source->buffer;
            if (slot->buffer)
                pool_retain(slot->buffer);
        } else {
            slot->tensor.data = slot->buffer = pool_take(&frame->workspace->pool, bytes, err);
            if (!slot->buffer)
                return false;
        }
        frame->held += slot->buffer != NULL;
    }
    return true;
}

static void run_items(void *context, size_t begin, size_t end, size_t thread)
{
    PhaseRun *run = context;
    Error err;
    err.code = ERR_NONE;
    const OpWork work = {.phase = run->phase,
                         .turn = run->turn,
                         .begin = begin,
                         .end = end,
                         .scratch = run->scratch + thread * run->scratch_stride,
                         .err = &err};
    run->plan->node->op->run(run->plan, &work);
    if (err.code != ERR_NONE && !atomic_exchange(&run->failed, true))
        *run->err = err;
}

static bool run_phases(Frame *frame, Error *err)
{
    OpPlan *plan = &frame->plan;
    Workspace *workspace = frame->workspace;
    const size_t shared_bytes = round_up(plan->shared_bytes, CACHE_LINE);
    PhaseRun run = {.plan = plan, .scratch_stride = round_up(plan->thread_bytes, CACHE_LINE)};
    run.err = err;
    plan->shared =
        pool_take(&workspace->pool, shared_bytes + plan->threads * run.scratch_stride, err);
    if (!plan->shared)
        return false;
    run.scratch = (char *)plan->shared + shared_bytes;

    const size_t call_cost = plan->threads > 1 ? CALL_COST : LONE_CALL_COST;
    while (run.phase < MAX_PHASES && !atomic_load(&run.failed)) {
        const size_t items = plan->phases[run.phase].items;
        const size_t cost = size_max(plan->phases[run.phase].cost, 1);
        const size_t grain = items < LEAST_SPLIT_COST / cost ? items : divide_up(call_cost, cost);
        team_run(workspace->team, run_items, &run, items, grain);
        if (++run.phase == MAX_PHASES && run.turn++ < plan->repeats)
            run.phase = plan->first_repeated;
    }
    pool_give(&workspace->pool, plan->shared);
    return !atomic_load(&run.failed);
}

static bool skip_costly_work(const Frame *frame)
{
    const OpPlan *plan = &frame->plan;
    const size_t most = frame->workspace->most_cost;
    bool skips = false;
    for (size_t i = 0; most > 0 && i < MAX_PHASES; i++)
        skips |= plan->phases[i].items > most / size_max(plan->phases[i].cost, 1);
    for (size_t i = plan->is_view; skips && i < plan->node->output_count; i++) {
        if (plan->out[i])
            memset(plan->out[i]->data, 0, tensor_bytes(plan->out[i]));
    }
    return skips;
}

bool frame_run_operator(Frame *frame, const Node *node, Error *err)
{
    const double began = profile_begin_node();
    if (!begin_plan(frame, node, err) || !node->op->configure(&frame->plan, err) ||
        (frame->guard.rows > 0 && !rows_follow(&frame->guard, &frame->plan, frame->slots, err)) ||
        !place_outputs(frame, node, err) || (!skip_costly_work(frame) && !run_phases(frame, err)))
        return false;
    profile_end_node(&frame->plan, began);
    return true;
}

void frame_advance(Frame *frame, const Node *node)
{
    release_dying(frame, node->inputs, node->input_count);
    release_dying(frame, node->outputs, node->output_count);
    frame->next_node++;
}

bool frame_check_outputs(const Frame *frame, Error *err)
{
    const Graph *graph = frame->graph;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const ValueId id = graph->outputs.ids[i];
        if (!list_refuse(&frame->slots[id].tensor, "it", err))
            return error_prefix(err, "output '%s'", graph->values[id].name);
    }
    return true;
}

/* Outputs are mostly the last values, and all that a finished run still holds. */
void frame_clear(Frame *frame)
{
    for (size_t back = 1; frame->held > 0; back++)
        release(frame, &frame->slots[frame->graph->value_count - back]);
}
