#pragma once

#include "engine/jobs/searches.h"

/* All results as tensors of [inputs, n]. An input with fewer than n sequences is filled with empty
 * ones, which score minus infinity. */
typedef struct {
    Tensor sequences; /* [inputs, n, the longest] */
    Tensor lengths;
    Tensor scores;
    Tensor texts;
} SequenceTable;

/* The table lasts as long as the results. */
bool searches_tabulate(Searches *searches, int64_t padding, SequenceTable *out, Error *err);
