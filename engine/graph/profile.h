/* Time by operator, over every graph that the process runs. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/graph/roofline.h"

/* Starts recording, once. Call it while no graph runs. */
void profile_start(const Roofline *roofline);

/* The executor brackets each node with these two, which do nothing until recording starts. */
double profile_begin_node(void);
void profile_end_node(const OpPlan *plan, double began);

/* Writes the table of what was recorded, slowest first. Call it while no graph runs. */
void profile_report(Buffer *out);
