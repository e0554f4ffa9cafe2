/* Generating from one text, or one conversation. */
#include <errno.h>
#include <string.h>

#include "engine/base/utf8.h"
#include "engine/jobs/generate.h"
#include "server/cli/cuts.h"
#include "server/cli/run.h"

static bool check_text(const char *text, size_t size, Error *err)
{
    return utf8_valid_prefix(text, strnlen(text, size)) == size ||
           error_set(err, ERR_INVALID, "this is not UTF-8 text, or holds a NUL; save it as UTF-8");
}

static Job *create_job(const RunCommand *command, const GenerationInput *input, bool stream,
                       Error *err)
{
    const GenerationRequest request = {.inputs = input,
                                       .input_count = 1,
                                       .defaults = command->served.parameters,
                                       .parameters = command->parameters,
                                       .stream = stream,
                                       .pattern = command->pattern};
    return generation_create(command->served.model, &request, err);
}

Job *create_text_job(const RunCommand *command, const char *text, size_t size, bool stream,
                     Error *err)
{
    if (!check_text(text, size, err))
        return NULL;
    if (model_text_encoder(command->served.model))
        return create_encoder_job(command, (Span){text, size}, err);
    return create_job(command, &(GenerationInput){.text = text, .text_size = size}, stream, err);
}

Job *submit_text(const RunCommand *command, const char *text, size_t size, JobNotify *notify,
                 void *context, Error *err)
{
    Job *job = create_text_job(command, text, size, notify != NULL, err);
    if (job && !scheduler_submit(command->scheduler, job, notify, context, err)) {
        job_release(job);
        return NULL;
    }
    return job;
}

void await_semaphore(sem_t *semaphore)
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
        await_semaphore(news);
        done = job_is_done(job, err);
        bool has_more;
        JobEvent *events = job_take_events(job, SIZE_MAX, &has_more);
        for (const JobEvent *event = events; event; event = event->next) {
            const Buffer *text = &((const GenerationEvent *)event)->piece.text;
            buffer_append(out, text->data, text->size);
        }
        job_events_free(events);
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

static void tell_cuts(const RunCommand *command, GenerationResult result, bool is_chat)
{
    if (is_chat && result.truncated) {
        fputs("beamd: the oldest turns were left out, to fit the model\n", stderr);
        result.truncated = false;
    }
    const char *cuts = describe_cuts(&result, SIZE_MAX, command->parameters);
    if (cuts)
        fprintf(stderr, "beamd: %s\n", cuts);
    if (result.warning)
        fprintf(stderr, "beamd: %s\n", result.warning);
}

bool run_input(const RunCommand *command, const GenerationInput *input, Buffer *best, Error *err)
{
    sem_t news;
    sem_init(&news, 0, 0);
    Buffer out = {0};
    Job *job = create_job(command, input, true, err);
    const bool ok = job && scheduler_submit(command->scheduler, job, post_news, &news, err) &&
                    stream_job(job, &news, &out, err);
    if (ok)
        tell_cuts(command, *generation_result(job, 0), input->conversation != NULL);
    if (ok && best)
        buffer_append_text(best, buffer_text(&generation_result(job, 0)->sequences[0].text));
    job_release(job);
    buffer_free(&out);
    sem_destroy(&news);
    return ok && (!best || buffer_check(best, err));
}

bool run_text(const RunCommand *command, const char *text, Error *err)
{
    const GenerationInput input = {.text = text, .text_size = strlen(text)};
    return check_text(text, input.text_size, err) && run_input(command, &input, NULL, err);
}
