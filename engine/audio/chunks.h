/* Where the samples of a WAV or AIFF file really end. libsndfile believes a header that states too
 * few, and says nothing of one that states too many. */
#pragma once

#include "engine/audio/source.h"

typedef struct {
    Span samples;
    bool is_mp3;
    Flaw flaw; /* at their end */
    /* If the header's size was never filled in: the offset of its four bytes, and the right ones.
     */
    size_t patch_at;
    uint8_t patch[4];
} SoundChunk;

/* Gives zeros for a file of another format. */
SoundChunk sound_chunk_find(Span file);
