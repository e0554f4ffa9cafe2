/* What can be wrong with a sentence's translation, and what may mend it. */
#pragma once

#include "engine/text/span.h"
#include "engine/text/tokens.h"

typedef enum {
    FAULT_NONE,
    FAULT_UNREADABLE, /* the source would hold a control token */
    FAULT_OVERSIZED,  /* the source is too long to be translated whole */
    FAULT_UNSPELLED,
    FAULT_LOOP,
    FAULT_CUT,
    FAULT_SHORT,
    FAULT_LONG,
    FAULT_COPIED,
    FAULT_INVENTED,
    FAULT_SPAN,
    FAULT_ORDER,
} Fault;

/* Bits. Each stays on for a wording's later tries. */
typedef enum {
    REMEDY_NONE = 0,
    REMEDY_RECASE = 1 << 0,      /* a capital first, and other words in lower case */
    REMEDY_HIDE_TERMS = 1 << 1,  /* terms get the stand-ins that other spans do */
    REMEDY_BAN_UNKNOWN = 1 << 2, /* and what the model wrote after it */
    REMEDY_RUNNERS_UP = 1 << 3,  /* the best result that has no fault counts */
    REMEDY_FORCE = 1 << 4,       /* the search must write each stand-in */
    REMEDY_NO_REPEATS = 1 << 5,

    /* These cut the wording in parts, which start afresh. */
    REMEDY_CLAUSES = 1 << 6,
    REMEDY_ARGUMENTS = 1 << 7, /* one in each part */
    REMEDY_AROUND = 1 << 8,    /* the words between protected spans, by themselves */
} Remedy;

/* The first that suits the fault and is not among those `tried`, or REMEDY_NONE. */
Remedy fault_remedy(Fault fault, unsigned tried);

/* For a warning. */
const char *fault_reason(Fault fault);

/* Whether some run of tokens is repeated well beyond what the source repeats. */
bool has_loop(const TokenList *source, const Token *target, size_t count);

/* Whether the target lacks a number of two digits or more, however its digits are grouped. That
 * hints at a lost clause, though it may only have been put into words. */
bool loses_number(Span source, Span target);

/* Compares two texts that have stand-ins. A `strict` check also finds what may only be a terse
 * language, so it suits a first try, after which the wording is tried in clauses. */
Fault fault_in_text(Span source, Span target, bool is_strict);
