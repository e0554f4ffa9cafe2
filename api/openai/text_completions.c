/* /v1/completions: its prompts, and the text of its choices. */
#include <inttypes.h>
#include <stdio.h>

#include "api/codec/json_writer.h"
#include "api/openai/completions.h"
#include "engine/base/utf8.h"

static void put_top_entry(Buffer *out, Span key, float log_probability)
{
    json_put_comma(out);
    json_put_string(out, key.data, key.size);
    buffer_append_text(out, ":");
    json_put_float(out, log_probability);
}

static bool has_own_text(const TokenDetail *token, size_t rank, Span chosen_text)
{
    const Span text = token->top[rank].text;
    for (size_t better = 0; better < rank; better++) {
        if (span_equals(token->top[better].text, text))
            return false;
    }
    return text.size > 0 && !span_equals(text, chosen_text);
}

/* The likeliest tokens and the chosen one, which clients look up by its text. Keys must differ, so
 * another token that has no text of its own goes by its id, as in vLLM. */
static void put_top(Buffer *out, const TokenDetail *token, Token chosen, Span chosen_text)
{
    bool has_chosen = false;
    buffer_append_text(out, "{");
    for (size_t rank = 0; rank < token->top_count; rank++) {
        const TopToken *top = &token->top[rank];
        char name[32];
        Span key = top->id == chosen ? chosen_text : top->text;
        if (top->id != chosen && !has_own_text(token, rank, chosen_text))
            key = (Span){name, (size_t)snprintf(name, sizeof name, "token_id:%" PRId32, top->id)};
        put_top_entry(out, key, top->log_probability);
        has_chosen |= top->id == chosen;
    }
    if (!has_chosen)
        put_top_entry(out, chosen_text, token->log_probability);
    buffer_append_text(out, "}");
}

/* The parallel lists of "logprobs". */
typedef enum {
    LIST_TOKENS,
    LIST_LOGPROBS,
    LIST_TOP,
    LIST_OFFSETS,
    LIST_NULLS,
} TokenColumn;

/* The first `unscored` tokens have nothing before them to be predicted from. */
static void put_column(Buffer *out, const char *key, TokenColumn column, const Sequence *sequence,
                       size_t unscored, size_t offset)
{
    const char *text = buffer_text(&sequence->text);
    json_put_key(out, key);
    buffer_append_text(out, "[");
    for (size_t i = 0; i < sequence->details.count; i++) {
        const TokenDetail *token = &sequence->details.items[i];
        json_put_comma(out);
        switch (i < unscored && (column == LIST_LOGPROBS || column == LIST_TOP) ? LIST_NULLS
                                                                                : column) {
        case LIST_NULLS:
            buffer_append_text(out, "null");
            break;
        case LIST_TOKENS:
            json_put_string(out, text, token->text_size);
            break;
        case LIST_LOGPROBS:
            json_put_float(out, token->log_probability);
            break;
        case LIST_TOP:
            put_top(out, token, sequence->tokens.ids[i], (Span){text, token->text_size});
            break;
        case LIST_OFFSETS:
            json_put_integer(out, (int64_t)offset);
            offset += utf8_char_count(text, token->text_size);
            break;
        }
        text += token->text_size;
    }
    buffer_append_text(out, "]");
}

static void put_logprobs(Buffer *out, const Sequence *sequence, size_t unscored, ChoiceText *cursor)
{
    buffer_append_text(out, "{");
    put_column(out, "tokens", LIST_TOKENS, sequence, unscored, 0);
    put_column(out, "token_logprobs", LIST_LOGPROBS, sequence, unscored, 0);
    put_column(out, "top_logprobs", LIST_TOP, sequence, unscored, 0);
    put_column(out, "text_offset", LIST_OFFSETS, sequence, unscored, cursor->characters);
    buffer_append_text(out, "}");
    cursor->characters += utf8_char_count(sequence->text.data, sequence->text.size);
}

