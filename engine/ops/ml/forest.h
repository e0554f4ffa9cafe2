/* A tree ensemble, laid out to be run. Each feature of a row is first replaced by its rank among
 * that feature's thresholds. A step down a tree is then one comparison of integers and no branch,
 * whatever the type, the kind of test and the way of missing values, so several trees are descended
 * side by side. Many rows go through small trees together, by the kernel of sieve.h. */
#pragma once

#include "engine/ops/ml/forest_source.h"

enum {
    GROVE_TREES = SIEVE_TREES
};

/* In a leaf's `rank`, and in the target of a vote that is not its leaf's last. */
#define FOREST_FLAG (UINT32_C(1) << 31)

/* TreeEnsemble names these by number. */
typedef enum {
    AGGREGATE_AVERAGE = 0,
    AGGREGATE_SUM = 1,
    AGGREGATE_MIN = 2,
    AGGREGATE_MAX = 3,
} Aggregate;

/* A row goes on to node `next`, or to the one after it if its rank in `column` is above `rank`. A
 * leaf leads to itself, and its rank is FOREST_FLAG with the index of its first vote. */
typedef struct {
    uint32_t next;
    uint32_t column;
    uint32_t rank;
} TreeNode;

/* Trees that are descended together. The last grove is filled up with leaves that do nothing. */
typedef struct {
    uint32_t roots[GROVE_TREES];
    uint32_t depth;

    uint32_t split_count;       /* of each tree, or 0 if they are not for the sieve */
    const SieveSplit *splits;   /* [split_count, GROVE_TREES] */
    const uint32_t *leaf_votes; /* [split_count + 1, GROVE_TREES] */
} Grove;

/* A column of the sieve: a column of ranks, less the first, as far as a byte holds that. */
typedef struct {
    uint32_t column;
    uint32_t first_rank;
} Band;

/* A feature that is tested. It has two columns of ranks: a missing value is the least in the
 * first, and the greatest in the second. */
typedef struct {
    uint32_t feature;
    uint32_t count;
    const double *thresholds; /* in rising order */
} RankedFeature;

typedef struct {
    Aggregate aggregate;
    size_t targets;
    size_t tree_count;
    size_t least_features; /* of a row */
    size_t steps;          /* that a row takes at most */

    const RankedFeature *ranked;
    size_t ranked_count;
    const TreeNode *nodes; /* each tree's level by level */
    Grove *groves;
    size_t grove_count;
    const Band *bands;
    size_t band_count;

    /* Every leaf has a vote, if only one that changes nothing. */
    const uint32_t *vote_targets;
    const float *weights;
    const double *exact_weights; /* NULL if FP32 holds them all */
    bool has_one_vote_each;
} Forest;

static inline size_t rank_columns(const Forest *forest)
{
    return 2 * forest->ranked_count;
}

/* `forest` has its aggregate and targets already. */
bool forest_lay_out(const ForestSource *source, Forest *forest, Arena *arena, Error *err);

/* The last step of that. `spare` is for what is needed only meanwhile. */
bool forest_add_sieves(Forest *forest, size_t node_count, Arena *arena, Arena *spare, Error *err);

/* Writes [bands, SIEVE_ROWS], for at most so many rows. */
void forest_fill_bands(const Forest *forest, const uint32_t *ranks, size_t rows, int8_t *out);

/* The scratch memory that forest_total takes. */
size_t forest_scratch_bytes(const Forest *forest, size_t rows);

/* Writes [rows, targets] aggregates for rows from `first` on. Votes are added in the trees' order,
 * in FP32 unless the input is FP64, so that ties fall as they do in ONNX Runtime. */
void forest_total(const Kernels *kernels, const Forest *forest, const Tensor *x, size_t first,
                  size_t rows, void *scratch, double *totals);

/* How many of a feature's thresholds lie under the value. */
size_t thresholds_under(const RankedFeature *feature, double value);
