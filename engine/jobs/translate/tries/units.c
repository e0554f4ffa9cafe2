#include "engine/jobs/translate/tries/units.h"

#include "engine/jobs/translate/wording/cuts.h"

enum {
    MOST_DEPTH = 3
};

static bool begin(Translator *translator, Unit *unit, Leg *leg, Error *err);

static Fault first_fault(Wording wording)
{
    for (size_t i = 0; i < wording.count; i++) {
        if (wording.atoms[i].fault)
            return wording.atoms[i].fault;
    }
    return FAULT_NONE;
}

static bool leave_as_it_was(Translator *translator, Unit *unit, Wording source, Fault fault,
                            Error *err)
{
    Atom *atoms = arena_copy(&translator->arena, source.atoms, source.count * sizeof *atoms, err);
    for (size_t i = 0; atoms && i < source.count; i++)
        atoms[i].fault = (uint8_t)fault;
    unit->result = (Wording){atoms, source.count};
    return atoms != NULL;
}

static bool begin_sentence(Translator *translator, Unit *unit, Wording source, Leg *leg, Error *err)
{
    *unit = (Unit){.original = unit->original};
    return alphabet_protect(&leg->readable, source, &unit->source, err) &&
           begin(translator, unit, leg, err);
}

/* No part of a sentence is left in the language between two legs. */
static bool end_sentence(Translator *translator, Unit *unit, Error *err)
{
    Leg *leg = unit->attempt.leg;
    const Fault fault = translator->leg_count > 1 ? first_fault(unit->result) : FAULT_NONE;
    translator->sentences_done +=
        fault ? translator->leg_count - (size_t)(leg - translator->legs) : 1;
    if (fault)
        return leave_as_it_was(translator, unit, unit->original, fault, err);
    return unit->attempt.is_last_leg ||
           begin_sentence(translator, unit, unit->result, leg + 1, err);
}

/* A script that has no spaces may be translated into one that has. An empty space stands where the
 * target may need one. */
static bool join_parts(Translator *translator, Unit *whole, Error *err)
{
    Buffer atoms = {0};
    for (size_t i = 0; i < whole->part_count; i++) {
        const Wording source = whole->parts[i].source;
        if (i > 0 && atom_is_one_of(source.atoms[-1], "，、；："))
            wording_add(&atoms, (Atom){span_of(""), .kind = ATOM_SPACE});
        wording_add_all(&atoms, whole->parts[i].result);
    }
    return wording_finish(&atoms, &translator->arena, &whole->result, err);
}

static bool end(Translator *translator, Unit *unit, Error *err)
{
    for (; unit->whole; unit = unit->whole) {
        if (--unit->whole->parts_left > 0)
            return true;
        if (!join_parts(translator, unit->whole, err))
            return false;
    }
    return end_sentence(translator, unit, err);
}

static size_t count_parts(Wording wording, Cut *cut)
{
    size_t count = 0;
    for (size_t first = 0; first < wording.count; first = cut(wording, first))
        count++;
    return count;
}

static bool begin_parts(Translator *translator, Unit *unit, Cut *cut, Error *err)
{
    const Wording source = unit->source;
    const size_t count = count_parts(source, cut);
    const size_t depth = unit->depth + (cut != cut_to_size);
    Leg *leg = unit->attempt.leg;
    Unit *parts = unit->parts = arena_alloc(&translator->arena, count, sizeof *parts, err);
    unit->part_count = unit->parts_left = count;
    for (size_t i = 0, first = 0; parts && i < count; first += parts[i++].source.count)
        parts[i] = (Unit){.source = wording_slice(source, first, cut(source, first)),
                          .depth = depth,
                          .whole = unit};
    /* The last part's end may begin the unit's next leg, so nothing more is read from it. */
    for (size_t i = 0; parts && i < count; i++) {
        if (!begin(translator, &parts[i], leg, err))
            return false;
    }
    return parts != NULL;
}

static Cut *cut_for(Remedy remedy)
{
    if (remedy == REMEDY_CLAUSES)
        return cut_in_clauses;
    if (remedy == REMEDY_ARGUMENTS)
        return cut_at_arguments;
    return remedy == REMEDY_AROUND ? cut_around_spans : NULL;
}

static bool can_use(const Unit *unit, Remedy remedy)
{
    Cut *cut = cut_for(remedy);
    if (!cut)
        return attempt_can_use(&unit->attempt, remedy);
    return (unit->depth < MOST_DEPTH || remedy != REMEDY_CLAUSES) &&
           cut(unit->source, 0) < unit->source.count;
}

static Remedy choose_remedy(Unit *unit)
{
    for (Remedy remedy; (remedy = fault_remedy(unit->fault, unit->tried));) {
        unit->tried |= remedy;
        if (can_use(unit, remedy))
            return remedy;
    }
    return REMEDY_NONE;
}

static void add_waiting(Translator *translator, Unit *unit)
{
    Unit **waiting = &translator->waiting[unit->attempt.leg - translator->legs];
    unit->next = *waiting;
    *waiting = unit;
}

bool translator_advance(Translator *translator, Unit *unit, Error *err)
{
    if (!unit->fault)
        return end(translator, unit, err);
    if (unit->fault == FAULT_OVERSIZED && unit->source.count > 1)
        return begin_parts(translator, unit, cut_to_size, err);
    for (Remedy remedy; (remedy = choose_remedy(unit));) {
        if (cut_for(remedy))
            return begin_parts(translator, unit, cut_for(remedy), err);
        /* A remedy may itself be no use, as when the tokenizer lacks a capital. */
        Attempt next = unit->attempt;
        Fault fault;
        next.remedies |= remedy;
        if (!attempt_prepare(&next, unit->source, &fault, err))
            return false;
        if (!fault) {
            unit->attempt = next;
            add_waiting(translator, unit);
            return true;
        }
    }
    return leave_as_it_was(translator, unit, unit->source, unit->fault, err) &&
           end(translator, unit, err);
}

static bool begin(Translator *translator, Unit *unit, Leg *leg, Error *err)
{
    unit->attempt = (Attempt){
        .leg = leg,
        .protector = &translator->protector,
        .arena = &translator->arena,
        .is_last_leg = leg == &translator->legs[translator->leg_count - 1],
        .continues = unit->whole && (unit != unit->whole->parts || unit->whole->attempt.continues)};
    if (!wording_has_words(unit->source)) {
        unit->result = unit->source;
        return end(translator, unit, err);
    }
    if (!attempt_prepare(&unit->attempt, unit->source, &unit->fault, err))
        return false;
    if (unit->fault)
        return translator_advance(translator, unit, err);
    add_waiting(translator, unit);
    return true;
}

Unit *translator_add(Translator *translator, Wording sentence, Error *err)
{
    Unit *unit = arena_alloc(&translator->arena, 1, sizeof *unit, err);
    if (!unit)
        return NULL;
    unit->original = sentence;
    translator->sentences++;
    return begin_sentence(translator, unit, sentence, translator->legs, err) ? unit : NULL;
}

void translator_free(Translator *translator)
{
    for (size_t i = 0; i < translator->leg_count; i++)
        leg_free(&translator->legs[i]);
    protector_free(&translator->protector);
    arena_free(&translator->arena);
}
