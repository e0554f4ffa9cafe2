#include <math.h>
#include <string.h>

#include "engine/ops/ml/forest.h"
#include "engine/ops/ml/rows.h"

/* Lanes are independent chains of loads, which the CPU overlaps if each has a register. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED_FOR(...) _Pragma("GCC unroll 8") for (__VA_ARGS__)

enum {
    SEARCH_LANES = 8,
    UNCHECKED_STEPS = 6, /* few rows reach all of a grove's leaves in fewer */
    CHECKED_STEPS = 2,
    LEAST_SIFTED_ROWS = 8,
    STEPS_PER_SPLIT = 2, /* of one row, that take as long as the sieve does for all its rows */
};

INLINE void search(const RankedFeature *feature, const double *values, size_t *ranks, size_t lanes)
{
    UNROLLED_FOR (size_t lane = 0; lane < lanes; lane++)
        ranks[lane] = 0;
    for (size_t left = feature->count; left > 1; left -= left / 2) {
        const size_t half = left / 2;
        UNROLLED_FOR (size_t lane = 0; lane < lanes; lane++)
            ranks[lane] += half & -(size_t)(values[lane] > feature->thresholds[ranks[lane] + half]);
    }
    UNROLLED_FOR (size_t lane = 0; lane < lanes; lane++)
        ranks[lane] += values[lane] > feature->thresholds[ranks[lane]];
}

size_t thresholds_under(const RankedFeature *feature, double value)
{
    size_t rank;
    search(feature, &value, &rank, 1);
    return rank;
}

INLINE void rank_lanes(const Forest *forest, const Tensor *x, size_t first, uint32_t *out,
                       size_t lanes)
{
    const size_t features = row_shape(x).features;
    const size_t columns = rank_columns(forest);
    for (size_t i = 0; i < forest->ranked_count; i++, out += 2) {
        double values[SEARCH_LANES];
        size_t ranks[SEARCH_LANES];
        UNROLLED_FOR (size_t lane = 0; lane < lanes; lane++)
            values[lane] = feature_at(x, (first + lane) * features + forest->ranked[i].feature);
        search(&forest->ranked[i], values, ranks, lanes);
        UNROLLED_FOR (size_t lane = 0; lane < lanes; lane++) {
            out[lane * columns] = (uint32_t)ranks[lane];
            out[lane * columns + 1] = isnan(values[lane]) ? FOREST_FLAG - 1 : (uint32_t)ranks[lane];
        }
    }
}

static void rank_rows(const Forest *forest, const Tensor *x, size_t first, size_t rows,
                      uint32_t *ranks)
{
    size_t row = 0;
    for (; row + SEARCH_LANES <= rows; row += SEARCH_LANES)
        rank_lanes(forest, x, first + row, ranks + row * rank_columns(forest), SEARCH_LANES);
    for (; row < rows; row++)
        rank_lanes(forest, x, first + row, ranks + row * rank_columns(forest), 1);
}

INLINE void take_steps(const TreeNode *nodes, const uint32_t *ranks, uint32_t at[GROVE_TREES],
                       size_t steps)
{
    for (; steps > 0; steps--) {
        UNROLLED_FOR (size_t tree = 0; tree < GROVE_TREES; tree++) {
            const TreeNode *node = &nodes[at[tree]];
            at[tree] = node->next + (node->rank < ranks[node->column]);
        }
    }
}

/* Gives the first vote of the leaf that the row reaches in each tree. */
INLINE void descend(const TreeNode *nodes, const Grove *grove, const uint32_t *ranks,
                    uint32_t votes[GROVE_TREES])
{
    uint32_t at[GROVE_TREES];
    UNROLLED_FOR (size_t tree = 0; tree < GROVE_TREES; tree++)
        at[tree] = grove->roots[tree];
    uint32_t arrived = 0;
    for (size_t steps = size_min(grove->depth, UNCHECKED_STEPS); !arrived; steps = CHECKED_STEPS) {
        take_steps(nodes, ranks, at, steps);
        arrived = FOREST_FLAG;
        UNROLLED_FOR (size_t tree = 0; tree < GROVE_TREES; tree++)
            arrived &= nodes[at[tree]].rank;
    }
    UNROLLED_FOR (size_t tree = 0; tree < GROVE_TREES; tree++)
        votes[tree] = nodes[at[tree]].rank - FOREST_FLAG;
}

typedef enum {
    TALLY_ONE_SUM, /* in FP32, of one vote from each tree */
    TALLY_SUMS,    /* in FP32 */
    TALLY_ANY,     /* in FP64 */
} Tally;

static void tally_any(const Forest *forest, uint32_t vote, double *total)
{
    const double weight =
        forest->exact_weights ? forest->exact_weights[vote] : forest->weights[vote];
    if (forest->aggregate == AGGREGATE_MIN)
        *total = fmin(*total, weight);
    else if (forest->aggregate == AGGREGATE_MAX)
        *total = fmax(*total, weight);
    else
        *total += weight;
}

