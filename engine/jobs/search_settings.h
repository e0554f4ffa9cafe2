/* Inside the runtime: how wide and how long a search may be. */
#pragma once

#include "engine/base/json.h"
#include "engine/models/model.h"
#include "engine/search/constraints.h"

enum {
    /* With no length set anywhere, transformers stops at 20 tokens, which cuts sentences. */
    DEFAULT_NEW_TOKENS = 512
};

/* The others count the given tokens. */
typedef struct {
    size_t given_tokens;
    size_t min_new_tokens;
    size_t max_new_tokens;
    size_t least_max; /* that a lack of memory may cut that to: no less, if the request gave it */
} Lengths;

/* Refuses too many beams. */
bool limits_check_search(const Model *model, const GenerationOptions *options, Error *err);

/* The model has `room` for that many tokens after the prompt, and any length is cut to that. One
 * past the operator's limit is refused if the request's `parameters` gave it, and otherwise cut. */
bool limits_choose_lengths(const Model *model, const GenerationOptions *options,
                           const Constraints *constraints, const cJSON *parameters, size_t prompt,
                           size_t room, Lengths *out, Error *err);
