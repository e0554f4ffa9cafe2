#include "engine/search/expansion.h"

#include <math.h>

#include "engine/search/sampling.h"
#include "engine/search/timestamps.h"

/* Rounding, even in 16 bits, takes no log-probability further above zero than this. */
#define MOST_EXCESS 0.01F

enum {
    MOST_FREE_CANDIDATES = 8, /* of a row, under a glossary, which reads the text of every one */
    CLEAN_HEAD = 64,          /* with no top-k: enough that top-p is left something to draw */
};

static size_t kept_per_beam(const GenerationOptions *options)
{
    return options->num_beams > 1 ? size_max(2, 1 + options->eos_token_id.count) : 1;
}

size_t candidates_per_step(const SearchSpec *spec)
{
    return kept_per_beam(spec->options) * spec->options->num_beams;
}

/* No more of one row's can matter, except in sampling, where those drawn are ranked again, and
 * with stop strings, where any of them may end. */
size_t candidates_per_row(const SearchSpec *spec)
{
    const GenerationOptions *options = spec->options;
    const size_t ends = options->eos_token_id.count;
    if (spec->constraints->glossary.count > 0)
        return size_min(options->num_beams, MOST_FREE_CANDIDATES) + ends;
    if (options->do_sample || spec->constraints->stops)
        return candidates_per_step(spec);
    return size_min(options->num_beams + ends, candidates_per_step(spec));
}

/* Scores that are log-probabilities already are not renormalised, unless they were shifted. The
 * search counts on none being above zero. */
static bool take_log_probabilities(const SearchSpec *spec, const Kernels *kernels, float *out,
                                   const float *scores)
{
    if (!spec->scores_are_final || options_shift_logits(spec->options))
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
static Random noise_for(const Beam *beam)
{
    Random seeded = {beam->spec->seed};
    Random placed = {random_next(&seeded) + beam->sequence.length * MAX_BEAMS + beam->row};
    return (Random){random_next(&placed)};
}

/* How many of the best tokens must be known before they are warped. */
static size_t warped_head(const SearchSpec *spec)
{
    const GenerationOptions *options = spec->options;
    return size_max(options->top_k ? options->top_k : CLEAN_HEAD, kept_per_beam(options));
}

/* Tokens that a glossary wants stay possible, however unlikely they are. */
static void warp(const Filter *filter, float *scores, const Candidate *wanted, size_t wanted_count)
{
    const SearchSpec *spec = filter->beam->spec;
    const GenerationOptions *options = spec->options;
    const size_t least_kept = kept_per_beam(options);
    filter_ban(filter, scores, warped_head(spec));
    estimates_settle_best(filter->beam->estimates, scores, warped_head(spec));
    sampling_warp(options, filter->kernels, scores, spec->vocabulary, least_kept, filter->scratch);
    for (size_t i = 0; i < wanted_count; i++)
        scores[wanted[i].token] = wanted[i].rank / (float)options->temperature;
}

static void select_best(const Filter *filter, float *scores, float temperature, Candidates *out)
{
    filter_ban(filter, scores, out->capacity);
    candidates_offer_scores(out, filter->kernels, scores, filter->beam->spec->vocabulary);
    estimates_settle_from(filter->beam->estimates, scores, candidates_floor(out), temperature);
}

static void add_unless_there(Candidates *best, Candidate candidate)
{
    for (size_t i = 0; i < best->count; i++) {
        if (best->items[i].token == candidate.token)
            return;
    }
    best->items[best->count++] = candidate;
}

bool expand_beam(Beam *beam, const Tracker *tracker, const Kernels *kernels, float *logits,
                 void *scratch)
{
    Candidates *best = &beam->best;
    best->count = 0;
    const Token given = rules_given_token(beam->spec, beam->sequence.length);
    if (given != NO_TOKEN) {
        best->items[best->count++] = (Candidate){.row = beam->row, .token = given};
        return true;
    }
    const GenerationOptions *options = beam->spec->options;
    const size_t count = beam->spec->vocabulary;
    const Filter filter = {beam, tracker, kernels, (Candidate *)((float *)scratch + count)};

    /* Beam search chooses by edited log-probabilities. With one beam transformers chooses by edited
     * logits, which differ where there is a penalty; the score is still the beam search's. */
    const bool one_beam = options->num_beams == 1;
    float *log_probabilities = one_beam ? scratch : logits;
    float *spare = one_beam ? logits : scratch;
    const float temperature = options->do_sample ? (float)options->temperature : 1;
    const float reported_temperature = one_beam ? 1 : temperature;
    if (options_shift_logits(options))
        rules_shift_logits(beam, logits, scratch);
    if (!take_log_probabilities(beam->spec, kernels, log_probabilities, logits))
        return false;
    if (options_shift_logits(options))
        estimates_settle_likely(beam->estimates, log_probabilities, 1);
    rules_apply(beam, logits);
    timestamps_apply(beam, kernels, logits);
    if (one_beam)
        rules_apply(beam, log_probabilities);
    Candidate wanted[MOST_WANTED];
    const size_t wanted_count = filter_wanted(&filter, logits, spare, wanted);
    if (options->do_sample)
        warp(&filter, logits, wanted, wanted_count);
    if (options->renormalize_logits &&
        kernels->find_above(log_probabilities, 0, count, -INFINITY) < count) {
        kernels->log_softmax(log_probabilities, log_probabilities, count);
        estimates_settle_likely(beam->estimates, log_probabilities, reported_temperature);
    }

    float *ranks = options->do_sample ? spare : logits;
    if (options->do_sample)
        sampling_add_noise(kernels, ranks, logits, count, noise_for(beam));
    select_best(&filter, ranks, temperature, best);
    for (size_t i = 0; i < wanted_count; i++)
        add_unless_there(best,
                         (Candidate){.rank = ranks[wanted[i].token], .token = wanted[i].token});

    for (Candidate *candidate = best->items; candidate < best->items + best->count; candidate++) {
        candidate->rank += beam->sum;
        candidate->log_probability = log_probabilities[candidate->token];
        candidate->row = beam->row;
    }
    if (beam->top.capacity > 0) {
        select_best(&filter, log_probabilities, reported_temperature, &beam->top);
        candidates_sort(&beam->top);
    }
    return true;
}

bool expand_screened_beam(Beam *beam, const Tracker *tracker, const Kernels *kernels,
                          ScreenedRow row, void *scratch)
{
    const GenerationOptions *options = beam->spec->options;
    const size_t head = size_max(options->do_sample ? warped_head(beam->spec) : beam->best.capacity,
                                 beam->top.capacity);
    const float penalty = (float)options->repetition_penalty;
    beam->estimates = estimates_open(scratch, kernels, row, head, fmaxf(penalty, 1 / penalty));
    glossary_settle_starts(&beam->spec->constraints->glossary, beam->estimates);

    bool ok = true;
    for (float *logits; ok && (logits = estimates_next_try(beam->estimates));) {
        beam->top.count = 0;
        ok = expand_beam(beam, tracker, kernels, logits,
                         (char *)scratch + estimates_bytes(row.screen));
    }
    beam->estimates = NULL;
    return ok;
}
