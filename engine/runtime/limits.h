/* Inside the runtime: the operator's limits on a search. */
#pragma once

#include "engine/base/json.h"
#include "engine/models/model.h"
#include "engine/search/options.h"

/* Refuses too many beams, and too many new tokens where the request's `parameters` ask for them. */
bool limits_check_search(const Model *model, const GenerationOptions *options,
                         const cJSON *parameters, Error *err);

/* The new tokens that a search may have, where the model has `room` for that many. */
size_t limits_output_room(const Model *model, size_t room);
