/* An encoder as tensors: texts or ids in, and vectors or logits out. */
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/jobs/encode/encode_job.h"
#include "engine/jobs/tensor_interface.h"
#include "engine/jobs/text_tensors.h"

/* Texts come last, as a model with no tokenizer lacks them. */
enum {
    IN_TYPES = IN_MASK + 1,
    IN_TEXT,
    IN_PAIR,
};

static const TensorSpec encoder_inputs[] = {
    [IN_IDS] = {"input_ids", DTYPE_I64, {2, {-1, -1}}},
    [IN_MASK] = {"attention_mask", DTYPE_I64, {2, {-1, -1}}},
    [IN_TYPES] = {"token_type_ids", DTYPE_I64, {2, {-1, -1}}},
    [IN_TEXT] = {"text_input", DTYPE_BYTES, {1, {-1}}},
    [IN_PAIR] = {"text_pair", DTYPE_BYTES, {1, {-1}}},
};

static bool serves(const Model *model)
{
    return model_text_encoder(model) != NULL;
}

static size_t count_tensors(const Model *model, Side side)
{
    const TextEncoder *encoder = model_text_encoder(model);
    if (side == SIDE_OUTPUT)
        return 1;
    if (!encoder->tokenizer)
        return IN_TEXT;
    return encoder->task == ENCODER_CLASSIFIES ? IN_PAIR + 1 : IN_PAIR;
}

static TensorSpec find_spec(const Model *model, Side side, size_t index)
{
    const TextEncoder *encoder = model_text_encoder(model);
    const int64_t width = (int64_t)encoder->width;
    if (side == SIDE_INPUT)
        return encoder_inputs[index];
    if (encoder->task == ENCODER_LABELS_TOKENS)
        return (TensorSpec){"logits", DTYPE_F32, {3, {-1, -1, width}}};
    return (TensorSpec){
        encoder->task == ENCODER_EMBEDS ? "embedding" : "logits", DTYPE_F32, {2, {-1, width}}};
}

static bool check_defaults(const Model *model, const cJSON *defaults, Error *err)
{
    Arena arena = {0};
    EncodeSettings settings;
    const bool ok =
        encode_settings_read(model_text_encoder(model), defaults, NULL, &arena, &settings, err);
    arena_free(&arena);
    return ok;
}

static bool take_text(const Tensor *inputs, size_t index, size_t row, Span *out, Error *err)
{
    Bytes text;
    if (!text_tensors_text(&inputs[index], encoder_inputs[index].name, row, &text, err))
        return false;
    *out = (Span){text.size > 0 ? text.data : "", text.size};
    return true;
}

static bool take_row(const Model *model, const Tensor *inputs, size_t row, EncodeInput *out,
                     Error *err)
{
    if (!inputs[IN_IDS].dtype) {
        const bool has_pair = count_tensors(model, SIDE_INPUT) > IN_PAIR && inputs[IN_PAIR].dtype;
        return take_text(inputs, IN_TEXT, row, &out->text, err) &&
               (!has_pair || take_text(inputs, IN_PAIR, row, &out->pair, err));
    }
    const Tensor *mask = &inputs[IN_MASK];
    out->ids = text_tensors_unmasked(&inputs[IN_IDS], mask, row, &out->id_count, err);
    if (out->ids && inputs[IN_TYPES].dtype)
        out->types = text_tensors_unmasked(&inputs[IN_TYPES], mask, row, &out->id_count, err);
    return out->ids != NULL;
}

static Job *create(Model *model, InferenceRequest *call, Error *err)
{
    const Tensor *source = text_tensors_choose(call->inputs, encoder_inputs,
                                               count_tensors(model, SIDE_INPUT), IN_TEXT, err);
    const size_t count = source ? (size_t)source->shape.dims[0] : 0;
    if (!source || !encode_check_input_count(count, err))
        return NULL;
    EncodeInput *rows = mem_alloc(count, sizeof *rows, err);
    bool ok = rows != NULL;
    for (size_t row = 0; ok && row < count; row++)
        ok = take_row(model, call->inputs, row, &rows[row], err);
    const EncodeRequest request = {.inputs = rows,
                                   .input_count = count,
                                   .noun = "row",
                                   .defaults = call->defaults,
                                   .parameters = call->parameters,
                                   .wants_logits = true};
    Job *job = ok ? encode_create(model, &request, err) : NULL;
    mem_free(rows);
    if (job) {
        ((EncodeJob *)job)->mask = call->inputs[IN_MASK];
        call->inputs[IN_MASK].data = NULL;
    }
    return job;
}

/* Each token's logits go where its id was. Those of padding are zeros. */
static void place_tokens(const EncodeJob *job, size_t row, size_t length, float *out)
{
    const EncodeResult *result = &job->readings[row].result;
    const size_t width = job->encoder->width;
    const int64_t *mask = job->mask.data;
    for (size_t at = 0, token = 0; token < result->tokens; at++) {
        if (!mask || mask[row * length + at])
            memcpy(out + at * width, result->values + token++ * width, width * sizeof *out);
    }
}

static size_t longest_row(const EncodeJob *job)
{
    size_t longest = job->mask.data ? (size_t)job->mask.shape.dims[1] : 0;
    for (size_t row = 0; row < job->reading_count; row++)
        longest = size_max(longest, job->readings[row].result.tokens);
    return longest;
}

static const Tensor *outputs(Job *base, Error *err)
{
    EncodeJob *job = (EncodeJob *)base;
    if (job->output.data)
        return &job->output;
    const bool has_tokens = job->encoder->task == ENCODER_LABELS_TOKENS;
    const size_t rows = job->reading_count, width = job->settings.dimensions;
    const size_t length = has_tokens ? longest_row(job) : 1;
    float *data = arena_alloc(&job->arena, rows * length, width * sizeof *data, err);
    if (!data)
        return NULL;
    for (size_t row = 0; row < rows; row++) {
        if (has_tokens)
            place_tokens(job, row, length, data + row * length * width);
        else
            memcpy(data + row * width, job->readings[row].result.values, width * sizeof *data);
    }
    const Shape shape = has_tokens ? (Shape){3, {(int64_t)rows, (int64_t)length, (int64_t)width}}
                                   : (Shape){2, {(int64_t)rows, (int64_t)width}};
    job->output = (Tensor){DTYPE_F32, shape, data};
    return &job->output;
}

static bool reached_limit(const Job *job)
{
    (void)job;
    return false;
}

const TensorInterface encoder_interface = {.serves = serves,
                                           .takes_text = true,
                                           .count = count_tensors,
                                           .spec = find_spec,
                                           .check_defaults = check_defaults,
                                           .create = create,
                                           .outputs = outputs,
                                           .reached_limit = reached_limit};
