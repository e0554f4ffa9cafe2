/* Inside audio: what the decoder of each format gives, and what they share. */
#pragma once

#include <stdint.h>

#include "engine/audio/audio.h"
#include "engine/text/span.h"

/* Its samples last until the decoder's next call. */
typedef struct {
    const float *samples; /* with the channels interleaved; NULL for silence */
    size_t frames;        /* 0 at the end */
    size_t channels;
    size_t rate;
} AudioBlock;

typedef enum {
    FLAW_NONE,
    FLAW_UNFINISHED, /* it lacks its closing mark, as some recorders' files do */
    FLAW_GLITCH,     /* too few bytes are bad to hold a word */
    FLAW_CUT,
    FLAW_DAMAGED,
} Flaw;

typedef struct {
    Span file;
    int descriptor;   /* read in place of `file`, unless it is -1 */
    const char *name; /* of the format */
    AudioOptions options;

    void *state;           /* the decoder's, which starts as zeros */
    bool skims;            /* blocks need only their lengths, roughly */
    double seconds;        /* given so far; NAN for a flaw whose place is unknown */
    double stated_seconds; /* by a header; 0 for unknown */

    Flaw flaw; /* the first of the worst kind */
    char warning[160];
} AudioSource;

typedef struct {
    size_t state_size;
    bool can_skim; /* else `open` sets stated_seconds */
    bool (*open)(AudioSource *source, Error *err);
    bool (*next)(AudioSource *source, AudioBlock *out, Error *err);
    void (*close)(AudioSource *source); /* also after `open` has failed; may be NULL */
} AudioDecoder;

extern const AudioDecoder decoder_samples, decoder_sndfile, decoder_mp3, decoder_ogg, decoder_webm;

#define AUDIO_FORMATS "WAV, AIFF, FLAC, MP3, Ogg, Opus, WebM, M4A or MP4"

/* Notes a flaw where the source now is. Gives whether decoding may go on. */
bool source_flaw(AudioSource *source, Flaw flaw, Error *err);

/* Fails once the request is cancelled. */
bool source_check_wanted(const AudioSource *source, Error *err);

/* Refuses a length past the limit. */
bool source_check_length(const AudioSource *source, double seconds, Error *err);

/* The size of the ID3v2 tag that starts the bytes, at most theirs, or 0. */
size_t id3_size(Span bytes);

/* A position in bytes, for libraries that read through callbacks. */
typedef struct {
    Span bytes;
    size_t at;
} Cursor;

size_t cursor_read(Cursor *cursor, void *out, size_t size);
int64_t cursor_seek(Cursor *cursor, int64_t offset, int whence);

static inline bool bytes_have(Span bytes, size_t at, const char *mark)
{
    return at <= bytes.size && span_starts_with(span_from(bytes, at), span_of(mark));
}

/* These read an integer of `size` bytes, and give 0 if it passes the end. */
uint64_t bytes_big_endian(Span bytes, size_t at, size_t size);
uint64_t bytes_little_endian(Span bytes, size_t at, size_t size);
