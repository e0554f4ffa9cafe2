/* beamd transcribe: recordings, from files or stdin, to stdout as their text becomes final. */
#include <stdlib.h>
#include <unistd.h>

#include "api/codec/json_writer.h"
#include "api/transcript_formats.h"
#include "engine/base/clock.h"
#include "server/cli/commands.h"
#include "server/cli/input_file.h"
#include "server/cli/line_progress.h"
#include "server/cli/one_line.h"
#include "server/cli/run.h"

enum {
    POLL_MICROSECONDS = 20 * 1000
};

typedef struct {
    RunCommand run;
    TranscriptFormat format;
    AudioOptions audio;
    bool has_several; /* files, each of which then gives one line */
} TranscribeCommand;

/* One recording on its way to stdout. */
typedef struct {
    const TranscribeCommand *command;
    const char *path; /* NULL for stdin */
    Job *job;
    Captions captions;
    LineProgress progress;
    Buffer out;
} Output;

static bool read_arguments(TranscribeCommand *command, Arguments *arguments, Error *err)
{
    const char *format;
    return_words_after_flags(arguments);
    command->audio.allow_damaged = arguments_take(arguments, "allow_damaged") != NULL;
    if (!arguments_take_value(arguments, "format", &format, err) ||
        !transcript_format_named(format, &command->format, err))
        return false;
    if (arguments->word_count < 2)
        return error_set(err, ERR_INVALID,
                         "expected: beamd transcribe SOURCE FILE..., with - for stdin");
    command->has_several = arguments->word_count > 2;
    if (command->has_several && transcript_format_is_subtitles(command->format))
        return error_set(err, ERR_INVALID, "subtitles are made for one FILE at a time");
    for (size_t i = 1; i < arguments->word_count; i++) {
        const char *path = arguments->words[i];
        if (strcmp(path, "-") != 0 && access(path, R_OK) != 0)
            return file_unreadable(path, err);
    }
    command->run.parameters = take_parameters(arguments, err);
    return command->run.parameters != NULL;
}

static bool start_job(Output *output, Error *err)
{
    const RunCommand *run = &output->command->run;
    Buffer bytes = {0};
    Audio *audio = input_read(output->path, SIZE_MAX, &bytes, err)
                       ? audio_open(bytes.data, bytes.size, &output->command->audio, err)
                       : NULL;
    if (!audio) {
        buffer_free(&bytes);
        return false;
    }
    const TranscriptionRequest request = {.audio = audio,
                                          .source = bytes.data,
                                          .release = free,
                                          .defaults = run->served.parameters,
                                          .parameters = run->parameters,
                                          .stream = true};
    output->job = transcription_create(run->served.model, &request, err);
    return output->job && scheduler_submit(run->scheduler, output->job, NULL, NULL, err);
}

static bool put_events(Output *output, Error *err)
{
    const TranscriptFormat format = output->command->format;
    bool has_more, ok = true;
    JobEvent *events = job_take_events(output->job, SIZE_MAX, &has_more);
    for (const JobEvent *at = events; ok && at; at = at->next) {
        const TranscriptionEvent *event = (const TranscriptionEvent *)at;
        if (format == TRANSCRIPT_TEXT)
            put_on_one_line(event->text, &output->out);
        else if (transcript_format_is_subtitles(format))
            ok = transcript_put_captions(&output->captions, event->segments, event->segment_count,
                                         &output->out, err);
    }
    job_events_free(events);
    return ok;
}

static bool flush(Output *output, Error *err)
{
    if (output->out.size > 0 && isatty(STDOUT_FILENO)) {
        line_progress_hide(&output->progress);
        /* It would be drawn over the unfinished line, whose growth shows progress anyway. */
        output->progress.is_wanted &= output->command->format != TRANSCRIPT_TEXT;
    }
    return flush_text(&output->out, err);
}

