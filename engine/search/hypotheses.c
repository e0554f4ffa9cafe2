#include "engine/search/hypotheses.h"

#include <math.h>

bool hypotheses_init(Hypotheses *all, const SearchSpec *spec, Arena *arena, Error *err)
{
    const size_t width = options_width(spec->options);
    Beam *beams = arena_alloc(arena, 2 * width, sizeof *beams, err);
    *all = (Hypotheses){.spec = spec,
                        .width = width,
                        /* With one beam, rows are separate samples that do not compete. */
                        .rows = spec->options->num_beams > 1 ? 1 : width,
                        .live = arena_alloc(arena, width, sizeof(Beam *), err),
                        .last_tokens = arena_alloc(arena, width, sizeof *all->last_tokens, err),
                        .parents = arena_alloc(arena, width, sizeof *all->parents, err),
                        .finished = arena_alloc(arena, width, sizeof *all->finished, err),
                        .slots = beams};
    if (!beams || !all->live || !all->last_tokens || !all->parents || !all->finished)
        return false;
    for (uint32_t row = 0; row < width; row++) {
        all->live[row] = &beams[width + row];
        if (!beam_init(all->live[row], spec, true, arena, err) ||
            !beam_init(&all->slots[row], spec, false, arena, err))
            return false;
        all->live[row]->row = all->finished[row].slot = row;
        all->last_tokens[row] = spec->prompt[spec->prompt_length - 1];
    }
    return true;
}

static float normalised(const SearchSpec *spec, float sum, size_t length)
{
    const size_t counted = length > spec->given_tokens ? length - spec->given_tokens : 1;
    return sum / (float)pow((double)counted, spec->options->length_penalty);
}

Hypothesis hypothesis_of(const Beam *beam)
{
    return (Hypothesis){.tokens = beam_output(beam),
                        .details = beam->details,
                        .length = beam_steps(beam),
                        .score = normalised(beam->spec, beam->sum, beam_steps(beam))};
}

void hypotheses_finish(Hypotheses *all, const Candidate *candidate, FinishReason reason)
{
    const Beam *parent = all->live[candidate->row];
    const float score =
        normalised(all->spec, parent->sum + candidate->log_probability, all->steps + 1);
    Hypothesis *pool = all->finished;
    if (all->finished_count < all->width)
        all->finished_count++;
    else if (score <= pool[all->width - 1].score)
        return;

    size_t at = all->finished_count - 1;
    const uint32_t slot = pool[at].slot;
    for (; at > 0 && pool[at - 1].score < score; at--)
        pool[at] = pool[at - 1];
    beam_copy(&all->slots[slot], parent);
    beam_extend(&all->slots[slot], candidate, all->width);
    pool[at] = hypothesis_of(&all->slots[slot]);
    pool[at].finish_reason = reason;
    pool[at].last_row = candidate->row;
    pool[at].slot = slot;
}

/* A row's first child takes over its beam, and others copy that into one that is spare. */
static void reorder_beams(Hypotheses *all, const Candidates *children)
{
    Beam *before[MAX_BEAMS];
    Beam *unclaimed[MAX_BEAMS];
    for (size_t row = 0; row < all->width; row++) {
        before[row] = unclaimed[row] = all->live[row];
        all->live[row] = NULL;
    }
    for (size_t row = 0; row < children->count; row++) {
        const size_t parent = all->parents[row] = children->items[row].row;
        all->live[row] = unclaimed[parent];
        unclaimed[parent] = NULL;
    }
    for (size_t spare = 0, row = 0; spare < all->width; spare++) {
        if (!unclaimed[spare])
            continue;
        while (all->live[row])
            row++;
        all->live[row] = unclaimed[spare];
        if (row < children->count)
            beam_copy(all->live[row], before[all->parents[row]]);
    }
}

/* Whether any descendant of a live row could score above `rival`. No step adds to a sum. */
static bool could_beat(const Hypotheses *all, size_t row, float rival)
{
    const bool longer_is_better = all->spec->options->length_penalty > 0;
    const size_t length = longer_is_better ? all->spec->max_new_tokens : all->steps + 1;
    return normalised(all->spec, all->live[row]->sum, length) > rival;
}

static bool should_stop(const Hypotheses *all)
{
    const SearchSpec *spec = all->spec;
    const GenerationOptions *options = spec->options;
    if (all->rows == 0 || all->finished_count < options->num_return_sequences)
        return false;
    /* transformers would go on here, to no effect on the answer. */
    const float last_wanted = all->finished[options->num_return_sequences - 1].score;
    if (!could_beat(all, 0, last_wanted))
        return true;

    /* A glossary leaves few beams that may end, so waiting for all of them would take long. */
    const bool is_patient = options->early_stopping == EARLY_STOPPING_NEVER;
    if (spec->constraints->glossary.count > 0 && !is_patient &&
        hypothesis_of(all->live[0]).score <= last_wanted)
        return true;

    if (all->finished_count < all->width)
        return false;
    const size_t length =
        is_patient && options->length_penalty > 0 ? spec->max_new_tokens : all->steps;
    return options->early_stopping == EARLY_STOPPING_WHEN_FULL ||
           normalised(spec, all->live[0]->sum, length) <= all->finished[all->width - 1].score;
}

void hypotheses_continue(Hypotheses *all, const Candidates *children)
{
    reorder_beams(all, children);
    for (all->rows = 0; all->rows < children->count; all->rows++) {
        beam_extend(all->live[all->rows], &children->items[all->rows], all->rows);
        all->last_tokens[all->rows] = children->items[all->rows].token;
    }
    all->steps++;
    if (should_stop(all))
        all->rows = 0;
}

/* The winner is the best finished hypothesis, or descends from a row that could still beat it. */
Hypothesis hypotheses_settled(const Hypotheses *all)
{
    const bool has_result = all->finished_count > 0;
    Hypothesis settled = has_result ? all->finished[0] : hypothesis_of(all->live[0]);
    for (size_t row = has_result ? 0 : 1; row < all->rows; row++) {
        if (has_result && !could_beat(all, row, settled.score))
            continue;
        const Token *tokens = beam_output(all->live[row]);
        size_t common = 0;
        while (common < settled.length && tokens[common] == settled.tokens[common])
            common++;
        settled.length = common;
    }
    return settled;
}
