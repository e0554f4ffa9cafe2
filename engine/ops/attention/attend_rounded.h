/* Attention in bytes, for a long input whose rows all see each other. There, in int8, floats would
 * take longer than all the layers with weights. */
#pragma once

#include "engine/ops/attention/attend.h"

/* One head's keys and values, as they were computed: a row for each of the job's. */
typedef struct {
    const float *keys;
    const float *values;
    size_t stride;
} HeadRows;

/* Whether it repays rounding the keys and values. */
bool attend_rounded_suits(const Kernels *kernels, size_t rows, size_t head_size);

size_t attend_rounded_scratch_bytes(const Kernels *kernels, size_t rows, size_t head_size);

/* Of the job's keys and values only the sizes count. It has no paths, `causal` or `weight_sums`. */
__attribute__((nonnull)) void attend_rounded(const Kernels *kernels, const Attend *job,
                                             const HeadRows *head, void *scratch);
