/* From searches to events and results. A document's sentences are reported in their order, however
 * they finish. */
#include "engine/jobs/searches.h"

#include "engine/base/memory.h"
#include "engine/runtime/stats.h"

enum {
    /* A reader that falls this far behind misses drafts, which are provisional anyway. */
    MOST_WAITING_TOKENS = 1 << 20,
};

bool generation_check_search_count(size_t count, Error *err)
{
    return count <= MAX_SEARCHES ||
           error_set(err, ERR_INVALID,
                     "a request may have up to %d inputs, rows or sentences; send it in parts",
                     MAX_SEARCHES);
}

void searches_describe(const Searches *searches, size_t index, Work *work)
{
    const SearchSettings *settings = &searches->settings;
    const Part *part = &searches->parts[index];
    const bool has_encoder = settings->generator->has_encoder;
    const size_t length = part->source.count;
    work->spec = (SearchSpec){
        .options = &settings->options,
        .constraints = &settings->constraints,
        .vocabulary = settings->generator->vocabulary,
        .scores_are_final = settings->generator->scores_are_final,
        .prompt = has_encoder ? &searches->decoder_start : part->source.ids,
        .prompt_length = has_encoder ? 1 : length,
        .source = part->source.ids,
        .source_length = length,
        .unknown_texts = part->unknown_texts,
        .follows_text = constraints_follow_text(&settings->constraints, part->follows_text),
        .given_tokens = part->lengths.given_tokens,
        .min_new_tokens = part->lengths.min_new_tokens,
        .max_new_tokens = part->lengths.max_new_tokens,
        .seed = settings->options.seed + (settings->options.has_seed ? 0 : index)};

    /* A translation or a summary seldom has twice the tokens of its input. */
    const size_t usual =
        has_encoder && length > 0 ? size_max(2 * length, part->lengths.min_new_tokens) : SIZE_MAX;
    work->likely_tokens = length + size_min(part->lengths.max_new_tokens, usual);
}

static void stop_reporting(Part *part)
{
    if (part->reported)
        output_text_free(part->reported);
    free(part->reported);
    part->reported = NULL;
}

void searches_clear(Searches *searches)
{
    for (size_t i = 0; i < searches->part_count; i++) {
        Part *part = &searches->parts[i];
        token_list_free(&part->source);
        stop_reporting(part);
        sequence_free(&part->unsent);
        sequences_free(part->sequences, part->sequence_count);
    }
    for (size_t i = 0; i < searches->input_count; i++) {
        GenerationResult *result = &searches->inputs[i].result;
        sequences_free(result->sequences, result->sequence_count);
        sequence_free(&result->echo);
    }
    free(searches->parts);
    arena_free(&searches->arena);
    *searches = (Searches){.settings = searches->settings};
}

static OutputText output_text_for(const Searches *searches, const Search *search, const char *lead)
{
    return (OutputText){.tokenizer = searches->output_tokenizer,
                        .constraints = &searches->settings.constraints,
                        .lead = lead,
                        .filler.texts = search_spec(search)->unknown_texts,
                        .follows_text = search_spec(search)->follows_text};
}

/* Copies a search's results once it is over, and its live hypotheses before that. */
static Sequence *copy_hypotheses(const Searches *searches, const char *lead, const Search *search,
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
        OutputText output = output_text_for(searches, search, lead);
        const bool ok = output_text_extend(&output, found, is_over ? OUTPUT_ALL : OUTPUT_DRAFT,
                                           &sequences[i], err);
        output_text_free(&output);
        if (!ok) {
            sequences_free(sequences, wanted);
            return NULL;
        }
    }
    *count = sequences ? wanted : 0;
    return sequences;
}

/* Adds what has newly become final to what the part has not sent. */
static bool settle(const Searches *searches, Part *part, const Search *search, Error *err)
{
    if (!part->reported) {
        const OutputText start = output_text_for(searches, search, part->separator);
        if (!(part->reported = mem_copy(&start, sizeof start, err)))
            return false;
    }
    const OutputPart how = search_rows(search) == 0 ? OUTPUT_ALL : OUTPUT_SETTLED;
    return output_text_extend(part->reported, search_settled(search), how, &part->unsent, err);
}

/* A document is one sequence: its sentences in their white space, with their mean score. */
static bool join_sentences(Searches *searches, SearchInput *input, Error *err)
{
    Sequence *whole = input->result.sequences = mem_alloc(1, sizeof *whole, err);
    if (!whole)
        return false;
    input->result.sequence_count = 1;
    whole->finish_reason = FINISH_EOS;
    for (size_t i = input->first_part; i < input->end_part; i++) {
        const Sequence *sentence = &searches->parts[i].sequences[0];
        if (!sequence_append(whole, sentence, err))
            return false;
        whole->score += sentence->score / (float)(input->end_part - input->first_part);
        if (sentence->finish_reason != FINISH_EOS && whole->finish_reason != FINISH_LENGTH)
            whole->finish_reason = sentence->finish_reason;
    }
    buffer_append_text(&whole->text, input->ending);
    return buffer_check(&whole->text, err);
}

