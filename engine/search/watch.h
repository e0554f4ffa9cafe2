/* Follows the text of a search's live hypotheses, and says what a token would do to one. Text is
 * decoded as it will be for the user, so no way of spelling it in tokens gets past. */
#pragma once

#include "engine/search/candidates.h"
#include "engine/search/rules.h"

typedef struct Watch Watch;

typedef struct {
    bool stops; /* the text then has a stop string */
} Verdict;

bool watch_is_needed(const Constraints *constraints);
Watch *watch_create(const SearchSpec *spec, Error *err);
void watch_free(Watch *watch);

/* Different rows may be tried on different threads. */
Verdict watch_try(Watch *watch, size_t row, Token token);

/* Makes these the rows. Also reports an allocation that failed in a try. */
bool watch_advance(Watch *watch, const Candidates *continuing, Error *err);
