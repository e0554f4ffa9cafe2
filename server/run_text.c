/* beamd run on text: one input streamed, or the lines of stdin batched. */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/base/utf8.h"
#include "engine/runtime/generation.h"
#include "server/session.h"

/* With `notify`, the job streams. */
static Job *submit_text(const Session *session, const char *text, size_t size, JobNotify *notify,
                        void *context, Error *err)
{
    if (utf8_valid_prefix(text, strnlen(text, size)) < size) {
        error_format(err, ERR_INVALID, "this is not UTF-8 text, or holds a NUL; save it as UTF-8");
        return NULL;
    }
    const GenerationRequest request = {.inputs =
                                           &(GenerationInput){.text = text, .text_size = size},
                                       .input_count = 1,
                                       .defaults = session->served.parameters,
                                       .parameters = session->parameters,
                                       .stream = notify != NULL};
    Job *job = generation_create(session->served.model, &request, err);
    if (job && !scheduler_submit(session->scheduler, job, notify, context, err)) {
        job_release(job);
        return NULL;
    }
    return job;
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0 && errno == EINTR)
        continue;
}

static void post_news(void *semaphore)
{
    sem_post(semaphore);
}

static bool stream_job(Job *job, sem_t *news, Buffer *out, Error *err)
{
    for (bool done = false; !done;) {
        await(news);
        done = job_is_done(job, err);
        GenerationEvent *events = generation_take_events(job);
        for (const GenerationEvent *event = events; event; event = event->next)
            buffer_append(out, event->text.data, event->text.size);
        generation_events_free(events);
        if (!flush_text(out, err))
            return false;
    }
    if (err->code != ERR_NONE)
        return false;
    const GenerationResult *result = generation_result(job, 0);
    buffer_append_text(out, "\n");
    for (size_t i = 1; i < result->sequence_count; i++)
        buffer_printf(out, "%s\n", buffer_text(&result->sequences[i].text));
    return flush_text(out, err);
}

bool run_text(const Session *session, const char *text, Error *err)
{
    sem_t news;
    sem_init(&news, 0, 0);
    Buffer out = {0};
    Job *job = submit_text(session, text, strlen(text), post_news, &news, err);
    const bool ok = job && stream_job(job, &news, &out, err);
    job_release(job);
    buffer_free(&out);
    sem_destroy(&news);
    return ok;
}

typedef struct {
    Job *job; /* NULL for a line that comes out blank */
    bool is_end;
} Slot;

/* A ring of lines, which the main thread fills and a second one prints. So each answer appears once
 * it is known, even while stdin has nothing more to give. */
typedef struct {
    Slot *slots;
    size_t size;
    sem_t free_slots;
    sem_t filled_slots;
    atomic_size_t failures;
    atomic_bool cannot_write;
    Error write_error;
} Lines;

static void report_line(Lines *lines, size_t index, const Error *err)
{
    fprintf(stderr, "beamd: line %zu: %s\n", index + 1, err->message);
    lines->failures++;
}

static void put_one_line(const Buffer *text, Buffer *out)
{
    for (size_t i = 0; i < text->size; i++)
        buffer_append(out, text->data[i] == '\n' || text->data[i] == '\r' ? " " : text->data + i,
                      1);
}

static void *print_lines(void *context)
{
    Lines *lines = context;
    Buffer out = {0};
    for (size_t index = 0;; index++) {
        await(&lines->filled_slots);
        const Slot slot = lines->slots[index % lines->size];
        if (slot.is_end)
            break;
        if (!lines->cannot_write) {
            Error err;
            if (slot.job && job_wait(slot.job, &err))
                put_one_line(&generation_result(slot.job, 0)->sequences[0].text, &out);
            else if (slot.job)
                report_line(lines, index, &err);
            buffer_append_text(&out, "\n");
            lines->cannot_write = !flush_text(&out, &lines->write_error);
        }
        job_release(slot.job);
        sem_post(&lines->free_slots);
    }
    buffer_free(&out);
    return NULL;
}

typedef struct {
    bool after_return;
    bool uses_newlines;
} LineEnds;

