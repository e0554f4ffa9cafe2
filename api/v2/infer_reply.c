#include <string.h>

#include "api/codec/json_writer.h"
#include "api/codec/tensor_binary.h"
#include "api/codec/tensor_json.h"
#include "api/generate_reply.h"
#include "api/v2/classification.h"
#include "api/v2/generate.h"
#include "api/v2/infer.h"
#include "engine/jobs/encode/encode.h"
#include "engine/jobs/inference.h"

enum {
    ELEMENT_BYTES = 10 /* of a typical number in JSON */
};

static size_t reply_cost(const Exchange *exchange)
{
    const InferState *state = exchange->state;
    if (state->call.result_count > 0)
        return generate_reply_cost(exchange->job, state->call.result_count);
    Error err;
    const Tensor *outputs = inference_outputs(exchange->job, &err);
    size_t cost = 0;
    for (size_t i = 0; outputs && i < state->output_count; i++) {
        const ChosenOutput *chosen = &state->outputs[i];
        const Tensor *tensor = &outputs[chosen->index];
        if (tensor->dtype == DTYPE_BYTES)
            cost += tensor_binary_size(tensor);
        else if (chosen->binary && !chosen->classes)
            cost += tensor_bytes(tensor) / BINARY_DISCOUNT;
        else
            cost += shape_count(&tensor->shape) * ELEMENT_BYTES;
    }
    return cost;
}

static bool classify_output(Exchange *exchange, const ChosenOutput *chosen, Tensor *tensor,
                            Error *err)
{
    /* With no max_batch_size, a first axis of any size is still taken for a batch. */
    const ServedModel *served = &exchange->served;
    const TensorSpec spec = signature_spec(served->model, SIDE_OUTPUT, chosen->index);
    const Shape declared = spec.shape;
    const ClassLabels *labels = served->labels;
    while (labels && labels->output && strcmp(labels->output, spec.name) != 0)
        labels = labels->next;
    const bool has_free_rows = declared.rank == UNKNOWN_RANK || declared.dims[0] == UNKNOWN_DIM;
    const Classification how = {
        .count = chosen->classes,
        .is_batch = served->model->max_batch_size > 0 ? tensor->shape.rank > 0
                                                      : tensor->shape.rank > 1 && has_free_rows,
        .labels = labels,
        .keys = signature_keys(served->model, SIDE_OUTPUT, chosen->index),
    };
    const Tensor scores = *tensor;
    return classify(&scores, &how, &exchange->arena, tensor, err);
}

static bool put_output(Buffer *out, const char *name, const Tensor *tensor, bool binary, Error *err)
{
    json_put_comma(out);
    buffer_append_text(out, "{\"name\":");
    json_put_text(out, name);
    json_put_member(out, "datatype", dtype_name(tensor->dtype));
    json_put_key(out, "shape");
    json_put_shape(out, &tensor->shape);
    if (binary) {
        buffer_append_text(out, ",\"parameters\":{\"binary_data_size\":");
        json_put_integer(out, (int64_t)tensor_binary_size(tensor));
        buffer_append_text(out, "}");
    } else {
        json_put_key(out, "data");
        if (!tensor_write_json(tensor, out, err))
            return false;
    }
    buffer_append_text(out, "}");
    return true;
}

/* These are parameters and not outputs, so they reach a client whichever outputs it chose. */
static void put_cuts(Exchange *exchange)
{
    const InferState *state = exchange->state;
    bool truncated =
        model_text_encoder(exchange->served.model) && encode_any_truncated(exchange->job);
    for (size_t row = 0; row < state->call.result_count; row++)
        truncated |= generation_result(exchange->job, row)->truncated;
    const bool reached_limit = inference_reached_limit(exchange->job);
    const char *warning = generate_warning(exchange->job, state->call.result_count);
    if (!truncated && !reached_limit && !warning)
        return;
    Buffer *out = &exchange->reply.body;
    buffer_append_text(out, ",\"parameters\":{");
    if (truncated)
        buffer_append_text(out, "\"truncated\":true");
    if (reached_limit)
        json_put_member(out, "finish_reason", "length");
    json_put_member(out, "warnings", warning); /* the protocol's parameters hold no lists */
    buffer_append_text(out, "}");
}

static void put_binary_tensors(Reply *reply, InferState *state, const Tensor *tensors)
{
    *decimal_write_unsigned(state->json_size, reply->body.size) = '\0';
    for (size_t i = 0; i < state->output_count; i++) {
        if (!state->outputs[i].binary)
            continue;
        reply_set_header(reply, "Content-Type", "application/octet-stream");
        reply_set_header(reply, JSON_SIZE_HEADER, state->json_size);
        tensor_write_binary(&tensors[i], &reply->body);
    }
}

static bool finish(Exchange *exchange, Error *err)
{
    const Model *model = exchange->served.model;
    InferState *state = exchange->state;
    const Tensor *all = inference_outputs(exchange->job, err);
    Tensor *tensors = arena_alloc(&exchange->arena, state->output_count, sizeof *tensors, err);
    if (!all || !tensors)
        return false;

    Buffer *out = &exchange->reply.body;
    v2_put_identity(exchange);
    put_cuts(exchange);
    buffer_append_text(out, ",\"outputs\":[");
    for (size_t i = 0; i < state->output_count; i++) {
        const ChosenOutput *chosen = &state->outputs[i];
        const char *name = signature_spec(model, SIDE_OUTPUT, chosen->index).name;
        tensors[i] = all[chosen->index];
        if ((chosen->classes && !classify_output(exchange, chosen, &tensors[i], err)) ||
            !put_output(out, name, &tensors[i], chosen->binary, err))
            return error_prefix(err, "output '%s'", name);
    }
    buffer_append_text(out, "]}");
    put_binary_tensors(&exchange->reply, state, tensors);
    return true;
}

static void put_event(Exchange *exchange, const JobEvent *news)
{
    const GenerationEvent event = generate_open_event(exchange, news);
    Buffer *out = &exchange->reply.body;
    if (event.piece.tokens.count == 0 && event.beam_count == 0)
        return;
    buffer_printf(out, "{\"row\":%zu", event.input);
    generate_put_progress(out, &event);
    buffer_append_text(out, "}");
}

const Handler handler_infer = {.state_size = sizeof(InferState),
                               .start = infer_start,
                               .reply_cost = reply_cost,
                               .finish = finish,
                               .event = put_event};
