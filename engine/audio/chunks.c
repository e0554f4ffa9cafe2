#include "engine/audio/chunks.h"

#include "engine/base/sizes.h"

enum {
    FILE_HEADER = 12,
    CHUNK_HEADER = 8,
    WAVE_FORMAT_MP3 = 0x55,
    LEAST_PLACEHOLDER = 0x7F000000, /* programs that write to a pipe state sizes from here up */
    MOST_PADDING = 1024,
};

typedef struct {
    Span file;
    bool is_big_endian;
} Chunks;

static uint64_t read_integer(const Chunks *chunks, size_t at, size_t size)
{
    return (chunks->is_big_endian ? bytes_big_endian : bytes_little_endian)(chunks->file, at, size);
}

static bool starts_chunk(const Chunks *chunks, size_t at)
{
    const Span file = chunks->file;
    if (at + CHUNK_HEADER > file.size)
        return false;
    for (size_t i = at; i < at + 4; i++) {
        if (file.data[i] < ' ' || file.data[i] > '~')
            return false;
    }
    return read_integer(chunks, at + 4, 4) <= file.size - at;
}

/* Whether what lies from here on is more sound, as when a recorder stopped before its header. */
static bool sound_goes_on(const Chunks *chunks, size_t at, uint64_t stated)
{
    return chunks->file.size - at > (stated > 0 ? MOST_PADDING : 0) && !starts_chunk(chunks, at) &&
           !starts_chunk(chunks, at + stated % 2) && !bytes_have(chunks->file, at, "ID3");
}

static void measure(const Chunks *chunks, size_t start, uint64_t stated, SoundChunk *out)
{
    const Span file = chunks->file;
    const size_t left = file.size - start;
    const size_t end = start + size_min(stated, left);
    out->samples = span_slice(file, start, end);
    if (stated > left + 1 && stated < LEAST_PLACEHOLDER) {
        out->flaw = FLAW_CUT;
    } else if (bytes_have(file, end + stated % 2, "RIFF")) {
        out->flaw = FLAW_DAMAGED; /* files were joined, headers and all */
    } else if (stated > left || sound_goes_on(chunks, end, stated)) {
        out->samples = span_from(file, start);
        out->patch_at = start - 4;
        for (size_t i = 0; i < 4; i++)
            out->patch[chunks->is_big_endian ? 3 - i : i] = size_min(left, UINT32_MAX) >> 8 * i;
    }
}

SoundChunk sound_chunk_find(Span file)
{
    const bool is_aiff = bytes_have(file, 0, "FORM");
    const Chunks chunks = {file, is_aiff || bytes_have(file, 0, "RIFX")};
    SoundChunk found = {0};
    if (!is_aiff && !bytes_have(file, 8, "WAVE"))
        return found;
    uint64_t long_size = 0;
    for (size_t at = FILE_HEADER; at + CHUNK_HEADER <= file.size;) {
        const size_t start = at + CHUNK_HEADER;
        const uint64_t size = read_integer(&chunks, at + 4, 4);
        if (bytes_have(file, at, "fmt "))
            found.is_mp3 = read_integer(&chunks, start, 2) == WAVE_FORMAT_MP3;
        if (bytes_have(file, at, "ds64"))
            long_size = read_integer(&chunks, start + 8, 8);
        if (bytes_have(file, at, is_aiff ? "SSND" : "data")) {
            measure(&chunks, start, long_size > 0 ? long_size : size, &found);
            break;
        }
        at = start + size + size % 2;
    }
    return found;
}
