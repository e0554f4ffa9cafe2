/* The served models, by name and version, and how far each has loaded. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/json.h"
#include "engine/base/labels.h"
#include "engine/models/model.h"
#include "engine/runtime/stats.h"

typedef struct Registry Registry;

enum {
    LATEST_VERSION =
        -1 /* the highest that has not failed, save one that loads while another serves */
};

typedef enum {
    MODEL_LOADING,
    MODEL_READY,
    MODEL_UNAVAILABLE,
    MODEL_UNLOADED,
} ModelState;

/* The registry copies the name. The parameters must outlive it, and the labels the model. */
typedef struct {
    const char *name;
    int64_t version;
    const cJSON *parameters; /* defaults for generation, or NULL */
    const ClassLabels *labels;
    const struct Directions *directions; /* of translation; set once it is ready */
    char commit[41];                     /* empty unless it came from the hub */
    ModelStats *stats;                   /* set by the registry, and lasts as long */
    Model *model;                        /* NULL unless it is ready */
} ServedModel;

Registry *registry_create(Error *err);

/* Accepts NULL. */
void registry_free(Registry *registry);

/* Lists a version as loading, unless it is ready. */
bool registry_add(Registry *registry, const ServedModel *served, Error *err);

/* Makes a listed version ready, and takes over the reference to served->model. Gives the reference
 * to the model that it replaces, or NULL. */
Model *registry_publish(Registry *registry, const ServedModel *served);

/* Records why a listed version did not load. One that is ready stays so. */
void registry_fail(Registry *registry, const ServedModel *served, const char *reason);

/* Ends the serving of a listed version. Gives the reference to its model, or NULL. */
Model *registry_unload(Registry *registry, const char *name, int64_t version);

/* Moves *version up to the name's next listed one. Gives false when there is none. */
bool registry_next_version(Registry *registry, const char *name, int64_t *version);

/* Gives a ready model; release out->model when done. Fails with ERR_NOT_FOUND, or with
 * ERR_UNAVAILABLE for one that is loading or broken. */
bool registry_acquire(Registry *registry, const char *name, int64_t version, ServedModel *out,
                      Error *err);

/* Runs under the registry's lock. `reason` is empty unless the model is unavailable. */
typedef void RegistryVisitor(void *context, const ServedModel *served, ModelState state,
                             const char *reason);

/* Visits the models in the order that they were listed, and each one's versions from the lowest. */
void registry_visit(Registry *registry, RegistryVisitor *visit, void *context);
