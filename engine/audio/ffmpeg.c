#include "engine/audio/ffmpeg.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/sizes.h"

enum {
    TIME_LIMIT = 300, /* seconds, in which it decodes more than a day */
    POLL_MILLISECONDS = 50,
};

typedef struct {
    Path program;
    int input;
    int output;
    int log[2]; /* a pipe */
    pid_t process;
    int status;
    char complaint[400]; /* the start of its log */
} Run;

static bool fail_system(const char *what, int number, Error *err)
{
    return error_set(err, error_code_of(number), "cannot %s for ffmpeg: %s", what,
                     strerror(number));
}

/* Before any file is made: where there is no ffmpeg, there may be no /tmp either. */
static bool find_program(Run *run, const AudioSource *source, Error *err)
{
    const char *folders = getenv("PATH");
    for (size_t size; folders && *folders; folders += size + (folders[size] == ':')) {
        size = strcspn(folders, ":");
        snprintf(run->program.text, sizeof run->program.text, "%.*s/ffmpeg", (int)size, folders);
        if (size > 0 && path_is_file(run->program.text) && access(run->program.text, X_OK) == 0)
            return true;
    }
    return error_set(err, ERR_UNSUPPORTED,
                     "this %s file needs the program ffmpeg, which is not installed where beamd "
                     "runs; install it, or send WAV, FLAC, MP3 or Opus",
                     source->name);
}

static bool open_temporary(int *out, Error *err)
{
    const char *folder = getenv("TMPDIR");
    Path path = path_join(folder && *folder ? folder : "/tmp", "beamd-XXXXXX");
    *out = mkostemp(path.text, O_CLOEXEC);
    return (*out >= 0 && unlink(path.text) == 0) ||
           fail_system("make a file in TMPDIR or /tmp", errno, err);
}

/* It must be a file, since a phone puts the index at the end. */
static bool write_input(const Run *run, Span bytes, Error *err)
{
    while (bytes.size > 0) {
        const ssize_t written = write(run->input, bytes.data, bytes.size);
        if (written < 0 && errno != EINTR)
            return fail_system("write a temporary file", errno, err);
        bytes = span_from(bytes, written < 0 ? 0 : (size_t)written);
    }
    return true;
}

