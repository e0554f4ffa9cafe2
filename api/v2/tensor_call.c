#include "api/v2/tensor_call.h"

#include <inttypes.h>

#include "engine/base/memory.h"
#include "engine/base/utf8.h"
#include "engine/runtime/generation.h"
#include "engine/runtime/inference.h"

static bool check_generator_input(const Tensor *tensor, const TensorSpec *spec, Error *err)
{
    /* Triton's clients often send texts as a column. */
    const bool is_text_column =
        spec->dtype == DTYPE_BYTES && tensor->shape.rank == 2 && tensor->shape.dims[1] == 1;
    if (tensor->dtype != spec->dtype ||
        !(is_text_column || shape_fits(&tensor->shape, &spec->shape)))
        return error_set(err, ERR_INVALID, "input '%s' must be %s of shape %s, not %s of shape %s",
                         spec->name, dtype_name(spec->dtype), shape_text(&spec->shape).text,
                         dtype_name(tensor->dtype), shape_text(&tensor->shape).text);
    return shape_count(&tensor->shape) > 0 ||
           error_set(err, ERR_INVALID, "input '%s' is empty, but there must be something to read",
                     spec->name);
}

/* Gives the one of the text and the ids that was sent. */
static const Tensor *choose_source(const Model *model, const Tensor *inputs, Error *err)
{
    const size_t count = model_io_count(model, SIDE_INPUT);
    for (size_t i = 0; i < count; i++) {
        const TensorSpec spec = model_io_spec(model, SIDE_INPUT, i);
        if (inputs[i].dtype && !check_generator_input(&inputs[i], &spec, err))
            return NULL;
    }
    const bool has_text = count > IN_TEXT && inputs[IN_TEXT].dtype;
    if (has_text == (inputs[IN_IDS].dtype != DTYPE_NONE))
        error_format(err, ERR_INVALID,
                     "send exactly one of the inputs 'text_input' and 'input_ids'");
    else if (inputs[IN_MASK].dtype && !shape_equal(&inputs[IN_MASK].shape, &inputs[IN_IDS].shape))
        error_format(err, ERR_INVALID,
                     "input 'attention_mask' needs 'input_ids' of the same shape");
    else
        return &inputs[has_text ? IN_TEXT : IN_IDS];
    return NULL;
}

static bool take_text(const Tensor *texts, size_t row, GenerationInput *out, Error *err)
{
    const Bytes *text = (const Bytes *)texts->data + row;
    *out = (GenerationInput){.text = text->data, .text_size = text->size};
    return utf8_valid_prefix(text->data, text->size) == text->size ||
           error_set(err, ERR_INVALID, "input 'text_input': element %zu is not UTF-8", row);
}

/* Moves the ids that the mask keeps to the start of their row. */
static bool take_ids(const Tensor *inputs, size_t row, GenerationInput *out, Error *err)
{
    const size_t length = (size_t)inputs[IN_IDS].shape.dims[1];
    int64_t *ids = (int64_t *)inputs[IN_IDS].data + row * length;
    const int64_t *mask = inputs[IN_MASK].data;
    *out = (GenerationInput){.ids = ids};
    for (size_t i = 0; i < length; i++) {
        const int64_t keep = mask ? mask[row * length + i] : 1;
        if (keep != 0 && keep != 1)
            return error_set(err, ERR_INVALID,
                             "input 'attention_mask' must hold 0 or 1, not %" PRId64, keep);
        if (keep)
            ids[out->id_count++] = ids[i];
    }
    return true;
}

static Job *create_generation(const ServedModel *served, TensorCall *call, Error *err)
{
    const Tensor *source = choose_source(served->model, call->inputs, err);
    if (!source)
        return NULL;
    call->rows = (size_t)source->shape.dims[0];
    if (!generation_check_search_count(call->rows, err))
        return NULL;
    GenerationInput *rows = mem_alloc(call->rows, sizeof *rows, err);
    bool ok = rows != NULL;
    for (size_t row = 0; ok && row < call->rows; row++)
        ok = source->dtype == DTYPE_BYTES ? take_text(source, row, &rows[row], err)
                                          : take_ids(call->inputs, row, &rows[row], err);
    const GenerationRequest request = {.inputs = rows,
                                       .input_count = call->rows,
                                       .defaults = served->parameters,
                                       .parameters = call->parameters,
                                       .stream = call->stream};
    Job *job = ok ? generation_create(served->model, &request, err) : NULL;
    free(rows);
    return job;
}

Job *tensor_call_create(const ServedModel *served, TensorCall *call, Error *err)
{
    const InferenceRequest request = {call->inputs, served->parameters, call->parameters,
                                      call->stream};
    if (served->model->graph)
        return inference_create(served->model, &request, err);
    Job *job = create_generation(served, call, err);
    tensor_call_free_inputs(served->model, call);
    return job;
}

void tensor_call_free_inputs(const Model *model, TensorCall *call)
{
    for (size_t i = 0; i < model_io_count(model, SIDE_INPUT); i++) {
        free(call->inputs[i].data);
        call->inputs[i].data = NULL;
    }
}

const Tensor *tensor_call_outputs(const Model *model, const Job *job, Arena *arena, Error *err)
{
    if (model->graph)
        return inference_outputs(job);
    GenerationTable table;
    if (!generation_tabulate(job, NO_TOKEN, arena, &table, err))
        return NULL;
    const Tensor outputs[] = {[OUT_SEQUENCES] = table.sequences,
                              [OUT_LENGTHS] = table.lengths,
                              [OUT_SCORES] = table.scores,
                              [OUT_TEXT] = table.texts};
    return arena_copy(arena, outputs, sizeof outputs, err);
}

bool tensor_call_reached_limit(const Model *model, const Job *job)
{
    return model->graph ? inference_reached_limit(job) : generation_reached_limit(job);
}
