/* Routes that describe the server, or one model. */
#include <inttypes.h>
#include <string.h>

#include "api/codec/json_writer.h"
#include "api/codec/tensor_json.h"
#include "api/http/exchange.h"
#include "config/version.h"
#include "engine/jobs/encode/settings.h"
#include "engine/jobs/generate.h"
#include "engine/jobs/inference.h"
#include "engine/jobs/splitting.h"

static void answer_server(Exchange *exchange)
{
    buffer_append_text(
        &exchange->reply.body,
        "{\"name\":\"beamd\",\"version\":\"" BEAMD_VERSION "\",\"extensions\":["
        "\"binary_tensor_data\",\"classification\",\"generate\","
        "\"model_configuration\",\"model_repository\",\"parameters\",\"statistics\"]}\n");
}

static Buffer *open_with_name(Exchange *exchange)
{
    Buffer *out = &exchange->reply.body;
    buffer_append_text(out, "{\"name\":");
    json_put_text(out, exchange->served.name);
    return out;
}

static void answer_model_ready(Exchange *exchange)
{
    const bool ready = exchange->served.model && !exchange->api->stopping;
    exchange->reply.status = ready ? 200 : 503;
    buffer_append_text(open_with_name(exchange),
                       ready ? ",\"ready\":true}\n"
                             : ",\"ready\":false,\"error\":\"the model is not ready; see "
                               "/v2/repository/index\"}\n");
}

static void put_version(void *context, const ServedModel *served, ModelState state,
                        const char *reason)
{
    (void)reason;
    Exchange *exchange = context;
    if (state != MODEL_READY || strcmp(served->name, exchange->served.name) != 0)
        return;
    json_put_comma(&exchange->reply.body);
    buffer_printf(&exchange->reply.body, "\"%" PRId64 "\"", served->version);
}

/* Writes what follows a tensor's name. */
typedef void SpecWriter(Buffer *out, const Model *model, Side side, const TensorSpec *spec);

static void put_specs(Buffer *out, const char *key, const Model *model, Side side, SpecWriter *put)
{
    json_put_key(out, key);
    buffer_append_text(out, "[");
    for (size_t i = 0; i < signature_count(model, side); i++) {
        const TensorSpec spec = signature_spec(model, side, i);
        json_put_comma(out);
        buffer_append_text(out, "{\"name\":");
        json_put_text(out, spec.name);
        put(out, model, side, &spec);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]");
}

static void put_metadata_spec(Buffer *out, const Model *model, Side side, const TensorSpec *spec)
{
    buffer_printf(out, ",\"datatype\":\"%s\",\"shape\":", dtype_name(spec->dtype));
    json_put_shape(out, &spec->shape);
    Error err;
    size_t index;
    const Tensor *keys = signature_find(model, side, spec->name, &index, &err)
                             ? signature_keys(model, side, index)
                             : NULL;
    if (!keys)
        return;
    json_put_key(out, side == SIDE_INPUT ? "features" : "classes");
    const size_t start = out->size;
    if (!tensor_write_json(keys, out, &err)) { /* they are not UTF-8 */
        buffer_resize(out, start);
        buffer_append_text(out, "[]");
    }
}

/* One string, as the protocol's parameters hold no lists. */
static void put_languages(Buffer *out, const Tokenizer *tokenizer)
{
    Buffer codes = {0};
    for (size_t i = 0; tokenizer_language_code(tokenizer, i); i++)
        buffer_printf(&codes, "%s%s", i > 0 ? " " : "", tokenizer_language_code(tokenizer, i));
    json_put_member(out, "languages", codes.data);
    out->failed |= codes.failed;
    buffer_free(&codes);
}

/* What a client must know to make a request that the model accepts. */
static void put_generation_info(Buffer *out, const ServedModel *served)
{
    const Generator *generator = model_generator(served->model, NULL);
    if (!generator)
        return;
    json_put_member(out, "family", generator->family);
    buffer_printf(out, ",\"vocabulary_size\":%zu,\"max_input_tokens\":%zu", generator->vocabulary,
                  generator->max_input_tokens);
    if (served->model->limits.beams > 0)
        buffer_printf(out, ",\"max_beams\":%zu", served->model->limits.beams);
    json_put_member(out, "split", cJSON_GetStringValue(json_get(served->parameters, "split")));
    if (!generator->tokenizer)
        return;
    put_languages(out, generator->tokenizer);
    if (generator->chat)
        buffer_append_text(out, ",\"chat\":true");
    const char *prefix = cJSON_GetStringValue(json_get(served->parameters, "prefix"));
    if (splitting_is_translation(generator, span_of(prefix ? prefix : "")) ||
        json_get(served->parameters, "target_lang"))
        buffer_append_text(out, ",\"translates\":true");
    /* A configured prefix names the task, so the example leaves out its own. */
    const char *task_end = strstr(generator->example_input, ": ");
    const bool has_task = task_end && prefix;
    json_put_member(out, "example_input",
                    has_task ? task_end + strlen(": ") : generator->example_input);
}

