#include "engine/search/rules.h"

#include <math.h>
#include <string.h>

#include "engine/base/sizes.h"

static void ban(float *scores, const TokenList *tokens)
{
    for (size_t i = 0; i < tokens->count; i++)
        scores[tokens->ids[i]] = -INFINITY;
}

void rules_ban_range(float *scores, size_t begin, size_t end)
{
    for (size_t i = begin; i < end; i++)
        scores[i] = -INFINITY;
}

static void force(const Beam *beam, float *scores, const Token *ids, size_t count)
{
    rules_ban_range(scores, 0, beam->spec->vocabulary);
    for (size_t i = 0; i < count; i++)
        scores[ids[i]] = 0;
}

/* One is enough to end a choice; more would return it several times. */
static Token likeliest_eos(const TokenList *ends, const float *scores)
{
    Token best = ends->ids[0];
    for (size_t i = 1; i < ends->count; i++)
        best = scores[ends->ids[i]] > scores[best] ? ends->ids[i] : best;
    return best;
}

static void keep_to_choices(const Beam *beam, float *scores)
{
    const SearchSpec *spec = beam->spec;
    TokenTrie left = spec->constraints->choices;
    const size_t start = options_forces_first(spec->options, spec->prompt_length);
    if (!left.begin || beam_steps(beam) < start)
        return;
    const size_t depth = beam_steps(beam) - start;
    for (size_t i = 0; i < depth && left.end - left.begin > 1; i++)
        left = token_trie_child(left, i, beam_output(beam)[start + i]);

    const TokenTrie whole = token_trie_child(left, depth, NO_TOKEN);
    const Token eos = likeliest_eos(&spec->options->eos_token_id, scores);
    const float eos_score = whole.begin != whole.end ? scores[eos] : -INFINITY;
    size_t done = 0;
    for (left.begin = whole.end; left.begin != left.end;) {
        const Token next = left.begin->tokens[depth];
        rules_ban_range(scores, done, (size_t)next);
        done = (size_t)next + 1;
        left.begin = token_trie_child(left, depth, next).end;
    }
    rules_ban_range(scores, done, spec->vocabulary);
    scores[eos] = eos_score;
}

static void penalise_repeats(const Beam *beam, float *scores)
{
    const float penalty = (float)beam->spec->options->repetition_penalty;
    for (size_t end = 0; (end = ngrams_next(&beam->distinct, &beam->sequence, end));) {
        float *score = &scores[beam->sequence.tokens[end - 1]];
        *score = *score < 0 ? *score * penalty : *score / penalty;
    }
}

/* Bans each token that would complete an n-gram of the set, whose vocabulary may be another. */
static void ban_ngrams(const Beam *beam, const NgramSet *set, float *scores)
{
    for (size_t end = 0; (end = ngrams_next(set, &beam->sequence, end));) {
        const Token last = set->sequence->tokens[end - 1];
        if ((size_t)last < beam->spec->vocabulary)
            scores[last] = -INFINITY;
    }
}

/* As in transformers, a history that is no longer than these never counts. */
static bool ends_with(const HashedTokens *sequence, const Token *ids, size_t count)
{
    return count < sequence->length &&
           memcmp(sequence->tokens + sequence->length - count, ids, count * sizeof *ids) == 0;
}

static void ban_bad_words(const Beam *beam, float *scores)
{
    const GenerationOptions *options = beam->spec->options;
    const TokenList *words = &options->bad_words_ids;
    for (size_t start = 0, end = 0; end < words->count; end++) {
        if (words->ids[end] != NO_TOKEN)
            continue;
        const size_t size = end - start;
        const Token last = words->ids[end - 1];
        const bool is_lone_eos = size == 1 && token_list_has(&options->eos_token_id, last);
        if (!is_lone_eos && ends_with(&beam->sequence, words->ids + start, size - 1))
            scores[last] = -INFINITY;
        start = end + 1;
    }
}

static void force_first_and_last(const Beam *beam, float *scores)
{
    const GenerationOptions *options = beam->spec->options;
    const TokenList *last = &options->forced_eos_token_id;
    if (options_forces_first(options, beam->sequence.length))
        force(beam, scores, &options->forced_bos_token_id, 1);
    if (beam_steps(beam) + 1 == beam->spec->max_new_tokens && last->count > 0)
        force(beam, scores, last->ids, last->count);
}

Token rules_given_token(const SearchSpec *spec, size_t length)
{
    if (length >= spec->prompt_length + spec->given_tokens)
        return NO_TOKEN;
    const Tokenization *prefix = &spec->constraints->prefix;
    const size_t left = spec->prompt_length + spec->given_tokens - length;
    return left > prefix->count ? spec->options->forced_bos_token_id
                                : prefix->tokens[prefix->count - left];
}

void rules_shift_logits(const Beam *beam, float *logits, float *scratch)
{
    const GenerationOptions *options = beam->spec->options;
    for (size_t i = 0; i < options->logit_bias.count; i++)
        logits[options->logit_bias.items[i].token] += options->logit_bias.items[i].bias;

    const Token *output = beam_output(beam);
    const size_t steps = beam_steps(beam);
    for (size_t i = 0; i < steps; i++)
        scratch[output[i]] = (float)options->presence_penalty;
    for (size_t i = 0; i < steps; i++)
        scratch[output[i]] += (float)options->frequency_penalty;
    for (size_t i = 0; i < steps; i++) {
        logits[output[i]] -= scratch[output[i]];
        scratch[output[i]] = 0;
    }
}

void rules_apply(const Beam *beam, float *scores)
{
    const SearchSpec *spec = beam->spec;
    const GenerationOptions *options = spec->options;
    const size_t first_free =
        size_max(spec->given_tokens, options_forces_first(options, spec->prompt_length));
    keep_to_choices(beam, scores);
    if (beam->sequence.hashes) {
        penalise_repeats(beam, scores);
        ban_ngrams(beam, &beam->ngrams, scores);
        ban_ngrams(beam, beam->source, scores);
    }
    ban_bad_words(beam, scores);
    if (beam_steps(beam) < spec->min_new_tokens)
        ban(scores, &options->eos_token_id);
    force_first_and_last(beam, scores);
    ban(scores, &options->suppress_tokens);
    if (beam_steps(beam) == first_free)
        ban(scores, &options->begin_suppress_tokens);
}

FinishReason rules_finish_reason(const Beam *beam, Token token, bool stops)
{
    const SearchSpec *spec = beam->spec;
    if (beam_steps(beam) < spec->given_tokens)
        return FINISH_NOT_YET;
    if (stops)
        return FINISH_STOP;
    const GenerationOptions *options = spec->options;
    const bool is_eos = !options->ignore_eos && token_list_has(&options->eos_token_id, token);
    if (beam_steps(beam) + 1 < spec->max_new_tokens)
        return is_eos ? FINISH_EOS : FINISH_NOT_YET;
    /* An EOS that the limit forced is a cut, except that every choice has room to be whole. */
    const bool is_forced = options->forced_eos_token_id.count > 0;
    return is_eos && (!is_forced || spec->constraints->choices.begin) ? FINISH_EOS : FINISH_LENGTH;
}
