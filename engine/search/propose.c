#include "engine/search/propose.h"

#include <math.h>

#include "engine/search/sampling.h"

/* Rounding, even in 16 bits, takes no log-probability further above zero than this. */
#define MOST_EXCESS 0.01F

/* Scratch memory is a row of scores, then a work area for the rules or for sampling. */
size_t propose_scratch_bytes(const SearchSpec *spec)
{
    const size_t longest = spec->prompt_length + spec->max_new_tokens;
    const size_t sampling = spec->options->do_sample ? spec->vocabulary * sizeof(Candidate) : 0;
    return spec->vocabulary * sizeof(float) + size_max(longest * sizeof(float), sampling);
}

static void apply_rules(const Proposer *from, float *scores, void *work_area)
{
    const RuleRow row = {from->spec, from->history, from->length, scores, work_area};
    rules_apply(&row);
}

static void renormalise(const Kernels *kernels, float *scores, size_t count)
{
    if (kernels->find_above(scores, 0, count, -INFINITY) < count)
        kernels->log_softmax(scores, scores, count);
}

/* Scores that are log-probabilities already are not renormalised. The search counts on none being
 * above zero. */
static bool take_log_probabilities(const SearchSpec *spec, const Kernels *kernels, float *out,
                                   const float *scores)
{
    if (!spec->scores_are_final)
        return isfinite(kernels->log_softmax(out, scores, spec->vocabulary));
    int valid = 1;
#pragma omp simd reduction(& : valid)
    for (size_t i = 0; i < spec->vocabulary; i++) {
        valid &= scores[i] <= MOST_EXCESS;
        out[i] = scores[i] < 0 ? scores[i] : 0;
    }
    return valid;
}

/* The noise depends on the seed, the step and the row, and on nothing that load could change. */
static Random noise_for(const Proposer *from)
{
    Random seeded = {from->spec->seed};
    Random placed = {random_next(&seeded) + from->length * MAX_BEAMS + from->row};
    return (Random){random_next(&placed)};
}

bool propose(const Proposer *from, const Kernels *kernels, float *logits, void *scratch,
             Candidates *best)
{
    const GenerationOptions *options = from->spec->options;
    const size_t count = from->spec->vocabulary;
    void *work_area = (float *)scratch + count;

    /* Beam search chooses by edited log-probabilities. With one beam transformers chooses by edited
     * logits, which differ where there is a penalty; the score is still the beam search's. */
    const bool one_beam = options->num_beams == 1;
    float *log_probabilities = one_beam ? scratch : logits;
    if (!take_log_probabilities(from->spec, kernels, log_probabilities, logits))
        return false;
    apply_rules(from, logits, work_area);
    if (one_beam)
        apply_rules(from, log_probabilities, work_area);
    if (options->do_sample) {
        const size_t least_kept = one_beam ? 1 : size_max(2, options->eos_token_id.count + 1);
        sampling_warp(options, kernels, logits, count, least_kept, work_area);
    }
    if (options->renormalize_logits)
        renormalise(kernels, log_probabilities, count);

    best->count = 0;
    Random noise = noise_for(from);
    if (options->do_sample)
        sampling_offer(best, kernels, logits, count, &noise);
    else
        candidates_offer_scores(best, kernels, logits, count, -INFINITY);

    for (Candidate *candidate = best->items; candidate < best->items + best->count; candidate++) {
        candidate->rank += from->sum;
        candidate->log_probability = log_probabilities[candidate->token];
        candidate->row = from->row;
    }
    return true;
}
