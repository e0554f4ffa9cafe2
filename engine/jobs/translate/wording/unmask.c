/* From the text that a model wrote to a wording, with the spans and marks in their places. */
#include <ctype.h>
#include <utf8proc.h>

#include "engine/jobs/translate/wording/mask.h"

static bool is_stand_in_at(const MaskSlot *slot, Span target, size_t at)
{
    return span_starts_with(span_from(target, at), slot->stand_in) &&
           !is_inside_word(target, at + slot->stand_in.size);
}

/* Of the slots that have no anchor yet, the first with the longest stand-in here; or the count. */
static size_t slot_at(const Mask *mask, Span target, size_t at, const Anchor *anchors)
{
    size_t found = mask->slot_count;
    for (size_t i = 0, longest = 0; i < mask->slot_count; i++) {
        const MaskSlot *slot = &mask->slots[i];
        if (anchors[i].target_end == 0 && slot->stand_in.size > longest &&
            is_stand_in_at(slot, target, at)) {
            found = i;
            longest = slot->stand_in.size;
        }
    }
    return found;
}

static Fault check_anchors(const Mask *mask, const Anchor *anchors)
{
    Fault fault = FAULT_NONE;
    for (size_t i = 0, last_argument = 0; i < mask->slot_count; i++) {
        if (anchors[i].target_end == 0)
            return FAULT_SPAN;
        if (!mask->slots[i].has_argument)
            continue;
        if (anchors[i].target_end < last_argument)
            fault = FAULT_ORDER;
        last_argument = anchors[i].target_end;
    }
    return fault;
}

Fault mask_find_stand_ins(const Mask *mask, Span target, Anchor *anchors)
{
    memset(anchors, 0, mask->slot_count * sizeof *anchors);
    for (size_t at = 0; mask->slot_count > 0 && at < target.size;) {
        const bool starts_word = !is_inside_word(target, at);
        const size_t index = starts_word ? slot_at(mask, target, at, anchors) : mask->slot_count;
        if (index < mask->slot_count) {
            const MaskSlot *slot = &mask->slots[index];
            const size_t size = slot->stand_in.size;
            anchors[index] = (Anchor){slot->at, slot->at + size, at, at + size};
            at += size;
            continue;
        }
        const bool is_stray = starts_word && target.data[at] == 'X' && at + 1 < target.size &&
                              isdigit((unsigned char)target.data[at + 1]);
        if (is_stray)
            return FAULT_SPAN;
        at = char_end(target, at);
    }
    return check_anchors(mask, anchors);
}

typedef struct {
    const Mask *mask;
    Span target;
    size_t done;
    bool drops_space; /* the next, which only parted a stand-in from a word */
    const Mark *mark; /* the next to write */
    const Mark *marks_end;
    Buffer atoms;
    Arena *arena;
    Error *err;
} Restoring;

static bool add_text(Restoring *restoring, size_t end)
{
    Span text = span_slice(restoring->target, restoring->done, end);
    restoring->done = end;
    if (text.size == 0)
        return true;
    if (restoring->drops_space)
        text = span_from(text, spaces_end(text, 0));
    restoring->drops_space = false;
    if (restoring->mask->is_capitals) {
        Buffer capitals = {0};
        append_recased(&capitals, text, utf8proc_toupper);
        text.size = capitals.size;
        text.data = buffer_check(&capitals, restoring->err)
                        ? arena_copy(restoring->arena, capitals.data, text.size, restoring->err)
                        : NULL;
        buffer_free(&capitals);
        if (!text.data)
            return false;
    }
    wording_add_text(&restoring->atoms, text);
    return true;
}

static bool add_text_and_marks(Restoring *restoring, size_t end)
{
    for (; restoring->mark < restoring->marks_end && restoring->mark->at <= end;
         restoring->mark++) {
        if (restoring->mark->at > restoring->done && !add_text(restoring, restoring->mark->at))
            return false;
        wording_add(&restoring->atoms, restoring->mask->inner.atoms[restoring->mark->id]);
    }
    return add_text(restoring, end);
}

/* The slot whose anchor comes next in the target, or the count. */
static size_t next_slot(const SentencePair *pair, size_t from)
{
    size_t next = pair->anchor_count;
    for (size_t i = 0, least = SIZE_MAX; i < pair->anchor_count; i++) {
        const size_t start = pair->anchors[i].target_start;
        if (start >= from && start < least) {
            next = i;
            least = start;
        }
    }
    return next;
}

/* "X1-Seite" is a good compound, but the hyphen would become part of an address or an option. */
static bool would_absorb_hyphen(const MaskSlot *slot, Span source)
{
    const Atom last = slot->atoms.atoms[slot->atoms.count - 1];
    const Span text = last.text;
    if (last.kind != ATOM_KEPT ||
        span_starts_with(span_from(source, slot->at + slot->stand_in.size), span_of("-")))
        return false;
    const bool is_bare = last.id == 0 && (text.data[0] == '-' || memchr(text.data, '/', text.size));
    return is_bare || memchr(text.data, '@', text.size) ||
           span_find(text, 0, span_of("://")) < text.size;
}

/* White space just inside a pair at the edge is not in the model's text, and goes outside it. */
static void add_edge_space(Restoring *restoring, bool is_start)
{
    const Wording inner = restoring->mask->inner;
    for (size_t i = 0; i < inner.count; i++) {
        const Atom atom = inner.atoms[is_start ? i : inner.count - 1 - i];
        if (atom.kind == ATOM_SPACE)
            wording_add(&restoring->atoms, atom);
        if (!atom_is_mark(atom))
            return;
    }
}

static bool add_inner(Restoring *restoring, const SentencePair *pair)
{
    for (size_t i; (i = next_slot(pair, restoring->done)) < pair->anchor_count;) {
        const MaskSlot *slot = &restoring->mask->slots[i];
        if (!add_text_and_marks(restoring, pair->anchors[i].target_start))
            return false;
        const Wording so_far = wording_in(&restoring->atoms);
        if (slot->joins_before && so_far.count > 0 &&
            so_far.atoms[so_far.count - 1].kind == ATOM_SPACE)
            buffer_resize(&restoring->atoms, restoring->atoms.size - sizeof(Atom));
        wording_add_all(&restoring->atoms, slot->atoms);
        restoring->done = pair->anchors[i].target_end;
        restoring->drops_space = slot->joins_after;
        if (span_starts_with(span_from(restoring->target, restoring->done), span_of("-")) &&
            would_absorb_hyphen(slot, restoring->mask->text)) {
            if (!add_text_and_marks(restoring, restoring->done))
                return false;
            wording_add_text(&restoring->atoms, span_of(" "));
            restoring->done++;
        }
    }
    return add_text_and_marks(restoring, restoring->target.size);
}

bool mask_restore(const Mask *mask, const SentencePair *pair, Arena *arena, Wording *out,
                  Error *err)
{
    const size_t count = mask->mark_count;
    Mark *marks = arena_copy(arena, mask->marks, count * sizeof *marks, err);
    if (!marks || (count > 0 && !place_marks(pair, marks, count, err)))
        return false;
    Restoring restoring = {.mask = mask,
                           .target = pair->target.text,
                           .mark = marks,
                           .marks_end = marks + count,
                           .arena = arena,
                           .err = err};
    wording_add_all(&restoring.atoms, mask->before);
    add_edge_space(&restoring, true);
    const bool ok = add_inner(&restoring, pair);
    add_edge_space(&restoring, false);
    wording_add_all(&restoring.atoms, mask->after);
    return wording_finish(&restoring.atoms, arena, out, err) && ok;
}
