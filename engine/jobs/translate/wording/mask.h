/* A wording as the plain text that a model reads, with stand-ins for its protected spans, and the
 * way back from the text that the model writes. */
#pragma once

#include "engine/jobs/translate/alignment/placement.h"
#include "engine/jobs/translate/wording/alphabet.h"
#include "engine/jobs/translate/wording/faults.h"
#include "engine/jobs/translate/wording/terms.h"

/* Protected spans that lie together, and so share a stand-in. */
typedef struct {
    Wording atoms;
    Span stand_in; /* a NUL follows it */
    size_t at;     /* in the text */
    bool has_argument;
    bool joins_before; /* a word, from which a space was put in to part it */
    bool joins_after;
} MaskSlot;

typedef struct {
    Wording before; /* the edges that the model does not see */
    Wording inner;
    Wording after;
    Span text;
    bool is_capitals; /* the wording is, and the text is not */
    const MaskSlot *slots;
    size_t slot_count;
    const Mark *marks; /* each id is an index in `inner` */
    size_t mark_count;
} Mask;

typedef struct {
    unsigned remedies;
    const Terms *terms; /* to show the model as they are to be written; or NULL */
    Alphabet *readable; /* of the source */
    Arena *arena;
} MaskOptions;

/* For a wording that has words. */
bool mask_make(Wording wording, const MaskOptions *options, Mask *out, Error *err);

/* Finds each stand-in in a translation, and fills an anchor for each slot, in the slots' order. */
Fault mask_find_stand_ins(const Mask *mask, Span target, Anchor *anchors);

/* Gives the translated wording, for a pair whose anchors were found without fault. */
bool mask_restore(const Mask *mask, const SentencePair *pair, Arena *arena, Wording *out,
                  Error *err);

/* Whether its first letter is its only capital, as in "File". */
bool is_titled(Span word);

typedef int32_t CaseChange(int32_t code); /* utf8proc_toupper or utf8proc_tolower */
void append_recased(Buffer *out, Span text, CaseChange *change);
