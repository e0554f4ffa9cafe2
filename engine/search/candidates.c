#include "engine/search/candidates.h"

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

void candidates_offer(Candidates *best, Candidate candidate)
{
    Candidate *heap = best->items;
    if (best->count == best->capacity) {
        if (candidate_is_better(&candidate, &heap[0]))
            replace_worst(heap, best->count, candidate);
        return;
    }
    size_t at = best->count++;
    for (; at > 0 && candidate_is_better(&heap[(at - 1) / 2], &candidate); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = candidate;
}

void candidates_offer_scores(Candidates *best, const Kernels *kernels, const float *scores,
                             size_t count, float floor)
{
    for (size_t at = kernels->find_above(scores, 0, count, floor); at < count;
         at = kernels->find_above(scores, at + 1, count, floor)) {
        candidates_offer(best, (Candidate){.rank = scores[at], .token = (Token)at});
        if (best->count == best->capacity)
            floor = best->items[0].rank;
    }
}

void candidates_sort(Candidates *best)
{
    for (size_t end = best->count; end > 1; end--) {
        const Candidate worst = best->items[0];
        replace_worst(best->items, end - 1, best->items[end - 1]);
        best->items[end - 1] = worst;
    }
}
