#include "engine/search/beam.h"

#include "engine/base/sizes.h"

static size_t count_sets(const GenerationOptions *options)
{
    return (options->repetition_penalty != 1) + (options->no_repeat_ngram_size > 0);
}

size_t beam_bytes(const SearchSpec *spec, bool live)
{
    const GenerationOptions *options = spec->options;
    const size_t per_step = sizeof(uint16_t) + (options->details ? sizeof(StepDetail) : 0);
    const size_t for_rules = sizeof(uint64_t) + count_sets(options) * NGRAM_BYTES_PER_TOKEN;
    const size_t capacity = (live ? spec->prompt_length : 0) + spec->max_new_tokens;
    return spec->max_new_tokens * per_step + capacity * (sizeof(Token) + (live ? for_rules : 0));
}

static void push_token(Beam *beam, Token token)
{
    hashed_tokens_push(&beam->sequence, token);
    if (!beam->sequence.hashes)
        return;
    ngrams_add_last(&beam->distinct);
    ngrams_add_last(&beam->ngrams);
}

bool beam_init(Beam *beam, const SearchSpec *spec, bool live, Arena *arena, Error *err)
{
    const GenerationOptions *options = spec->options;
    const size_t steps = spec->max_new_tokens;
    *beam = (Beam){.spec = spec,
                   .prompt_length = live ? spec->prompt_length : 0,
                   .rows = arena_alloc_aligned(arena, steps * sizeof *beam->rows, err)};
    HashedTokens *sequence = &beam->sequence;
    const bool hashes = live && count_sets(options) + options->encoder_no_repeat_ngram_size > 0;
    if (!beam->rows ||
        !hashed_tokens_init(sequence, beam->prompt_length + steps, hashes, arena, err) ||
        !ngrams_init(&beam->distinct, sequence, options->repetition_penalty != 1, arena, err) ||
        !ngrams_init(&beam->ngrams, sequence, options->no_repeat_ngram_size, arena, err))
        return false;
    for (size_t i = 0; i < beam->prompt_length; i++)
        push_token(beam, spec->prompt[i]);
    if (options->details)
        beam->details = arena_alloc_aligned(arena, steps * sizeof *beam->details, err);
    return beam->details || !options->details;
}

void beam_extend(Beam *beam, const Candidate *candidate, size_t row)
{
    const size_t step = beam_steps(beam);
    beam->row = beam->rows[step] = (uint16_t)row;
    beam->sum += candidate->log_probability;
    if (beam->details)
        beam->details[step] =
            (StepDetail){candidate->log_probability, (uint32_t)beam->top.count, beam->top.items};
    push_token(beam, candidate->token);
}

void beam_copy(Beam *to, const Beam *from)
{
    size_t step = size_min(beam_steps(to), beam_steps(from));
    while (step > 0 && to->rows[step - 1] != from->rows[step - 1])
        step--;
    for (; beam_steps(to) > step; to->sequence.length--) {
        ngrams_remove_last(&to->distinct);
        ngrams_remove_last(&to->ngrams);
    }
    for (; step < beam_steps(from); step++) {
        to->rows[step] = from->rows[step];
        if (to->details)
            to->details[step] = from->details[step];
        push_token(to, beam_output(from)[step]);
    }
    to->sum = from->sum;
    to->top = from->top;
}
