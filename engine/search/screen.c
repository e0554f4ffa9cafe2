#include "engine/search/screen.h"

#include <math.h>

#include "engine/base/sizes.h"

static bool passes(const Screen *screen, Token token, float least_progress)
{
    const Proposer *from = screen->from;
    const Verdict verdict = watch_try(from->watch, from->row, from->history, token);
    return !verdict.is_banned && verdict.progress >= least_progress;
}

/* Bans tokens from the best down until `count` have passed, and gives the first of those, or
 * NO_TOKEN. Each round looks further, so the work is in proportion to the tokens banned. */
static Token sift(const Screen *screen, float *scores, size_t count, float least_progress)
{
    const size_t vocabulary = screen->from->spec->vocabulary;
    for (size_t depth = count;; depth *= 4) {
        Candidates best = {.items = screen->scratch, .capacity = size_min(depth, vocabulary)};
        candidates_offer_scores(&best, screen->kernels, scores, vocabulary, -INFINITY);
        candidates_sort(&best);
        size_t passed = 0;
        for (size_t i = 0; i < best.count && passed < count; i++) {
            if (passes(screen, best.items[i].token, least_progress))
                best.items[passed++] = best.items[i];
            else
                scores[best.items[i].token] = -INFINITY;
        }
        if (passed == count || best.count < depth)
            return passed > 0 ? best.items[0].token : NO_TOKEN;
    }
}

void screen_bad_words(const Screen *screen, float *scores, size_t count)
{
    if (screen->from->spec->constraints->bad_words.finder)
        sift(screen, scores, count, 0);
}

size_t screen_wanted(const Screen *screen, const float *scores, float *spare, Candidate *out)
{
    const Proposer *from = screen->from;
    const Glossary *glossary = &from->spec->constraints->glossary;
    if (glossary->count == 0)
        return 0;
    const Progress *progress = watch_progress(from->watch, from->row);
    Candidates starts = {.items = out, .capacity = GLOSSARY_STARTS};
    glossary_offer_starts(glossary, progress, scores, &starts);
    size_t count = starts.count;
    if (progress->nearest)
        out[count++].token = progress->nearest->tokens[progress->depth];
    if (watch_is_undecided(from->watch, from->row)) {
        memcpy(spare, scores, from->spec->vocabulary * sizeof *spare);
        out[count++].token = sift(screen, spare, 1, (float)progress->met.found_count);
    }

    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const Token token = out[i].token;
        if (token != NO_TOKEN && scores[token] > -INFINITY && passes(screen, token, 0))
            out[kept++] = (Candidate){.rank = scores[token], .token = token};
    }
    return kept;
}
