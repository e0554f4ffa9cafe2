#include "tests/support/piping.h"

#include "api/codec/tensor_json.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define PIPELINES "tests/fixtures/pipelines"

const cJSON *pipeline_fixtures(void)
{
    static cJSON *fixtures;
    Error err;
    if (!fixtures)
        fixtures = json_read_file(PIPELINES "/expected.json", &err);
    assert_ok(fixtures, err);
    return fixtures;
}

Path pipeline_folder_of_text(const char *document)
{
    const Path folder = scratch_copy(PIPELINES);
    scratch_write(folder.text, "pipeline.json", document, strlen(document));
    return folder;
}

Path pipeline_folder(const char *name)
{
    char *document = cJSON_Print(json_get(json_get(pipeline_fixtures(), "pipelines"), name));
    require(document, "there is no pipeline '%s'", name);
    const Path folder = pipeline_folder_of_text(document);
    free(document);
    return folder;
}

Model *open_pipeline(const char *name, const Kernels *kernels)
{
    Error err;
    Model *model =
        model_load(pipeline_folder(name).text, &(ModelOptions){.kernels = kernels}, &err);
    require(model, "%s: %s", name, err.message);
    return model;
}

Tensor tensor_of_json(const cJSON *json)
{
    Error err;
    Tensor tensor = {.dtype = dtype_from_name(json_get(json, "datatype")->valuestring)};
    for (const cJSON *size = json_get(json, "shape")->child; size; size = size->next)
        tensor.shape.dims[tensor.shape.rank++] = size->valueint;
    char *data = cJSON_PrintUnformatted(json_get(json, "data"));
    require(data, "out of memory");
    assert_ok(tensor_read_json((Bytes){data, strlen(data)}, &tensor, &err), err);
    free(data);
    return tensor;
}

Job *job_of_case(Model *model, const cJSON *item, bool stream, Error *err)
{
    Tensor inputs[2] = {0};
    size_t count = 0;
    for (const cJSON *input = json_get(item, "inputs")->child; input; input = input->next) {
        require(count < COUNT_OF(inputs), "too many inputs");
        inputs[count++] = tensor_of_json(input);
    }
    InferenceRequest request = {
        .inputs = inputs, .parameters = json_get(item, "parameters"), .stream = stream};
    return inference_create(model, &request, err);
}

Job *submit_case(Scheduler *scheduler, Model *model, const cJSON *item, bool stream)
{
    Error err;
    Job *job = job_of_case(model, item, stream, &err);
    assert_ok(job && scheduler_submit(scheduler, job, NULL, NULL, &err), err);
    return job;
}

const Tensor *awaited_outputs(Job *job)
{
    Error err;
    assert_ok(job_wait(job, &err), err);
    return inference_outputs(job, &err);
}
