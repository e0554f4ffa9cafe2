#include "engine/jobs/translate/wording/cuts.h"

#include "engine/base/sizes.h"

/* In atoms, of which a word and its space are two. */
enum {
    SHORTEST_CLAUSE = 4,
    LONG_CLAUSE = 24,
    USUAL_PART = 40,
};

/* How good a place to cut lies before an atom. */
typedef enum {
    GAP_NONE,
    GAP_SPACE,
    GAP_COMMA,
    GAP_STOP,
} Gap;

static Gap gap_before(Wording wording, size_t index)
{
    const Atom *atoms = wording.atoms;
    if (atom_is_one_of(atoms[index - 1], "，、；："))
        return GAP_COMMA;
    if (atoms[index - 1].kind != ATOM_SPACE)
        return GAP_NONE;
    if (atom_is_one_of(atoms[index], "(—–"))
        return GAP_COMMA;
    size_t end = index - 1;
    while (end > 0 && atom_is_mark(atoms[end - 1]))
        end--;
    if (end > 0 && atom_is_one_of(atoms[end - 1], ";:!?"))
        return GAP_STOP;
    return end > 0 && atom_is_one_of(atoms[end - 1], ",)،") ? GAP_COMMA : GAP_SPACE;
}

/* The best gap within `reach` of `ideal`, and of those the nearest. */
static size_t best_gap(Wording wording, size_t ideal, size_t reach, Gap *best)
{
    size_t found = ideal;
    *best = GAP_NONE;
    for (size_t step = 0; step <= 2 * reach; step++) {
        const size_t at = step % 2 ? ideal + divide_up(step, 2) : ideal - step / 2;
        const Gap gap = gap_before(wording, at);
        if (gap > *best) {
            *best = gap;
            found = at;
        }
    }
    return found;
}

size_t cut_in_clauses(Wording wording, size_t first)
{
    const size_t middle = wording.count / 2;
    if (first > 0 || middle < SHORTEST_CLAUSE)
        return wording.count;
    Gap gap;
    const size_t at = best_gap(wording, middle, middle - SHORTEST_CLAUSE, &gap);
    return gap >= GAP_COMMA || wording.count >= LONG_CLAUSE ? at : wording.count;
}

size_t cut_to_size(Wording wording, size_t first)
{
    const size_t left = wording.count - first;
    if (left < 2 || (first > 0 && left <= 2 * USUAL_PART))
        return wording.count;
    const size_t size = size_min(left / 2, USUAL_PART);
    Gap gap;
    return best_gap(wording, first + size, size * 3 / 4, &gap);
}

/* Quotes and brackets stay with what they enclose. */
static size_t punctuation_start(Wording wording, size_t first, size_t at)
{
    while (at > first && wording.atoms[at - 1].kind == ATOM_PUNCTUATION)
        at--;
    return at;
}

size_t cut_at_arguments(Wording wording, size_t first)
{
    for (size_t i = first, seen = 0; i < wording.count; i++) {
        if (wording.atoms[i].kind == ATOM_ARGUMENT && seen++ > 0)
            return punctuation_start(wording, first, i);
    }
    return wording.count;
}

size_t cut_around_spans(Wording wording, size_t first)
{
    size_t at = first;
    while (at < wording.count && !atom_is_protected(wording.atoms[at]))
        at++;
    if (at == wording.count)
        return at;
    const size_t start = punctuation_start(wording, first, at);
    if (start > first)
        return start;
    do
        at++;
    while (at < wording.count && wording.atoms[at].kind == ATOM_PUNCTUATION);
    return at;
}
