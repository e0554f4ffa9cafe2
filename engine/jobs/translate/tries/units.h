/* Takes sentences through their legs. What fails is tried again another way, or cut in parts that
 * are units of their own; what still fails stays as it was. One thread uses all this at a time. */
#pragma once

#include <stdatomic.h>

#include "engine/jobs/translate/tries/attempt.h"

typedef struct Unit {
    Wording source;
    Wording result; /* once it is done */
    Attempt attempt;
    Fault fault;    /* of its last try */
    unsigned tried; /* remedies, also those that did not apply */
    size_t depth;   /* how often its sentence was cut for a fault, to give it */

    struct Unit *whole; /* that it is a part of; NULL for a sentence */
    struct Unit *parts;
    size_t part_count;
    size_t parts_left;

    Wording original;  /* of a sentence: what the first leg was given */
    struct Unit *next; /* among those that wait for a search */
} Unit;

/* Starts with its legs open. */
typedef struct {
    Leg legs[MAX_LEGS];
    size_t leg_count;
    Protector protector;
    Arena arena;
    Unit *waiting[MAX_LEGS]; /* for a search, by leg; the caller takes them */
    atomic_size_t sentences;
    atomic_size_t sentences_done; /* once for each leg */
} Translator;

/* The result is there once no unit waits or is being searched. */
Unit *translator_add(Translator *translator, Wording sentence, Error *err);

/* Moves on a unit whose search is over, given its `result` or `fault`. */
bool translator_advance(Translator *translator, Unit *unit, Error *err);

void translator_free(Translator *translator);
