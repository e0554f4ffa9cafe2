#include "engine/search/rules.h"

#include <math.h>
#include <string.h>

#include "engine/base/sizes.h"

static size_t generated(const RuleRow *row)
{
    return row->length - row->spec->prompt_length;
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
    const size_t start =
        spec->prompt_length + options_forces_first(spec->options, spec->prompt_length);
    if (row->length < start)
        return;
    const size_t depth = row->length - start;
    for (size_t i = 0; i < depth; i++)
        left = spellings_after(left, i, row->history[start + i]);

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

/* Reads every score before it writes any, so a token that occurs twice is penalised once. */
static void penalise_repeats(const RuleRow *row)
{
    const float penalty = (float)row->spec->options->repetition_penalty;
    if (penalty == 1)
        return;
    float *before = row->scratch;
    for (size_t i = 0; i < row->length; i++)
        before[i] = row->scores[row->history[i]];
    for (size_t i = 0; i < row->length; i++)
        row->scores[row->history[i]] = before[i] < 0 ? before[i] * penalty : before[i] / penalty;
}

static bool history_ends_with(const RuleRow *row, const Token *ids, size_t count)
{
    return memcmp(row->history + row->length - count, ids, count * sizeof *ids) == 0;
}

/* Bans each token that would complete an n-gram found in `ids`, which may be those of another
 * vocabulary. */
static void ban_ngrams(const RuleRow *row, const Token *ids, size_t count, size_t n)
{
    if (n == 0 || row->length + 1 < n)
        return;
    for (size_t start = 0; start + n <= count; start++) {
        const Token last = ids[start + n - 1];
        if ((size_t)last < row->spec->vocabulary && history_ends_with(row, ids + start, n - 1))
            row->scores[last] = -INFINITY;
    }
}

static void ban_repeated_ngrams(const RuleRow *row)
{
    const SearchSpec *spec = row->spec;
    ban_ngrams(row, row->history, row->length, spec->options->no_repeat_ngram_size);
    ban_ngrams(row, spec->source, spec->source_length, spec->options->encoder_no_repeat_ngram_size);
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
        if (!is_lone_eos && size <= row->length &&
            history_ends_with(row, words->ids + start, size - 1))
            row->scores[last] = -INFINITY;
        start = end + 1;
    }
}

static void ban_early_end(const RuleRow *row)
{
    if (generated(row) < row->spec->min_new_tokens)
        ban(row, &row->spec->options->eos_token_id);
}

static void force_first_and_last(const RuleRow *row)
{
    const GenerationOptions *options = row->spec->options;
    const TokenList *last = &options->forced_eos_token_id;
    if (options_forces_first(options, row->length))
        force(row, &options->forced_bos_token_id, 1);
    if (generated(row) + 1 == row->spec->max_new_tokens && last->count > 0)
        force(row, last->ids, last->count);
}

static void suppress(const RuleRow *row)
{
    const GenerationOptions *options = row->spec->options;
    const size_t first_free =
        size_max(row->spec->given_tokens, options_forces_first(options, row->spec->prompt_length));
    ban(row, &options->suppress_tokens);
    if (generated(row) == first_free)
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
