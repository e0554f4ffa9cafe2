#include "engine/jobs/prompt_echo.h"

#include <math.h>

#include "engine/jobs/output_text.h"

bool prompt_echo_reserve(PromptEcho *echo, size_t tokens, size_t top_count, Arena *arena,
                         Error *err)
{
    *echo = (PromptEcho){arena_alloc(arena, tokens, sizeof *echo->steps, err),
                         arena_alloc(arena, tokens * top_count, sizeof *echo->top, err), top_count};
    return echo->steps && echo->top;
}

void prompt_echo_score(PromptEcho *echo, const SearchSpec *spec, const Kernels *kernels,
                       size_t position, float *logits)
{
    const size_t next = position + 1;
    Candidates top = {.items = echo->top + next * echo->top_count, .capacity = echo->top_count};
    kernels->log_softmax(logits, logits, spec->vocabulary);
    if (top.capacity > 0) {
        candidates_offer_scores(&top, kernels, logits, spec->vocabulary);
        candidates_sort(&top);
    }
    echo->steps[next] = (StepDetail){logits[spec->prompt[next]], (uint32_t)top.count, top.items};
}

bool prompt_echo_write(const PromptEcho *echo, const TokenList *prompt, const Tokenizer *tokenizer,
                       Sequence *out, Error *err)
{
    static const Constraints none;
    for (size_t i = 0; echo->steps && i < prompt->count; i++) {
        if (isnan(echo->steps[i].log_probability))
            return error_set(err, ERR_BAD_MODEL, "the model's scores are NaN at token %zu", i);
    }
    OutputText text = {.tokenizer = tokenizer, .constraints = &none};
    const Hypothesis whole = {
        .tokens = prompt->ids, .details = echo->steps, .length = prompt->count};
    const bool ok = output_text_extend(&text, whole, OUTPUT_ALL, out, err);
    output_text_free(&text);
    return ok;
}
