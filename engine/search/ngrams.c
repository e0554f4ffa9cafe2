#include "engine/search/ngrams.h"

#include <string.h>

#define HASH_BASE UINT64_C(0x9E3779B97F4A7C15)

bool hashed_tokens_init(HashedTokens *sequence, size_t capacity, bool hashes, Arena *arena,
                        Error *err)
{
    *sequence = (HashedTokens){
        .tokens = arena_alloc_aligned(arena, capacity * sizeof(Token), err),
        .hashes = hashes ? arena_alloc(arena, capacity + 1, sizeof(uint64_t), err) : NULL,
        .capacity = capacity};
    return sequence->tokens && (sequence->hashes || !hashes);
}

void hashed_tokens_push(HashedTokens *sequence, Token token)
{
    const size_t at = sequence->length++;
    sequence->tokens[at] = token;
    if (sequence->hashes)
        sequence->hashes[at + 1] = sequence->hashes[at] * HASH_BASE + (uint64_t)token;
}

static bool init_chains(NgramChains *chains, size_t span, size_t capacity, Arena *arena, Error *err)
{
    *chains = (NgramChains){.latest = arena_alloc(arena, capacity, sizeof(uint32_t), err),
                            .earlier = arena_alloc(arena, capacity + 1, sizeof(uint32_t), err),
                            .span = span,
                            .power = 1};
    for (size_t i = 0; i < span; i++)
        chains->power *= HASH_BASE;
    return chains->latest && chains->earlier;
}

bool ngrams_init(NgramSet *set, const HashedTokens *sequence, size_t n, Arena *arena, Error *err)
{
    const size_t capacity = sequence->capacity;
    *set = (NgramSet){.sequence = sequence, .n = sequence->hashes && n <= capacity ? n : 0};
    return set->n == 0 || (init_chains(&set->by_context, n - 1, capacity, arena, err) &&
                           init_chains(&set->by_whole, n, capacity, arena, err));
}

/* The bucket of the tokens that end at `end`. */
static uint32_t *bucket(const NgramSet *set, const NgramChains *chains,
                        const HashedTokens *sequence, size_t end)
{
    const uint64_t hash =
        sequence->hashes[end] - sequence->hashes[end - chains->span] * chains->power;
    return &chains->latest[(hash * HASH_BASE >> 32) * set->sequence->capacity >> 32];
}

static bool end_alike(const Token *a_end, const Token *b_end, size_t count)
{
    return memcmp(a_end - count, b_end - count, count * sizeof(Token)) == 0;
}

void ngrams_add_last(NgramSet *set)
{
    const HashedTokens *sequence = set->sequence;
    const size_t end = sequence->length;
    if (set->n == 0 || end < set->n)
        return;
    uint32_t *whole = bucket(set, &set->by_whole, sequence, end);
    for (size_t at = *whole; at > 0; at = set->by_whole.earlier[at]) {
        if (end_alike(sequence->tokens + at, sequence->tokens + end, set->n))
            return;
    }
    uint32_t *context = bucket(set, &set->by_context, sequence, end - 1);
    set->by_whole.earlier[end] = *whole;
    set->by_context.earlier[end] = *context;
    *whole = *context = (uint32_t)end;
}

void ngrams_remove_last(NgramSet *set)
{
    const HashedTokens *sequence = set->sequence;
    const size_t end = sequence->length;
    if (set->n == 0 || end < set->n)
        return;
    uint32_t *whole = bucket(set, &set->by_whole, sequence, end);
    if (*whole != end)
        return; /* it was a repeat, and never added */
    *whole = set->by_whole.earlier[end];
    *bucket(set, &set->by_context, sequence, end - 1) = set->by_context.earlier[end];
}

size_t ngrams_next(const NgramSet *set, const HashedTokens *context, size_t previous)
{
    if (set->n == 0 || context->length + 1 < set->n)
        return 0;
    const NgramChains *chains = &set->by_context;
    const Token *context_end = context->tokens + context->length;
    size_t at =
        previous > 0 ? chains->earlier[previous] : *bucket(set, chains, context, context->length);
    while (at > 0 && set->n > 1 &&
           !end_alike(set->sequence->tokens + at - 1, context_end, set->n - 1))
        at = chains->earlier[at];
    return at;
}
