/* Runs a planned graph one node at a time, so that its caller can pause or cancel between nodes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/pool.h"
#include "engine/base/team.h"
#include "engine/graph/graph.h"

/* What one thread computes with. */
typedef struct {
    const Kernels *kernels;
    Team *team; /* NULL to run alone */
    Pool pool;
    size_t max_loop_turns; /* of a loop, with those inside it; 0 for any number */
} Workspace;

typedef struct Execution Execution;

/* Reusable for any number of runs, one at a time. The graph and workspace must outlive it. */
Execution *execution_create(const Graph *graph, Workspace *workspace, Error *err);

/* Accepts NULL. */
void execution_free(Execution *execution);

/* Begins a run, ending any earlier one. `inputs` matches the graph's; their data and `batch` are
 * borrowed until the run ends, and never written. */
void execution_start(Execution *execution, const Tensor *inputs, const RaggedBatch *batch);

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
