/* From searches to events and results. A document's sentences are reported in their order, however
 * they finish. */
#include <math.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/jobs/searches.h"

enum {
    /* A reader that falls this far behind misses drafts, which are provisional anyway. */
    MOST_WAITING_DRAFT_TOKENS = 1 << 20,
    EVENT_OVERHEAD_TOKENS = 32, /* what an event costs its reader, besides its tokens */
};

static void free_sequence(Sequence *sequence)
{
    token_list_free(&sequence->tokens);
    buffer_free(&sequence->text);
    token_details_free(&sequence->details);
}

static void free_sequences(Sequence *sequences, size_t count)
{
    for (size_t i = 0; sequences && i < count; i++)
        free_sequence(&sequences[i]);
    free(sequences);
}

void generation_events_free(GenerationEvent *events)
{
    while (events) {
        GenerationEvent *next = events->next;
        token_list_free(&events->tokens);
        buffer_free(&events->text);
        token_details_free(&events->details);
        free_sequences(events->beams, events->beam_count);
        free(events);
        events = next;
    }
}

void generation_free_parts(GenerationJob *job)
{
    for (size_t i = 0; i < job->part_count; i++) {
        token_list_free(&job->parts[i].source);
        free_sequence(&job->parts[i].unsent);
        free_sequences(job->parts[i].sequences, job->parts[i].sequence_count);
    }
    for (size_t i = 0; i < job->input_count; i++)
        free_sequences(job->inputs[i].result.sequences, job->inputs[i].result.sequence_count);
    free(job->parts);
    job->parts = NULL;
    job->part_count = job->input_count = 0;
}

static Transcript transcript_for(const GenerationJob *job, const Search *search, const char *lead)
{
    return (Transcript){.tokenizer = job->output_tokenizer,
                        .constraints = &job->constraints,
                        .lead = lead,
                        .follows_text = search_spec(search)->follows_text};
}

/* Copies a search's results once it is over, and its live hypotheses before that. */
static Sequence *copy_hypotheses(const GenerationJob *job, const char *lead, const Search *search,
                                 size_t *count, Error *err)
{
    const bool is_over = search_rows(search) == 0;
    const size_t wanted = is_over ? search_result_count(search) : search_rows(search);
    Sequence *sequences = mem_alloc(wanted, sizeof *sequences, err);
    for (size_t i = 0; sequences && i < wanted; i++) {
        Hypothesis found = is_over ? search_result(search, i) : search_live(search, i);
        if (!is_over)
            found.details = NULL;
        sequences[i] = (Sequence){.score = found.score, .finish_reason = found.finish_reason};
        Transcript transcript = transcript_for(job, search, lead);
        const bool ok = transcript_extend(
            &transcript, found, is_over ? TRANSCRIBE_ALL : TRANSCRIBE_DRAFT, &sequences[i], err);
        transcript_free(&transcript);
        if (!ok) {
            free_sequences(sequences, wanted);
            return NULL;
        }
    }
    *count = sequences ? wanted : 0;
    return sequences;
}

/* Adds what has newly become final to what the part has not sent. */
static bool settle(const GenerationJob *job, Part *part, const Search *search, Transcript *reported,
                   Error *err)
{
    if (!reported->constraints)
        *reported = transcript_for(job, search, part->separator);
    const Transcribing how = search_rows(search) == 0 ? TRANSCRIBE_ALL : TRANSCRIBE_SETTLED;
    return transcript_extend(reported, search_settled(search), how, &part->unsent, err);
}

static bool append_sequence(TokenList *tokens, Buffer *text, TokenDetails *details,
                            const Sequence *more, Error *err)
{
    buffer_append(text, more->text.data, more->text.size);
    return token_list_append(tokens, more->tokens.ids, more->tokens.count, err) &&
           token_details_append(details, more->details.items, more->details.count, err) &&
           buffer_check(text, err);
}

/* A document is one sequence: its sentences in their white space, with their mean score. */
static bool join_sentences(GenerationJob *job, JobInput *input, Error *err)
{
    Sequence *whole = input->result.sequences = mem_alloc(1, sizeof *whole, err);
    if (!whole)
        return false;
    input->result.sequence_count = 1;
    whole->finish_reason = FINISH_EOS;
    for (size_t i = input->first_part; i < input->end_part; i++) {
        const Sequence *sentence = &job->parts[i].sequences[0];
        if (!append_sequence(&whole->tokens, &whole->text, &whole->details, sentence, err))
            return false;
        whole->score += sentence->score / (float)(input->end_part - input->first_part);
        if (sentence->finish_reason != FINISH_EOS && whole->finish_reason != FINISH_LENGTH)
            whole->finish_reason = sentence->finish_reason;
    }
    buffer_append_text(&whole->text, input->ending);
    return buffer_check(&whole->text, err);
}

