#include "engine/graph/executor.h"

#include "engine/base/memory.h"
#include "engine/graph/control.h"

struct Execution {
    Frame frame;
    Control *control; /* of the next node, once its body has begun */
};

Execution *execution_create(const Graph *graph, Workspace *workspace, Error *err)
{
    Execution *execution = mem_alloc(1, sizeof *execution, err);
    if (execution && frame_init(&execution->frame, graph, workspace, err))
        return execution;
    execution_free(execution);
    return NULL;
}

void execution_free(Execution *execution)
{
    if (!execution)
        return;
    control_free(execution->control);
    frame_free(&execution->frame);
    free(execution);
}

void execution_end(Execution *execution)
{
    control_free(execution->control);
    execution->control = NULL;
    frame_clear(&execution->frame);
}

void execution_restart(Execution *execution)
{
    execution_end(execution);
    execution->frame.next_node = 0;
    execution->frame.guard.rows = 0;
}

void execution_start(Execution *execution, const Tensor *inputs, const RaggedBatch *batch)
{
    Frame *frame = &execution->frame;
    execution_restart(execution);
    for (size_t i = 0; i < frame->graph->inputs.count; i++)
        frame->slots[frame->graph->inputs.ids[i]].tensor = inputs[i];
    frame->plan.batch = batch;
}

const Slot *execution_slot(const Execution *execution, ValueId id)
{
    return &execution->frame.slots[id];
}

void execution_put(Execution *execution, ValueId id, Slot slot)
{
    frame_put(&execution->frame, id, slot);
}

bool execution_is_done(const Execution *execution)
{
    return frame_is_done(&execution->frame);
}

static bool check_outputs(const Frame *frame, Error *err)
{
    return !frame_is_done(frame) ||
           (frame_check_outputs(frame, err) &&
            (frame->guard.rows == 0 || rows_end(&frame->guard, frame->graph, frame->slots, err)));
}

bool execution_join(Execution *execution, size_t rows, Error *err)
{
    Frame *frame = &execution->frame;
    frame->guard = rows_begin(frame->graph, frame->slots, rows);
    return check_outputs(frame, err);
}

bool execution_step(Execution *execution, Error *err)
{
    return control_step_frame(&execution->frame, &execution->control, NULL, err) &&
           check_outputs(&execution->frame, err);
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
    return &execution_slot(execution, execution->frame.graph->outputs.ids[index])->tensor;
}
