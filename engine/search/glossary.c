#include "engine/search/glossary.h"

#include <math.h>

#include "engine/base/sizes.h"

#define WORTH_PER_OVERDUE_STEP 3.0F

/* Gives the spelling that starts a new word in running text, and the one that has no space before
 * it, which suits the start of a text or the place after a bracket. `bare` comes as the tokenizer
 * spells the text, which is either of these. */
static bool spell_both_ways(Speller *speller, Span text, Spelling *spaced, Spelling *bare,
                            Error *err)
{
    const Token first_twice[] = {bare->tokens[0], bare->tokens[0]};
    Span once, twice;
    if (!speller_decode(speller, first_twice, 1, &once, err) ||
        !speller_decode(speller, first_twice, 2, &twice, err))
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
                    speller_encode(speller, (Span){with_space.data, with_space.size}, spaced, err);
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
static bool add_phrase(Glossary *glossary, const char *given, Speller *speller, Spelling **end,
                       Error *err)
{
    Spelling spaced, bare;
    Span text;
    if (!speller_spell(speller, "force_words", span_trim(span_of(given)), &bare, &text, err))
        return false;
    text = span_trim(text);
    if (text.size == 0 || is_listed(glossary, text))
        return true;
    if (!spell_both_ways(speller, text, &spaced, &bare, err))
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

bool glossary_read(Glossary *glossary, const TextList *phrases, Speller *speller, Error *err)
{
    Arena *arena = speller->arena;
    glossary->texts = arena_alloc(arena, phrases->count, sizeof *glossary->texts, err);
    TrieEntry *entries = arena_alloc(arena, phrases->count, sizeof *entries, err);
    Spelling *spellings = arena_alloc(arena, 2 * phrases->count, sizeof *spellings, err);
    if (!glossary->texts || !entries || !spellings)
        return false;
    Spelling *end = spellings;
    const cJSON *item = phrases->first;
    for (size_t i = 0; i < phrases->count; i++, item = item->next) {
        if (!add_phrase(glossary, item->valuestring, speller, &end, err))
            return false;
    }
    glossary->spellings = spellings_sort(spellings, (size_t)(end - spellings));
    for (size_t i = 0; i < glossary->count; i++)
        entries[i] = (TrieEntry){glossary->texts[i], (int32_t)i};
    return phrases_build(&glossary->phrases, entries, glossary->count, arena, err);
}

static bool may_start(const Progress *progress, const Spelling *spelling)
{
    return !phrases_has_found(&progress->met, spelling->phrase) &&
           !(spelling->needs_gap && progress->met.place == AFTER_WORD);
}

/* Whether the token leaves one of `spellings`, of which `depth` tokens are written, part way. */
static bool take_further(Spellings spellings, size_t depth, const Progress *from, Token token,
                         Progress *to)
{
    to->begun = spellings_after(spellings, depth, token);
    to->depth = depth + 1;
    to->nearest = NULL;
    for (const Spelling *spelling = to->begun.begin; spelling != to->begun.end; spelling++) {
        if (spelling->count > to->depth && !phrases_has_found(&to->met, spelling->phrase) &&
            (depth > 0 || may_start(from, spelling)) &&
            (!to->nearest || spelling->count < to->nearest->count))
            to->nearest = spelling;
    }
    return to->nearest != NULL;
}

void glossary_follow(const Glossary *glossary, const Progress *from, Token token, Progress *to)
{
    to->has_just_met = to->met.found_count > from->met.found_count;
    if (!from->nearest || !take_further(from->begun, from->depth, from, token, to))
        take_further(glossary->spellings, 0, from, token, to);
}

float glossary_measure(const Progress *progress)
{
    const Spelling *nearest = progress->has_just_met ? NULL : progress->nearest;
    return (float)progress->met.found_count +
           (nearest ? (float)progress->depth / (float)nearest->count : 0);
}

void glossary_offer_starts(const Glossary *glossary, const Progress *progress, const float *scores,
                           Candidates *best)
{
    Token offered = NO_TOKEN;
    const Spellings all = glossary->spellings;
    for (const Spelling *spelling = all.begin; spelling != all.end; spelling++) {
        const Token first = spelling->tokens[0];
        if (first != offered && scores[first] > -INFINITY && may_start(progress, spelling)) {
            candidates_offer(best, (Candidate){.rank = scores[first], .token = first});
            offered = first;
        }
    }
}

static bool is_ahead(const Contender *a, const Contender *b, float worth)
{
    const float lead = a->progress - b->progress;
    if (lead == 0)
        return candidate_is_better(&a->candidate, &b->candidate);
    return a->candidate.rank - b->candidate.rank + worth * lead > 0;
}

void glossary_allocate(Contender *contenders, size_t count, bool hurries, size_t overdue,
                       Candidates *chosen)
{
    /* What a phrase is worth, in log-probability, to each beam in turn. One that is in its right
     * place costs about 5 to 15, and one beam always follows the model alone. */
    static const float worths[] = {20, 0, 12, 6};
    /* Else beams would ramble on, to put off a phrase that fits nowhere. */
    const float urgency = WORTH_PER_OVERDUE_STEP * (float)overdue;
    for (chosen->count = 0; chosen->count < chosen->capacity && count > 0; chosen->count++) {
        const float worth = hurries && chosen->count == 0
                                ? INFINITY
                                : urgency + worths[chosen->count % COUNT_OF(worths)];
        Contender *best = contenders;
        for (Contender *other = contenders + 1; other < contenders + count; other++)
            best = is_ahead(other, best, worth) ? other : best;
        chosen->items[chosen->count] = best->candidate;
        *best = contenders[--count];
    }
}
