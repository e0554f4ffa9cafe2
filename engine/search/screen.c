#include "engine/search/screen.h"

#include <math.h>

#include "engine/base/sizes.h"

static Verdict verdict_on(const Proposer *from, Token token)
{
    return watch_try(from->watch, from->row, from->history, token);
}

static bool passes(const Screen *screen, Token token, float least_progress)
{
    if (least_progress == 0 && watch_knows_harmless(screen->from->watch, screen->from->row, token))
        return true;
    const Verdict verdict = verdict_on(screen->from, token);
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

void screen_banned(const Screen *screen, float *scores, size_t count)
{
    const Proposer *from = screen->from;
    if (from->watch && watch_may_ban(from->watch, from->row))
        sift(screen, scores, count, 0);
}

void screen_all_banned(const Screen *screen, float *scores)
{
    const Proposer *from = screen->from;
    if (!from->watch || !watch_may_ban(from->watch, from->row))
        return;
    for (Token token = 0; (size_t)token < from->spec->vocabulary; token++) {
        if (scores[token] > -INFINITY && !passes(screen, token, 0))
            scores[token] = -INFINITY;
    }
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

static FinishReason reason_to_finish(const Proposer *from, Token token, bool stops)
{
    const SearchSpec *spec = from->spec;
    const size_t generated = history_steps(from->history);
    if (generated < spec->given_tokens)
        return FINISH_NOT_YET;
    if (stops)
        return FINISH_STOP;
    const GenerationOptions *options = spec->options;
    const bool is_eos = !options->ignore_eos && token_list_has(&options->eos_token_id, token);
    if (generated + 1 < spec->max_new_tokens)
        return is_eos ? FINISH_EOS : FINISH_NOT_YET;
    /* An EOS that the limit forced is a cut, except that every choice has room to be whole. */
    const bool is_forced = options->forced_eos_token_id.count > 0;
    return is_eos && (!is_forced || spec->constraints->choices.begin) ? FINISH_EOS : FINISH_LENGTH;
}

FinishReason screen_finish_reason(const Proposer *from, Token token)
{
    return reason_to_finish(from, token,
                            from->spec->constraints->stops && verdict_on(from, token).stops);
}

static float phrases_met(const Proposer *from)
{
    return (float)watch_progress(from->watch, from->row)->met.found_count;
}

bool screen_has_said_all(const Proposer *from, const Candidates *proposals)
{
    if (proposals->count == 0)
        return false;
    const Candidate *best = proposals->items;
    for (size_t i = 1; i < proposals->count; i++)
        best = candidate_is_better(&proposals->items[i], best) ? &proposals->items[i] : best;
    const Verdict verdict = verdict_on(from, best->token);
    return reason_to_finish(from, best->token, verdict.stops) != FINISH_NOT_YET &&
           verdict.progress >= phrases_met(from);
}

/* Nothing ends with a phrase missing. A hypothesis that has said all would go on only to water down
 * what its phrases cost, so it may just end or, for want of other results, add a missing phrase. */
size_t screen_contenders(const Proposer *from, const Candidates *proposals, bool lacks_results,
                         Contender *out)
{
    const bool is_done = screen_has_said_all(from, proposals);
    size_t count = 0;
    for (size_t i = 0; i < proposals->count; i++) {
        const Candidate *candidate = &proposals->items[i];
        const Verdict verdict = verdict_on(from, candidate->token);
        const bool ends = reason_to_finish(from, candidate->token, verdict.stops) != FINISH_NOT_YET;
        if (ends ? verdict.may_end
                 : !is_done || (lacks_results && verdict.progress > phrases_met(from)))
            out[count++] = (Contender){*candidate, verdict.progress};
    }
    return count;
}
