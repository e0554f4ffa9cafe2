/* What this machine can do at best, as measured with the kernels and threads in use. */
#pragma once

#include "engine/ops/op.h"

/* All are for a second. */
typedef struct {
    double float_multiply_adds;
    double byte_multiply_adds;
    double cached_bytes; /* read from the cores' own caches */
    double stored_bytes; /* read from memory as large as the model */
} Roofline;

/* Takes about a tenth of a second. */
bool roofline_measure(const Kernels *kernels, size_t threads, size_t model_bytes, Roofline *out,
                      Error *err);

/* The least time that a node could take: its arithmetic or its reading, whichever is longer. */
double roofline_seconds(const Roofline *roofline, const OpPlan *plan);
