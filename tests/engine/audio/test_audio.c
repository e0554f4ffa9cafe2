/* Each file holds the chirp of tests/fixtures/make_audio.py, which is computed here too. */
#include <math.h>
#include <sndfile.h>
#include <stdio.h>
#include <sys/stat.h>

#include "engine/audio/audio.h"
#include "tests/support/program.h"
#include "tests/support/scratch.h"
#include "tests/support/speech.h"
#include "tests/support/testing.h"

enum {
    SECONDS = 2,
    LENGTH = SECONDS * AUDIO_RATE,
    ROOM = 3 * LENGTH,
    EDGE = 1600, /* where codecs and filters ring */
};

static const char *const coded_files[] = {"chirp.mp3",  "chirp.flac", "chirp.ogg",
                                          "chirp.opus", "chirp.webm", "live.webm"};

static Error err;
static float heard[ROOM];
static size_t heard_count;
static char warning[256];

static float chirp(double time)
{
    return (float)(0.5 * sin(2 * M_PI * (200 * time + 150 * time * time)));
}

static Buffer fixture(const char *name)
{
    return read_whole_file(path_join(AUDIO, name).text);
}

static bool hear(const Buffer *file, AudioOptions options)
{
    Audio *audio = audio_open(file->data, file->size, &options, &err);
    const bool ok = audio && audio_read(audio, heard, ROOM, &heard_count, &err);
    snprintf(warning, sizeof warning, "%s", ok && audio_warning(audio) ? audio_warning(audio) : "");
    audio_close(audio);
    return ok;
}

/* A shift of one sample would leave under 15 dB. */
static void assert_chirp(const Buffer *file, const char *name, double least_decibels)
{
    require(hear(file, (AudioOptions){0}), "%s: %s", name, err.message);
    require(heard_count >= LENGTH - 1 && heard_count <= LENGTH + AUDIO_RATE / 50 && !*warning,
            "%s has %zu samples. %s", name, heard_count, warning);
    double signal = 0, noise = 0;
    for (size_t i = EDGE; i < LENGTH - EDGE; i++) {
        const double expected = chirp((double)i / AUDIO_RATE);
        signal += expected * expected;
        noise += (heard[i] - expected) * (heard[i] - expected);
    }
    const double decibels = 10 * log10(signal / noise);
    require(decibels > least_decibels, "%s is %.1f dB above its noise", name, decibels);
}

/* Only the channels' mean is the chirp. */
static Buffer written_as(int format, int rate, int channels)
{
    const Path path = path_join(scratch_folder().text, "sound");
    SF_INFO info = {.samplerate = rate, .channels = channels, .format = format};
    SNDFILE *file = sf_open(path.text, SFM_WRITE, &info);
    float *samples = malloc(sizeof(float) * SECONDS * rate * channels);
    require(file && samples, "%s", sf_strerror(NULL));
    for (int i = 0; i < SECONDS * rate * channels; i++) {
        const int frame = i / channels;
        const float offset = channels == 1 ? 0 : i % 2 ? 0.25F : -0.25F;
        samples[i] = chirp((double)frame / rate) + offset;
    }
    sf_writef_float(file, samples, (sf_count_t)SECONDS * rate);
    sf_close(file);
    free(samples);
    return read_whole_file(path.text);
}

static void reads_any_rate_depth_and_channels(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int format;
        int rate;
        int channels;
        double decibels;
    } cases[] = {
        {"8 bits", SF_FORMAT_WAV | SF_FORMAT_PCM_U8, 11025, 1, 30},
        {"16 bits", SF_FORMAT_WAV | SF_FORMAT_PCM_16, 16000, 1, 70},
        {"24 bits", SF_FORMAT_WAVEX | SF_FORMAT_PCM_24, 22050, 6, 50},
        {"32 bits", SF_FORMAT_RF64 | SF_FORMAT_PCM_32, 96000, 1, 50},
        {"floats", SF_FORMAT_WAV | SF_FORMAT_FLOAT, 44100, 2, 50},
        {"a telephone's", SF_FORMAT_WAV | SF_FORMAT_ULAW, 8000, 1, 30},
        {"AIFF", SF_FORMAT_AIFF | SF_FORMAT_PCM_16, 32000, 2, 50},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Buffer file = written_as(cases[i].format, cases[i].rate, cases[i].channels);
        assert_chirp(&file, cases[i].name, cases[i].decibels);
        buffer_free(&file);
    }
}

static void reads_each_codec_in_time(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(coded_files); i++) {
        Buffer file = fixture(coded_files[i]);
        assert_chirp(&file, coded_files[i], 18);
        buffer_free(&file);
    }
}

static void gives_the_same_bits_however_it_is_read(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(coded_files); i++) {
        Buffer file = fixture(coded_files[i]);
        assert_ok(hear(&file, (AudioOptions){0}), err);
        Audio *audio = audio_open(file.data, file.size, &(AudioOptions){0}, &err);
        float part[777];
        size_t count = 0;
        assert_ok(audio && audio_read(audio, part, 100, &count, &err) && audio_rewind(audio, &err),
                  err);
        for (size_t at = 0; at < heard_count; at += count) {
            assert_ok(audio_read(audio, part, COUNT_OF(part), &count, &err), err);
            assert_int_equal(count, size_min(COUNT_OF(part), heard_count - at));
            assert_memory_equal(part, heard + at, count * sizeof *part);
        }
        audio_close(audio);
        buffer_free(&file);
    }
}

