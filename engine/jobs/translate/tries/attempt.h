/* One try at translating a wording: the search that it needs, and the verdict on what that finds.
 */
#pragma once

#include "engine/jobs/translate/tries/leg.h"
#include "engine/jobs/translate/wording/mask.h"
#include "engine/jobs/translate/wording/protect.h"

/* Starts with its first six fields set. All that it holds is in the arena. */
typedef struct {
    Leg *leg;
    Protector *protector;
    Arena *arena;
    bool is_last_leg;
    bool continues; /* the wording is a later part of its sentence */
    unsigned remedies;

    Mask mask;
    TokenList source;
    const GenerationOptions *options;
    const Constraints *constraints;
    TokenList misspellings; /* in an earlier result, as "bad_words_ids" has words */
} Attempt;

/* Gets it ready under its remedies, as often as they change. With a fault, it cannot run. */
bool attempt_prepare(Attempt *attempt, Wording wording, Fault *fault, Error *err);

/* Whether a remedy that does not cut the wording could change anything. */
bool attempt_can_use(const Attempt *attempt, Remedy remedy);

/* Those of the source, without the prefix and the frame. */
size_t attempt_text_tokens(const Attempt *attempt);

/* For a plan's `describe`. */
void attempt_describe(const Attempt *attempt, Work *work);

/* Once its search is over: gives the translation, or the best result's fault. In review.c. */
bool attempt_review(Attempt *attempt, const Work *work, Wording *out, Fault *fault, Error *err);
