#include "engine/search/propose.h"

#include <math.h>

#include "engine/search/sampling.h"
#include "engine/search/screen.h"

/* Rounding, even in 16 bits, takes no log-probability further above zero than this. */
#define MOST_EXCESS 0.01F

enum {
    MOST_FREE_PROPOSALS = 8 /* of a row, under a glossary, which reads the text of every one */
};

size_t proposals_per_step(const SearchSpec *spec)
{
    const GenerationOptions *options = spec->options;
    const size_t per_beam = size_max(2, 1 + options->eos_token_id.count);
    return options->num_beams > 1 ? per_beam * options->num_beams : 1;
}

/* No more of one row's can matter, except in sampling, where those drawn are ranked again, and
 * with stop strings, where any of them may end. */
size_t proposals_per_row(const SearchSpec *spec)
{
    const GenerationOptions *options = spec->options;
    const size_t ends = options->eos_token_id.count;
    if (spec->constraints->glossary.count > 0)
        return size_min(options->num_beams, MOST_FREE_PROPOSALS) + ends;
    if (options->do_sample || spec->constraints->stops)
        return proposals_per_step(spec);
    return size_min(options->num_beams + ends, proposals_per_step(spec));
}

/* Scratch memory is a row of scores, then a work area for candidates. */
size_t propose_scratch_bytes(const SearchSpec *spec)
{
    const bool ranks_many = spec->options->do_sample || watch_is_needed(spec->constraints);
    const size_t candidates = ranks_many ? spec->vocabulary * sizeof(Candidate) : 0;
    return spec->vocabulary * sizeof(float) + candidates;
}

static void apply_rules(const Proposer *from, float *scores)
{
    const RuleRow row = {from->spec, from->source, from->history, scores};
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
    Random placed = {random_next(&seeded) + from->history->sequence.length * MAX_BEAMS + from->row};
    return (Random){random_next(&placed)};
}

/* Tokens that a glossary wants stay possible, however unlikely they are. */
static void warp(const Screen *screen, float *scores, const Candidate *wanted, size_t wanted_count)
{
    enum {
        CLEAN_HEAD = 64
    }; /* with no top-k: enough that top-p is left something to draw */
    const SearchSpec *spec = screen->from->spec;
    const GenerationOptions *options = spec->options;
    const size_t least_kept =
        options->num_beams == 1 ? 1 : size_max(2, options->eos_token_id.count + 1);
    if (options->top_k >= spec->vocabulary / 4 && options->top_k > CLEAN_HEAD)
        screen_all_banned(screen, scores);
    else
        screen_banned(screen, scores,
                      size_max(options->top_k ? options->top_k : CLEAN_HEAD, least_kept));
    sampling_warp(options, screen->kernels, scores, spec->vocabulary, least_kept, screen->scratch);
    for (size_t i = 0; i < wanted_count; i++)
        scores[wanted[i].token] = wanted[i].rank / (float)options->temperature;
}

static void add_unless_there(Candidates *best, Candidate candidate)
{
    for (size_t i = 0; i < best->count; i++) {
        if (best->items[i].token == candidate.token)
            return;
    }
    best->items[best->count++] = candidate;
}

bool propose(const Proposer *from, const Kernels *kernels, float *logits, void *scratch,
             Candidates *best, Candidates *top)
{
    best->count = 0;
    const Token given = rules_given_token(from->spec, from->history->sequence.length);
    if (given != NO_TOKEN) {
        best->items[best->count++] = (Candidate){.row = from->row, .token = given};
        return true;
    }
    const GenerationOptions *options = from->spec->options;
    const size_t count = from->spec->vocabulary;
    const Screen screen = {from, kernels, (Candidate *)((float *)scratch + count)};

    /* Beam search chooses by edited log-probabilities. With one beam transformers chooses by edited
     * logits, which differ where there is a penalty; the score is still the beam search's. */
    const bool one_beam = options->num_beams == 1;
    float *log_probabilities = one_beam ? scratch : logits;
    float *spare = one_beam ? logits : scratch;
    if (!take_log_probabilities(from->spec, kernels, log_probabilities, logits))
        return false;
    apply_rules(from, logits);
    if (one_beam)
        apply_rules(from, log_probabilities);
    Candidate wanted[MOST_WANTED];
    const size_t wanted_count = screen_wanted(&screen, logits, spare, wanted);
    if (options->do_sample)
        warp(&screen, logits, wanted, wanted_count);
    if (options->renormalize_logits)
        renormalise(kernels, log_probabilities, count);

    float *ranks = options->do_sample ? spare : logits;
    if (options->do_sample) {
        Random noise = noise_for(from);
        sampling_add_noise(kernels, ranks, logits, count, &noise);
    }
    screen_banned(&screen, ranks, best->capacity);
    candidates_offer_scores(best, kernels, ranks, count, -INFINITY);
    for (size_t i = 0; i < wanted_count; i++)
        add_unless_there(best,
                         (Candidate){.rank = ranks[wanted[i].token], .token = wanted[i].token});

    for (Candidate *candidate = best->items; candidate < best->items + best->count; candidate++) {
        candidate->rank += from->sum;
        candidate->log_probability = log_probabilities[candidate->token];
        candidate->row = from->row;
    }
    if (top->capacity > 0) {
        screen_banned(&screen, log_probabilities, top->capacity);
        candidates_offer_scores(top, kernels, log_probabilities, count, -INFINITY);
        candidates_sort(top);
    }
    return true;
}
