/* Reads any bytes as a recording, twice. The first byte says whether damage is allowed. */
#include <math.h>

#include "engine/audio/audio.h"
#include "tests/fuzz/fuzz.h"

enum {
    MOST_SECONDS = 3,
    ROOM = (MOST_SECONDS + 1) * AUDIO_RATE,
};

static void check_passes(Audio *audio, Error *err)
{
    static float first[ROOM], second[ROOM];
    size_t count, count_again = 0;
    if (!audio_read(audio, first, ROOM, &count, err))
        return;
    promise(count < ROOM && count == audio_length(audio), "its length is known, and limited");
    for (size_t i = 0; i < count; i++)
        promise(isfinite(first[i]), "samples are finite");
    promise(audio_rewind(audio, err) && audio_read(audio, second, ROOM, &count_again, err),
            "what was read can be read again");
    promise(count == count_again && memcmp((char *)first, second, count * sizeof *first) == 0,
            "each pass has the same bits");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    limit_time();
    unsetenv("PATH"); /* so that no ffmpeg is found */
    const AudioOptions options = {.max_seconds = MOST_SECONDS, .allow_damaged = data[0] & 1};
    Error err = {0};
    Audio *audio = audio_open(data + 1, size - 1, &options, &err);
    if (audio)
        check_passes(audio, &err);
    promise(err.code == ERR_NONE || err.code == ERR_INVALID || err.code == ERR_UNSUPPORTED ||
                err.code == ERR_TOO_LARGE,
            "a refusal is the file's fault");
    audio_close(audio);
    return 0;
}
