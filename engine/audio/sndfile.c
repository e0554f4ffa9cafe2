/* WAV, AIFF and FLAC, through libsndfile. */
#include <pthread.h>
#include <sndfile.h>
#include <unistd.h>

#include "engine/audio/chunks.h"

enum {
    BLOCK_SAMPLES = 8192
};

typedef struct {
    Cursor cursor;
    SoundChunk chunk;
    SNDFILE *handle;
    SF_INFO info;
    sf_count_t frames_read;
    float samples[BLOCK_SAMPLES];
} Sndfile;

static sf_count_t file_size(void *context)
{
    const Sndfile *state = context;
    return (sf_count_t)state->cursor.bytes.size;
}

static sf_count_t file_seek(sf_count_t offset, int whence, void *context)
{
    Sndfile *state = context;
    return cursor_seek(&state->cursor, offset, whence);
}

static sf_count_t file_tell(void *context)
{
    return file_seek(0, SEEK_CUR, context);
}

static sf_count_t read_patched(void *out, sf_count_t wanted, void *context)
{
    Sndfile *state = context;
    const SoundChunk *chunk = &state->chunk;
    const size_t start = state->cursor.at;
    const size_t size = cursor_read(&state->cursor, out, (size_t)wanted);
    for (size_t i = 0; chunk->patch_at > 0 && i < sizeof chunk->patch; i++) {
        const size_t at = chunk->patch_at + i;
        if (at >= start && at < start + size)
            ((uint8_t *)out)[at - start] = chunk->patch[i];
    }
    return (sf_count_t)size;
}

static bool states_length(const Sndfile *state)
{
    return state->info.frames < SF_COUNT_MAX;
}

static bool open_file(AudioSource *source, Error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* the reason of a failure is global */
    SF_VIRTUAL_IO io = {
        .get_filelen = file_size, .seek = file_seek, .read = read_patched, .tell = file_tell};
    Sndfile *state = source->state;
    state->cursor.bytes = source->file;
    state->chunk = sound_chunk_find(source->file);
    const bool is_on_disk = source->descriptor >= 0 && lseek(source->descriptor, 0, SEEK_SET) == 0;

    pthread_mutex_lock(&lock);
    state->handle = is_on_disk ? sf_open_fd(source->descriptor, SFM_READ, &state->info, SF_FALSE)
                               : sf_open_virtual(&io, SFM_READ, &state->info, state);
    if (!state->handle)
        error_format(err, ERR_INVALID, "the %s file is damaged, or has a rare encoding: %s",
                     source->name, sf_strerror(NULL));
    pthread_mutex_unlock(&lock);
    if (!state->handle)
        return false;
    if (states_length(state))
        source->stated_seconds = (double)state->info.frames / state->info.samplerate;
    return true;
}

static bool next_block(AudioSource *source, AudioBlock *out, Error *err)
{
    Sndfile *state = source->state;
    const SF_INFO *info = &state->info;
    const sf_count_t frames =
        sf_readf_float(state->handle, state->samples, BLOCK_SAMPLES / info->channels);
    *out = (AudioBlock){state->samples, frames > 0 ? (size_t)frames : 0, (size_t)info->channels,
                        (size_t)info->samplerate};
    state->frames_read += (sf_count_t)out->frames;
    const bool is_short = state->frames_read < info->frames;
    if (is_short && sf_error(state->handle)) {
        const bool is_at_end = state->cursor.at >= source->file.size;
        return source_flaw(source, is_at_end ? FLAW_CUT : FLAW_DAMAGED, err);
    }
    if (frames > 0)
        return true;
    const Flaw flaw = is_short && states_length(state) && !state->chunk.samples.data
                          ? FLAW_CUT
                          : state->chunk.flaw;
    return flaw == FLAW_NONE || source_flaw(source, flaw, err);
}

static void close_file(AudioSource *source)
{
    Sndfile *state = source->state;
    if (state->handle)
        sf_close(state->handle);
}

const AudioDecoder decoder_sndfile = {
    .state_size = sizeof(Sndfile), .open = open_file, .next = next_block, .close = close_file};
