/* Indices into a tensor, for the operators that gather and scatter. A check covers them all,
 * so the error names the first bad one on any number of threads. */
#pragma once

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/walk.h"

/* Element i must lie in [-size, size), for the size of the table's axis `first + i % count`. */
bool indices_check(const Tensor *indices, const Shape *table, int first, int count, Error *err);

/* A checked index, counted from the start. */
static inline size_t index_from_start(const Tensor *indices, size_t i, size_t size)
{
    const int64_t index = index_at(indices, i);
    return (size_t)index + (index < 0 ? size : 0);
}

/* Indices that each replace one coordinate of their own position. */
typedef struct {
    Walk walk; /* over the indices; its one array is the table, at 0 along the axis */
    Around table;
} ElementIndex;

/* The node's inputs are the table and the indices. */
bool element_index_init(ElementIndex *index, OpPlan *plan, Error *err);

/* element_index_init leaves the values to this. */
bool element_index_check(const ElementIndex *index, const OpPlan *plan, Error *err);

/* The table's offsets for `n` indices from `first` on. */
void element_index_offsets(const ElementIndex *index, const Tensor *indices, size_t first, size_t n,
                           size_t *offsets);

/* Indices whose last axis holds the leading coordinates of a slice of the table. */
typedef struct {
    Shape shape; /* of all the slices together */
    int batch_axes;
    int depth; /* coordinates in a tuple */
    size_t tuples;
    size_t tuples_per_batch;
    size_t slice; /* elements */
} TupleIndex;

bool tuple_index_init(TupleIndex *index, const Shape *table, const Tensor *indices,
                      int64_t batch_axes, Error *err);

/* The table's offset for one tuple. */
size_t tuple_index_offset(const TupleIndex *index, const Shape *table, const Tensor *indices,
                          size_t tuple);
