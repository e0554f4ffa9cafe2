/* A search's live and finished hypotheses, their scores, and how much of the answer those fix. */
#pragma once

#include "engine/search/beam.h"

/* A view that lasts until the search advances. */
typedef struct {
    const Token *tokens;       /* those generated */
    const StepDetail *details; /* of each, under "details"; otherwise NULL */
    size_t length;
    float score; /* sum of log-probabilities / length ^ length_penalty */
    FinishReason finish_reason;
    uint32_t last_row; /* of a result: the row whose scores gave its last token */
    uint32_t slot;     /* of a result: below the search's width, and its own while it is one */
} Hypothesis;

/* Each array has `width` items. */
typedef struct {
    const SearchSpec *spec;
    size_t width;
    size_t steps; /* taken so far */

    size_t rows;
    Beam **live; /* the rows, all of one length, and then the beams that are spare */
    Token *last_tokens;
    uint32_t *parents;

    size_t finished_count;
    Hypothesis *finished; /* best first */
    Beam *slots;
} Hypotheses;

/* Starts with the prompt alone. */
bool hypotheses_init(Hypotheses *all, const SearchSpec *spec, Arena *arena, Error *err);

Hypothesis hypothesis_of(const Beam *beam);

/* Adds a candidate to the finished ones, if it is among the best `width`. */
void hypotheses_finish(Hypotheses *all, const Candidate *candidate, FinishReason reason);

/* Makes these, best first, the rows; or none, if that is where the search stops. */
void hypotheses_continue(Hypotheses *all, const Candidates *children);

Hypothesis hypotheses_settled(const Hypotheses *all);
