#include <string.h>

#include "engine/base/memory.h"
#include "engine/runtime/inference_job.h"
#include "engine/runtime/pipeline_job.h"
#include "engine/tensor/rows.h"

/* Enough that threads which run small jobs side by side rarely have to wait for more. */
enum {
    TASKS_PER_RUNNER = 4
};

/* What a run takes can depend on its data, so it reserves nothing and borrows as it goes. */
static TaskNeeds needs(const Job *base, size_t task)
{
    (void)task;
    const InferenceJob *job = (const InferenceJob *)base;
    TaskNeeds result = {.rows = size_max(job->rows, 1)};
    for (size_t i = 0; i < base->model->graph->inputs.count; i++)
        result.cost += tensor_bytes(&job->inputs[i]);
    return result;
}

static size_t seat_rows(const BatchPlace *place)
{
    return size_max(place->model->max_batch_size, TASKS_PER_RUNNER * inference_runner_count(place));
}

static void destroy(Job *base)
{
    InferenceJob *job = (InferenceJob *)base;
    tensors_free(job->inputs, base->model->graph->inputs.count);
    tensors_free(job->outputs, base->model->graph->outputs.count);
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
    return model->max_batch_size > 0 && graph->inputs.count > 0 && !graph->mixes_rows
               ? (size_t)inputs[0].shape.dims[0]
               : 0;
}

/* Leaves NULL for the data that it takes over. */
static Job *create(Model *model, const InferenceRequest *request, Error *err)
{
    const Graph *graph = model->graph;
    InferenceJob *job = job_create(sizeof *job, &inference_kind, model, err);
    if (!job)
        return NULL;
    job->outputs = mem_alloc(graph->outputs.count, sizeof *job->outputs, err);
    if (job->outputs)
        job->inputs = mem_copy(request->inputs, graph->inputs.count * sizeof *job->inputs, err);
    if (!job->inputs) {
        job_release(&job->job);
        return NULL;
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        request->inputs[i].data = NULL;
    job->job.task_count = 1;
    job->rows = joinable_rows(model, job->inputs);
    return &job->job;
}

Job *inference_create(Model *model, const InferenceRequest *request, Error *err)
{
    const Graph *graph = model->graph;
    bool ok = true;
    for (size_t i = 0; ok && i < graph->inputs.count; i++)
        ok = check_input(&request->inputs[i], graph_spec(graph, graph->inputs.ids[i]), err);
    Job *job = ok ? (model->pipeline ? pipeline_job_create : create)(model, request, err) : NULL;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        free(request->inputs[i].data);
        request->inputs[i].data = NULL;
    }
    return job;
}

const Tensor *inference_outputs(const Job *job)
{
    return job->model->pipeline ? pipeline_job_outputs(job) : ((const InferenceJob *)job)->outputs;
}

bool inference_reached_limit(const Job *job)
{
    return job->model->pipeline && pipeline_job_reached_limit(job);
}