static bool follow_job(Output *output, Error *err)
{
    for (bool is_done = false; !is_done;) {
        is_done = job_is_done(output->job, err);
        if ((is_done && err->code != ERR_NONE) || !put_events(output, err) || !flush(output, err))
            return false;
        const TranscriptionProgress now = transcription_progress(output->job);
        output->progress.size = (size_t)now.total;
        line_progress_update(&output->progress, (size_t)now.done, (size_t)now.done);
        usleep(is_done ? 0 : POLL_MICROSECONDS);
    }
    return true;
}

static void put_end(Output *output, const Transcript *transcript)
{
    const TranscribeCommand *command = output->command;
    Buffer *out = &output->out;
    if (transcript_format_is_subtitles(command->format)) {
        captions_end(&output->captions, transcript->duration, out);
    } else if (command->format == TRANSCRIPT_TEXT) {
        buffer_append_text(out, "\n");
    } else {
        const bool translates =
            json_is_text(json_get(command->run.parameters, "task"), "translate");
        buffer_append_text(out, "{");
        json_put_member(out, "file", output->path);
        transcript_put_members(transcript, command->format, translates ? "translate" : "transcribe",
                               out);
        buffer_append_text(out, "}\n");
    }
}

static bool transcribe(const TranscribeCommand *command, const char *word, Error *err)
{
    Output output = {.command = command,
                     .path = strcmp(word, "-") == 0 ? NULL : word,
                     .captions.is_vtt = command->format == TRANSCRIPT_VTT,
                     .progress = {.unit = "second",
                                  .is_wanted = isatty(STDERR_FILENO),
                                  .started = clock_seconds()}};
    const char *name = input_name(output.path);
    captions_begin(&output.captions, NULL, &output.out);
    bool ok = start_job(&output, err) && follow_job(&output, err);
    if (ok) {
        const Transcript *transcript = transcription_result(output.job);
        put_end(&output, transcript);
        ok = flush(&output, err);
        line_progress_end(&output.progress, (size_t)transcript->duration);
        if (transcript->warning)
            fprintf(stderr, "beamd: %s: %s\n", name, transcript->warning);
        if (transcript->segment_count == 0)
            fprintf(stderr, "beamd: %s: no speech was heard\n", name);
    } else {
        line_progress_hide(&output.progress);
    }
    job_release(output.job);
    captions_free(&output.captions);
    buffer_free(&output.out);
    return ok || error_prefix(err, "%s", name);
}

/* A file that fails is reported and gives a blank line; the others still run. */
static bool transcribe_all(const TranscribeCommand *command, const Arguments *arguments, Error *err)
{
    size_t failures = 0;
    for (size_t i = 1; i < arguments->word_count; i++) {
        if (transcribe(command, arguments->words[i], err))
            continue;
        if (!command->has_several || err->code == ERR_SYSTEM)
            return false;
        failures++;
        fprintf(stderr, "beamd: %s\n", err->message);
        putchar('\n');
    }
    return failures == 0 || error_set(err, ERR_INVALID, "%zu of %zu files failed", failures,
                                      arguments->word_count - 1);
}

static bool open_model(TranscribeCommand *command, const Settings *settings, const char *source,
                       Error *err)
{
    if (!run_command_open(settings, source, &command->run, err))
        return false;
    const ServedModel *served = &command->run.served;
    if (!model_transcriber(served->model))
        return error_set(err, ERR_INVALID,
                         "'%s' does not transcribe speech; try openai/whisper-base", source);
    command->audio.max_seconds = served->model->limits.audio_seconds;
    return transcript_prepare(command->format, served->model, command->run.parameters, err);
}

bool command_transcribe(const Settings *settings, Arguments *arguments, Error *err)
{
    TranscribeCommand command = {.format = TRANSCRIPT_TEXT};
    const bool ok = read_arguments(&command, arguments, err) &&
                    open_model(&command, settings, arguments->words[0], err) &&
                    transcribe_all(&command, arguments, err);
    run_command_close(&command.run);
    return ok;
}
