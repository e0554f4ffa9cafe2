/* The served models, by name and version, and how far each has loaded. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/json.h"
#include "engine/models/model.h"

typedef struct Registry Registry;

enum {
    LATEST_VERSION = -1 /* the highest that has not failed to load */
};

typedef enum {
    MODEL_LOADING,
    MODEL_READY,
    MODEL_UNAVAILABLE,
} ModelState;

/* The name, parameters and labels are borrowed, and must outlive the registry. */
typedef struct {
    const char *name;
    int64_t version;
    const cJSON *parameters; /* defaults for generation, or NULL */
    const char *const *labels;
    size_t label_count;
    char commit[41]; /* empty unless it came from the hub */
    Model *model;    /* NULL unless it is ready */
} ServedModel;

Registry *registry_create(Error *err);

/* Accepts NULL. */
void registry_free(Registry *registry);

/* Lists a model as loading. */
bool registry_add(Registry *registry, const ServedModel *served, Error *err);

/* Makes a listed model ready, and takes over the reference to served->model. Requests that hold
 * a model that it replaces finish on that one. */
void registry_publish(Registry *registry, const ServedModel *served);

/* Records why a listed model did not load. */
void registry_fail(Registry *registry, const ServedModel *served, const char *reason);

/* Gives a ready model; release out->model when done. Fails with ERR_NOT_FOUND, or with
 * ERR_UNAVAILABLE for one that is loading or broken. */
bool registry_acquire(Registry *registry, const char *name, int64_t version, ServedModel *out,
                      Error *err);

/* Whether loading has ended, and some model serves. */
bool registry_is_ready(Registry *registry);

/* Runs under the registry's lock. `reason` is empty unless the model is unavailable. */
typedef void RegistryVisitor(void *context, const ServedModel *served, ModelState state,
                             const char *reason);

/* Visits the models in the order that they were listed. */
void registry_visit(Registry *registry, RegistryVisitor *visit, void *context);
