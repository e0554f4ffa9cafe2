/* Each pair or point first finds where it would lie by itself, which settles the order of siblings.
 * Dynamic programming then gives all marks, in that order, the cuts with the best sum of scores. */
#include "engine/jobs/translate/alignment/placement.h"

#include <math.h>

#include "engine/jobs/translate/alignment/mark_scores.h"

enum {
    MOST_MARKS = 1024,
    MOST_BYTES = 1 << 14, /* of a text */
    MOST_CELLS = 1 << 22, /* of a table */
};

/* What a stretch of text has, or must have. */
typedef enum {
    CONTENT_NONE,
    CONTENT_SIGN, /* or a letter */
    CONTENT_LETTER,
    CONTENT_KINDS,
} Content;

typedef struct Item Item;
struct Item {
    Mark mark;
    MarkPlace place;
    Item *partner;
    Content had;     /* in the source, since the mark before it */
    double centre;   /* of a pair or a point, were it alone */
    bool has_points; /* or is one */

    /* What it costs to have less than each content between the mark before it and this. */
    double lack_costs[CONTENT_KINDS];
};

typedef struct {
    Arena arena;
    WordLinks links;
    size_t cut_count;
    Item *items;  /* in the source's order, and then one for the sentence's end */
    Item **order; /* the same, in the target's */
    size_t count;
    size_t ordered;
    double *scores; /* this and the next are by cut */
    double *totals;
} Placer;

static Content content_of(Glyph glyph)
{
    if (glyph.kind == GLYPH_SPACE)
        return CONTENT_NONE;
    return glyph_is_letter(glyph) ? CONTENT_LETTER : CONTENT_SIGN;
}

static Content content_between(const Words *words, size_t start, size_t end)
{
    Content most = CONTENT_NONE;
    for (size_t i = words_cut_at(words, start); i < words->glyph_count && words->glyphs[i].at < end;
         i++)
        most = content_of(words->glyphs[i]) > most ? content_of(words->glyphs[i]) : most;
    return most;
}

static void join_pair(const Words *source, Item *open, Item *close)
{
    open->partner = close;
    close->partner = open;
    if (content_between(source, open->mark.at, close->mark.at) == CONTENT_NONE)
        return;
    open->place = (MarkPlace){ROLE_START, open->mark.at, close->mark.at};
    close->place = (MarkPlace){ROLE_END, open->mark.at, close->mark.at};
}

static void read_marks(Placer *placer, const Mark *marks)
{
    const Words *source = &placer->links.source;
    Item **unclosed = placer->order;
    size_t depth = 0;
    for (size_t i = 0; i <= placer->count; i++) {
        const Mark end = {INLINE_POINT, source->text.size, 0};
        const Mark mark = i < placer->count ? marks[i] : end;
        Item *item = &placer->items[i];
        *item = (Item){.mark = mark,
                       .place = {ROLE_POINT, 0, mark.at},
                       .had = content_between(source, i > 0 ? marks[i - 1].at : 0, mark.at),
                       .has_points = mark.kind == INLINE_POINT};
        if (mark.kind == INLINE_OPEN)
            unclosed[depth++] = item;
        else if (mark.kind == INLINE_CLOSE && depth > 0)
            join_pair(source, unclosed[--depth], item);
    }
}

/* Of a pair or a point. */
static Item *last_of(Item *item)
{
    return item->partner ? item->partner : item;
}

static double centre_when_alone(Placer *placer, Item *item)
{
    double *starts = placer->totals, *ends = placer->scores;
    mark_scores(&placer->links, item->place, starts);
    mark_scores(&placer->links, last_of(item)->place, ends);
    double best = -INFINITY, centre = 0;
    const size_t least_size = item->place.role == ROLE_START;
    for (size_t start = 0, end = least_size; end < placer->cut_count; end++) {
        if (least_size == 0 || starts[end - 1] > starts[start])
            start = end - least_size;
        if (starts[start] + ends[end] > best) {
            best = starts[start] + ends[end];
            centre = (double)(start + end) / 2;
        }
    }
    return centre;
}

/* Passing a mark whose partner is in another sentence would change the nesting. */
static bool may_pass(const Item *a, const Item *b)
{
    return (a->partner || a->has_points) && (b->partner || b->has_points) &&
           !(a->has_points && b->has_points);
}

/* Appends the items [first, end) to the order. The siblings among them are sorted where those will
 * lie, at the back, so that each is read before it is overwritten. */
static void order_items(Placer *placer, Item *first, Item *end)
{
    size_t count = 0;
    for (Item *item = first; item < end; item = last_of(item) + 1)
        count++;
    Item **siblings = placer->order + placer->ordered + (end - first) - count;
    count = 0;
    for (Item *item = first; item < end; item = last_of(item) + 1) {
        item->centre = centre_when_alone(placer, item);
        for (const Item *inner = item; inner < last_of(item); inner++)
            item->has_points |= inner->mark.kind == INLINE_POINT;
        size_t at = count++;
        for (;
             at > 0 && siblings[at - 1]->centre > item->centre && may_pass(siblings[at - 1], item);
             at--)
            siblings[at] = siblings[at - 1];
        siblings[at] = item;
    }
    for (size_t i = 0; i < count; i++) {
        Item *item = placer->order[placer->ordered++] = siblings[i];
        if (item->partner) {
            order_items(placer, item + 1, item->partner);
            placer->order[placer->ordered++] = item->partner;
        }
    }
}

/* Has one of the gaps before the ordered items [first, last] keep some content: one that must have
 * it already, or else one that had it. */
