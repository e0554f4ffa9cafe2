/* One run of an If, Loop or Scan node, a node of its body at a time. */
#pragma once

#include "engine/graph/executor.h"

typedef struct Control Control;

/* Checks a node against its bodies, once at load. */
bool control_check(const Node *node, Error *err);

/* Reads the node's inputs from `outer`, where they must stay until the run is over. `parent` is the
 * control whose body that is, or NULL. */
Control *control_start(const Node *node, Execution *outer, Control *parent, Workspace *workspace,
                       RowGuard guard, Error *err);

/* Does a bounded amount of work. The last step puts the node's outputs and sets *is_done. */
bool control_step(Control *control, bool *is_done, Error *err);

/* Accepts NULL. */
void control_free(Control *control);
