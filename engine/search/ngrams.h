/* The different n-grams of a sequence that grows and shrinks at its end. Each change takes constant
 * time, and so does finding each token that has followed n - 1 given ones. */
#pragma once

#include "engine/base/arena.h"
#include "engine/text/tokens.h"

typedef struct {
    Token *tokens;
    uint64_t *hashes; /* [length + 1]: of each start; NULL where no n-grams are wanted */
    size_t length;
    size_t capacity;
} HashedTokens;

bool hashed_tokens_init(HashedTokens *sequence, size_t capacity, bool hashes, Arena *arena,
                        Error *err);
void hashed_tokens_push(HashedTokens *sequence, Token token);

/* A hash table of positions. An n-gram's is where it ends, so 0 is none. */
typedef struct {
    uint32_t *latest;  /* by bucket */
    uint32_t *earlier; /* by position: the next in its bucket */
    size_t span;       /* the tokens that are hashed */
    uint64_t power;    /* of the hash's base, to that */
} NgramChains;

typedef struct {
    const HashedTokens *sequence;
    size_t n;               /* 0 for a set that stays empty */
    NgramChains by_context; /* all but the last token */
    NgramChains by_whole;
} NgramSet;

enum {
    NGRAM_BYTES_PER_TOKEN = 4 * sizeof(uint32_t)
};

bool ngrams_init(NgramSet *set, const HashedTokens *sequence, size_t n, Arena *arena, Error *err);

/* Call the first after each token is pushed, and the second before one is taken off. */
void ngrams_add_last(NgramSet *set);
void ngrams_remove_last(NgramSet *set);

/* Goes through the n-grams that one more token after `context` would repeat. Gives where the next
 * one ends, from a `previous` of 0 until it gives 0. */
size_t ngrams_next(const NgramSet *set, const HashedTokens *context, size_t previous);
