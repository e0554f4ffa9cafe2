/* Follows the text of a search's live hypotheses, and says what a token would do to one. Text is
 * decoded as it will be for the user, so no way of spelling it in tokens gets past. */
#pragma once

#include "engine/search/candidates.h"
#include "engine/search/history.h"

typedef struct Watch Watch;

typedef struct {
    bool is_banned;
    bool stops;     /* the text then has a stop string */
    bool may_end;   /* it then has every forced phrase and no bad word */
    float progress; /* through the glossary */
} Verdict;

bool watch_is_needed(const Constraints *constraints);
Watch *watch_create(const SearchSpec *spec, Error *err);
void watch_free(Watch *watch);

/* `history` is the row's. Different rows may be tried on different threads. */
Verdict watch_try(Watch *watch, size_t row, const History *history, Token token);

/* Whether an earlier try shows that the token is not banned after this row. */
bool watch_knows_harmless(const Watch *watch, size_t row, Token token);

/* Whether any token could be banned after this row. */
bool watch_may_ban(const Watch *watch, size_t row);

const Progress *watch_progress(const Watch *watch, size_t row);

/* Whether the next token could undo a forced phrase, as by making its last word longer. */
bool watch_is_undecided(const Watch *watch, size_t row);

/* Makes these the rows. Also reports an allocation that failed in a try. */
bool watch_advance(Watch *watch, const Candidates *continuing, Error *err);
