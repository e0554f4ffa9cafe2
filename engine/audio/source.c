#include "engine/audio/source.h"

#include <math.h>
#include <stdio.h>

#include "engine/base/sizes.h"

enum {
    ID3_HEADER = 10,
    ID3_HAS_FOOTER = 0x10
};

bool source_flaw(AudioSource *source, Flaw flaw, Error *err)
{
    static const char *const faults[] = {
        [FLAW_UNFINISHED] = "has no closing mark",
        [FLAW_GLITCH] = "has a few bad bytes",
        [FLAW_CUT] = "is cut short",
        [FLAW_DAMAGED] = "is damaged",
    };
    const bool loses_sound = flaw == FLAW_CUT || flaw == FLAW_DAMAGED;
    char place[40] = "";
    if (!isnan(source->seconds)) {
        const size_t whole = (size_t)source->seconds;
        snprintf(place, sizeof place, " at %zu:%02zu:%02zu", whole / 3600, whole / 60 % 60,
                 whole % 60);
    }
    if (loses_sound && !source->options.allow_damaged)
        return error_set(err, ERR_INVALID,
                         "the %s file %s%s; get a whole copy, or set 'allow_damaged' to "
                         "transcribe what is left",
                         source->name, faults[flaw], place);
    if (flaw > source->flaw) {
        source->flaw = flaw;
        snprintf(source->warning, sizeof source->warning,
                 "the %s file %s%s, so part of the recording %s missing", source->name,
                 faults[flaw], place, loses_sound ? "is" : "may be");
    }
    return true;
}

bool source_check_wanted(const AudioSource *source, Error *err)
{
    const atomic_bool *is_cancelled = source->options.is_cancelled;
    return !is_cancelled || !*is_cancelled ||
           error_set(err, ERR_CANCELLED, "the request was cancelled");
}

bool source_check_length(const AudioSource *source, double seconds, Error *err)
{
    const size_t most = source->options.max_seconds;
    /* Codecs pad the last frame, which should not put a recording of just that length past it. */
    return most == 0 || seconds < (double)most + 0.25 ||
           error_set(err, ERR_TOO_LARGE,
                     "the recording is longer than the limit of %zu seconds (--max-audio-seconds); "
                     "send it in parts",
                     most);
}

size_t id3_size(Span bytes)
{
    if (bytes.size < ID3_HEADER || !bytes_have(bytes, 0, "ID3"))
        return 0;
    size_t size = 0;
    for (size_t i = 6; i < ID3_HEADER; i++)
        size = size << 7 | (bytes.data[i] & 0x7F);
    const size_t frame = bytes.data[5] & ID3_HAS_FOOTER ? 2 * ID3_HEADER : ID3_HEADER;
    return size_min(size + frame, bytes.size);
}

size_t cursor_read(Cursor *cursor, void *out, size_t size)
{
    if (cursor->at >= cursor->bytes.size)
        return 0;
    size = size_min(size, cursor->bytes.size - cursor->at);
    memcpy(out, cursor->bytes.data + cursor->at, size);
    cursor->at += size;
    return size;
}

int64_t cursor_seek(Cursor *cursor, int64_t offset, int whence)
{
    const size_t base = whence == SEEK_SET   ? 0
                        : whence == SEEK_CUR ? cursor->at
                                             : cursor->bytes.size;
    int64_t at;
    if (__builtin_add_overflow(base, offset, &at) || at < 0)
        return -1;
    cursor->at = (size_t)at;
    return at;
}

uint64_t bytes_big_endian(Span bytes, size_t at, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size && at + size <= bytes.size; i++)
        value = value << 8 | (uint8_t)bytes.data[at + i];
    return value;
}

uint64_t bytes_little_endian(Span bytes, size_t at, size_t size)
{
    return __builtin_bswap64(bytes_big_endian(bytes, at, size)) >> (64 - 8 * size);
}
