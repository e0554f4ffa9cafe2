/* Under a glossary the beams are shared among hypotheses that have got further and less far with
 * it, so more phrases do not widen the search. The idea is Post and Vilar's dynamic beam
 * allocation. */
#pragma once

#include "engine/search/constraints/tracker.h"
#include "engine/search/hypotheses.h"

typedef struct {
    Candidate candidate;
    float progress;
} Contender;

typedef struct {
    Contender *contenders; /* room for every row's candidates */
    size_t overdue;        /* steps since the likeliest row would have ended */
} Allocation;

/* Fills `chosen` from the rows' candidates, in the order in which they get beams. */
void allocate_beams(Allocation *allocation, const Hypotheses *all, const Tracker *tracker,
                    Candidates *chosen);
