#include "engine/search/sampling.h"

#include <math.h>
#include <string.h>

enum {
    LAST_BAND = 255
};

static void keep_from(float *scores, size_t count, float least)
{
    for (size_t i = 0; i < count; i++)
        scores[i] = scores[i] < least ? -INFINITY : scores[i];
}

/* The score of the k-th best token, or minus infinity if fewer are possible. */
static float kth_best(const Kernels *kernels, const float *scores, size_t count, size_t k,
                      Candidate *scratch)
{
    Candidates best = {.items = scratch, .capacity = k};
    candidates_offer_scores(&best, kernels, scores, count);
    return candidates_floor(&best);
}

/* Equal shares of the range of some scores, numbered from the best. */
typedef struct {
    float high;
    float low;
} Bands;

static Bands bands_over(const float *scores, size_t count)
{
    Bands bands = {scores[0], scores[0]};
    for (size_t i = 1; i < count; i++) {
        bands.high = scores[i] > bands.high ? scores[i] : bands.high;
        bands.low = scores[i] < bands.low ? scores[i] : bands.low;
    }
    return bands;
}

static int band_of(Bands bands, float score)
{
    return (int)(((double)bands.high - score) / ((double)bands.high - bands.low) * LAST_BAND);
}

/* The score at which tokens, taken from the best down, come to hold `mass`; else the lowest. Each
 * round keeps only the band in which that happens, so nothing is sorted. Overwrites the scores. */
static float select_by_mass(float *scores, size_t count, float log_total, double mass)
{
    for (;;) {
        const Bands bands = bands_over(scores, count);
        if (bands.low == bands.high)
            return bands.low;
        double masses[LAST_BAND + 1] = {0};
        for (size_t i = 0; i < count; i++)
            masses[band_of(bands, scores[i])] += exp((double)scores[i] - log_total);
        int band = 0;
        for (; band < LAST_BAND && masses[band] < mass; band++)
            mass -= masses[band];
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            if (band_of(bands, scores[i]) == band)
                scores[kept++] = scores[i];
        }
        count = kept;
    }
}

/* The lowest score among the fewest tokens that hold `p`. */
static float nucleus_edge(const Kernels *kernels, const float *scores, size_t count, double p,
                          float *scratch)
{
    const float log_total = kernels->log_softmax(scratch, scores, count);
    /* Tokens below this hold less than 1 - p between them. */
    const float floor = log_total + logf((float)(1 - p) / count) - 1;
    size_t likely = 0;
    for (size_t i = 0; i < count; i++) {
        scratch[likely] = scores[i];
        likely += scores[i] > floor;
    }
    return likely > 0 ? select_by_mass(scratch, likely, log_total, p) : -INFINITY;
}

void sampling_warp(const GenerationOptions *options, const Kernels *kernels, float *scores,
                   size_t count, size_t least_kept, Candidate *scratch)
{
    const float temperature = (float)options->temperature;
    for (size_t i = 0; i < count && temperature != 1; i++)
        scores[i] /= temperature;
    const size_t k = size_max(options->top_k, least_kept);
    if (options->top_k > 0 && k < count)
        keep_from(scores, count, kth_best(kernels, scores, count, k, scratch));
    if (options->top_p < 1) {
        const float edge = nucleus_edge(kernels, scores, count, options->top_p, (float *)scratch);
        const float least = kth_best(kernels, scores, count, least_kept, scratch);
        keep_from(scores, count, fminf(edge, least));
    }
    if (options->min_p > 0) {
        const float best = kth_best(kernels, scores, count, 1, scratch);
        const float least = kth_best(kernels, scores, count, least_kept, scratch);
        keep_from(scores, count, fminf(best + logf((float)options->min_p), least));
    }
}

void sampling_add_noise(const Kernels *kernels, float *ranks, const float *scores, size_t count,
                        Random random)
{
    memcpy(ranks, scores, count * sizeof *ranks);
    for (size_t at = kernels->find_above(ranks, 0, count, -INFINITY); at < count;
         at = kernels->find_above(ranks, at + 1, count, -INFINITY)) {
        Random own = random_skip(random, at);
        ranks[at] -= logf((float)-log(random_unit(&own)));
    }
}