static bool complete_input(GenerationJob *job, JobInput *input, Error *err)
{
    GenerationResult *result = &input->result;
    if (job->is_split) {
        if (!join_sentences(job, input, err))
            return false;
    } else {
        Part *part = &job->parts[input->first_part];
        result->sequences = part->sequences;
        result->sequence_count = part->sequence_count;
        part->sequences = NULL;
    }
    for (size_t i = 0; i < result->sequence_count; i++)
        result->output_tokens += result->sequences[i].tokens.count;
    stats_count_tokens(job->job.model->stats, result->input_tokens, result->output_tokens);
    return true;
}

/* Moves past the parts that are done, gathering into `event` all that is final up to there. */
static bool catch_up(GenerationJob *job, GenerationEvent *event, Error *err)
{
    JobInput *input = &job->inputs[event->input];
    for (; input->current_part < input->end_part; input->current_part++) {
        Part *part = &job->parts[input->current_part];
        if (!append_sequence(&event->tokens, &event->text, &event->details, &part->unsent, err))
            return false;
        free_sequence(&part->unsent);
        if (part->sequence_count == 0)
            return true;
    }
    buffer_append_text(&event->text, input->ending);
    return buffer_check(&event->text, err) && complete_input(job, input, err);
}

static size_t drafted_tokens(const GenerationEvent *event)
{
    return event->beams ? event->beam_count * event->beams[0].tokens.count : 0;
}

/* Takes over `beams`, which may be NULL. */
static bool publish(GenerationJob *job, size_t input, Sequence *beams, size_t count, Error *err)
{
    GenerationEvent *event = mem_alloc(1, sizeof *event, err);
    if (!event) {
        free_sequences(beams, count);
        return false;
    }
    *event = (GenerationEvent){.input = input, .beams = beams, .beam_count = count};
    const bool ok = catch_up(job, event, err);
    if (ok && job->stream && (event->tokens.count > 0 || event->text.size > 0 || event->beams)) {
        *job->events_end = event;
        job->events_end = &event->next;
        job->drafted_tokens += drafted_tokens(event);
        job_notify(&job->job);
    } else {
        generation_events_free(event);
    }
    return ok;
}

/* A result is held again in its joined document, and in its events. */
static size_t kept_bytes(const GenerationJob *job, const Part *part)
{
    size_t bytes = 0;
    for (const Sequence *at = part->sequences; at < part->sequences + part->sequence_count; at++)
        bytes += sizeof *at + at->tokens.capacity * sizeof(Token) + at->text.capacity +
                 token_details_bytes(&at->details);
    return bytes * (1 + job->is_split + job->stream);
}

static bool is_current(const GenerationJob *job, const Part *part)
{
    return job->parts + job->inputs[part->input].current_part == part;
}

static bool wants_draft(GenerationJob *job, const Part *part)
{
    if (!job->options.draft)
        return false;
    pthread_mutex_lock(&job->job.lock);
    const bool wants = is_current(job, part) && job->drafted_tokens < MOST_WAITING_DRAFT_TOKENS;
    pthread_mutex_unlock(&job->job.lock);
    return wants;
}

static bool report_step(GenerationJob *job, Part *part, const Search *search, Transcript *reported,
                        Error *err)
{
    size_t count = 0;
    Sequence *beams = NULL;
    if (wants_draft(job, part) && !(beams = copy_hypotheses(job, NULL, search, &count, err)))
        return false;
    pthread_mutex_lock(&job->job.lock);
    bool ok = settle(job, part, search, reported, err);
    if (ok && is_current(job, part))
        ok = publish(job, part->input, beams, count, err);
    else
        free_sequences(beams, count);
    pthread_mutex_unlock(&job->job.lock);
    return ok;
}

static bool report_end(GenerationJob *job, Part *part, const Search *search, Transcript *reported,
                       Error *err)
{
    size_t count = 0;
    Sequence *results = copy_hypotheses(job, part->separator, search, &count, err);
    if (!results)
        return false;
    pthread_mutex_lock(&job->job.lock);
    part->sequences = results;
    part->sequence_count = count;
    const bool ok = (!job->stream || settle(job, part, search, reported, err)) &&
                    job_keep_locked(&job->job, kept_bytes(job, part), err) &&
                    (!is_current(job, part) || publish(job, part->input, NULL, 0, err));
    pthread_mutex_unlock(&job->job.lock);
    return ok;
}

