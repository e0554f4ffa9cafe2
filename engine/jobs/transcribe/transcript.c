#include "engine/jobs/transcribe/transcript.h"

#include "engine/base/memory.h"
#include "engine/runtime/task.h"

static void free_event(JobEvent *event)
{
    free(event);
}

static bool emit(Job *job, Span text, const TranscriptSegment *segments, size_t count, Error *err)
{
    if (!job->streams || text.size + count == 0)
        return true;
    TranscriptionEvent *event = mem_alloc(1, sizeof *event + text.size + 1, err);
    if (!event)
        return false;
    *event = (TranscriptionEvent){.event = {.weight = 1 + text.size / 4, .free = free_event},
                                  .text = {memcpy(event + 1, text.data, text.size), text.size},
                                  .segments = segments,
                                  .segment_count = count};
    pthread_mutex_lock(&job->lock);
    job_emit(job, &event->event);
    pthread_mutex_unlock(&job->lock);
    return true;
}

/* Appends the part of a window's text that is new, and gives it. */
static Span take_new_text(TranscriptWriter *writer, Window *window, const Buffer *text)
{
    Span fresh = {buffer_text(text), text->size};
    fresh = span_from(fresh, size_min(window->text_given, fresh.size));
    window->text_given += fresh.size;
    if (writer->all.text.size == 0)
        fresh = span_from(fresh, spaces_end(fresh, 0));
    buffer_append(&writer->all.text, fresh.data, fresh.size);
    return fresh;
}

bool transcript_add_settled(TranscriptWriter *writer, Window *window, const Search *search,
                            Error *err)
{
    const Output start = window_settle(window, search);
    Buffer text = {0};
    const bool ok = window->kept.count == 0 ||
                    (segments_write_text(window, &start, false, &text, err) &&
                     emit(writer->job, take_new_text(writer, window, &text), NULL, 0, err));
    buffer_free(&text);
    return ok;
}

static bool add_tokens(TranscriptWriter *writer, const Window *window, Error *err)
{
    const Passages *kept = &window->kept;
    const size_t count = kept->count > 0 ? kept->items[kept->count - 1].end : 0;
    if (count == 0)
        return true;
    if (!token_list_append(&writer->all.tokens, window->tokens, count, err))
        return false;
    writer->log_probability += output_mean(&window->output, count) * (double)count;
    writer->all.score = (float)(writer->log_probability / (double)writer->all.tokens.count);
    writer->reached_limit |= count == window->source->largest_pass.max_new_tokens;
    return true;
}

static size_t bytes_held(const TranscriptWriter *writer)
{
    return writer->arena->bytes + writer->all.text.size + writer->all.tokens.count * sizeof(Token) +
           writer->segment_capacity * sizeof *writer->segments;
}

bool transcript_add_window(TranscriptWriter *writer, Window *window, Error *err)
{
    const size_t bytes_before = bytes_held(writer);
    Buffer text = {0};
    TranscriptSegment *made = NULL;
    size_t count = 0;
    const bool ok = segments_write_text(window, &window->output, true, &text, err) &&
                    segments_make(window, (Span){buffer_text(&text), text.size}, writer->arena,
                                  &made, &count, err) &&
                    ARRAY_RESERVE(writer->segments, writer->segment_capacity,
                                  writer->segment_count + count, err) &&
                    add_tokens(writer, window, err) &&
                    emit(writer->job, take_new_text(writer, window, &text), made, count, err);
    for (size_t i = 0; ok && i < count; i++)
        writer->segments[writer->segment_count++] = made[i];
    buffer_free(&text);
    return ok && buffer_check(&writer->all.text, err) &&
           job_keep(writer->job, bytes_held(writer) - bytes_before, err);
}

void transcript_free(TranscriptWriter *writer)
{
    sequence_free(&writer->all);
    free(writer->segments);
}
