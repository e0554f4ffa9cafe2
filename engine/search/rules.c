#include "engine/search/rules.h"

#include <math.h>
#include <string.h>

#include "engine/base/sizes.h"

size_t source_ngrams_bytes(const SearchSpec *spec)
{
    const size_t per_token = sizeof(Token) + sizeof(uint64_t) + NGRAM_BYTES_PER_TOKEN;
    return spec->options->encoder_no_repeat_ngram_size > 0 ? spec->source_length * per_token : 0;
}

bool source_ngrams_init(SourceNgrams *source, const SearchSpec *spec, Arena *arena, Error *err)
{
    const size_t n = spec->options->encoder_no_repeat_ngram_size;
    const size_t length = spec->source_length;
    if (n == 0)
        return true;
    HashedTokens *sequence = &source->sequence;
    sequence->tokens = arena_alloc(arena, length, sizeof(Token), err);
    sequence->hashes = arena_alloc(arena, length + 1, sizeof(uint64_t), err);
    if (!sequence->tokens || !sequence->hashes || !ngrams_init(&source->set, n, length, arena, err))
        return false;
    for (size_t i = 0; i < length; i++) {
        hashed_tokens_push(sequence, spec->source[i]);
        ngrams_add_last(&source->set, sequence);
    }
    return true;
}

static void ban(const RuleRow *row, const TokenList *tokens)
{
    for (size_t i = 0; i < tokens->count; i++)
        row->scores[tokens->ids[i]] = -INFINITY;
}

static void ban_range(const RuleRow *row, size_t begin, size_t end)
{
    for (size_t i = begin; i < end; i++)
        row->scores[i] = -INFINITY;
}

static void force(const RuleRow *row, const Token *ids, size_t count)
{
    ban_range(row, 0, row->spec->vocabulary);
    for (size_t i = 0; i < count; i++)
        row->scores[ids[i]] = 0;
}

/* One is enough to end a choice; more would return it several times. */
static Token likeliest_eos(const RuleRow *row)
{
    const TokenList *ends = &row->spec->options->eos_token_id;
    Token best = ends->ids[0];
    for (size_t i = 1; i < ends->count; i++)
        best = row->scores[ends->ids[i]] > row->scores[best] ? ends->ids[i] : best;
    return best;
}

static void keep_to_choices(const RuleRow *row)
{
    const SearchSpec *spec = row->spec;
    Spellings left = spec->constraints->choices;
    if (!left.begin)
        return;
    const HashedTokens *sequence = &row->history->sequence;
    const size_t start =
        spec->prompt_length + options_forces_first(spec->options, spec->prompt_length);
    if (sequence->length < start)
        return;
    const size_t depth = sequence->length - start;
    for (size_t i = 0; i < depth && left.end - left.begin > 1; i++)
        left = spellings_after(left, i, sequence->tokens[start + i]);

    const Spellings whole = spellings_after(left, depth, NO_TOKEN);
    const Token eos = likeliest_eos(row);
    const float eos_score = whole.begin != whole.end ? row->scores[eos] : -INFINITY;
    size_t done = 0;
    for (left.begin = whole.end; left.begin != left.end;) {
        const Token next = left.begin->tokens[depth];
        ban_range(row, done, (size_t)next);
        done = (size_t)next + 1;
        left.begin = spellings_after(left, depth, next).end;
    }
    ban_range(row, done, spec->vocabulary);
    row->scores[eos] = eos_score;
}

static void penalise_repeats(const RuleRow *row)
{
    const float penalty = (float)row->spec->options->repetition_penalty;
    const HashedTokens *sequence = &row->history->sequence;
    for (size_t end = 0; (end = ngrams_next(&row->history->distinct, sequence, sequence, end));) {
        float *score = &row->scores[sequence->tokens[end - 1]];
        *score = *score < 0 ? *score * penalty : *score / penalty;
    }
}

/* Bans each token that would complete an n-gram of `sequence`, whose vocabulary may be another. */
static void ban_ngrams(const RuleRow *row, const NgramSet *set, const HashedTokens *sequence)
{
    for (size_t end = 0; (end = ngrams_next(set, sequence, &row->history->sequence, end));) {
        const Token last = sequence->tokens[end - 1];
        if ((size_t)last < row->spec->vocabulary)
            row->scores[last] = -INFINITY;
    }
}

static void ban_repeated_ngrams(const RuleRow *row)
{
    ban_ngrams(row, &row->history->ngrams, &row->history->sequence);
    ban_ngrams(row, &row->source->set, &row->source->sequence);
}

/* As in transformers, a history that is no longer than these never counts. */
static bool ends_with(const HashedTokens *sequence, const Token *ids, size_t count)
{
    return count < sequence->length &&
           memcmp(sequence->tokens + sequence->length - count, ids, count * sizeof *ids) == 0;
}

static void ban_bad_words(const RuleRow *row)
{
    const GenerationOptions *options = row->spec->options;
    const TokenList *words = &options->bad_words_ids;
    for (size_t start = 0, end = 0; end < words->count; end++) {
        if (words->ids[end] != NO_TOKEN)
            continue;
        const size_t size = end - start;
        const Token last = words->ids[end - 1];
        const bool is_lone_eos = size == 1 && token_list_has(&options->eos_token_id, last);
        if (!is_lone_eos && ends_with(&row->history->sequence, words->ids + start, size - 1))
            row->scores[last] = -INFINITY;
        start = end + 1;
    }
}

static void ban_early_end(const RuleRow *row)
{
    if (history_steps(row->history) < row->spec->min_new_tokens)
        ban(row, &row->spec->options->eos_token_id);
}

static void force_first_and_last(const RuleRow *row)
{
    const GenerationOptions *options = row->spec->options;
    const TokenList *last = &options->forced_eos_token_id;
    if (options_forces_first(options, row->history->sequence.length))
        force(row, &options->forced_bos_token_id, 1);
    if (history_steps(row->history) + 1 == row->spec->max_new_tokens && last->count > 0)
        force(row, last->ids, last->count);
}

static void suppress(const RuleRow *row)
{
    const GenerationOptions *options = row->spec->options;
    const size_t first_free =
        size_max(row->spec->given_tokens, options_forces_first(options, row->spec->prompt_length));
    ban(row, &options->suppress_tokens);
    if (history_steps(row->history) == first_free)
        ban(row, &options->begin_suppress_tokens);
}

Token rules_given_token(const SearchSpec *spec, size_t length)
{
    const Spelling *prefix = &spec->constraints->prefix;
    const size_t end = spec->prompt_length + spec->given_tokens;
    if (length >= end)
        return NO_TOKEN;
    return end - length > prefix->count ? spec->options->forced_bos_token_id
                                        : prefix->tokens[prefix->count - (end - length)];
}

void rules_apply(const RuleRow *row)
{
    static void (*const chain[])(const RuleRow *) = {
        keep_to_choices,      penalise_repeats, ban_repeated_ngrams, ban_bad_words, ban_early_end,
        force_first_and_last, suppress,
    };
    for (size_t i = 0; i < COUNT_OF(chain); i++)
        chain[i](row);
}
