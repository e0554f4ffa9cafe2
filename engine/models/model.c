#include "engine/models/model.h"

#include <errno.h>

#include "engine/base/memory.h"
#include "engine/models/kinds/kinds.h"

/* The first that recognises a path loads it. The last takes any. */
static const ModelKind *const kinds[] = {&pipeline_kind, &encoder_kind, &checkpoint_kind,
                                         &onnx_kind};

static atomic_size_t total_bytes;
static atomic_uint_least64_t models_loaded;

static const ModelKind *find_kind(const char *path)
{
    size_t i = 0;
    while (i + 1 < COUNT_OF(kinds) && !kinds[i]->recognises(path))
        i++;
    return kinds[i];
}

static Generator *find_generator(const Model *model, Error *err)
{
    if (model->kind->generator)
        return model->kind->generator(model, err);
    error_format(err, ERR_UNSUPPORTED, NO_TEXT_MESSAGE);
    return NULL;
}

Model *model_load(const char *path, const ModelOptions *options, Error *err)
{
    errno = 0;
    const ModelKind *kind = find_kind(path);
    if (errno == ENOMEM) { /* so the right kind may not have recognised it */
        error_format(err, ERR_NO_MEMORY, "out of memory while reading the model's files");
        return NULL;
    }
    if (options->reshapes && kind != &onnx_kind) {
        error_format(err, ERR_UNSUPPORTED, "'reshape' is only for an ONNX file");
        return NULL;
    }
    Model *model = mem_alloc(1, sizeof *model, err);
    if (!model)
        return NULL;
    model->kind = kind;
    model->references = 1;
    model->serial = models_loaded++;
    model->max_batch_size = options->max_batch_size;
    model->reshapes = options->reshapes;

    Team *team = team_start(size_max(options->threads, 1), err);
    const Packer packer = {.kernels = options->kernels, .team = team, .int8 = options->int8};
    errno = 0;
    const bool ok = team && model->kind->load(model, path, &packer, err);
    /* libzip and protobuf-c report a failed allocation as they do a damaged file. */
    if (!ok && errno == ENOMEM && err->code != ERR_NO_MEMORY)
        error_format(err, ERR_NO_MEMORY, "out of memory while reading the model's files");
    team_stop(team);
    model->reshapes = NULL;
    if (!ok) {
        model_release(model);
        return NULL;
    }
    model->limits = options->limits;
    Generator *generator = find_generator(model, &(Error){0});
    if (generator && model->limits.input_tokens > 0)
        generator->max_input_tokens =
            size_min(generator->max_input_tokens, model->limits.input_tokens);
    TextEncoder *encoder = model->kind->text_encoder ? model->kind->text_encoder(model) : NULL;
    if (encoder && model->limits.input_tokens > 0)
        encoder->max_tokens = size_min(encoder->max_tokens, model->limits.input_tokens);
    total_bytes += model->bytes;
    model->is_counted = true;
    return model;
}

bool model_check(const char *path, Error *err)
{
    const ModelKind *kind = find_kind(path);
    return !kind->check || kind->check(path, err);
}

size_t model_total_bytes(void)
{
    return total_bytes;
}

const Generator *model_generator(const Model *model, Error *err)
{
    Error unused;
    return find_generator(model, err ? err : &unused);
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
    model->kind->free(model->self);
    arena_free(&model->arena);
    free(model);
}
