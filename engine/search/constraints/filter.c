#include "engine/search/constraints/filter.h"

#include <math.h>

#include "engine/base/sizes.h"

static bool passes(const Filter *filter, Token token, float least_progress)
{
    if (least_progress == 0 && tracker_knows_harmless(filter->tracker, filter->beam, token))
        return true;
    const Verdict verdict = tracker_try(filter->tracker, filter->beam, token);
    return !verdict.is_banned && verdict.progress >= least_progress;
}

enum {
    GRAMMAR_TRIES = 16 /* for each token that is wanted, before all that cannot follow are banned */
};

/* Where the model wants what a grammar rules out, few tokens may follow, and finding those is
 * quicker than ranking the rest. */
static void keep_to_grammar(const Filter *filter, float *scores)
{
    const SearchSpec *spec = filter->beam->spec;
    const TokenList *ends = &spec->options->eos_token_id;
    Token *kept = (Token *)filter->scratch;
    float *kept_scores = (float *)(kept + spec->vocabulary);
    size_t count = tracker_list_next(filter->tracker, filter->beam, kept);
    for (size_t i = 0; i < ends->count && count < spec->vocabulary; i++)
        kept[count++] = ends->ids[i];
    for (size_t i = 0; i < count; i++)
        kept_scores[i] = scores[kept[i]];
    rules_ban_range(scores, 0, spec->vocabulary);
    for (size_t i = 0; i < count; i++)
        scores[kept[i]] = kept_scores[i];
}

/* Bans tokens from the best down until `count` have passed, and gives the first of those, or
 * NO_TOKEN. Each round looks further, so the work is in proportion to the tokens banned. */
static Token sift(const Filter *filter, float *scores, size_t count, float least_progress)
{
    const size_t vocabulary = filter->beam->spec->vocabulary;
    for (size_t depth = count;; depth *= 4) {
        if (depth == GRAMMAR_TRIES * count && filter->tracker->live->parse)
            keep_to_grammar(filter, scores);
        Candidates best = {.items = filter->scratch, .capacity = size_min(depth, vocabulary)};
        candidates_offer_scores(&best, filter->kernels, scores, vocabulary);
        candidates_sort(&best);
        size_t passed = 0;
        for (size_t i = 0; i < best.count && passed < count; i++) {
            if (passes(filter, best.items[i].token, least_progress))
                best.items[passed++] = best.items[i];
            else
                scores[best.items[i].token] = -INFINITY;
        }
        if (passed == count || best.count < depth)
            return passed > 0 ? best.items[0].token : NO_TOKEN;
    }
}

void filter_ban(const Filter *filter, float *scores, size_t count)
{
    const SearchSpec *spec = filter->beam->spec;
    const Tracker *tracker = filter->tracker;
    if (!tracker->live)
        return;
    const size_t written = tracker->live[filter->beam->row].scans.size;
    if (!tracker->live->parse && !spec->constraints->bad_words.automaton &&
        written >= spec->constraints->prefix_space_end)
        return;
    if (!tracker->harmless || count < spec->vocabulary / 4) {
        sift(filter, scores, count, 0);
        return;
    }
    /* Most tries are remembered, so making them all is quicker than ranking this many. */
    for (Token token = 0; (size_t)token < spec->vocabulary; token++) {
        if (scores[token] > -INFINITY && !passes(filter, token, 0))
            scores[token] = -INFINITY;
    }
}

size_t filter_wanted(const Filter *filter, const float *scores, float *spare, Candidate *out)
{
    const SearchSpec *spec = filter->beam->spec;
    if (spec->constraints->glossary.count == 0)
        return 0;
    const RowText *text = &filter->tracker->live[filter->beam->row];
    const Progress *progress = &text->progress;
    Candidates starts = {.items = out, .capacity = GLOSSARY_STARTS};
    glossary_offer_starts(&spec->constraints->glossary, progress, scores, &starts);
    size_t count = starts.count;
    if (progress->nearest)
        out[count++].token = progress->nearest->tokens[progress->depth];
    /* The next token could undo a phrase, as by making its last word longer. */
    if (progress->met.found_count > text->scans.forced.found_count) {
        memcpy(spare, scores, spec->vocabulary * sizeof *spare);
        out[count++].token = sift(filter, spare, 1, (float)progress->met.found_count);
        estimates_settle_best(filter->beam->estimates, spare, 1);
    }

    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const Token token = out[i].token;
        if (token != NO_TOKEN && scores[token] > -INFINITY && passes(filter, token, 0)) {
            estimates_settle_token(filter->beam->estimates, token);
            out[kept++] = (Candidate){.rank = scores[token], .token = token};
        }
    }
    return kept;
}