static int spawn(Run *run, const char *const *arguments)
{
    posix_spawn_file_actions_t actions;
    int status = posix_spawn_file_actions_init(&actions);
    if (status)
        return status;
    const int streams[] = {run->input, run->output, run->log[1]};
    for (int i = 0; i < (int)COUNT_OF(streams) && !status; i++)
        status = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    if (!status)
        status = posix_spawn_file_actions_addclosefrom_np(&actions, COUNT_OF(streams));
    /* Our environment may hold keys. */
    char *const environment[] = {NULL};
    if (!status)
        status = posix_spawn(&run->process, run->program.text, &actions, NULL,
                             (char *const *)arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

static bool start(Run *run, const AudioSource *source, const char *demuxer, Error *err)
{
    const size_t most = source->options.max_seconds;
    char seconds[32];
    snprintf(seconds, sizeof seconds, "%zu", most > 0 ? most + 1 : (size_t)INT32_MAX);
    /* With the demuxer fixed, no file can pass for a playlist and name other files. Streams are not
     * probed, so no picture is decoded. Pauses are filled, so times are those that a player shows.
     */
    // clang-format off
    const char *const arguments[] = {
        "ffmpeg", "-nostdin", "-loglevel", "error", "-threads", "1", "-nofind_stream_info",
        "-protocol_whitelist", "file", "-f", demuxer, "-i", "file:/dev/stdin",
        "-map", "0:a:0", "-map_metadata", "-1", "-t", seconds, "-filter_threads", "1",
        "-af", "aresample=16000:async=1:first_pts=0", "-ac", "1", "-sample_fmt", "s16",
        "-compression_level", "0", "-frame_size", "4096", "-f", "flac", "-y", "file:/dev/stdout",
        NULL,
    };
    // clang-format on
    if (pipe2(run->log, O_CLOEXEC))
        return fail_system("make a pipe", errno, err);
    const int status = spawn(run, arguments);
    close(run->log[1]);
    return status == 0 || fail_system("start a process", status, err);
}

/* Reads the log until it closes, which is when the program ends. */
static bool follow(Run *run, const AudioSource *source, Error *err)
{
    const double deadline = clock_seconds() + TIME_LIMIT;
    while (clock_seconds() < deadline) {
        if (!source_check_wanted(source, err))
            return false;
        if (poll(&(struct pollfd){.fd = run->log[0], .events = POLLIN}, 1, POLL_MILLISECONDS) <= 0)
            continue;
        char text[4096];
        const ssize_t size = read(run->log[0], text, sizeof text);
        if (size == 0)
            return true;
        const size_t kept = strlen(run->complaint);
        if (size > 0)
            memcpy(run->complaint + kept, text,
                   size_min((size_t)size, sizeof run->complaint - 1 - kept));
    }
    return error_set(err, ERR_TIMEOUT, "ffmpeg took more than %d s to decode the file", TIME_LIMIT);
}

static bool finish(Run *run, const AudioSource *source, Error *err)
{
    const bool has_ended = follow(run, source, err);
    if (!has_ended)
        kill(run->process, SIGKILL);
    while (waitpid(run->process, &run->status, 0) < 0 && errno == EINTR)
        continue;
    if (!has_ended || run->status == 0)
        return has_ended;
    if (strstr(run->complaint, "matches no streams"))
        return error_set(err, ERR_INVALID, "the %s file has no sound track", source->name);
    if (strstr(run->complaint, strerror(ENOSPC)))
        return fail_system("write a temporary file", ENOSPC, err);
    /* A line may start with the name and the address of the part that wrote it. */
    const char *line = strstr(run->complaint, "] ");
    line = line && *run->complaint == '[' ? line + 2 : run->complaint;
    return error_set(err, ERR_INVALID, "the %s file is damaged or cut short; ffmpeg says: %.*s",
                     source->name, (int)strcspn(line, "\n"), line);
}

bool ffmpeg_convert(AudioSource *source, const char *demuxer, Flaw *flaw, Error *err)
{
    Run run = {.input = -1, .output = -1, .log = {-1, -1}};
    const bool ok = find_program(&run, source, err) && open_temporary(&run.input, err) &&
                    open_temporary(&run.output, err) && write_input(&run, source->file, err) &&
                    start(&run, source, demuxer, err) && finish(&run, source, err);
    if (run.input >= 0)
        close(run.input);
    if (run.log[0] >= 0)
        close(run.log[0]);
    source->descriptor = run.output;
    const bool is_cut = strstr(run.complaint, "partial file") || strstr(run.complaint, "premature");
    *flaw = is_cut ? FLAW_CUT : *run.complaint ? FLAW_DAMAGED : FLAW_NONE;
    return ok;
}

/* The body of the first box of this type, as far as there is one. */
static Span find_box(Span boxes, const char *type)
{
    while (boxes.size >= 8) {
        const bool is_long = bytes_big_endian(boxes, 0, 4) == 1;
        const size_t header = is_long ? 16 : 8;
        const size_t size =
            size_min(bytes_big_endian(boxes, is_long ? 8 : 0, header / 2), boxes.size);
        if (size < header)
            break;
        if (bytes_have(boxes, 4, type))
            return span_slice(boxes, header, size);
        boxes = span_from(boxes, size);
    }
    return (Span){0};
}

double mp4_seconds(Span file)
{
    const Span header = find_box(find_box(file, "moov"), "mvhd");
    const size_t width = bytes_big_endian(header, 0, 1) == 1 ? 8 : 4; /* of its times */
    const uint64_t ticks_per_second = bytes_big_endian(header, 4 + 2 * width, 4);
    const uint64_t ticks = bytes_big_endian(header, 8 + 2 * width, width);
    const bool is_known = ticks_per_second > 0 && ticks != UINT32_MAX && ticks != UINT64_MAX;
    return is_known ? (double)ticks / (double)ticks_per_second : 0;
}
