/* Generation as tensors: texts or ids in, and sequences out, padded to one length. */
#include "engine/base/memory.h"
#include "engine/jobs/sequence_table.h"
#include "engine/jobs/tensor_interface.h"
#include "engine/jobs/text_tensors.h"

/* Text comes last on both sides, as a model with no tokenizer lacks it. */
enum {
    IN_TEXT = IN_MASK + 1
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

static bool take_row(const Tensor *inputs, size_t row, GenerationInput *out, Error *err)
{
    if (inputs[IN_IDS].dtype) {
        out->ids =
            text_tensors_unmasked(&inputs[IN_IDS], &inputs[IN_MASK], row, &out->id_count, err);
        return out->ids != NULL;
    }
    Bytes text;
    const bool ok = text_tensors_text(&inputs[IN_TEXT], "text_input", row, &text, err);
    *out = (GenerationInput){.text = text.data, .text_size = text.size};
    return ok;
}

static Job *create(Model *model, InferenceRequest *call, Error *err)
{
    const Tensor *source = text_tensors_choose(call->inputs, generator_inputs,
                                               count_tensors(model, SIDE_INPUT), IN_TEXT, err);
    if (!source)
        return NULL;
    call->result_count = (size_t)source->shape.dims[0];
    if (!generation_check_search_count(call->result_count, err))
        return NULL;
    GenerationInput *rows = mem_alloc(call->result_count, sizeof *rows, err);
    bool ok = rows != NULL;
    for (size_t row = 0; ok && row < call->result_count; row++)
        ok = take_row(call->inputs, row, &rows[row], err);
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
