/* What a request asks of all its searches, within the limits of the model and its operator. */
#pragma once

#include "engine/base/json.h"
#include "engine/models/model.h"
#include "engine/search/constraints/constraints.h"

enum {
    /* With no length set anywhere, transformers stops at 20 tokens, which cuts sentences. */
    DEFAULT_NEW_TOKENS = 512,
    DEFAULT_REPLY_TOKENS = 2048, /* in a chat, where a model may think first */
};

/* The others count the given tokens. */
typedef struct {
    size_t given_tokens;
    size_t min_new_tokens;
    size_t max_new_tokens;
    size_t least_max; /* that a lack of memory may cut that to: no less, if the request gave it */
} Lengths;

typedef struct {
    const Model *model;
    const Generator *generator;
    GenerationOptions options; /* its strings are gone once the request is read */
    Constraints constraints;
} SearchSettings;

/* Given the first two fields, lays objects of defaults and then parameters, either of which may be
 * NULL, over the model's own options. Free the settings even if this fails. */
bool search_settings_read(SearchSettings *settings, const cJSON *defaults, const cJSON *parameters,
                          Error *err);
void search_settings_free(SearchSettings *settings);

/* Readies them for one request: refuses too many beams, and draws a seed if none was given. */
bool search_settings_begin(SearchSettings *settings, Error *err);

/* Any length is cut to the positions that the model has after a prompt of this many tokens. One
 * past the operator's limit is refused if the request's `parameters` gave it, and otherwise cut. */
bool search_settings_lengths(const SearchSettings *settings, const cJSON *parameters, size_t prompt,
                             Lengths *out, Error *err);
