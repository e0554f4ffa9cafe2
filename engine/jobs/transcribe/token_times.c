/* As in transformers: each head is standardised over the tokens and smoothed over time, and dynamic
 * time warping finds the path through their mean that has the most weight. */
#include "engine/jobs/transcribe/token_times.h"

#include <math.h>

#include "engine/base/memory.h"

enum {
    REACH = 3, /* of the median filter */
    WIDTH = 2 * REACH + 1,
};

typedef enum {
    FROM_BOTH,
    FROM_LAST_TOKEN,
    FROM_LAST_POSITION,
} Move;

/* Of each position, over the tokens. */
static void measure_spread(const Alignment *alignment, const float *head, float *means,
                           float *scales)
{
    const size_t positions = alignment->positions;
    const float tokens = (float)alignment->tokens;
    for (size_t at = 0; at < positions; at++)
        means[at] = scales[at] = 0;
    for (size_t token = 0; token < alignment->tokens; token++) {
        for (size_t at = 0; at < positions; at++)
            means[at] += head[token * alignment->token_stride + at] / tokens;
    }
    for (size_t token = 0; token < alignment->tokens; token++) {
        for (size_t at = 0; at < positions; at++) {
            const float deviation = head[token * alignment->token_stride + at] - means[at];
            scales[at] += deviation * deviation / tokens;
        }
    }
    for (size_t at = 0; at < positions; at++)
        scales[at] = scales[at] > 0 ? 1 / sqrtf(scales[at]) : 0;
}

static inline void order(float *low, float *high)
{
    const float a = *low, b = *high;
    *low = a < b ? a : b;
    *high = a < b ? b : a;
}

/* Each round carries the greatest that is left to the end. */
static inline float median(const float *values)
{
    float sorted[WIDTH];
    for (size_t i = 0; i < WIDTH; i++)
        sorted[i] = values[i];
#pragma GCC unroll 4
    for (size_t end = WIDTH - 1; end >= REACH; end--) {
#pragma GCC unroll 6
        for (size_t i = 0; i < end; i++)
            order(&sorted[i], &sorted[i + 1]);
    }
    return sorted[REACH];
}

/* `scratch` has room for three rows and the filter's width. */
static void subtract_head(const Alignment *alignment, const float *head, float *costs,
                          float *scratch)
{
    const size_t positions = alignment->positions;
    float *means = scratch, *scales = means + positions, *row = scales + positions + REACH;
    measure_spread(alignment, head, means, scales);
    for (size_t token = 0; token < alignment->tokens; token++, costs += positions) {
        for (size_t at = 0; at < positions; at++)
            row[at] = (head[token * alignment->token_stride + at] - means[at]) * scales[at];
        for (size_t i = 1; positions > REACH && i <= REACH; i++) {
            *(row - i) = row[i];
            row[positions - 1 + i] = row[positions - 1 - i];
        }
        for (size_t at = 0; at < positions; at++)
            costs[at] -= positions > REACH ? median(row + at - REACH) : row[at];
    }
}

/* The best way into a cell, and the cost of the path up to there. */
static Move best_move(const float *totals, size_t positions, size_t token, size_t at, float *cost)
{
    const float *here = totals + token * positions + at;
    const float from_token = token > 0 ? *(here - positions) : INFINITY;
    const float from_position = at > 0 ? *(here - 1) : INFINITY;
    const float corner = token + at == 0 ? 0 : INFINITY;
    const float from_both = token > 0 && at > 0 ? *(here - positions - 1) : corner;
    *cost = from_both;
    if (from_both < from_token && from_both < from_position)
        return FROM_BOTH;
    const bool is_by_token = at == 0 || (from_token < from_both && from_token < from_position);
    *cost = is_by_token ? from_token : from_position;
    return is_by_token ? FROM_LAST_TOKEN : FROM_LAST_POSITION;
}

static void warp(float *totals, size_t tokens, size_t positions, size_t *ends)
{
    float cost;
    for (size_t token = 0; token < tokens; token++) {
        for (size_t at = 0; at < positions; at++) {
            best_move(totals, positions, token, at, &cost);
            totals[token * positions + at] += cost;
        }
    }
    /* A token's row shows the next one, so it ends where the path enters that row. */
    ends[0] = 0;
    for (size_t token = tokens - 1, at = positions - 1; token > 0;) {
        ends[token] = at;
        const Move move = best_move(totals, positions, token, at, &cost);
        token -= move != FROM_LAST_POSITION;
        at -= move != FROM_LAST_TOKEN;
    }
}

bool token_times_find(const Alignment *alignment, size_t *ends, Error *err)
{
    const size_t cells = alignment->tokens * alignment->positions;
    if (cells == 0)
        return true;
    float *costs = mem_alloc(cells + 3 * alignment->positions + WIDTH, sizeof *costs, err);
    if (!costs)
        return false;
    for (size_t head = 0; head < alignment->heads; head++)
        subtract_head(alignment, alignment->weights + head * alignment->head_stride, costs,
                      costs + cells);
    warp(costs, alignment->tokens, alignment->positions, ends);
    mem_free(costs);
    return true;
}