static bool complete_input(Searches *searches, SearchInput *input, Error *err)
{
    GenerationResult *result = &input->result;
    if (input->is_split) {
        if (!join_sentences(searches, input, err))
            return false;
    } else {
        Part *part = &searches->parts[input->first_part];
        result->sequences = part->sequences;
        result->sequence_count = part->sequence_count;
        part->sequences = NULL;
    }
    for (size_t i = 0; i < result->sequence_count; i++)
        result->output_tokens += result->sequences[i].tokens.count;
    stats_count_tokens(searches->job->model->stats, result->input_tokens, result->output_tokens);
    return true;
}

/* Moves past the parts that are done, gathering into `event` all that is final up to there. */
static bool catch_up(Searches *searches, GenerationEvent *event, Error *err)
{
    SearchInput *input = &searches->inputs[event->input];
    for (; input->current_part < input->end_part; input->current_part++) {
        Part *part = &searches->parts[input->current_part];
        if (!sequence_append(&event->piece, &part->unsent, err))
            return false;
        sequence_free(&part->unsent);
        if (part->sequence_count == 0)
            return true;
    }
    buffer_append_text(&event->piece.text, input->ending);
    return buffer_check(&event->piece.text, err) && complete_input(searches, input, err);
}

static void free_event(JobEvent *base)
{
    GenerationEvent *event = (GenerationEvent *)base;
    sequence_free(&event->piece);
    sequences_free(event->beams, event->beam_count);
    free(event);
}

/* Takes over `beams`, which may be NULL. */
static bool publish(Searches *searches, size_t input, Sequence *beams, size_t count, Error *err)
{
    GenerationEvent *event = mem_alloc(1, sizeof *event, err);
    if (!event) {
        sequences_free(beams, count);
        return false;
    }
    *event = (GenerationEvent){
        .event.free = free_event, .input = input, .beams = beams, .beam_count = count};
    const bool ok = catch_up(searches, event, err);
    const Sequence *piece = &event->piece;
    event->event.weight = piece->tokens.count * (1 + searches->settings.options.top_logprobs) +
                          (beams ? count * beams[0].tokens.count : 0);
    if (ok && searches->streams && (piece->tokens.count > 0 || piece->text.size > 0 || beams))
        job_emit(searches->job, &event->event);
    else
        free_event(&event->event);
    return ok;
}

/* A result is held again in its joined document, and in its events. */
static size_t kept_bytes(const Searches *searches, const Part *part)
{
    size_t bytes = 0;
    for (size_t i = 0; i < part->sequence_count; i++)
        bytes += sequence_bytes(&part->sequences[i]);
    return bytes * (1 + searches->inputs[part->input].is_split + searches->streams);
}

static bool is_current(const Searches *searches, const Part *part)
{
    return searches->parts + searches->inputs[part->input].current_part == part;
}

static bool wants_draft(Searches *searches, const Part *part)
{
    if (!searches->settings.options.draft)
        return false;
    pthread_mutex_lock(&searches->job->lock);
    const bool wants =
        is_current(searches, part) && searches->job->event_weight < MOST_WAITING_TOKENS;
    pthread_mutex_unlock(&searches->job->lock);
    return wants;
}

static bool report_step(Searches *searches, Part *part, const Search *search, Error *err)
{
    size_t count = 0;
    Sequence *beams = NULL;
    if (wants_draft(searches, part) &&
        !(beams = copy_hypotheses(searches, NULL, search, &count, err)))
        return false;
    pthread_mutex_lock(&searches->job->lock);
    bool ok = settle(searches, part, search, err);
    if (ok && is_current(searches, part))
        ok = publish(searches, part->input, beams, count, err);
    else
        sequences_free(beams, count);
    pthread_mutex_unlock(&searches->job->lock);
    return ok;
}

static bool report_end(Searches *searches, Part *part, const Search *search, Error *err)
{
    size_t count = 0;
    Sequence *results = copy_hypotheses(searches, part->separator, search, &count, err);
    if (!results)
        return false;
    pthread_mutex_lock(&searches->job->lock);
    part->sequences = results;
    part->sequence_count = count;
    const bool ok = (!searches->streams || settle(searches, part, search, err)) &&
                    meter_keep(&searches->job->meter, kept_bytes(searches, part), err) &&
                    (!is_current(searches, part) || publish(searches, part->input, NULL, 0, err));
    pthread_mutex_unlock(&searches->job->lock);
    stop_reporting(part);
    return ok;
}

/* Hypotheses are copied before the job is locked, or the event loop would wait for that. */
bool searches_report(Searches *searches, size_t index, const Search *search, Error *err)
{
    if (search_rows(search) == 0)
        return report_end(searches, &searches->parts[index], search, err);
    return !searches->streams || report_step(searches, &searches->parts[index], search, err);
}

bool searches_report_empty(Searches *searches, size_t input, Error *err)
{
    return publish(searches, input, NULL, 0, err);
}

bool searches_reached_limit(const Searches *searches)
{
    for (size_t input = 0; input < searches->input_count; input++) {
        const GenerationResult *result = &searches->inputs[input].result;
        for (size_t i = 0; i < result->sequence_count; i++) {
            if (result->sequences[i].finish_reason == FINISH_LENGTH)
                return true;
        }
    }
    return false;
}
