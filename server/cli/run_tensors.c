/* beamd run on tensors. */
#include <string.h>

#include "api/codec/json_scan.h"
#include "api/codec/tensor_json.h"
#include "engine/base/memory.h"
#include "engine/jobs/inference.h"
#include "engine/tensor/npy.h"
#include "server/cli/cuts.h"
#include "server/cli/run.h"

/* The type is the model's, and the shape is that of the nested lists. */
static bool read_json(const char *text, DType dtype, Tensor *out, Error *err)
{
    const char *end = text + strlen(text);
    text = json_skip_space(text, end);
    while (end > text && json_is_space(end[-1]))
        end--;
    const Bytes json = {text, (size_t)(end - text)};
    out->dtype = dtype;
    return tensor_json_shape(json, &out->shape, err) && tensor_read_json(json, out, err);
}

static bool read_value(const char *value, DType dtype, Tensor *out, Error *err)
{
    if (path_has_suffix(value, ".npy"))
        return npy_read(value, out, err);
    Arena arena = {0};
    const char *text = path_has_suffix(value, ".json") ? read_text_file(value, &arena, err) : value;
    const bool ok = text && read_json(text, dtype, out, err);
    arena_free(&arena);
    return ok;
}

static bool read_input(const Model *model, const char *word, Tensor *inputs, Error *err)
{
    const char *equals = strchr(word, '=');
    if (!equals)
        return error_set(err, ERR_INVALID, "expected --input NAME=FILE.npy or NAME=JSON, not '%s'",
                         word);
    char *name = mem_copy(word, (size_t)(equals - word), err);
    size_t index = 0;
    const bool found = name && inference_find_input(model, name, &index, err);
    free(name);
    if (!found)
        return false;
    const TensorSpec spec = signature_spec(model, SIDE_INPUT, index);
    if (inputs[index].dtype != DTYPE_NONE)
        return error_set(err, ERR_INVALID, "input '%s' is given twice", spec.name);
    return read_value(equals + 1, spec.dtype, &inputs[index], err) ||
           error_prefix(err, "input '%s'", spec.name);
}

static bool print_outputs(const Model *model, const Tensor *outputs, PrintOptions options,
                          Error *err)
{
    Buffer out = {0};
    for (size_t i = 0; i < signature_count(model, SIDE_OUTPUT); i++)
        tensor_print_named(signature_spec(model, SIDE_OUTPUT, i).name, &outputs[i], options, &out);
    const bool ok = flush_text(&out, err);
    buffer_free(&out);
    return ok;
}

static Job *create_job(const RunCommand *command, const Arguments *arguments,
                       InferenceRequest *call, Error *err)
{
    for (size_t i = 0; i < arguments->option_count; i++) {
        const Option *option = &arguments->options[i];
        if (strcmp(option->key, "input") == 0 &&
            !read_input(command->served.model, option->value ? option->value : "", call->inputs,
                        err)) {
            inference_free_inputs(command->served.model, call);
            return NULL;
        }
    }
    return inference_create(command->served.model, call, err);
}

static void report_cuts(const RunCommand *command, const Job *job, size_t rows)
{
    /* A pipeline keeps no results for its rows. */
    if (rows == 0 && !asked_length(command->parameters) && inference_reached_limit(job))
        fputs("beamd: " OUTPUT_CUT "\n", stderr);
    for (size_t row = 0; row < rows; row++) {
        const char *cuts =
            describe_cuts(generation_result(job, row), SIZE_MAX, command->parameters);
        if (cuts)
            fprintf(stderr, "beamd: row %zu: %s\n", row + 1, cuts);
    }
}

bool run_tensors(const RunCommand *command, const Arguments *arguments, PrintOptions options,
                 Error *err)
{
    const Model *model = command->served.model;
    Arena arena = {0};
    InferenceRequest call = {
        .defaults = command->served.parameters,
        .parameters = command->parameters,
    };
    Job *job = inference_reserve_inputs(model, &call, &arena, err)
                   ? create_job(command, arguments, &call, err)
                   : NULL;
    const Tensor *outputs = NULL;
    if (job && scheduler_submit(command->scheduler, job, NULL, NULL, err) && job_wait(job, err))
        outputs = inference_outputs(job, err);
    const bool ok = outputs && print_outputs(model, outputs, options, err);
    if (ok)
        report_cuts(command, job, call.result_count);
    job_release(job);
    arena_free(&arena);
    return ok;
}
