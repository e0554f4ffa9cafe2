/* The values of one graph or body, and how far its run has come. It runs all operators but If, Loop
 * and Scan. */
#pragma once

#include "engine/base/team.h"
#include "engine/graph/row_guard.h"

/* What one thread computes with. */
typedef struct {
    const Kernels *kernels;
    Team *team; /* NULL to run alone */
    Pool pool;
    size_t max_loop_turns; /* of a loop, with those inside it; 0 for any number */
    size_t most_cost;      /* in a trial, a node with a costlier phase gives zeros; else 0 */
} Workspace;

typedef struct {
    const Graph *graph;
    Workspace *workspace;
    Slot *slots; /* one for each of the graph's values */
    const Tensor **in;
    Tensor **out;
    size_t next_node;
    size_t held; /* slots with a buffer */
    RowGuard guard;
    OpPlan plan;
} Frame;

/* For a frame of zeros. Free it even after a failure. */
bool frame_init(Frame *frame, const Graph *graph, Workspace *workspace, Error *err);
void frame_free(Frame *frame);

/* Returns its buffers to the pool. */
void frame_clear(Frame *frame);

/* Takes over the slot's reference. The value must hold none. */
void frame_put(Frame *frame, ValueId id, Slot slot);

/* For the next node: the first computes it, and the second moves past it. */
bool frame_run_operator(Frame *frame, const Node *node, Error *err);
void frame_advance(Frame *frame, const Node *node);

/* Fails for a finished graph that gives anything but tensors. */
bool frame_check_outputs(const Frame *frame, Error *err);

static inline bool frame_is_done(const Frame *frame)
{
    return frame->next_node == frame->graph->node_count;
}
