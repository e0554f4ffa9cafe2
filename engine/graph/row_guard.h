/* Keeps apart the requests of a joined run. It follows their rows from node to node, by the shapes
 * of that very run, and stops it before any node that might give a row another answer than it gets
 * alone. What it cannot follow counts as such a node. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/graph/slot.h"

typedef struct {
    size_t rows; /* 0 in a run that is not joined */
    atomic_bool *mixes_rows;
} RowGuard;

/* Marks the rows of the graph's inputs, of which there are two or more. */
RowGuard rows_begin(const Graph *graph, Slot *slots, size_t rows);

/* For a node that is configured and has not yet run. Sets its outputs' layouts. */
bool rows_follow(const RowGuard *guard, const OpPlan *plan, Slot *slots, Error *err);

/* Checks that each output has one position for each row, on the axis that it declares. */
bool rows_end(const RowGuard *guard, const Graph *graph, const Slot *slots, Error *err);

/* Unless `are_apart`, fails a joined run and marks its graph. */
bool rows_require(const RowGuard *guard, bool are_apart, Error *err);