/* Hypotheses are copied before the job is locked, or the event loop would wait for that. */
bool generation_report(GenerationJob *job, size_t part, const Search *search, Transcript *reported,
                       Error *err)
{
    if (search_rows(search) == 0)
        return report_end(job, &job->parts[part], search, reported, err);
    return !job->stream || report_step(job, &job->parts[part], search, reported, err);
}

bool generation_report_empty(GenerationJob *job, size_t input, Error *err)
{
    return publish(job, input, NULL, 0, err);
}

GenerationEvent *generation_take_events_up_to(Job *base, size_t tokens, bool *has_more)
{
    GenerationJob *job = (GenerationJob *)base;
    pthread_mutex_lock(&base->lock);
    GenerationEvent *events = job->events;
    GenerationEvent **end = &events;
    for (size_t taken = 0; *end && taken < tokens; end = &(*end)->next) {
        taken += EVENT_OVERHEAD_TOKENS + (*end)->tokens.count * (1 + job->options.top_logprobs) +
                 drafted_tokens(*end);
        job->drafted_tokens -= drafted_tokens(*end);
    }
    job->events = *end;
    *end = NULL;
    *has_more = job->events != NULL;
    if (*has_more)
        job_notify(base);
    else
        job->events_end = &job->events;
    pthread_mutex_unlock(&base->lock);
    return events;
}

GenerationEvent *generation_take_events(Job *job)
{
    bool has_more;
    return generation_take_events_up_to(job, SIZE_MAX, &has_more);
}

const GenerationResult *generation_result(const Job *job, size_t input)
{
    return &((const GenerationJob *)job)->inputs[input].result;
}

bool generation_reached_limit(const Job *base)
{
    for (size_t input = 0; input < ((const GenerationJob *)base)->input_count; input++) {
        const GenerationResult *result = generation_result(base, input);
        for (size_t i = 0; i < result->sequence_count; i++) {
            if (result->sequences[i].finish_reason == FINISH_LENGTH)
                return true;
        }
    }
    return false;
}

static void fill_cell(const GenerationTable *table, size_t cell, const Sequence *sequence,
                      int64_t padding)
{
    const size_t length = (size_t)table->sequences.shape.dims[2];
    int64_t *ids = (int64_t *)table->sequences.data + cell * length;
    for (size_t i = 0; i < length; i++)
        ids[i] = i < sequence->tokens.count ? sequence->tokens.ids[i] : padding;
    ((int64_t *)table->lengths.data)[cell] = (int64_t)sequence->tokens.count;
    ((float *)table->scores.data)[cell] = sequence->score;
    ((Bytes *)table->texts.data)[cell] = (Bytes){buffer_text(&sequence->text), sequence->text.size};
}

static bool make_column(Arena *arena, DType dtype, Shape shape, Tensor *out, Error *err)
{
    tensor_describe(out, dtype, &shape);
    out->data = arena_alloc_aligned(arena, tensor_bytes(out), err);
    return out->data != NULL;
}

bool generation_tabulate(const Job *base, int64_t padding, Arena *arena, GenerationTable *out,
                         Error *err)
{
    static const Sequence none = {.score = -INFINITY};
    const GenerationJob *job = (const GenerationJob *)base;
    const size_t width = job->options.num_return_sequences;
    size_t length = 0;
    for (size_t row = 0; row < job->input_count; row++) {
        const GenerationResult *result = &job->inputs[row].result;
        for (size_t i = 0; i < result->sequence_count; i++)
            length = size_max(length, result->sequences[i].tokens.count);
    }
    const Shape cells = shape_matrix(job->input_count, width);
    const Shape tokens = {3, {cells.dims[0], cells.dims[1], (int64_t)length}};
    if (!make_column(arena, DTYPE_I64, tokens, &out->sequences, err) ||
        !make_column(arena, DTYPE_I64, cells, &out->lengths, err) ||
        !make_column(arena, DTYPE_F32, cells, &out->scores, err) ||
        !make_column(arena, DTYPE_BYTES, cells, &out->texts, err))
        return false;
    for (size_t row = 0; row < job->input_count; row++) {
        const GenerationResult *result = &job->inputs[row].result;
        for (size_t i = 0; i < width; i++)
            fill_cell(out, row * width + i,
                      i < result->sequence_count ? &result->sequences[i] : &none, padding);
    }
    return true;
}
