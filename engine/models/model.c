#include "engine/models/model.h"

#include <errno.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/memory.h"
#include "engine/formats/onnx.h"
#include "engine/graph/compile.h"
#include "engine/models/generator.h"

static atomic_size_t total_bytes;

static bool load_checkpoint(Model *model, const char *folder, const Packer *packer, Error *err)
{
    if (!path_is_file(path_join(folder, "config.json").text))
        return error_set(err, ERR_BAD_MODEL,
                         "the folder has no config.json or " PIPELINE_FILE
                         "; name a checkpoint's folder, a pipeline's or an .onnx file");
    model->generator = generator_load(folder, packer, err);
    if (!model->generator)
        return false;
    model->bytes = model->generator->transformer.weights.bytes;
    return true;
}

static bool load_onnx(Model *model, const char *path, const Packer *packer, Error *err)
{
    Graph *graph = model->graph = onnx_import(path, err);
    if (!graph || !graph_compile(graph, packer->kernels, packer->team, err))
        return false;
    model->bytes = graph_bytes(graph);
    return true;
}

static bool load_pipeline(Model *model, const char *folder, const Packer *packer, Error *err)
{
    const Pipeline *pipeline = model->pipeline =
        pipeline_load(folder, packer->kernels, packer->team, err);
    if (!pipeline)
        return false;
    model->graph = pipeline->graph;
    model->bytes = graph_bytes(pipeline->graph);
    for (size_t i = 0; i < pipeline->step_count; i++)
        model->bytes += graph_bytes(pipeline->steps[i].network);
    return generator_of_pipeline(pipeline, folder, &model->generator, err);
}

static bool load(Model *model, const char *path, const Packer *packer, Error *err)
{
    if (path_is_file(path_join(path, PIPELINE_FILE).text))
        return load_pipeline(model, path, packer, err);
    if (strcmp(path_basename(path), PIPELINE_FILE) == 0)
        return error_set(err, ERR_BAD_MODEL,
                         "name the folder that holds " PIPELINE_FILE ", not the file");
    return (path_is_folder(path) ? load_checkpoint : load_onnx)(model, path, packer, err);
}

Model *model_load(const char *path, const ModelOptions *options, Error *err)
{
    Model *model = mem_alloc(1, sizeof *model, err);
    if (!model)
        return NULL;
    model->references = 1;
    model->max_batch_size = options->max_batch_size;

    Team *team = team_start(size_max(options->threads, 1), err);
    const Packer packer = {.kernels = options->kernels, .team = team, .int8 = options->int8};
    errno = 0;
    const bool ok = team && load(model, path, &packer, err);
    /* libzip and protobuf-c report a failed allocation as they do a damaged file. */
    if (!ok && errno == ENOMEM && err->code != ERR_NO_MEMORY)
        error_format(err, ERR_NO_MEMORY, "out of memory while reading the model's files");
    team_stop(team);
    if (!ok) {
        model_release(model);
        return NULL;
    }
    model->limits = options->limits;
    if (model->generator && model->limits.input_tokens > 0)
        model->generator->max_input_tokens =
            size_min(model->generator->max_input_tokens, model->limits.input_tokens);
    total_bytes += model->bytes;
    model->is_counted = true;
    return model;
}

size_t model_total_bytes(void)
{
    return total_bytes;
}

bool model_searches(const Model *model)
{
    return model->generator || (model->pipeline && model->pipeline->unroll_count > 0);
}

Model *model_retain(Model *model)
{
    atomic_fetch_add(&model->references, 1);
    return model;
}

void model_release(Model *model)
{
    if (!model || atomic_fetch_sub(&model->references, 1) > 1)
        return;
    if (model->is_counted)
        total_bytes -= model->bytes;
    if (!model->pipeline)
        graph_free(model->graph);
    pipeline_free(model->pipeline);
    generator_free(model->generator);
    arena_free(&model->arena);
    free(model);
}
