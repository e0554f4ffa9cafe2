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

enum {
    SEQUENCE_TABLE_COLUMNS = 4
};

typedef struct {
    GenerationResult (*get)(const void *context, size_t input);
    const void *context;
    size_t count;
    size_t width; /* the most sequences that one may have */
} Results;

/* The table borrows the results' texts. */
bool results_tabulate(const Results *results, int64_t padding, Arena *arena, SequenceTable *out,
                      Error *err);

/* The same, in the searches' arena. */
bool searches_tabulate(Searches *searches, int64_t padding, SequenceTable *out, Error *err);

/* Its columns, in the order of their fields, as the outputs of a model. */
const Tensor *sequence_table_outputs(const SequenceTable *table, Arena *arena, Error *err);
