#include <string.h>

#include "engine/base/memory.h"
#include "engine/runtime/inference_job.h"

/* Enough that threads which run small jobs side by side rarely have to wait for more. */
enum {
    TASKS_PER_RUNNER = 4
};

static TaskNeeds needs(const Job *base, size_t task)
{
    (void)task;
    const InferenceJob *job = (const InferenceJob *)base;
    TaskNeeds result = {.rows = size_max(job->rows, 1)};
    for (size_t i = 0; i < base->model->graph->inputs.count; i++)
        result.bytes += tensor_bytes(&job->inputs[i]);
    return result;
}

static size_t seat_rows(const BatchPlace *place)
{
    return size_max(place->model->max_batch_size, TASKS_PER_RUNNER * inference_runner_count(place));
}

static void free_data(Tensor *tensors, size_t count)
{
    for (size_t i = 0; tensors && i < count; i++)
        free(tensors[i].data);
}

static void destroy(Job *base)
{
    InferenceJob *job = (InferenceJob *)base;
    free_data(job->inputs, base->model->graph->inputs.count);
    free_data(job->outputs, base->model->graph->outputs.count);
    free(job->inputs);
    free(job->outputs);
}

static const JobKind inference_kind = {.needs = needs,
                                       .destroy = destroy,
                                       .seat_rows = seat_rows,
                                       .open_batch = inference_batch_open,
                                       .take_turn = inference_batch_turn,
                                       .close_batch = inference_batch_close};

static bool check_input(const Tensor *input, TensorSpec spec, Error *err)
{
    if (input->dtype == DTYPE_NONE)
        return error_set(err, ERR_INVALID, "input '%s' is missing; the model expects %s %s",
                         spec.name, dtype_name(spec.dtype), shape_text(&spec.shape).text);
    if (input->dtype != spec.dtype)
        return error_set(err, ERR_INVALID, "input '%s' is %s, but the model expects %s", spec.name,
                         dtype_name(input->dtype), dtype_name(spec.dtype));
    if (!shape_fits(&input->shape, &spec.shape))
        return error_set(err, ERR_INVALID, "input '%s' has shape %s, but the model expects %s",
                         spec.name, shape_text(&input->shape).text, shape_text(&spec.shape).text);
    return true;
}

/* A request can join others when the model allows it and leaves axis 0 free, and all the request's
 * inputs have the same number of rows. */
static size_t joinable_rows(const Model *model, const Tensor *inputs)
{
    const Graph *graph = model->graph;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Shape *declared = &graph->values[graph->inputs.ids[i]].tensor.shape;
        if (inputs[i].shape.rank == 0 || inputs[i].shape.dims[0] != inputs[0].shape.dims[0] ||
            (declared->rank > 0 && declared->dims[0] != UNKNOWN_DIM))
            return 0;
    }
    return model->max_batch_size > 0 && graph->inputs.count > 0 ? (size_t)inputs[0].shape.dims[0]
                                                                : 0;
}

Job *inference_create(Model *model, Tensor *inputs, Error *err)
{
    const Graph *graph = model->graph;
    InferenceJob *job = job_create(sizeof *job, &inference_kind, model, err);
    if (job)
        job->inputs = mem_copy(inputs, graph->inputs.count * sizeof *inputs, err);
    if (!job || !job->inputs) {
        free_data(inputs, graph->inputs.count);
        job_release((Job *)job);
        return NULL;
    }

    job->job.task_count = 1;
    job->outputs = mem_alloc(graph->outputs.count, sizeof *job->outputs, err);
    bool ok = job->outputs != NULL;
    for (size_t i = 0; ok && i < graph->inputs.count; i++)
        ok = check_input(&inputs[i], graph_spec(graph, graph->inputs.ids[i]), err);
    if (!ok) {
        job_release(&job->job);
        return NULL;
    }
    job->rows = joinable_rows(model, inputs);
    return &job->job;
}

const Tensor *inference_outputs(const Job *job)
{
    return ((const InferenceJob *)job)->outputs;
}
