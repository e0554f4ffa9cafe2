#include "engine/search/history.h"

#include "engine/base/sizes.h"

static size_t count_sets(const GenerationOptions *options)
{
    return (options->repetition_penalty != 1) + (options->no_repeat_ngram_size > 0);
}

size_t history_bytes(const SearchSpec *spec, bool live)
{
    const GenerationOptions *options = spec->options;
    const size_t per_step = sizeof(uint16_t) + (options->details ? sizeof(StepDetail) : 0);
    const size_t for_rules = sizeof(uint64_t) + count_sets(options) * NGRAM_BYTES_PER_TOKEN;
    const size_t capacity = (live ? spec->prompt_length : 0) + spec->max_new_tokens;
    return spec->max_new_tokens * per_step + capacity * (sizeof(Token) + (live ? for_rules : 0));
}

static void push_token(History *history, Token token)
{
    hashed_tokens_push(&history->sequence, token);
    ngrams_add_last(&history->distinct, &history->sequence);
    ngrams_add_last(&history->ngrams, &history->sequence);
}

static bool init_for_rules(History *history, const GenerationOptions *options, size_t capacity,
                           Arena *arena, Error *err)
{
    if (count_sets(options) == 0 && options->encoder_no_repeat_ngram_size == 0)
        return true;
    history->sequence.hashes = arena_alloc(arena, capacity + 1, sizeof(uint64_t), err);
    return history->sequence.hashes &&
           ngrams_init(&history->distinct, options->repetition_penalty != 1, capacity, arena,
                       err) &&
           ngrams_init(&history->ngrams, options->no_repeat_ngram_size, capacity, arena, err);
}

bool history_init(History *history, const SearchSpec *spec, bool live, Arena *arena, Error *err)
{
    const size_t steps = spec->max_new_tokens;
    const size_t prompt = live ? spec->prompt_length : 0;
    *history = (History){.sequence.tokens =
                             arena_alloc_aligned(arena, (prompt + steps) * sizeof(Token), err),
                         .prompt_length = prompt,
                         .rows = arena_alloc_aligned(arena, steps * sizeof *history->rows, err)};
    if (!history->sequence.tokens || !history->rows ||
        (live && !init_for_rules(history, spec->options, prompt + steps, arena, err)))
        return false;
    for (size_t i = 0; i < prompt; i++)
        push_token(history, spec->prompt[i]);
    if (spec->options->details)
        history->details = arena_alloc_aligned(arena, steps * sizeof *history->details, err);
    return history->details || !spec->options->details;
}

void history_push(History *history, Token token, size_t row, StepDetail detail)
{
    const size_t step = history_steps(history);
    history->rows[step] = (uint16_t)row;
    if (history->details)
        history->details[step] = detail;
    push_token(history, token);
}

void history_copy(History *to, const History *from)
{
    size_t step = size_min(history_steps(to), history_steps(from));
    while (step > 0 && to->rows[step - 1] != from->rows[step - 1])
        step--;
    for (; history_steps(to) > step; to->sequence.length--) {
        ngrams_remove_last(&to->distinct, &to->sequence);
        ngrams_remove_last(&to->ngrams, &to->sequence);
    }
    for (; step < history_steps(from); step++)
        history_push(to, from->sequence.tokens[from->prompt_length + step], from->rows[step],
                     from->details ? from->details[step] : (StepDetail){0});
}
