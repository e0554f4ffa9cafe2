#include <string.h>

#include "engine/base/memory.h"
#include "engine/jobs/tensor_interface.h"
#include "engine/runtime/task.h"

/* The first that serves a model takes its requests, and one does. */
static const TensorInterface *const interfaces[] = {&pipeline_interface, &transcription_interface,
                                                    &encoder_interface, &generation_interface};

static const TensorInterface *interface_of(const Model *model)
{
    size_t i = 0;
    while (i + 1 < COUNT_OF(interfaces) && !interfaces[i]->serves(model))
        i++;
    return interfaces[i];
}

const char *side_name(Side side)
{
    return side == SIDE_INPUT ? "input" : "output";
}

size_t signature_count(const Model *model, Side side)
{
    return interface_of(model)->count(model, side);
}

TensorSpec signature_spec(const Model *model, Side side, size_t index)
{
    return interface_of(model)->spec(model, side, index);
}

const Tensor *signature_keys(const Model *model, Side side, size_t index)
{
    const TensorInterface *interface = interface_of(model);
    return interface->keys ? interface->keys(model, side, index) : NULL;
}

static size_t count_optional(const Model *model)
{
    const TensorInterface *interface = interface_of(model);
    return interface->count_optional ? interface->count_optional(model) : 0;
}

static bool find_among(const Model *model, Side side, size_t count, const char *name, size_t *index,
                       Error *err)
{
    for (*index = 0; *index < count; ++*index) {
        if (strcmp(signature_spec(model, side, *index).name, name) == 0)
            return true;
    }
    Buffer names = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&names, "%s'%s'", i ? ", " : "", signature_spec(model, side, i).name);
    error_format(err, ERR_INVALID, "the model has no %s '%.200s'; it has %s", side_name(side), name,
                 count ? buffer_text(&names) : "none");
    buffer_free(&names);
    return false;
}

bool signature_find(const Model *model, Side side, const char *name, size_t *index, Error *err)
{
    return find_among(model, side, signature_count(model, side), name, index, err);
}

bool inference_find_input(const Model *model, const char *name, size_t *index, Error *err)
{
    const size_t count = signature_count(model, SIDE_INPUT) + count_optional(model);
    return find_among(model, SIDE_INPUT, count, name, index, err);
}

bool inference_reserve_inputs(const Model *model, InferenceRequest *request, Arena *arena,
                              Error *err)
{
    request->optional_count = count_optional(model);
    request->inputs = arena_alloc(
        arena, signature_count(model, SIDE_INPUT) + request->optional_count, sizeof(Tensor), err);
    return request->inputs != NULL;
}

bool signature_takes_text(const Model *model)
{
    return interface_of(model)->takes_text;
}

bool inference_check_defaults(const Model *model, const cJSON *defaults, Error *err)
{
    return interface_of(model)->check_defaults(model, defaults, err);
}

Job *inference_create(Model *model, InferenceRequest *request, Error *err)
{
    Job *job = interface_of(model)->create(model, request, err);
    inference_free_inputs(model, request);
    return job;
}

void inference_free_inputs(const Model *model, InferenceRequest *request)
{
    for (size_t i = signature_count(model, SIDE_INPUT) + request->optional_count; i-- > 0;) {
        free(request->inputs[i].data);
        request->inputs[i].data = NULL;
    }
}

const Tensor *inference_outputs(Job *job, Error *err)
{
    return interface_of(job->model)->outputs(job, err);
}

bool inference_reached_limit(const Job *job)
{
    return interface_of(job->model)->reached_limit(job);
}
