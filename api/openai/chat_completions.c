/* /v1/chat/completions: its conversation, and the messages of its choices. */
#include "api/codec/json_writer.h"
#include "api/openai/completions.h"
#include "api/openai/token_logprob.h"
#include "api/parameters.h"

static void put_logprobs(Buffer *out, const Sequence *sequence)
{
    const char *text = buffer_text(&sequence->text);
    buffer_append_text(out, "{\"content\":[");
    for (size_t i = 0; i < sequence->details.count; i++) {
        const TokenDetail *token = &sequence->details.items[i];
        open_token_logprob(out, (Span){text, token->text_size}, token->log_probability);
        buffer_append_text(out, ",\"top_logprobs\":[");
        for (size_t rank = 0; rank < token->top_count; rank++) {
            open_token_logprob(out, token->top[rank].text, token->top[rank].log_probability);
            buffer_append_text(out, "}");
        }
        buffer_append_text(out, "]}");
        text += token->text_size;
    }
    buffer_append_text(out, "]}");
}

static void put_message(Exchange *exchange, const Sequence *sequence, ChoiceText *cursor)
{
    const Completion *completion = exchange->state;
    Buffer *out = &exchange->reply.body;
    json_put_key(out, exchange->streams ? "delta" : "message");
    buffer_append_text(out, cursor->has_begun ? "{" : "{\"role\":\"assistant\"");
    json_put_key(out, "content");
    json_put_string(out, buffer_text(&sequence->text), sequence->text.size);
    buffer_append_text(out, "},\"logprobs\":");
    if (completion->has_logprobs)
        put_logprobs(out, sequence);
    else
        buffer_append_text(out, "null");
}

static bool refuse_tools(const cJSON *root, const char *list_key, const char *choice_key,
                         Error *err)
{
    const cJSON *list = json_get(root, list_key);
    const cJSON *choice = json_get(root, choice_key);
    const bool has_tools = list && (!cJSON_IsArray(list) || list->child);
    const bool needs_one = choice && !json_is_text(choice, "none") && !json_is_text(choice, "auto");
    return (!has_tools && !needs_one) ||
           error_set(err, ERR_UNSUPPORTED,
                     "'%s' is not supported; for JSON that fits a schema, use 'response_format'",
                     has_tools ? list_key : choice_key);
}

/* As in vLLM, the template also gets "reasoning_effort". */
static bool read_variables(cJSON *root, Conversation *out, Error *err)
{
    cJSON *variables = (cJSON *)json_get(root, "chat_template_kwargs");
    const cJSON *effort = json_get(root, "reasoning_effort");
    if (effort && !variables)
        variables = cJSON_AddObjectToObject(root, "chat_template_kwargs");
    out->variables = variables;
    return !effort || (variables && !cJSON_IsObject(variables)) ||
           parameters_set(variables, "reasoning_effort", cJSON_Duplicate(effort, true), err);
}

static bool start(Exchange *exchange, Error *err)
{
    static const CompletionShape shape = {"chatcmpl", "chat.completion", "chat.completion.chunk",
                                          put_message};
    static const char *const own_keys[] = {
        COMPLETION_KEYS, "messages", "chat_template_kwargs", "reasoning_effort", "tools",
        "tool_choice", "functions", "function_call",
        /* These change no answer. */
        "parallel_tool_calls", "store", "metadata", "service_tier", "prompt_cache_key",
        "safety_identifier", NULL};
    const cJSON *parameters = completion_read(exchange, &shape, own_keys, err);
    cJSON *root = exchange->json.root;
    if (!parameters || !refuse_tools(root, "tools", "tool_choice", err) ||
        !refuse_tools(root, "functions", "function_call", err))
        return false;
    Conversation conversation = {.messages = json_get(root, "messages")};
    const GenerateInputs prompts = {&(GenerationInput){.conversation = &conversation}, .count = 1};
    return read_variables(root, &conversation, err) &&
           completion_start(exchange, &prompts, parameters, err);
}

const Handler handler_openai_chat = {.state_size = sizeof(Completion),
                                     .start = start,
                                     .reply_cost = completion_reply_cost,
                                     .finish = completion_finish,
                                     .event = completion_put_event};
