/* From settings to a scheduler and loaded models, for every command that runs one. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "config/model_list.h"
#include "engine/runtime/registry.h"
#include "engine/runtime/scheduler.h"
#include "server/hub/fetch.h"

Scheduler *scheduler_from_settings(const Settings *settings, Error *err);

/* A source that exists is a path; a hub id is fetched. `cancel` may be NULL. */
bool locate_source(const char *source, const atomic_bool *cancel, HubFiles *out, Error *err);

/* What the registry lists of a model, before it has loaded. */
ServedModel served_model_of(const ModelSettings *model);

/* The caller releases out->model. */
bool load_served_model(const Settings *settings, const ModelSettings *model,
                       const atomic_bool *cancel, ServedModel *out, Error *err);
