/* The models to serve: from the command line, the configuration file and a model repository. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "config/settings.h"
#include "engine/base/labels.h"
#include "engine/base/port_reshapes.h"

typedef struct {
    const char *name;
    int64_t version;
    const char *source;
    bool in_repository;    /* the server goes on when it cannot load */
    bool is_local;         /* the source was a file or folder when it was listed */
    const char *refusal;   /* why its config.pbtxt keeps it from loading, or NULL */
    const char *precision; /* NULL for that of the settings */
    const cJSON *parameters;
    const cJSON *languages; /* a list, whose entries are checked against the model */
    size_t max_batch_size;
    bool has_batch_size; /* an entry of the file gives one, if only 0 */
    const ClassLabels *labels;
    const PortReshape *reshapes;
} ModelSettings;

/* Starts as {0}. It borrows from the settings. */
typedef struct {
    ModelSettings *models;
    size_t count;
    size_t capacity;
    bool is_partial;          /* the file may give settings to models that are not listed */
    ModelSettings *unmatched; /* those entries of the file */
    size_t unmatched_count;
    size_t unmatched_capacity;
    Arena arena;
} ModelList;

/* Adds a "[NAME=]SOURCE" of the command line. */
bool model_list_add_source(ModelList *list, const char *word, Error *err);

/* Adds the repository's models, and then the file's. An entry of the file that has no source gives
 * its settings to the model that already has its name. */
bool model_list_add_configured(ModelList *list, const Settings *settings, Error *err);

/* The model that a command runs alone: the configured one of that name, or else that source, with
 * any settings that the file has for its name. */
const ModelSettings *model_list_pick(ModelList *list, const Settings *settings, const char *word,
                                     Error *err);

void model_list_free(ModelList *list);
