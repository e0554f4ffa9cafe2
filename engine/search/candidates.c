#include "engine/search/candidates.h"

#include <math.h>

#include "engine/base/sizes.h"

enum {
    FEW = 16, /* up to this many are kept in order, which is quicker than a heap */
    SAMPLED_SCORES = 256,
};

/* Puts a candidate among the first `count`, which are best first, and moves the worse ones up. */
static void insert_in_order(Candidate *items, size_t count, Candidate candidate)
{
    for (; count > 0 && candidate_is_better(&candidate, &items[count - 1]); count--)
        items[count] = items[count - 1];
    items[count] = candidate;
}

/* Puts a candidate in the place of the worst among the first `count`. */
static void replace_worst(Candidate *heap, size_t count, Candidate candidate)
{
    size_t at = 0;
    for (size_t child = 1; child < count; child = 2 * at + 1) {
        if (child + 1 < count && candidate_is_better(&heap[child], &heap[child + 1]))
            child++;
        if (!candidate_is_better(&candidate, &heap[child]))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = candidate;
}

static void add_to_heap(Candidate *heap, size_t count, Candidate candidate)
{
    size_t at = count;
    for (; at > 0 && candidate_is_better(&heap[(at - 1) / 2], &candidate); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = candidate;
}

const Candidate *candidates_worst(const Candidates *best)
{
    return &best->items[best->capacity <= FEW ? best->count - 1 : 0];
}

void candidates_offer(Candidates *best, Candidate candidate)
{
    const bool is_full = best->count == best->capacity;
    if (is_full && !candidate_is_better(&candidate, candidates_worst(best)))
        return;
    best->count += !is_full;
    if (best->capacity <= FEW)
        insert_in_order(best->items, best->count - 1, candidate);
    else if (is_full)
        replace_worst(best->items, best->count, candidate);
    else
        add_to_heap(best->items, best->count - 1, candidate);
}

/* A score that at least `wanted` reach: among the greatest of FEW groups, the one of that rank. It
 * takes no branches to find, and saves most of the offers that would be overtaken. */
static float reached_by(const float *scores, size_t count, size_t wanted)
{
    float greatest[FEW];
    for (size_t group = 0; group < FEW; group++)
        greatest[group] = -INFINITY;
    for (size_t at = 0; at + FEW <= size_min(count, SAMPLED_SCORES); at += FEW) {
#pragma omp simd
        for (size_t group = 0; group < FEW; group++)
            greatest[group] =
                scores[at + group] > greatest[group] ? scores[at + group] : greatest[group];
    }
    int as_great[FEW] = {0};
    for (size_t other = 0; other < FEW; other++) {
#pragma omp simd
        for (size_t group = 0; group < FEW; group++)
            as_great[group] += greatest[other] >= greatest[group];
    }
    float reached = -INFINITY;
#pragma omp simd reduction(max : reached)
    for (size_t group = 0; group < FEW; group++) {
        const float score = as_great[group] >= (int)wanted ? greatest[group] : -INFINITY;
        reached = score > reached ? score : reached;
    }
    return reached;
}

void candidates_offer_scores(Candidates *best, const Kernels *kernels, const float *scores,
                             size_t count)
{
    float floor = nextafterf(reached_by(scores, count, best->capacity), -INFINITY);
    for (size_t at = kernels->find_above(scores, 0, count, floor); at < count;
         at = kernels->find_above(scores, at + 1, count, floor)) {
        candidates_offer(best, (Candidate){.rank = scores[at], .token = (Token)at});
        if (best->count == best->capacity)
            floor = candidates_worst(best)->rank;
    }
}

void candidates_sort(Candidates *best)
{
    for (size_t end = best->count; best->capacity > FEW && end > 1; end--) {
        const Candidate worst = best->items[0];
        replace_worst(best->items, end - 1, best->items[end - 1]);
        best->items[end - 1] = worst;
    }
}
