#include "engine/jobs/transcribe/recording.h"

#include <string.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"

static bool make_room(Excerpt *excerpt, Error *err)
{
    if (!excerpt->samples)
        excerpt->samples = mem_alloc_aligned(size_max(excerpt->count, 1) * sizeof(float), err);
    return excerpt->samples != NULL;
}

bool excerpt_inherit(Excerpt *excerpt, const Excerpt *other, Error *err)
{
    const size_t other_end = other->first + other->filled;
    if (excerpt->first < other->first || excerpt->first >= other_end)
        return true;
    if (!make_room(excerpt, err))
        return false;
    excerpt->filled = size_min(excerpt->count, other_end - excerpt->first);
    memcpy(excerpt->samples, other->samples + (excerpt->first - other->first),
           excerpt->filled * sizeof(float));
    return true;
}

void excerpt_free(Excerpt *excerpt)
{
    mem_free(excerpt->samples);
    *excerpt = (Excerpt){0};
}

static bool read_through(Recording *recording, Excerpt *block, Error *err)
{
    do {
        if (!audio_read(recording->audio, block->samples, block->count, &block->filled, err) ||
            !activity_add(&recording->activity, block->samples, block->filled, err))
            return false;
        recording->length += block->filled;
    } while (block->filled == block->count);
    recording->position = recording->length;

    const char *warning = audio_warning(recording->audio);
    if (warning && !(recording->warning = mem_copy(warning, strlen(warning), err)))
        return false;
    return activity_finish(&recording->activity, err);
}

bool recording_hear(Recording *recording, size_t short_length, Error *err)
{
    Excerpt block = {.count = short_length};
    bool ok = make_room(&block, err) && read_through(recording, &block, err);
    if (ok && recording->length < short_length) {
        recording->whole.count = recording->length;
        ok = excerpt_inherit(&recording->whole, &block, err);
        audio_close(recording->audio);
        recording->audio = NULL;
    }
    excerpt_free(&block);
    return ok;
}

static bool read_exactly(Recording *recording, float *samples, size_t wanted, Error *err)
{
    size_t count;
    if (!audio_read(recording->audio, samples, wanted, &count, err))
        return false;
    recording->position += count;
    return count == wanted ||
           error_set(err, ERR_INVALID, "the recording changed while it was transcribed");
}

bool recording_fill(Recording *recording, Excerpt *excerpt, Error *err)
{
    if (excerpt->filled == excerpt->count)
        return true;
    if (!recording->audio)
        return excerpt_inherit(excerpt, &recording->whole, err);

    const size_t from = excerpt->first + excerpt->filled;
    if (recording->position > from) {
        if (!audio_rewind(recording->audio, err))
            return false;
        recording->position = 0;
    }
    if (!make_room(excerpt, err))
        return false;
    float *rest = excerpt->samples + excerpt->filled;
    const size_t wanted = excerpt->count - excerpt->filled;
    while (recording->position < from) {
        if (!read_exactly(recording, rest, size_min(wanted, from - recording->position), err))
            return false;
    }
    excerpt->filled = excerpt->count;
    return read_exactly(recording, rest, wanted, err);
}

void recording_free(Recording *recording)
{
    audio_close(recording->audio);
    excerpt_free(&recording->whole);
    activity_free(&recording->activity);
    free(recording->warning);
}