static void reads_past_a_wrong_or_missing_length(void **state)
{
    (void)state;
    Buffer wav = written_as(SF_FORMAT_WAV | SF_FORMAT_PCM_16, AUDIO_RATE, 1);
    const uint32_t sizes[] = {0, 4000, UINT32_MAX};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        memcpy(wav.data + 40, &sizes[i], 4);
        assert_chirp(&wav, "an unfinished WAV", 70);
    }
    buffer_free(&wav);

    const char *const joinable[] = {"live.mp3", "chirp.mp3", "chirp.opus", "chirp.ogg",
                                    "live.webm"};
    for (size_t i = 0; i < COUNT_OF(joinable); i++) {
        Buffer file = fixture(joinable[i]), again = fixture(joinable[i]);
        buffer_append(&file, again.data, again.size);
        assert_ok(hear(&file, (AudioOptions){0}), err);
        assert_in_range(heard_count, 2 * LENGTH, 2 * LENGTH + AUDIO_RATE / 4);
        buffer_free(&file);
        buffer_free(&again);
    }
}

static void assert_flawed(const Buffer *file, const char *name, const char *flaw)
{
    require(!hear(file, (AudioOptions){0}), "%s was read", name);
    assert_contains(err.message, flaw);
    assert_int_equal(err.code, ERR_INVALID);
    assert_ok(hear(file, (AudioOptions){.allow_damaged = true}), err);
    assert_contains(warning, flaw);
    assert_in_range(heard_count, 1, LENGTH + EDGE);
}

static void tells_of_cuts_and_damage(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(coded_files); i++) {
        Buffer file = fixture(coded_files[i]);
        const size_t size = file.size;
        file.size = size * 9 / 10;
        assert_flawed(&file, coded_files[i], "is cut short");
        file.size = size;
        memset(file.data + size * 7 / 10, 0, size / 10);
        assert_flawed(&file, coded_files[i], " file is ");
        buffer_free(&file);
    }
    Buffer wav = written_as(SF_FORMAT_WAV | SF_FORMAT_PCM_16, AUDIO_RATE, 1);
    wav.size = 44 + 3 * AUDIO_RATE;
    assert_flawed(&wav, "WAV", "is cut short at 0:00:01");
    buffer_free(&wav);
}

static void refuses_a_long_recording_as_it_opens(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(coded_files); i++) {
        Buffer file = fixture(coded_files[i]);
        assert_refused(audio_open(file.data, file.size, &(AudioOptions){.max_seconds = 1}, &err),
                       err, ERR_TOO_LARGE, "--max-audio-seconds");
        assert_ok(hear(&file, (AudioOptions){.max_seconds = SECONDS}), err);
        buffer_free(&file);
    }
}

static void names_what_it_cannot_read(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"", "empty"}, {"#!AMR\n", "is AMR"}, {"#EXTM3U\nother.mp3\n", "not a recording"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(audio_open(cases[i][0], strlen(cases[i][0]), &(AudioOptions){0}, &err));
        assert_contains(err.message, cases[i][1]);
    }
}

static void install_ffmpeg(const char *folder, const char *commands)
{
    Buffer script = {0};
    buffer_printf(&script, "#!/bin/sh\necho \"$* $SECRET\" >%s/arguments\n%s\n", folder, commands);
    assert_int_equal(chmod(scratch_write(folder, "ffmpeg", script.data, script.size).text, 0700),
                     0);
    buffer_free(&script);
}

/* tests/conformance/check_audio.py runs the real program. */
static void hands_mp4_to_ffmpeg(void **state)
{
    (void)state;
    const Path folder = scratch_folder();
    Buffer file = fixture("chirp.m4a");
    setenv("PATH", folder.text, true);
    setenv("SECRET", "sesame", true);
    setenv("TMPDIR", path_join(folder.text, "absent").text, true);
    assert_refused(hear(&file, (AudioOptions){0}), err, ERR_UNSUPPORTED,
                   "M4A file needs the program ffmpeg");
    unsetenv("TMPDIR");

    install_ffmpeg(folder.text, "/bin/cat " AUDIO "/chirp.flac");
    assert_chirp(&file, "M4A", 50);
    Buffer arguments = read_whole_file(path_join(folder.text, "arguments").text);
    assert_contains(arguments.data, "-protocol_whitelist file -f mov -i file:/dev/stdin");
    assert_null(strstr(arguments.data, "sesame"));
    buffer_free(&arguments);

    install_ffmpeg(folder.text, "/bin/cat " AUDIO "/chirp.flac; echo partial file >&2");
    assert_flawed(&file, "M4A", "is cut short");
    install_ffmpeg(folder.text, "echo '[mov @ 0x1] moov atom not found' >&2; exit 1");
    assert_refused(hear(&file, (AudioOptions){0}), err, ERR_INVALID, "says: moov atom not found");
    install_ffmpeg(folder.text, "exec /bin/sleep 1000");
    const atomic_bool yes = true;
    assert_refused(hear(&file, (AudioOptions){.is_cancelled = &yes}), err, ERR_CANCELLED, "cancel");
    assert_refused(hear(&file, (AudioOptions){.max_seconds = 1}), err, ERR_TOO_LARGE, "longer");
    buffer_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_any_rate_depth_and_channels),
        cmocka_unit_test(reads_each_codec_in_time),
        cmocka_unit_test(gives_the_same_bits_however_it_is_read),
        cmocka_unit_test(reads_past_a_wrong_or_missing_length),
        cmocka_unit_test(tells_of_cuts_and_damage),
        cmocka_unit_test(refuses_a_long_recording_as_it_opens),
        cmocka_unit_test(names_what_it_cannot_read),
        cmocka_unit_test(hands_mp4_to_ffmpeg),
    };
    return cmocka_run_group_tests_name("audio", tests, NULL, NULL);
}
