/* beamd run as a filter: a line of stdout for each line of stdin. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/encode_reply.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"
#include "engine/jobs/generate.h"
#include "server/cli/cuts.h"
#include "server/cli/line_progress.h"
#include "server/cli/line_reader.h"
#include "server/cli/run.h"

enum {
    BYTES_PER_CREDIT = 4096
};

typedef struct {
    Job *job;       /* NULL for a line that comes out blank */
    char *refusal;  /* why it has no job, unless it was blank */
    size_t credits; /* that it takes in the window: a long line takes several, to bound memory */
    size_t offset;  /* of its end, in the input */
    bool has_failed;
    bool is_end;
} LineSlot;

/* A ring of lines, which the main thread fills and a second one prints. So each answer appears once
 * it is known, even while stdin has nothing more to give. */
typedef struct {
    LineSlot *slots;
    size_t size;
    sem_t free_credits;
    sem_t filled_slots;
    atomic_bool cannot_write;

    /* The printer's, until it is joined. */
    LineProgress progress;
    bool prints_to_terminal;
    bool prints_json;
    const cJSON *parameters;
    size_t failures;
    Error write_error;
} Lines;

static void report_line(Lines *lines, size_t index, const char *message)
{
    line_progress_hide(&lines->progress);
    fprintf(stderr, "beamd: line %zu: %s\n", index + 1, message);
}

static void report_failure(Lines *lines, size_t index, const char *message)
{
    report_line(lines, index, message);
    lines->failures++;
}

static void put_answer(Lines *lines, size_t index, const GenerationResult *result, Buffer *out)
{
    const char *cuts = describe_cuts(result, 1, lines->parameters);
    if (cuts)
        report_line(lines, index, cuts);
    if (result->warning)
        report_line(lines, index, result->warning);
    const Buffer *text = &result->sequences[0].text;
    for (size_t i = 0; i < text->size; i++)
        buffer_append(out, text->data[i] == '\n' || text->data[i] == '\r' ? " " : text->data + i,
                      1);
}

static void put_json(Lines *lines, size_t index, const Job *job, Buffer *out)
{
    Error err;
    if (encode_any_truncated(job))
        report_line(lines, index, INPUT_CUT);
    if (!encode_put_result(out, job, 0, &err)) {
        buffer_resize(out, 0);
        report_failure(lines, index, err.message);
    }
}

static bool print_line(Lines *lines, size_t index, const LineSlot *slot, Buffer *out)
{
    Error err;
    if (slot->has_failed)
        report_failure(lines, index, slot->refusal ? slot->refusal : "out of memory");
    else if (slot->job && !job_wait(slot->job, &err))
        report_failure(lines, index, err.message);
    else if (slot->job && lines->prints_json)
        put_json(lines, index, slot->job, out);
    else if (slot->job)
        put_answer(lines, index, generation_result(slot->job, 0), out);
    buffer_append_text(out, "\n");
    if (lines->prints_to_terminal)
        line_progress_hide(&lines->progress);
    if (!flush_text(out, &lines->write_error))
        return false;
    line_progress_update(&lines->progress, index + 1, slot->offset);
    return true;
}

static void *print_lines(void *context)
{
    Lines *lines = context;
    Buffer out = {0};
    size_t printed = 0;
    for (size_t index = 0;; index++) {
        await_semaphore(&lines->filled_slots);
        const LineSlot slot = lines->slots[index % lines->size];
        if (slot.is_end)
            break;
        if (!lines->cannot_write && print_line(lines, index, &slot, &out))
            printed++;
        else
            lines->cannot_write = true;
        job_release(slot.job);
        free(slot.refusal);
        for (size_t i = 0; i < slot.credits; i++)
            sem_post(&lines->free_credits);
    }
    line_progress_end(&lines->progress, printed);
    buffer_free(&out);
    return NULL;
}

static void submit_line(const RunCommand *command, const LineReader *reader, LineSlot *slot)
{
    /* Files that were joined may have a byte order mark at the start of any line. */
    const size_t bom = utf8_bom_size(buffer_text(&reader->line), reader->line.size);
    const char *text = buffer_text(&reader->line) + bom;
    const size_t size = reader->line.size - bom;
    Error err;
    if (reader->is_cut)
        error_format(&err, ERR_TOO_LARGE, "it is over the limit of %zu bytes (--max-body-size)",
                     reader->limit);
    else if (utf8_valid_prefix(text, size) == size && span_is_blank((Span){text, size}))
        return;
    else
        slot->job = submit_text(command, text, size, NULL, NULL, &err);
    slot->has_failed = !slot->job;
    slot->refusal = slot->has_failed ? strdup(err.message) : NULL;
}

static bool submit_lines(const RunCommand *command, Lines *lines, Error *err)
{
    LineReader reader = {.limit = command->max_line_size};
    LineSlot slot = {0};
    for (size_t at = 0; !slot.is_end; at = at + 1 < lines->size ? at + 1 : 0) {
        const bool is_end = lines->cannot_write || !line_reader_next(&reader);
        slot = (LineSlot){.credits =
                              1 + size_min(reader.line.size / BYTES_PER_CREDIT, lines->size - 1),
                          .offset = reader.offset,
                          .is_end = is_end};
        for (size_t i = 0; i < slot.credits; i++)
            await_semaphore(&lines->free_credits);
        if (!is_end)
            submit_line(command, &reader, &slot);
        lines->slots[at] = slot;
        sem_post(&lines->filled_slots);
    }
    return line_reader_close(&reader, err);
}

static bool check_outcome(const Lines *lines, Error *err)
{
    if (lines->cannot_write) {
        *err = lines->write_error;
        return false;
    }
    return lines->failures == 0 ||
           error_set(err, ERR_INVALID, "%zu of the lines failed, and came out blank",
                     lines->failures);
}

bool run_lines(RunCommand *command, Error *err)
{
    /* Parameters are read once, so a wrong one is one mistake and a long list one cost. */
    command->pattern = create_text_job(command, ".", 1, false, err);
    if (!command->pattern)
        return false;
    Lines lines = {.slots = mem_alloc(command->window, sizeof(LineSlot), err),
                   .size = command->window};
    if (!lines.slots)
        return false;
    if (isatty(STDIN_FILENO))
        fputs("Type a line for each answer, and Ctrl-D to end.\n", stderr);
    lines.prints_to_terminal = isatty(STDOUT_FILENO);
    lines.prints_json = model_text_encoder(command->served.model) != NULL;
    lines.parameters = command->parameters;
    lines.progress = line_progress_start();
    sem_init(&lines.free_credits, 0, (unsigned)lines.size);
    sem_init(&lines.filled_slots, 0, 0);
    pthread_t printer;
    bool ok = pthread_create(&printer, NULL, print_lines, &lines) == 0 ||
              error_set(err, ERR_SYSTEM, "cannot start a thread");
    if (ok) {
        ok = submit_lines(command, &lines, err);
        pthread_join(printer, NULL);
    }
    sem_destroy(&lines.free_credits);
    sem_destroy(&lines.filled_slots);
    free(lines.slots);
    return ok && check_outcome(&lines, err);
}
