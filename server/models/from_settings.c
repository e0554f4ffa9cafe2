#include "server/models/from_settings.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "engine/jobs/inference.h"
#include "engine/jobs/translate/languages/directions.h"

Scheduler *scheduler_from_settings(const Settings *settings, Error *err)
{
    const SchedulerOptions options = {.kernels = kernels_select(settings->isa, err),
                                      .threads = settings->threads,
                                      .lane_threads = settings->lane_threads,
                                      .max_queue = settings->max_queue,
                                      .max_batch_rows = settings->max_batch_rows,
                                      .memory_budget =
                                          settings_memory_budget(settings, model_total_bytes()),
                                      .max_loop_turns = settings->max_loop_turns};
    return options.kernels ? scheduler_start(&options, err) : NULL;
}

/* A mistyped path should not send its name to the hub. */
static bool looks_like_path(const char *source)
{
    return !strchr(source, ':') && path_has_suffix(source, ".onnx");
}

bool locate_source(const char *source, const atomic_bool *cancel, HubFiles *out, Error *err)
{
    *out = (HubFiles){0};
    if (access(source, F_OK) == 0) {
        snprintf(out->path.text, sizeof out->path.text, "%s", source);
        return true;
    }
    if (looks_like_path(source) || !hub_is_id(source))
        return error_set(err, ERR_NOT_FOUND, "there is no file or folder '%s'", source);
    return hub_fetch(source, cancel, out, err);
}

ServedModel served_model_of(const ModelSettings *model)
{
    return (ServedModel){.name = model->name,
                         .version = model->version,
                         .parameters = model->parameters,
                         .labels = model->labels};
}

static bool check_parameters(const Model *model, const cJSON *parameters, Error *err)
{
    if (!parameters || !parameters->child)
        return true;
    if (!model->searches && !model_text_encoder(model))
        return error_set(err, ERR_INVALID,
                         "'%s' is a generation parameter, but this model does not generate",
                         parameters->child->string);
    return inference_check_defaults(model, parameters, err);
}

static const char *keep_text(Arena *arena, const char *text, Error *err)
{
    return arena_copy(arena, text, strlen(text), err);
}

/* A reload reads the labels anew, so each model has its own. A classifier brings some. */
static bool keep_labels(ServedModel *served, Error *err)
{
    Arena *arena = &served->model->arena;
    const TextEncoder *encoder = model_text_encoder(served->model);
    if (!served->labels && encoder && encoder->labels) {
        const ClassLabels own = {.names = encoder->labels, .count = encoder->width};
        served->labels = arena_copy(arena, &own, sizeof own, err);
        return served->labels != NULL;
    }
    for (const ClassLabels **link = &served->labels; *link;) {
        ClassLabels *labels = arena_copy(arena, *link, sizeof *labels, err);
        const char **names = labels ? arena_alloc(arena, labels->count, sizeof *names, err) : NULL;
        if (!names || (labels->output && !(labels->output = keep_text(arena, labels->output, err))))
            return false;
        for (size_t i = 0; i < labels->count; i++) {
            names[i] = keep_text(arena, labels->names[i], err);
            if (!names[i])
                return false;
        }
        labels->names = names;
        *link = labels;
        link = &labels->next;
    }
    return true;
}

bool load_served_model(const Settings *settings, const ModelSettings *model,
                       const atomic_bool *cancel, ServedModel *out, Error *err)
{
    const char *precision = model->precision ? model->precision : settings->precision;
    const ModelOptions options = {.kernels = kernels_select(settings->isa, err),
                                  .int8 = strcasecmp(precision, "int8") == 0,
                                  .threads = settings->threads,
                                  .max_batch_size = model->max_batch_size,
                                  .reshapes = model->reshapes,
                                  .limits = {settings->max_beams, settings->max_input_tokens,
                                             settings->max_output_tokens,
                                             settings->max_audio_seconds}};
    *out = served_model_of(model);
    if (model->refusal)
        return error_set(err, ERR_BAD_MODEL, "%s", model->refusal);
    HubFiles files;
    if (!options.kernels || !locate_source(model->source, cancel, &files, err))
        return false;
    memcpy(out->commit, files.commit, sizeof out->commit);
    out->model = model_load(files.path.text, &options, err);
    if (out->model &&
        !(check_parameters(out->model, model->parameters, err) && keep_labels(out, err) &&
          (out->directions = directions_read(out->model, model->languages, err)))) {
        model_release(out->model);
        out->model = NULL;
    }
    return out->model != NULL;
}