static void keep_content(Placer *placer, size_t first, size_t last, Content content, double cost)
{
    Item *keeper = placer->order[last];
    for (size_t i = last + 1; i-- > first && keeper->lack_costs[content] == 0;) {
        Item *item = placer->order[i];
        if (item->lack_costs[content] > 0 || (item->had >= content && keeper->had < content))
            keeper = item;
    }
    keeper->lack_costs[content] = fmax(keeper->lack_costs[content], cost);
}

static void keep_pairs_filled(Placer *placer)
{
    for (size_t last = 0; last < placer->count; last++) {
        const Item *close = placer->order[last];
        if (close->place.role != ROLE_END)
            continue;
        size_t first = last;
        while (placer->order[first - 1] != close->partner)
            first--;
        keep_content(placer, first, last, CONTENT_SIGN, EMPTY_PAIR_COST);
        const MarkPlace place = close->place;
        if (content_between(&placer->links.source, place.start, place.end) == CONTENT_LETTER)
            keep_content(placer, first, last, CONTENT_LETTER, NO_WORDS_COST);
    }
}

static void keep_points_apart(Placer *placer)
{
    size_t first = 0, start = 0;
    for (size_t last = 0; last <= placer->count; last++) {
        const Item *point = placer->order[last];
        if (point->partner)
            continue;
        if (content_between(&placer->links.source, start, point->mark.at) == CONTENT_LETTER)
            keep_content(placer, first, last, CONTENT_LETTER, NO_WORDS_COST);
        first = last + 1;
        start = point->mark.at;
    }
}

/* Given the best total of the marks before an item with the last of them at each cut, adds that to
 * the item's scores, and notes which cut it came from. */
static void add_best_totals(Placer *placer, const Item *item, uint16_t *came_from)
{
    const double *totals = placer->totals;
    size_t best[CONTENT_KINDS] = {0, SIZE_MAX, SIZE_MAX}; /* of the cuts that leave each content */
    for (size_t cut = 0; cut < placer->cut_count; cut++) {
        if (totals[cut] >= totals[best[CONTENT_NONE]])
            best[CONTENT_NONE] = cut;
        double most = -INFINITY, cost = 0;
        for (size_t content = CONTENT_KINDS; content-- > 0; cost += item->lack_costs[content]) {
            if (best[content] != SIZE_MAX && totals[best[content]] - cost >= most) {
                most = totals[best[content]] - cost;
                came_from[cut] = (uint16_t)best[content];
            }
        }
        placer->scores[cut] += most;
        for (size_t content = content_of(placer->links.target.glyphs[cut]); content > 0; content--)
            best[content] = best[CONTENT_NONE];
    }
}

static bool choose_cuts(Placer *placer, Mark *marks, Error *err)
{
    const size_t cuts = placer->cut_count;
    uint16_t *came_from =
        arena_alloc(&placer->arena, (placer->count + 1) * cuts, sizeof *came_from, err);
    if (!came_from)
        return false;
    for (size_t cut = 0; cut < cuts; cut++)
        placer->totals[cut] = cut == 0 ? 0 : -INFINITY;
    for (size_t i = 0; i <= placer->count; i++) {
        mark_scores(&placer->links, placer->order[i]->place, placer->scores);
        add_best_totals(placer, placer->order[i], came_from + i * cuts);
        memcpy(placer->totals, placer->scores, cuts * sizeof *placer->totals);
    }
    for (size_t i = placer->count, cut = cuts - 1; i-- > 0;) {
        cut = came_from[(i + 1) * cuts + cut];
        marks[i] = placer->order[i]->mark;
        marks[i].at = placer->links.target.glyphs[cut].at;
    }
    return true;
}

static bool place_at_ends(const SentencePair *pair, Mark *marks, size_t count)
{
    for (size_t i = 0; i < count; i++)
        marks[i].at = marks[i].at == 0 ? 0 : pair->target.text.size;
    return true;
}

static bool place(Placer *placer, const SentencePair *pair, Mark *marks, Error *err)
{
    Arena *arena = &placer->arena;
    WordLinks *links = &placer->links;
    const size_t count = placer->count;
    if (!words_split(pair, SIDE_SOURCE, arena, &links->source, err) ||
        !words_split(pair, SIDE_TARGET, arena, &links->target, err))
        return false;
    const size_t cuts = placer->cut_count = links->target.glyph_count + 1;
    if (count * cuts > MOST_CELLS ||
        links->source.word_count * links->target.word_count > MOST_CELLS)
        return place_at_ends(pair, marks, count);

    placer->items = arena_alloc(arena, count + 1, sizeof(Item), err);
    placer->order = arena_alloc(arena, count + 1, sizeof(Item *), err);
    placer->scores = arena_alloc(arena, cuts, sizeof(double), err);
    placer->totals = arena_alloc(arena, cuts, sizeof(double), err);
    if (!placer->items || !placer->order || !placer->scores || !placer->totals ||
        !word_links_weigh(links, pair, arena, err))
        return false;
    read_marks(placer, marks);
    order_items(placer, placer->items, placer->items + count);
    placer->order[count] = &placer->items[count];
    keep_pairs_filled(placer);
    keep_points_apart(placer);
    return choose_cuts(placer, marks, err);
}

bool place_marks(const SentencePair *pair, Mark *marks, size_t count, Error *err)
{
    if (count == 0 || count > MOST_MARKS || pair->source.text.size > MOST_BYTES ||
        pair->target.text.size > MOST_BYTES)
        return place_at_ends(pair, marks, count);
    Placer placer = {.count = count};
    const bool ok = place(&placer, pair, marks, err);
    arena_free(&placer.arena);
    return ok;
}
