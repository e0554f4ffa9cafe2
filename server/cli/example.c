#include "server/cli/example.h"

#include <ctype.h>
#include <string.h>

#include "api/codec/json_writer.h"
#include "engine/base/sizes.h"
#include "engine/jobs/encode/settings.h"
#include "engine/jobs/inference.h"

enum {
    BEAMS = 4,
    MOST_ELEMENTS = 256 /* in a command that someone would paste */
};

static void put_generation_body(const Model *model, Buffer *body)
{
    const Generator *generator = model_generator(model, NULL);
    if (generator->tokenizer) {
        buffer_append_text(body, "{\"text_input\": ");
        json_put_text(body, generator->example_input);
    } else {
        buffer_append_text(body, "{\"input_ids\": [3, 2, 1]");
    }
    const size_t beams = model->limits.beams > 0 ? size_min(model->limits.beams, BEAMS) : BEAMS;
    buffer_printf(body, ", \"parameters\": {\"num_beams\": %zu}}", beams);
}

/* Gives the route's path, or NULL for the model's own /predict. */
static const char *put_encoder_body(const ServedModel *served, Buffer *body)
{
    const TextEncoder *encoder = model_text_encoder(served->model);
    if (encoder->task != ENCODER_EMBEDS && !encoder_ranks(encoder)) {
        buffer_append_text(body, "{\"inputs\": \"Ada Lovelace loved living in London.\"}");
        return NULL;
    }
    buffer_append_text(body, "{\"model\": ");
    json_put_text(body, served->name);
    if (encoder->task == ENCODER_EMBEDS) {
        buffer_append_text(body, ", \"input\": \"Paris is in France.\"}");
        return "/v1/embeddings";
    }
    buffer_append_text(body, ", \"query\": \"Where is Paris?\", \"documents\": "
                             "[\"Cats sleep a lot.\", \"Paris is in France.\"]}");
    return "/v1/rerank";
}

/* Ones, with every free dimension 1. Gives false when that would be long. */
static bool put_tensor_body(const Model *model, Buffer *body)
{
    size_t total = 0;
    buffer_append_text(body, "{\"inputs\":[");
    for (size_t i = 0; i < signature_count(model, SIDE_INPUT); i++) {
        TensorSpec spec = signature_spec(model, SIDE_INPUT, i);
        if (spec.shape.rank == UNKNOWN_RANK)
            spec.shape = shape_vector(1);
        for (int axis = 0; axis < spec.shape.rank; axis++) {
            if (spec.shape.dims[axis] > MOST_ELEMENTS)
                return false;
            if (spec.shape.dims[axis] == UNKNOWN_DIM)
                spec.shape.dims[axis] = 1;
        }
        const size_t count = shape_count(&spec.shape);
        if (count > MOST_ELEMENTS - total)
            return false;
        total += count;
        json_put_comma(body);
        buffer_append_text(body, "{\"name\":");
        json_put_text(body, spec.name);
        buffer_printf(body, ",\"datatype\":\"%s\",\"shape\":", dtype_name(spec.dtype));
        json_put_shape(body, &spec.shape);
        buffer_append_text(body, ",\"data\":[");
        for (size_t element = 0; element < count; element++) {
            json_put_comma(body);
            buffer_append_text(body, spec.dtype == DTYPE_BYTES ? "\"1\"" : "1");
        }
        buffer_append_text(body, "]}");
    }
    buffer_append_text(body, "]}");
    return true;
}

static void put_path_segment(const char *text, Buffer *out)
{
    for (; *text; text++) {
        const unsigned char c = (unsigned char)*text;
        buffer_printf(out, isalnum(c) || strchr("-._", c) ? "%c" : "%%%02X", c);
    }
}

static void put_shell_word(const char *text, Buffer *out)
{
    buffer_append_text(out, "'");
    for (; *text; text++) {
        if (*text == '\'')
            buffer_append_text(out, "'\\''");
        else
            buffer_append(out, text, 1);
    }
    buffer_append_text(out, "'");
}

void example_command(const ServedModel *served, const char *url, bool needs_key, Buffer *out)
{
    const Model *model = served->model;
    Buffer body = {0};
    const char *action = "/generate_stream";
    const char *path = NULL;
    const TextEncoder *encoder = model_text_encoder(model);
    if (model_generator(model, NULL)) {
        put_generation_body(model, &body);
    } else if (encoder && encoder->tokenizer) {
        path = put_encoder_body(served, &body);
        action = "/predict";
    } else if (model_transcriber(model)) {
        path = "/v1/audio/transcriptions";
        buffer_printf(&body, "model=%s", served->name);
    } else {
        action = put_tensor_body(model, &body) ? "/infer" : "";
    }

    /* A certificate names the service, and seldom the local address. */
    buffer_printf(out, "curl %s%s%s%s", model_generator(model, NULL) ? "-N " : "",
                  strncmp(url, "https:", strlen("https:")) == 0 ? "-k " : "", url,
                  path ? path : "/v2/models/");
    if (!path) {
        put_path_segment(served->name, out);
        buffer_append_text(out, action);
    }
    if (needs_key)
        buffer_append_text(out, " -H \"Authorization: Bearer $BEAMD_API_KEY\"");
    if (*action) {
        buffer_append_text(out, model_transcriber(model) ? " -F file=@talk.mp3 -F " : " -d ");
        put_shell_word(buffer_text(&body), out);
    }
    buffer_free(&body);
}
