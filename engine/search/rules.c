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

static void force(const RuleRow *row, const Token *ids, size_t count)
{
    for (size_t i = 0; i < row->spec->vocabulary; i++)
        row->scores[i] = -INFINITY;
    for (size_t i = 0; i < count; i++)
        row->scores[ids[i]] = 0;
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
    if (row->length == 1 && options->forced_bos_token_id != NO_TOKEN)
        force(row, &options->forced_bos_token_id, 1);
    if (generated(row) + 1 == row->spec->max_new_tokens && last->count > 0)
        force(row, last->ids, last->count);
}

static void suppress(const RuleRow *row)
{
    const GenerationOptions *options = row->spec->options;
    const bool first_is_forced =
        row->spec->prompt_length == 1 && options->forced_bos_token_id != NO_TOKEN;
    ban(row, &options->suppress_tokens);
    if (generated(row) == (first_is_forced ? 1 : 0))
        ban(row, &options->begin_suppress_tokens);
}

void rules_apply(const RuleRow *row)
{
    static void (*const chain[])(const RuleRow *) = {
        penalise_repeats, ban_repeated_ngrams,  ban_bad_words,
        ban_early_end,    force_first_and_last, suppress,
    };
    for (size_t i = 0; i < COUNT_OF(chain); i++)
        chain[i](row);
}
