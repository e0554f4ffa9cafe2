#include "engine/search/sampling.h"

#include <math.h>
#include <string.h>

static void keep_from(float *scores, size_t count, float least)
{
    for (size_t i = 0; i < count; i++)
        scores[i] = scores[i] < least ? -INFINITY : scores[i];
}

static void keep_top_k(const Kernels *kernels, float *scores, size_t count, size_t k,
                       Candidate *scratch)
{
    Candidates best = {.items = scratch, .capacity = k};
    candidates_offer_scores(&best, kernels, scores, count, -INFINITY);
    if (best.count == k)
        keep_from(scores, count, candidates_worst(&best)->rank);
}

static void keep_top_p(const Kernels *kernels, float *scores, size_t count, double p,
                       size_t least_kept, Candidate *scratch)
{
    /* The scratch memory first holds the log-probabilities, which only their normaliser outlives.
     */
    const float log_total = kernels->log_softmax((float *)scratch, scores, count);
    /* Tokens below this hold less than 1 - p between them, so they need no sorting. */
    const float floor = least_kept > 1 ? -INFINITY : log_total + logf((float)(1 - p) / count) - 1;
    Candidates best = {.items = scratch, .capacity = count};
    candidates_offer_scores(&best, kernels, scores, count, floor);
    candidates_sort(&best);

    size_t kept = 0;
    for (double mass = 0; kept < best.count && (mass < p || kept < least_kept); kept++)
        mass += exp((double)best.items[kept].rank - log_total);
    if (kept > 0)
        keep_from(scores, count, best.items[kept - 1].rank);
}

void sampling_warp(const GenerationOptions *options, const Kernels *kernels, float *scores,
                   size_t count, size_t least_kept, Candidate *scratch)
{
    const float temperature = (float)options->temperature;
    for (size_t i = 0; i < count && temperature != 1; i++)
        scores[i] /= temperature;
    const size_t k = size_max(options->top_k, least_kept);
    if (options->top_k > 0 && k < count)
        keep_top_k(kernels, scores, count, k, scratch);
    if (options->top_p < 1)
        keep_top_p(kernels, scores, count, options->top_p, least_kept, scratch);
}

void sampling_add_noise(const Kernels *kernels, float *ranks, const float *scores, size_t count,
                        Random *random)
{
    if (ranks != scores)
        memcpy(ranks, scores, count * sizeof *ranks);
    for (size_t at = kernels->find_above(ranks, 0, count, -INFINITY); at < count;
         at = kernels->find_above(ranks, at + 1, count, -INFINITY))
        ranks[at] -= logf((float)-log(random_unit(random)));
}
