/* Follows the text of a search's live hypotheses, and says what a token would do to one. Text is
 * decoded as it will be for the user, so no way of spelling it in tokens gets past. */
#pragma once

#include <stdatomic.h>

#include "engine/search/rules.h"

/* What a token does after a text in which nothing is begun depends only on whether it joins a word.
 * These are bits. */
typedef enum {
    CONTEXT_BEGUN = 0,
    CONTEXT_WORD = 1,
    CONTEXT_GAP = 2,
} TextContext;

typedef struct {
    size_t size;
    bool spoils_prefix;
    AutomatonScan stop;
    PhraseScan bad;
    PhraseScan forced;
} TextScans;

/* A hypothesis's text, as far as no later token can change it. */
typedef struct {
    TextStream *stream;
    UnknownFiller filler;
    Buffer fresh; /* what was last decoded */
    TextScans scans;
    Progress progress;
    TextContext context;
    Parse *parse; /* under a grammar; else NULL */
    bool failed;
} RowText;

typedef struct {
    const Constraints *constraints;
    size_t width;
    RowText *live;  /* by row; NULL when no constraint reads the text */
    RowText *spare; /* for tries, and then for the next rows */
    /* Under a wide top-k, by token: the contexts in which it has been tried and done no harm. */
    atomic_uchar *harmless;
} Tracker;

typedef struct {
    bool is_banned;
    FinishReason finish_reason;
    bool may_end;   /* the text then has every forced phrase and no bad word */
    float progress; /* through the glossary */
} Verdict;

/* It starts as {0}. Free it even if this fails. */
bool tracker_init(Tracker *tracker, const SearchSpec *spec, Arena *arena, Error *err);
void tracker_free(Tracker *tracker);

/* Different rows may be tried on different threads. */
Verdict tracker_try(const Tracker *tracker, const Beam *beam, Token token);

/* Under a grammar: lists, in room for a vocabulary, tokens among which are all that may follow. */
size_t tracker_list_next(const Tracker *tracker, const Beam *beam, Token *out);

/* Whether an earlier try shows that the token is not banned after this row. */
static inline bool tracker_knows_harmless(const Tracker *tracker, const Beam *beam, Token token)
{
    return tracker->harmless && (tracker->harmless[token] & tracker->live[beam->row].context);
}

/* Makes these the rows. Also reports a try that lacked memory or time. */
bool tracker_advance(Tracker *tracker, const Candidates *continuing, Error *err);