INLINE void tally_row(const Forest *forest, const uint32_t votes[GROVE_TREES], float *sums,
                      double *totals, Tally tally)
{
    if (tally == TALLY_ONE_SUM) {
        float sum = *sums;
        UNROLLED_FOR (size_t tree = 0; tree < GROVE_TREES; tree++)
            sum += forest->weights[votes[tree]];
        *sums = sum;
        return;
    }
    UNROLLED_FOR (size_t tree = 0; tree < GROVE_TREES; tree++) {
        for (uint32_t vote = votes[tree], target = FOREST_FLAG; target & FOREST_FLAG; vote++) {
            target = forest->vote_targets[vote];
            if (tally == TALLY_SUMS)
                sums[target & ~FOREST_FLAG] += forest->weights[vote];
            else
                tally_any(forest, vote, &totals[target & ~FOREST_FLAG]);
        }
    }
}

typedef struct {
    const Kernels *kernels;
    size_t rows;
    float *sums;
    double *totals;
    uint32_t *ranks;
    int8_t *bands; /* for each SIEVE_ROWS of the rows */
} Block;

/* For up to SIEVE_ROWS rows. The leaves are the same by either way. */
INLINE void tally_grove(const Forest *forest, const Grove *grove, const Block *block, size_t first,
                        Tally tally)
{
    const size_t rows = size_min(block->rows - first, SIEVE_ROWS);
    float *sums = block->sums + first * forest->targets;
    double *totals = block->totals + first * forest->targets;
    uint32_t votes[GROVE_TREES];
    if (rows < LEAST_SIFTED_ROWS || grove->split_count == 0 ||
        rows * grove->depth < (size_t)STEPS_PER_SPLIT * grove->split_count) {
        for (size_t row = 0; row < rows; row++) {
            descend(forest->nodes, grove, block->ranks + (first + row) * rank_columns(forest),
                    votes);
            tally_row(forest, votes, sums + row * forest->targets, totals + row * forest->targets,
                      tally);
        }
        return;
    }
    uint8_t leaves[GROVE_TREES][SIEVE_ROWS];
    block->kernels->sift(&leaves[0][0], block->bands + first * forest->band_count, grove->splits,
                         grove->split_count);
    for (size_t row = 0; row < rows; row++) {
        UNROLLED_FOR (size_t tree = 0; tree < GROVE_TREES; tree++)
            votes[tree] = grove->leaf_votes[(size_t)leaves[tree][row] * GROVE_TREES + tree];
        tally_row(forest, votes, sums + row * forest->targets, totals + row * forest->targets,
                  tally);
    }
}

/* A grove stays in the cache while all the rows go through it. */
INLINE void tally_rows(const Forest *forest, const Block *block, Tally tally)
{
    for (size_t grove = 0; grove < forest->grove_count; grove++) {
        for (size_t first = 0; first < block->rows; first += SIEVE_ROWS)
            tally_grove(forest, &forest->groves[grove], block, first, tally);
    }
}

size_t forest_scratch_bytes(const Forest *forest, size_t rows)
{
    return rows * (rank_columns(forest) * sizeof(uint32_t) + forest->targets * sizeof(float)) +
           (round_up(rows, SIEVE_ROWS) * forest->band_count + SIEVE_ROWS);
}

void forest_total(const Kernels *kernels, const Forest *forest, const Tensor *x, size_t first,
                  size_t rows, void *scratch, double *totals)
{
    const size_t count = rows * forest->targets;
    const bool picks = forest->aggregate == AGGREGATE_MIN || forest->aggregate == AGGREGATE_MAX;
    float *sums = scratch;
    uint32_t *ranks = (uint32_t *)(sums + count);
    int8_t *bands = (int8_t *)(ranks + rows * rank_columns(forest));
    bands += -(uintptr_t)bands % SIEVE_ROWS; /* so that no column straddles two cache lines */
    const Block block = {kernels, rows, sums, totals, ranks, bands};
    rank_rows(forest, x, first, rows, ranks);
    for (size_t row = 0; row + LEAST_SIFTED_ROWS <= rows; row += SIEVE_ROWS)
        forest_fill_bands(forest, ranks + row * rank_columns(forest),
                          size_min(rows - row, SIEVE_ROWS), bands + row * forest->band_count);

    if (picks || x->dtype == DTYPE_F64) {
        for (size_t i = 0; i < count; i++)
            totals[i] = picks ? NAN : 0;
        tally_rows(forest, &block, TALLY_ANY);
        for (size_t i = 0; picks && i < count; i++)
            totals[i] = isnan(totals[i]) ? 0 : totals[i];
    } else {
        memset(sums, 0, count * sizeof *sums);
        if (forest->targets == 1 && forest->has_one_vote_each)
            tally_rows(forest, &block, TALLY_ONE_SUM);
        else
            tally_rows(forest, &block, TALLY_SUMS);
        for (size_t i = 0; i < count; i++)
            totals[i] = sums[i];
    }
    for (size_t i = 0; forest->aggregate == AGGREGATE_AVERAGE && i < count; i++)
        totals[i] /= (double)forest->tree_count;
}
