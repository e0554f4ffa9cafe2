#include "engine/search/constraints/allocation.h"

#include <math.h>

#include "engine/base/sizes.h"

#define WORTH_PER_OVERDUE_STEP 3.0F

/* Whether its best candidate would end it, and cut off none of the `met` phrases. */
static bool has_said_all(const Tracker *tracker, const Beam *beam, float met)
{
    if (beam->best.count == 0)
        return false;
    const Candidate *best = beam->best.items;
    for (size_t i = 1; i < beam->best.count; i++)
        best = candidate_is_better(&beam->best.items[i], best) ? &beam->best.items[i] : best;
    const Verdict verdict = tracker_try(tracker, beam, best->token);
    return verdict.finish_reason != FINISH_NOT_YET && verdict.progress >= met;
}

/* Nothing ends with a phrase missing. What does not end must have more than `least_progress`. */
static size_t list_contenders(const Tracker *tracker, const Beam *beam, float least_progress,
                              Contender *out)
{
    size_t count = 0;
    for (size_t i = 0; i < beam->best.count; i++) {
        const Verdict verdict = tracker_try(tracker, beam, beam->best.items[i].token);
        const bool ends = verdict.finish_reason != FINISH_NOT_YET;
        if (ends ? verdict.may_end : verdict.progress > least_progress)
            out[count++] = (Contender){beam->best.items[i], verdict.progress};
    }
    return count;
}

/* A hypothesis that has said all would go on only to water down what its phrases cost, so it may
 * just end or, for want of other results, add a missing phrase. Where none can come next, as when
 * the space before it would complete a stop string, it goes on after all. */
static size_t gather_contenders(Allocation *allocation, const Hypotheses *all,
                                const Tracker *tracker)
{
    const bool lacks_results = all->finished_count < all->spec->options->num_return_sequences;
    size_t count = 0;
    for (size_t row = 0; row < all->rows; row++) {
        const Beam *beam = all->live[row];
        const float met = (float)tracker->live[row].progress.met.found_count;
        const bool is_done = has_said_all(tracker, beam, met);
        allocation->overdue += row == 0 && (allocation->overdue > 0 || is_done);
        Contender *next = allocation->contenders + count;
        size_t found = 0;
        if (is_done)
            found = list_contenders(tracker, beam, lacks_results ? met : INFINITY, next);
        if (!is_done || (lacks_results && found == 0))
            found = list_contenders(tracker, beam, -INFINITY, next);
        count += found;
    }
    return count;
}

static bool is_ahead(const Contender *a, const Contender *b, float worth)
{
    const float lead = a->progress - b->progress;
    if (lead == 0)
        return candidate_is_better(&a->candidate, &b->candidate);
    return a->candidate.rank - b->candidate.rank + worth * lead > 0;
}

void allocate_beams(Allocation *allocation, const Hypotheses *all, const Tracker *tracker,
                    Candidates *chosen)
{
    /* What a phrase is worth, in log-probability, to each beam in turn. One that is in its right
     * place costs about 5 to 15, and one beam always follows the model alone. */
    static const float worths[] = {20, 0, 12, 6};
    Contender *contenders = allocation->contenders;
    size_t count = gather_contenders(allocation, all, tracker);
    /* Else beams would ramble on, to put off a phrase that fits nowhere. */
    const float urgency = WORTH_PER_OVERDUE_STEP * (float)allocation->overdue;
    /* In a hurry, the one that has got furthest is first. It may have to begin a phrase again. */
    const size_t steps_needed = 2 * all->spec->constraints->glossary.most_tokens + 1;
    const bool hurries =
        allocation->overdue > 0 || all->spec->max_new_tokens - all->steps <= steps_needed;
    for (chosen->count = 0; chosen->count < chosen->capacity && count > 0; chosen->count++) {
        const float worth = hurries && chosen->count == 0
                                ? INFINITY
                                : urgency + worths[chosen->count % COUNT_OF(worths)];
        Contender *best = contenders;
        for (Contender *other = contenders + 1; other < contenders + count; other++)
            best = is_ahead(other, best, worth) ? other : best;
        chosen->items[chosen->count] = best->candidate;
        *best = contenders[--count];
    }
}
