/* generate and generate_stream. */
#include "api/v2/generate.h"

#include "api/codec/json_writer.h"
#include "api/codec/tensor_json.h"
#include "api/generate_reply.h"
#include "api/generate_request.h"
#include "api/v2/v2.h"

static bool start(Exchange *exchange, Error *err)
{
    static const char *const own_keys[] = {"text_input", "input_ids", NULL};
    if (!generate_check_model(&exchange->served, err) ||
        !exchange->dialect->read_body(exchange, err))
        return false;
    cJSON *root = exchange->json.root;
    const cJSON *parameters = generate_gather_parameters(exchange, root, own_keys, err);
    if (!parameters)
        return false;
    const cJSON *text = json_get(root, "text_input");
    const cJSON *ids = json_get(root, "input_ids");
    if (!text == !ids)
        return error_set(err, ERR_INVALID, "send exactly one of 'text_input' and 'input_ids'");
    const cJSON *given = text ? text : ids;
    GenerateInputs *inputs = exchange->state;
    if (!generate_read_inputs(exchange, given, text != NULL, inputs, err))
        return false;
    if (inputs->is_list && exchange->streams)
        return error_set(err, ERR_INVALID,
                         "'%s' is a list of inputs, but generate_stream takes one", given->string);
    return generate_create_job(exchange, inputs, parameters, err);
}

static void put_token_ids(Buffer *out, const TokenList *tokens)
{
    json_put_key(out, "token_ids");
    tensor_write_json_numbers(&(Tensor){DTYPE_I32, shape_vector(tokens->count), tokens->ids}, out);
}

static void put_text(Buffer *out, const char *key, const Buffer *text)
{
    json_put_key(out, key);
    json_put_string(out, buffer_text(text), text->size);
}

static void put_finish_reason(Buffer *out, FinishReason reason)
{
    static const char *const names[] = {[FINISH_NOT_YET] = NULL,
                                        [FINISH_EOS] = "eos_token",
                                        [FINISH_LENGTH] = "length",
                                        [FINISH_STOP] = "stop_sequence"};
    json_put_member(out, "finish_reason", names[reason]);
}

/* Leaves its object open. */
static void open_token(Buffer *out, const TopToken *token)
{
    json_put_comma(out);
    buffer_append_text(out, "{\"id\":");
    json_put_integer(out, token->id);
    json_put_key(out, "text");
    json_put_string(out, token->text.data, token->text.size);
    json_put_key(out, "logprob");
    json_put_float(out, token->log_probability);
    buffer_append_text(out, token->is_special ? ",\"special\":true" : ",\"special\":false");
}

static void put_top_logprobs(Buffer *out, const TokenDetail *detail)
{
    buffer_append_text(out, ",\"top_logprobs\":[");
    for (size_t rank = 0; rank < detail->top_count; rank++) {
        open_token(out, &detail->top[rank]);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]");
}

static void put_logprobs(Buffer *out, const Sequence *sequence)
{
    const char *text = buffer_text(&sequence->text);
    json_put_key(out, "logprobs");
    buffer_append_text(out, "[");
    for (size_t i = 0; i < sequence->details.count; i++) {
        const TokenDetail *detail = &sequence->details.items[i];
        open_token(out, &(TopToken){.id = sequence->tokens.ids[i],
                                    .log_probability = detail->log_probability,
                                    .text = {text, detail->text_size},
                                    .is_special = detail->is_special});
        if (detail->top_count > 0)
            put_top_logprobs(out, detail);
        buffer_append_text(out, "}");
        text += detail->text_size;
    }
    buffer_append_text(out, "]");
}

/* The protocol's place for the details of what is in "text_output". */
static void put_details(Buffer *out, const Sequence *sequence)
{
    json_put_key(out, "details");
    buffer_append_text(out, "{");
    put_finish_reason(out, sequence->finish_reason);
    put_logprobs(out, sequence);
    buffer_append_text(out, "}");
}

static void put_sequences(Buffer *out, const char *key, const Sequence *sequences, size_t count)
{
    json_put_key(out, key);
    buffer_append_text(out, "[");
    for (const Sequence *sequence = sequences; sequence < sequences + count; sequence++) {
        json_put_comma(out);
        buffer_append_text(out, "{");
        put_text(out, "text", &sequence->text);
        put_token_ids(out, &sequence->tokens);
        json_put_key(out, "score");
        json_put_float(out, sequence->score);
        put_finish_reason(out, sequence->finish_reason);
        if (sequence->details.count > 0)
            put_logprobs(out, sequence);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]");
}

void generate_put_progress(Buffer *out, const GenerationEvent *event)
{
    put_token_ids(out, &event->piece.tokens);
    if (event->piece.details.count > 0)
        put_details(out, &event->piece);
    if (event->beam_count > 0)
        put_sequences(out, "beams", event->beams, event->beam_count);
}

static void put_event(Exchange *exchange, const JobEvent *news)
{
    const GenerationEvent event = generate_open_event(exchange, news);
    if (event.beam_count == 0 && event.piece.tokens.count == 0 && event.piece.text.size == 0)
        return;
    Buffer *out = &exchange->reply.body;
    v2_put_identity(exchange);
    put_text(out, "text_output", &event.piece.text);
    generate_put_progress(out, &event);
    buffer_append_text(out, "}");
}

static void put_result(Exchange *exchange, const GenerationResult *result)
{
    Buffer *out = &exchange->reply.body;
    v2_put_identity(exchange);
    if (exchange->streams)
        buffer_append_text(out, ",\"text_output\":\"\",\"token_ids\":[]"); /* all has been sent */
    else
        put_text(out, "text_output", &result->sequences[0].text);
    put_sequences(out, "sequences", result->sequences, result->sequence_count);
    const Sequence *best = &result->sequences[0];
    if (best->details.count > 0)
        put_details(out,
                    exchange->streams ? &(Sequence){.finish_reason = best->finish_reason} : best);
    if (result->truncated)
        buffer_append_text(out, ",\"truncated\":true");
    generate_put_warnings(out, result->warning);
    buffer_printf(out, ",\"usage\":{\"input_tokens\":%zu,\"output_tokens\":%zu}}",
                  result->input_tokens, result->output_tokens);
}

static bool finish(Exchange *exchange, Error *err)
{
    (void)err;
    const GenerateInputs *inputs = exchange->state;
    Buffer *out = &exchange->reply.body;
    if (inputs->is_list) {
        v2_put_identity(exchange);
        buffer_append_text(out, ",\"results\":[");
    }
    for (size_t i = 0; i < inputs->count; i++) {
        if (i > 0)
            json_put_comma(out);
        put_result(exchange, generation_result(exchange->job, i));
    }
    if (inputs->is_list)
        buffer_append_text(out, "]}");
    if (!exchange->streams)
        buffer_append_text(out, "\n");
    return true;
}

static size_t reply_cost(const Exchange *exchange)
{
    const GenerateInputs *inputs = exchange->state;
    return generate_reply_cost(exchange->job, inputs->count);
}

const Handler handler_generate = {.state_size = sizeof(GenerateInputs),
                                  .start = start,
                                  .reply_cost = reply_cost,
                                  .finish = finish,
                                  .event = put_event};