/* Gives false at the end of stdin. Once a "\n" has been seen, a stray "\r" ends no line, as that
 * would shift every later answer against its input. */
static bool read_line(Buffer *line, LineEnds *ends)
{
    buffer_resize(line, 0);
    int c = getchar_unlocked();
    if (ends->after_return && c == '\n') {
        ends->uses_newlines = true;
        c = getchar_unlocked();
    }
    for (; c != EOF && c != '\n' && (c != '\r' || ends->uses_newlines); c = getchar_unlocked())
        buffer_append(line, &(char){(char)c}, 1);
    ends->after_return = c == '\r';
    ends->uses_newlines |= c == '\n';
    const bool has_line = c != EOF || line->size > 0;
    while (line->size > 0 && line->data[line->size - 1] == '\r')
        buffer_resize(line, line->size - 1);
    return has_line;
}

static Job *submit_line(const Session *session, Lines *lines, size_t index, const Buffer *line)
{
    /* Files that were joined may have a byte order mark at the start of any line. */
    const size_t bom = utf8_bom_size(buffer_text(line), line->size);
    const char *text = buffer_text(line) + bom;
    if (strspn(text, " \t") == line->size - bom)
        return NULL;
    Error err;
    Job *job = submit_text(session, text, line->size - bom, NULL, NULL, &err);
    if (!job)
        report_line(lines, index, &err);
    return job;
}

static bool is_utf16(const char *text)
{
    return strncmp(text, "\xFF\xFE", 2) == 0 || strncmp(text, "\xFE\xFF", 2) == 0;
}

static bool submit_lines(const Session *session, Lines *lines, Error *err)
{
    Buffer line = {0};
    LineEnds ends = {0};
    bool ok = true;
    bool is_end = false;
    for (size_t index = 0; !is_end; index++) {
        await(&lines->free_slots);
        is_end = lines->cannot_write || !read_line(&line, &ends);
        ok = buffer_check(&line, err);
        if (ok && index == 0 && is_utf16(buffer_text(&line)))
            ok = error_set(err, ERR_INVALID, "the input is UTF-16; save it as UTF-8");
        is_end |= !ok;
        lines->slots[index % lines->size] =
            (Slot){is_end ? NULL : submit_line(session, lines, index, &line), is_end};
        sem_post(&lines->filled_slots);
    }
    buffer_free(&line);
    return ok && (!ferror(stdin) || error_set(err, ERR_SYSTEM, "cannot read stdin"));
}

/* A wrong parameter is one mistake, and not one on each line. */
static bool check_parameters(const Session *session, Error *err)
{
    const GenerationRequest request = {.inputs = &(GenerationInput){.text = ".", .text_size = 1},
                                       .input_count = 1,
                                       .defaults = session->served.parameters,
                                       .parameters = session->parameters};
    Job *job = generation_create(session->served.model, &request, err);
    job_release(job);
    return job != NULL;
}

bool run_lines(const Session *session, Error *err)
{
    if (!check_parameters(session, err))
        return false;
    Lines lines = {.slots = mem_alloc(session->window, sizeof(Slot), err), .size = session->window};
    if (!lines.slots)
        return false;
    sem_init(&lines.free_slots, 0, (unsigned)lines.size);
    sem_init(&lines.filled_slots, 0, 0);
    pthread_t printer;
    bool ok = pthread_create(&printer, NULL, print_lines, &lines) == 0 ||
              error_set(err, ERR_SYSTEM, "cannot start a thread");
    if (ok) {
        ok = submit_lines(session, &lines, err);
        pthread_join(printer, NULL);
    }
    sem_destroy(&lines.free_slots);
    sem_destroy(&lines.filled_slots);
    free(lines.slots);
    if (ok && lines.cannot_write)
        *err = lines.write_error;
    else if (ok && lines.failures > 0)
        error_format(err, ERR_INVALID, "%zu of the lines failed, and came out blank",
                     (size_t)lines.failures);
    return ok && !lines.cannot_write && lines.failures == 0;
}
