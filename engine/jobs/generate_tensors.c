/* Generation as tensors: texts or ids in, and sequences out, padded to one length. */
#include <inttypes.h>

#include "engine/base/memory.h"
#include "engine/base/utf8.h"
#include "engine/jobs/sequence_table.h"
#include "engine/jobs/tensor_interface.h"

/* Text comes last on both sides, as a model with no tokenizer lacks it. */
enum {
    IN_IDS,
    IN_MASK,
    IN_TEXT,
};

enum {
    OUT_SEQUENCES,
    OUT_LENGTHS,
    OUT_SCORES,
    OUT_TEXT,
};

static const TensorSpec generator_inputs[] = {
    [IN_IDS] = {"input_ids", DTYPE_I64, {2, {-1, -1}}},
    [IN_MASK] = {"attention_mask", DTYPE_I64, {2, {-1, -1}}},
    [IN_TEXT] = {"text_input", DTYPE_BYTES, {1, {-1}}},
};

static const TensorSpec generator_outputs[] = {
    [OUT_SEQUENCES] = {"sequences", DTYPE_I64, {3, {-1, -1, -1}}},
    [OUT_LENGTHS] = {"lengths", DTYPE_I64, {2, {-1, -1}}},
    [OUT_SCORES] = {"scores", DTYPE_F32, {2, {-1, -1}}},
    [OUT_TEXT] = {"text_output", DTYPE_BYTES, {2, {-1, -1}}},
};

static bool serves(const Model *model)
{
    return model_generator(model, NULL) != NULL;
}

static size_t count_tensors(const Model *model, Side side)
{
    const bool has_text = model_generator(model, NULL)->tokenizer != NULL;
    return (side == SIDE_INPUT ? IN_TEXT : OUT_TEXT) + has_text;
}

static TensorSpec find_spec(const Model *model, Side side, size_t index)
{
    (void)model;
    return side == SIDE_INPUT ? generator_inputs[index] : generator_outputs[index];
}

static bool check_defaults(const Model *model, const cJSON *defaults, Error *err)
{
    SearchSettings settings = {.model = model, .generator = model_generator(model, NULL)};
    const bool ok = search_settings_read(&settings, defaults, NULL, err);
    search_settings_free(&settings);
    return ok;
}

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
    const size_t count = count_tensors(model, SIDE_INPUT);
    for (size_t i = 0; i < count; i++) {
        if (inputs[i].dtype && !check_generator_input(&inputs[i], &generator_inputs[i], err))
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

static Job *create(Model *model, InferenceRequest *call, Error *err)
{
    const Tensor *source = choose_source(model, call->inputs, err);
    if (!source)
        return NULL;
    call->result_count = (size_t)source->shape.dims[0];
    if (!generation_check_search_count(call->result_count, err))
        return NULL;
    GenerationInput *rows = mem_alloc(call->result_count, sizeof *rows, err);
    bool ok = rows != NULL;
    for (size_t row = 0; ok && row < call->result_count; row++)
        ok = source->dtype == DTYPE_BYTES ? take_text(source, row, &rows[row], err)
                                          : take_ids(call->inputs, row, &rows[row], err);
    const GenerationRequest request = {.inputs = rows,
                                       .input_count = call->result_count,
                                       .defaults = call->defaults,
                                       .parameters = call->parameters,
                                       .stream = call->stream};
    Job *job = ok ? generation_create(model, &request, err) : NULL;
    free(rows);
    return job;
}

static const Tensor *outputs(Job *job, Error *err)
{
    Searches *searches = generation_searches(job);
    SequenceTable table;
    if (!searches_tabulate(searches, NO_TOKEN, &table, err))
        return NULL;
    return sequence_table_outputs(&table, &searches->arena, err);
}

static bool reached_limit(const Job *job)
{
    return searches_reached_limit(generation_searches(job));
}

const TensorInterface generation_interface = {.serves = serves,
                                              .takes_text = true,
                                              .count = count_tensors,
                                              .spec = find_spec,
                                              .check_defaults = check_defaults,
                                              .create = create,
                                              .outputs = outputs,
                                              .reached_limit = reached_limit};