static void put_encoder_info(Buffer *out, const Model *model)
{
    const TextEncoder *encoder = model_text_encoder(model);
    if (!encoder)
        return;
    json_put_member(out, "family", encoder->family);
    json_put_member(out, "task", encoder_task_name(encoder));
    buffer_printf(out, ",\"vocabulary_size\":%zu,\"max_input_tokens\":%zu", encoder->vocabulary,
                  encoder->max_tokens);

    /* Each is a JSON text, as the protocol's parameters hold no lists or objects. */
    Buffer labels = {0};
    for (size_t i = 0; encoder->labels && i < encoder->width; i++) {
        buffer_append_text(&labels, i > 0 ? "," : "[");
        json_put_text(&labels, encoder->labels[i]);
    }
    buffer_append_text(&labels, "]");
    char *prompts = encoder->prompts ? cJSON_PrintUnformatted(encoder->prompts) : NULL;
    json_put_member(out, "labels", encoder->labels ? labels.data : NULL);
    json_put_member(out, "prompts", prompts);
    out->failed |= labels.failed || (encoder->prompts && !prompts);
    buffer_free(&labels);
    cJSON_free(prompts);
}

static void put_speech_info(Buffer *out, const Model *model)
{
    const Transcriber *transcriber = model_transcriber(model);
    if (!transcriber)
        return;
    json_put_member(out, "family", transcriber->generator->family);
    json_put_member(out, "task", "automatic-speech-recognition");
}

static void answer_model(Exchange *exchange)
{
    const Model *model = exchange->served.model;
    Buffer *out = open_with_name(exchange);
    buffer_append_text(out, ",\"versions\":[");
    registry_visit(exchange->api->registry, put_version, exchange);
    buffer_printf(out, "],\"platform\":\"%s\"", model->kind->platform);
    put_specs(out, "inputs", model, SIDE_INPUT, put_metadata_spec);
    put_specs(out, "outputs", model, SIDE_OUTPUT, put_metadata_spec);

    buffer_append_text(out, ",\"parameters\":{");
    if (exchange->served.commit[0])
        json_put_member(out, "commit", exchange->served.commit);
    put_generation_info(out, &exchange->served);
    put_encoder_info(out, model);
    put_speech_info(out, model);
    buffer_append_text(out, "}}\n");
}

static void put_config_spec(Buffer *out, const Model *model, Side side, const TensorSpec *spec)
{
    Shape dims = spec->shape;
    if (model->max_batch_size > 0 && dims.rank > 0)
        memmove(dims.dims, dims.dims + 1, (size_t)--dims.rank * sizeof *dims.dims);
    buffer_printf(out, ",\"data_type\":\"TYPE_%s\",\"dims\":",
                  spec->dtype == DTYPE_BYTES ? "STRING" : dtype_name(spec->dtype));
    json_put_shape(out, &dims);
    if (side == SIDE_INPUT)
        buffer_printf(out, ",\"format\":\"FORMAT_NONE\",\"optional\":%s",
                      signature_takes_text(model) ? "true" : "false");
}

static void answer_model_config(Exchange *exchange)
{
    const Model *model = exchange->served.model;
    Buffer *out = open_with_name(exchange);
    buffer_printf(out, ",\"platform\":\"%s\",\"backend\":\"beamd\",\"max_batch_size\":%zu",
                  model->kind->platform, model->max_batch_size);
    put_specs(out, "input", model, SIDE_INPUT, put_config_spec);
    put_specs(out, "output", model, SIDE_OUTPUT, put_config_spec);
    buffer_append_text(out, "}\n");
}

const Handler handler_server = {.answer = answer_server};
const Handler handler_model_ready = {.answer = answer_model_ready};
const Handler handler_model = {.answer = answer_model};
const Handler handler_model_config = {.answer = answer_model_config};
