/* beamd translate: one document, from a file or stdin to stdout. */
#include <string.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "engine/base/utf8.h"
#include "engine/documents/formats.h"
#include "engine/documents/glossary_file.h"
#include "engine/documents/source_lines.h"
#include "engine/jobs/translate/languages/itinerary.h"
#include "server/cli/commands.h"
#include "server/cli/input_file.h"
#include "server/cli/line_progress.h"
#include "server/cli/one_line.h"
#include "server/cli/run.h"

enum {
    POLL_MICROSECONDS = 50 * 1000,
};

typedef struct {
    RunCommand run;
    const char *source;
    const char *target;
    const char *path; /* NULL for stdin */
    const Format *format;
    cJSON *glossary;
    Buffer text;
} TranslateCommand;

/* To read a file of an unknown kind as text would destroy its structure. */
static const Format *choose_format(const char *name, const char *path, Error *err)
{
    if (name)
        return format_named(name, err);
    if (!path || !strchr(path_basename(path), '.'))
        return &format_text;
    const Format *format = format_of_path(path);
    if (!format)
        error_format(err, ERR_INVALID,
                     "the extension of '%s' is that of no format; give one, as in --format text",
                     path);
    return format;
}

static bool read_glossary(const char *path, size_t limit, cJSON **out, Error *err)
{
    Buffer bytes = {0};
    const bool ok = input_read(path, limit, &bytes, err) &&
                    (glossary_file_read((Span){buffer_text(&bytes), bytes.size}, out, err) ||
                     error_prefix(err, "%s", path));
    buffer_free(&bytes);
    return ok;
}

static bool read_document(TranslateCommand *command, size_t limit, Error *err)
{
    if (!command->path && isatty(STDIN_FILENO))
        fputs("Type the text, and Ctrl-D to end.\n", stderr);
    if (!input_read(command->path, limit, &command->text, err))
        return false;
    const char *text = buffer_text(&command->text);
    const size_t valid = utf8_valid_prefix(text, strlen(text));
    if (valid == command->text.size)
        return true;
    return error_set(err, ERR_INVALID, "%s: line %zu is not UTF-8 text; save it as UTF-8",
                     input_name(command->path), source_line_number(span_of(text), valid));
}

/* All that can be checked before a model is fetched and loaded. */
static bool read_arguments(TranslateCommand *command, Arguments *arguments, size_t limit,
                           Error *err)
{
    const char *format, *glossary;
    return_words_after_flags(arguments);
    if (!arguments_take_value(arguments, "from", &command->source, err) ||
        !arguments_take_value(arguments, "to", &command->target, err) ||
        !arguments_take_value(arguments, "format", &format, err) ||
        !arguments_take_value(arguments, "glossary", &glossary, err))
        return false;
    if (arguments->word_count == 0 || arguments->word_count > 2 || !command->target)
        return error_set(
            err, ERR_INVALID,
            "expected: beamd translate SOURCE --to CODE [FILE], with a code such as de");
    if (arguments->word_count == 2 && strcmp(arguments->words[1], "-") != 0)
        command->path = arguments->words[1];
    return (command->run.parameters = take_parameters(arguments, err)) &&
           (!glossary || read_glossary(glossary, limit, &command->glossary, err)) &&
           read_document(command, limit, err) &&
           (command->format = choose_format(format, command->path, err));
}

static bool await_job(Job *job, Error *err)
{
    LineProgress progress = {
        .unit = "sentence", .is_wanted = isatty(STDERR_FILENO), .started = clock_seconds()};
    while (progress.is_wanted && !job_is_done(job, err)) {
        const TranslationProgress now = translation_progress(job);
        progress.size = now.total;
        line_progress_update(&progress, now.done, now.done);
        usleep(POLL_MICROSECONDS);
    }
    const bool ok = job_wait(job, err);
    line_progress_end(&progress, translation_progress(job).done);
    return ok;
}

static void print_warning(const char *name, const TranslationWarning *warning)
{
    Buffer line = {0};
    put_on_one_line(span_of(warning->text), &line);
    fprintf(stderr, "beamd: %s:%zu: %s: %s\n", name, warning->line, warning->reason,
            buffer_text(&line));
    buffer_free(&line);
}

static bool print_result(const TranslateCommand *command, Job *job, Error *err)
{
    TranslationResult result;
    if (!translation_write(job, 0, &result, err))
        return false;
    Buffer out = {0};
    buffer_append(&out, result.text.data, result.text.size);
    const bool ok = flush_text(&out, err);
    buffer_free(&out);
    for (size_t i = 0; ok && i < result.warning_count; i++)
        print_warning(input_name(command->path), &result.warnings[i]);
    return ok;
}

static bool translate(TranslateCommand *command, Error *err)
{
    Itinerary itinerary;
    if (!itinerary_plan((Translators){&command->run.served, 1}, command->source, command->target,
                        &itinerary, err))
        return false;
    if (itinerary.count == 0)
        return flush_text(&command->text, err);
    const Span text = {buffer_text(&command->text), command->text.size};
    const TranslationRequest request = {.format = command->format,
                                        .texts = &text,
                                        .text_count = 1,
                                        .glossary = command->glossary,
                                        .parameters = command->run.parameters};
    Job *job = itinerary_create_job(&itinerary, request, err);
    const bool ok = job && scheduler_submit(command->run.scheduler, job, NULL, NULL, err) &&
                    await_job(job, err) && print_result(command, job, err);
    job_release(job);
    return ok;
}

bool command_translate(const Settings *settings, Arguments *arguments, Error *err)
{
    TranslateCommand command = {0};
    const bool ok = read_arguments(&command, arguments, settings->max_body_size, err) &&
                    run_command_open(settings, arguments->words[0], &command.run, err) &&
                    translate(&command, err);
    run_command_close(&command.run);
    cJSON_Delete(command.glossary);
    buffer_free(&command.text);
    return ok;
}
