/* How much each word of a translation owes to each word of its source. */
#pragma once

#include "engine/jobs/translate/alignment/words.h"

typedef struct {
    Words source;
    Words target;
    float *sums; /* [target words, source words + 1]: the part that those before each one have */
} WordLinks;

/* Sets the sums, given the words. */
bool word_links_weigh(WordLinks *links, const SentencePair *pair, Arena *arena, Error *err);

/* The part of a target word that comes from some source words, from 0 to 1. */
static inline float word_links_share(const WordLinks *links, size_t target, WordRange sources)
{
    const float *sums = links->sums + target * (links->source.word_count + 1);
    return sums[sources.end] - sums[sources.first];
}

/* Whether they are the same but for letter case. */
bool word_is_copy(const Word *a, const Word *b);
