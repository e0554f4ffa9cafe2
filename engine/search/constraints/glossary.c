#include "engine/search/constraints/glossary.h"

#include <math.h>

#include "engine/base/sizes.h"

/* Gives the spelling that starts a new word in running text, and the one that has no space before
 * it, which suits the start of a text or the place after a bracket. `bare` comes as the tokenizer
 * spells the text, which is either of these. */
static bool tokenize_both_ways(TargetEncoder *encoder, Span text, Tokenization *spaced,
                               Tokenization *bare, Error *err)
{
    const Token first_twice[] = {bare->tokens[0], bare->tokens[0]};
    Span once, twice;
    if (!target_decode(encoder, first_twice, 1, &once, err) ||
        !target_decode(encoder, first_twice, 2, &twice, err))
        return false;
    const bool starts_with_space = span_trim(once).size == 0;
    if (starts_with_space || memchr(twice.data, ' ', twice.size)) {
        *spaced = *bare;
        bare->tokens += starts_with_space;
        bare->count = starts_with_space ? bare->count - 1 : 0;
        return true;
    }
    Buffer with_space = {0};
    buffer_printf(&with_space, " %.*s", (int)text.size, text.data);
    const bool ok = buffer_check(&with_space, err) &&
                    target_encode(encoder, (Span){with_space.data, with_space.size}, spaced, err);
    buffer_free(&with_space);
    return ok;
}

static bool is_listed(const Glossary *glossary, Span text)
{
    for (size_t i = 0; i < glossary->count; i++) {
        if (span_equals(glossary->texts[i], text))
            return true;
    }
    return false;
}

/* Appends its spellings at *end. */
static bool add_phrase(Glossary *glossary, const char *given, TargetEncoder *encoder,
                       Tokenization **end, Error *err)
{
    Tokenization spaced, bare;
    Span text;
    if (!target_tokenize(encoder, "force_words", span_trim(span_of(given)), &bare, &text, err))
        return false;
    text = span_trim(text);
    if (text.size == 0 || is_listed(glossary, text))
        return true;
    if (!tokenize_both_ways(encoder, text, &spaced, &bare, err))
        return false;
    spaced.phrase = bare.phrase = glossary->count;
    bare.needs_gap = char_joins_words(char_at(text, 0));
    if (spaced.count > 0)
        *(*end)++ = spaced;
    if (bare.count > 0)
        *(*end)++ = bare;
    glossary->most_tokens += size_max(spaced.count, bare.count);
    glossary->texts[glossary->count++] = text;
    return true;
}

bool glossary_read(Glossary *glossary, const TextList *phrases, TargetEncoder *encoder, Error *err)
{
    Arena *arena = encoder->arena;
    glossary->texts = arena_alloc(arena, phrases->count, sizeof *glossary->texts, err);
    TrieEntry *entries = arena_alloc(arena, phrases->count, sizeof *entries, err);
    Tokenization *listed = arena_alloc(arena, 2 * phrases->count, sizeof *listed, err);
    if (!glossary->texts || !entries || !listed)
        return false;
    Tokenization *end = listed;
    const cJSON *item = phrases->first;
    for (size_t i = 0; i < phrases->count; i++, item = item->next) {
        if (!add_phrase(glossary, item->valuestring, encoder, &end, err))
            return false;
    }
    glossary->trie = token_trie_build(listed, (size_t)(end - listed));
    for (size_t i = 0; i < glossary->count; i++)
        entries[i] = (TrieEntry){glossary->texts[i], (int32_t)i};
    return phrases_build(&glossary->phrases, entries, glossary->count, arena, err);
}

static bool may_start(const Progress *progress, const Tokenization *tokenization)
{
    return !phrases_has_found(&progress->met, tokenization->phrase) &&
           !(tokenization->needs_gap && progress->met.place == AFTER_WORD);
}

/* Whether the token leaves one of `trie`, of which `depth` tokens are written, part way. */
static bool take_further(TokenTrie trie, size_t depth, const Progress *from, Token token,
                         Progress *to)
{
    to->begun = token_trie_child(trie, depth, token);
    to->depth = depth + 1;
    to->nearest = NULL;
    for (const Tokenization *tokenization = to->begun.begin; tokenization != to->begun.end;
         tokenization++) {
        if (tokenization->count > to->depth && !phrases_has_found(&to->met, tokenization->phrase) &&
            (depth > 0 || may_start(from, tokenization)) &&
            (!to->nearest || tokenization->count < to->nearest->count))
            to->nearest = tokenization;
    }
    return to->nearest != NULL;
}

void glossary_follow(const Glossary *glossary, const Progress *from, Token token, Progress *to)
{
    to->has_just_met = to->met.found_count > from->met.found_count;
    if (!from->nearest || !take_further(from->begun, from->depth, from, token, to))
        take_further(glossary->trie, 0, from, token, to);
}

float glossary_measure(const Progress *progress)
{
    const Tokenization *nearest = progress->has_just_met ? NULL : progress->nearest;
    return (float)progress->met.found_count +
           (nearest ? (float)progress->depth / (float)nearest->count : 0);
}

void glossary_offer_starts(const Glossary *glossary, const Progress *progress, const float *scores,
                           Candidates *best)
{
    Token offered = NO_TOKEN;
    const TokenTrie all = glossary->trie;
    for (const Tokenization *tokenization = all.begin; tokenization != all.end; tokenization++) {
        const Token first = tokenization->tokens[0];
        if (first != offered && scores[first] > -INFINITY && may_start(progress, tokenization)) {
            candidates_offer(best, (Candidate){.rank = scores[first], .token = first});
            offered = first;
        }
    }
}

void glossary_settle_starts(const Glossary *glossary, Estimates *estimates)
{
    const TokenTrie all = glossary->trie;
    for (const Tokenization *tokenization = all.begin; tokenization != all.end; tokenization++)
        estimates_settle_token(estimates, tokenization->tokens[0]);
}
