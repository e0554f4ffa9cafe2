/* Runs a planned graph one node at a time, so that its caller can pause or cancel between nodes. */
#pragma once

#include "engine/graph/frame.h"

typedef struct Execution Execution;

/* Reusable for any number of runs, one at a time. The graph and workspace must outlive it. */
Execution *execution_create(const Graph *graph, Workspace *workspace, Error *err);

/* Accepts NULL. */
void execution_free(Execution *execution);

/* Begins a run, ending any earlier one. `inputs` matches the graph's; their data and `batch` are
 * borrowed until the run ends, and never written. */
void execution_start(Execution *execution, const Tensor *inputs, const RaggedBatch *batch);

/* Says that the run, which has its inputs and has not yet taken a step, holds this many rows of
 * several requests. It then fails sooner than let one request change another's answer, and sets the
 * graph's `mixes_rows`: see engine/graph/row_guard.h. */
bool execution_join(Execution *execution, size_t rows, Error *err);

bool execution_is_done(const Execution *execution);

/* Runs the next node, or the next in the body of an If, Loop or Scan. After a failure the run can
 * only be ended. */
bool execution_step(Execution *execution, Error *err);

/* Runs all the nodes that are left. */
bool execution_finish(Execution *execution, Error *err);

/* An output of a run that is done, valid until the run ends. */
const Tensor *execution_output(const Execution *execution, size_t index);

/* Ends the run, and returns its buffers to the pool. */
void execution_end(Execution *execution);

/* Begins a run, as execution_start does, whose inputs are then put one by one. */
void execution_restart(Execution *execution);

const Slot *execution_slot(const Execution *execution, ValueId id);

/* Takes over the slot's reference. The value must hold none. */
void execution_put(Execution *execution, ValueId id, Slot slot);
