/* One run of an If, Loop or Scan node, a node of its body at a time. */
#pragma once

#include "engine/graph/frame.h"

typedef struct Control Control;

/* Checks a node against its bodies, once at load. */
bool control_check(const Node *node, Error *err);

/* Runs the frame's next node or, while that is *control, a bounded part of it. `parent` is the
 * control whose body the frame is, or NULL. */
bool control_step_frame(Frame *frame, Control **control, Control *parent, Error *err);

/* Accepts NULL. */
void control_free(Control *control);