static void put_sequence(Exchange *exchange, const Sequence *sequence, size_t unscored,
                         ChoiceText *cursor)
{
    const Completion *completion = exchange->state;
    Buffer *out = &exchange->reply.body;
    json_put_key(out, "text");
    json_put_string(out, buffer_text(&sequence->text), sequence->text.size);
    json_put_key(out, "logprobs");
    if (completion->has_logprobs)
        put_logprobs(out, sequence, unscored, cursor);
    else
        buffer_append_text(out, "null");
}

/* Under "echo", a choice's first piece starts with the prompt: as it was sent, or as it was read.
 */
static void put_text(Exchange *exchange, const Sequence *sequence, ChoiceText *cursor)
{
    const Completion *completion = exchange->state;
    const Sequence *as_read = &generation_result(exchange->job, cursor->prompt)->echo;
    if (cursor->has_begun || (!completion->echoes && as_read->tokens.count == 0)) {
        put_sequence(exchange, sequence, 0, cursor);
        return;
    }
    Sequence whole = {0};
    Error err;
    if (completion->echoes)
        buffer_append(&whole.text, completion->echoes[cursor->prompt].data,
                      completion->echoes[cursor->prompt].size);
    if (sequence_append(&whole, as_read, &err) && sequence_append(&whole, sequence, &err))
        put_sequence(exchange, &whole, 1, cursor);
    else
        exchange->reply.body.failed = true;
    sequence_free(&whole);
}

static bool read_prompts(Exchange *exchange, const cJSON *root, GenerateInputs *out, Error *err)
{
    const cJSON *prompt = json_get(root, "prompt");
    if (!prompt)
        return error_set(err, ERR_INVALID, "'prompt' is missing");
    const bool is_text = !prompt->child || cJSON_IsString(prompt->child);
    return generate_read_inputs(exchange, prompt, is_text, out, err);
}

static bool keep_texts(const GenerateInputs *prompts, Arena *arena, Completion *out, Error *err)
{
    out->echoes = arena_alloc(arena, prompts->count, sizeof *out->echoes, err);
    for (size_t i = 0; out->echoes && i < prompts->count; i++) {
        const GenerationInput *prompt = &prompts->items[i];
        out->echoes[i] =
            (Bytes){arena_copy(arena, prompt->text, prompt->text_size, err), prompt->text_size};
        if (!out->echoes[i].data)
            return false;
    }
    return out->echoes != NULL;
}

/* A search takes at least one step, so for a "max_tokens" of 0 its token is left out. */
static bool read_echo(Exchange *exchange, cJSON *parameters, GenerateInputs *prompts, Error *err)
{
    Completion *completion = exchange->state;
    bool echoes = false;
    if (!json_read_bool(json_get(exchange->json.root, "echo"), &echoes, err))
        return false;
    if (!echoes)
        return true;
    cJSON *most = (cJSON *)options_find_given(parameters, "max_new_tokens");
    completion->only_echoes = cJSON_IsNumber(most) && most->valuedouble == 0;
    if (completion->only_echoes)
        cJSON_SetNumberHelper(most, 1);
    if (!completion->has_logprobs && prompts->items[0].text)
        return keep_texts(prompts, &exchange->arena, completion, err);
    prompts->echo = completion->has_logprobs ? ECHO_SCORES : ECHO_TOKENS;
    return true;
}

static bool start(Exchange *exchange, Error *err)
{
    static const CompletionShape shape = {"cmpl", "text_completion", "text_completion", put_text};
    static const char *const own_keys[] = {COMPLETION_KEYS, "prompt", "echo", NULL};
    cJSON *parameters = completion_read(exchange, &shape, own_keys, err);
    GenerateInputs prompts;
    return parameters && read_prompts(exchange, exchange->json.root, &prompts, err) &&
           read_echo(exchange, parameters, &prompts, err) &&
           completion_start(exchange, &prompts, parameters, err);
}

const Handler handler_openai_completions = {.state_size = sizeof(Completion),
                                            .start = start,
                                            .reply_cost = completion_reply_cost,
                                            .finish = completion_finish,
                                            .event = completion_put_event};
