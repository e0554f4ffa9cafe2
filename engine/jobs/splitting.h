/* Decides whether a text is searched whole or in pieces, and what goes before each piece. */
#pragma once

#include "engine/jobs/search_settings.h"
#include "engine/tensor/tensor.h"

typedef struct {
    Split split;       /* never SPLIT_DEFAULT */
    bool only_if_long; /* the text stays whole if it fits the model */
    bool is_translation;
    const char *kept_whole_by; /* the parameter that keeps several sentences together, or NULL */

    /* The text's parts. The first two may be empty. */
    Bytes tag;  /* Marian's ">>xx<< " */
    Bytes task; /* one of the checkpoint's prefixes */
    Bytes body;
} Splitting;

/* Whether the model translates what starts with these words. */
bool splitting_is_translation(const Generator *generator, Span start);

/* For valid UTF-8, and a model with a tokenizer. Blank text that must stay blank is split, which
 * leaves nothing to search. */
Splitting splitting_choose(const SearchSettings *settings, Bytes text);

/* What to set for a text that is too long to search whole. */
const char *splitting_advice(const Splitting *splitting, const Generator *generator);
