/* MP3, through libmpg123 itself: libsndfile stops at a guessed length. The library passes over bad
 * bytes in silence, so what lies between its frames is looked at here. */
#include <mpg123.h>

#include "engine/audio/source.h"
#include "engine/base/sizes.h"

enum {
    FRAME_HEADER = 4,
    SURE_FRAMES = 4, /* in a row, which other data does not have by chance */
    ID3V1_SIZE = 128,
    APE_HEADER = 32,
    MOST_GLITCH_FRAMES = 3,
    MOST_STRAY_BYTES = 8192, /* at either end: padding, rarer tags, and frames that hold no sound */
};

typedef struct {
    Cursor cursor;
    mpg123_handle *handle;
    size_t frames;
    size_t frame_size; /* of the latest */
    size_t frame_end;
} Mp3;

static mpg123_ssize_t read_bytes(void *cursor, void *out, size_t size)
{
    return (mpg123_ssize_t)cursor_read(cursor, out, size);
}

static off_t seek_bytes(void *cursor, off_t offset, int whence)
{
    return cursor_seek(cursor, offset, whence);
}

/* Any file that is not known for another format is tried as this one. */
static bool refuse_unknown(Error *err)
{
    return error_set(err, ERR_UNSUPPORTED,
                     "the file is not a recording that beamd can read; send " AUDIO_FORMATS);
}

static bool open_file(AudioSource *source, Error *err)
{
    Mp3 *state = source->state;
    state->cursor.bytes = source->file;
    mpg123_handle *handle = state->handle = mpg123_new(NULL, NULL);
    /* Without the file's size, it gives only a length that a header states. */
    const long flags = MPG123_QUIET | MPG123_MONO_MIX | MPG123_GAPLESS | MPG123_SKIP_ID3V2 |
                       MPG123_NO_PEEK_END | MPG123_FORCE_SEEKABLE;
    if (!handle || mpg123_param(handle, MPG123_FLAGS, flags, 0) ||
        mpg123_param(handle, MPG123_RESYNC_LIMIT, -1, 0) || mpg123_format_none(handle) ||
        mpg123_format2(handle, 0, MPG123_MONO, MPG123_ENC_FLOAT_32) ||
        mpg123_replace_reader_handle(handle, read_bytes, seek_bytes, NULL) ||
        mpg123_open_handle(handle, &state->cursor))
        return error_set(err, ERR_NO_MEMORY, "out of memory for an MP3 decoder");
    return true;
}

static size_t tag_size(Span bytes)
{
    if (bytes_have(bytes, 0, "TAG"))
        return size_min(ID3V1_SIZE, bytes.size);
    if (bytes_have(bytes, 0, "APETAGEX"))
        return size_min(APE_HEADER + bytes_little_endian(bytes, 12, 4), bytes.size);
    return id3_size(bytes);
}

static Span skip_tags(Span bytes)
{
    for (size_t size; (size = tag_size(bytes)) > 0;)
        bytes = span_from(bytes, size);
    return bytes;
}

static bool report(AudioSource *source, Flaw flaw, Error *err)
{
    const Mp3 *state = source->state;
    return state->frames < SURE_FRAMES ? refuse_unknown(err) : source_flaw(source, flaw, err);
}

static bool check_gap(AudioSource *source, Span gap, Error *err)
{
    const Mp3 *state = source->state;
    gap = skip_tags(gap);
    if (state->frames == 0) {
        while (gap.size > 0 && gap.data[0] == '\0')
            gap = span_from(gap, 1);
        return gap.size <= MOST_STRAY_BYTES || refuse_unknown(err);
    }
    const bool is_small = gap.size <= MOST_GLITCH_FRAMES * state->frame_size;
    return gap.size == 0 || report(source, is_small ? FLAW_GLITCH : FLAW_DAMAGED, err);
}

static bool check_end(AudioSource *source, Error *err)
{
    const Mp3 *state = source->state;
    const Span file = source->file;
    const Span rest = skip_tags(span_from(file, state->frame_end));
    if (state->frames == 0)
        return refuse_unknown(err);
    if (rest.size > MOST_STRAY_BYTES)
        return report(source, FLAW_DAMAGED, err);
    if (source->seconds < source->stated_seconds - 0.2)
        return report(source, FLAW_CUT, err);
    /* Some programs write their tag over the last frame's end. */
    const bool is_closed =
        source->seconds < source->stated_seconds + 0.2 ||
        (file.size > ID3V1_SIZE && bytes_have(file, file.size - ID3V1_SIZE, "TAG"));
    return is_closed || !bytes_have(rest, 0, "\xFF") || report(source, FLAW_CUT, err);
}

/* Moves to the next frame, and gives its length; none at the end. */
static bool next_frame(AudioSource *source, AudioBlock *out, Error *err)
{
    Mp3 *state = source->state;
    mpg123_handle *handle = state->handle;
    *out = (AudioBlock){.channels = 1};
    const int status = mpg123_framebyframe_next(handle);
    if (status == MPG123_ERR && mpg123_errcode(handle) == MPG123_OUT_OF_MEM)
        return error_set(err, ERR_NO_MEMORY, "out of memory for an MP3 decoder");
    struct mpg123_frameinfo info;
    size_t body_size = 0;
    if ((status != MPG123_OK && status != MPG123_NEW_FORMAT) ||
        mpg123_framedata(handle, NULL, NULL, &body_size) || mpg123_info(handle, &info))
        return check_end(source, err);

    const size_t start = size_min((size_t)mpg123_framepos(handle), source->file.size);
    if (start > state->frame_end &&
        !check_gap(source, span_slice(source->file, state->frame_end, start), err))
        return false;
    if (state->frames++ == 0 && mpg123_framelength(handle) > SURE_FRAMES)
        source->stated_seconds = (double)mpg123_length(handle) / (double)info.rate;
    state->frame_size = FRAME_HEADER + body_size;
    state->frame_end = size_min(start + state->frame_size, source->file.size);
    out->frames = (size_t)mpg123_spf(handle);
    out->rate = (size_t)info.rate;
    return true;
}

static bool next_block(AudioSource *source, AudioBlock *out, Error *err)
{
    const Mp3 *state = source->state;
    do {
        if (!next_frame(source, out, err))
            return false;
        if (out->frames == 0 || source->skims)
            return true;
        unsigned char *samples = NULL;
        size_t size = 0;
        if (mpg123_framebyframe_decode(state->handle, NULL, &samples, &size) &&
            !report(source, FLAW_DAMAGED, err))
            return false;
        out->samples = (const float *)samples;
        out->frames = size / sizeof(float);
    } while (out->frames == 0);
    return true;
}

static void close_file(AudioSource *source)
{
    const Mp3 *state = source->state;
    mpg123_delete(state->handle);
}

const AudioDecoder decoder_mp3 = {.state_size = sizeof(Mp3),
                                  .can_skim = true,
                                  .open = open_file,
                                  .next = next_block,
                                  .close = close_file};
