#include "engine/jobs/transcribe/window.h"

#include <math.h>

#include "engine/base/memory.h"
#include "engine/jobs/transcribe/token_times.h"

enum {
    POSITION_FRAMES = 2,
    TOKENS_A_SECOND = 4,
    MOST_SAMPLES = 5, /* that a retry draws */

    /* Windows that are heard again in two parts. */
    LEAST_LOOPING = 6 * SECOND,
    LEAST_DOUBTED = 16 * SECOND,
};

/* Of the retries. Higher ones seldom give better text than a new window does. */
static const float temperatures[] = {0.2F, 0.6F};

static bool thin_silence(Window *window, Error *err)
{
    const SpeechSettings *settings = window->source->settings;
    if (!settings->safeguards || !settings->transcriber->may_thin_silence)
        return true;
    Thinning *thinning = &window->thinning;
    const size_t sounding = divide_up(window->frames.end - window->frames.start, POSITION_FRAMES);
    if (!thinning_choose(thinning, sounding, window->input.frames / POSITION_FRAMES, err))
        return false;
    if (thinning->count > 0)
        window->input = (SpeechInput){.frames = thinning->count * POSITION_FRAMES,
                                      .positions = thinning->positions,
                                      .key_bias = thinning->key_bias};
    return true;
}

Window *window_create(Source *source, Frames frames, bool may_thin, Error *err)
{
    const Transcriber *transcriber = source->settings->transcriber;
    const size_t room = transcriber->generator->max_positions + 1;
    Window *window = mem_alloc(1, sizeof *window, err);
    if (!window)
        return NULL;
    *window = (Window){.input.frames = transcriber->window_frames,
                       .source = source,
                       .frames = frames,
                       .excerpt = source_excerpt(source, frames),
                       .prompt = mem_alloc(room, sizeof *window->prompt, err),
                       .tokens = mem_alloc(room, sizeof *window->tokens, err),
                       .details = mem_alloc(room, sizeof *window->details, err),
                       .kept.items = mem_alloc(room, sizeof *window->kept.items, err),
                       .token_ends = mem_alloc(room, sizeof *window->token_ends, err)};
    if (window->prompt && window->tokens && window->details && window->kept.items &&
        window->token_ends && (!may_thin || thin_silence(window, err)))
        return window;
    window_free(window);
    return NULL;
}

void window_free(Window *window)
{
    excerpt_free(&window->excerpt);
    thinning_free(&window->thinning);
    free(window->prompt);
    free(window->tokens);
    free(window->details);
    free(window->kept.items);
    free(window->token_ends);
    free(window);
}

/* Gives the likeliest, and its share among the tokens that may follow the start. */
static const SpokenLanguage *likeliest_language(const SpeechSettings *settings, const float *scores,
                                                float *probability)
{
    const SpokenLanguage *first = settings->languages.items, *best = first;
    const SpokenLanguage *end = first + settings->languages.count;
    *probability = 1;
    if (first->token == NO_TOKEN)
        return first;
    for (const SpokenLanguage *other = first; other < end; other++)
        best = scores[other->token] > scores[best->token] ? other : best;
    float total = expf(scores[settings->no_speech] - scores[best->token]);
    for (const SpokenLanguage *other = first; other < end; other++)
        total += expf(scores[other->token] - scores[best->token]);
    *probability = 1 / total;
    return best;
}

static void take_languages(Window *window, const float *scores)
{
    const SpokenLanguage *best =
        likeliest_language(window->source->settings, scores, &window->probe.language);
    const Activity *activity = &window->source->recording.activity;
    const size_t loud = activity_count_loud(activity, window->frames, window->frames);
    const float weight = window->probe.language * (float)loud / SECOND;
    if (window->detects && (!window->guess.language || weight > window->guess.weight))
        window->guess = (LanguageGuess){best, weight};
}

static void take_probe(Work *work, const Kernels *kernels, size_t position, float *logits)
{
    Window *window = window_of(work);
    const SpeechSettings *settings = window->source->settings;
    if (position > 0 && position + 1 < work->spec.prompt_length)
        return;
    kernels->log_softmax(logits, logits, work->spec.vocabulary);
    if (position == 0) {
        window->probe.no_speech = expf(logits[settings->no_speech]);
        take_languages(window, logits);
        return;
    }
    for (size_t i = 0; i < settings->symbols.count; i++)
        window->probe.caption += expf(logits[settings->symbols.ids[i]]);
}

/* It reads the opening of a prompt with no timestamps, and scores it from `first` on. Until the
 * language is known, that is the start alone. */
static void describe_probe(const Window *window, size_t first, Work *work)
{
    const SpeechSettings *settings = window->source->settings;
    const size_t opening =
        speech_settings_opening(settings, window->guess.language, false, window->prompt);
    const bool is_short = !settings->safeguards || (window->detects && first == 0);
    work->spec = (SearchSpec){.vocabulary = settings->search.generator->vocabulary,
                              .prompt = window->prompt,
                              .prompt_length = is_short ? 1 : opening};
    work->scored = (PromptScores){first, work->spec.prompt_length - first, take_probe};
}

void window_describe(const Window *window, Work *work)
{
    const Source *source = window->source;
    work->inputs = &window->input;
    describe_probe(window, 0, work);
    work->wants = source->settings->wants_words ? WANT_ALIGNMENT : 0;
    work->largest_pass = &source->largest_pass;
    work->likely_tokens = window->input.frames / POSITION_FRAMES +
                          (window->frames.end - window->frames.start) * TOKENS_A_SECOND / SECOND;
}

static Evidence evidence_of(const Window *window)
{
    const Source *source = window->source;
    return (Evidence){.activity = &source->recording.activity,
                      .frames = window->frames,
                      .first_timestamp = source->settings->timestamps.first,
                      .has_timestamps = source->has_timestamps,
                      .is_constrained = source->settings->whole_constraint != NULL,
                      .probe = window->probe};
}

static bool has_loop(const Window *window, const Output *output)
{
    return review_finds_loop(output, window->source->settings->timestamps.first);
}

static bool beats_best(const Window *window, const Output *output)
{
    const Output *best = &window->output;
    if (best->count == 0)
        return true;
    if (has_loop(window, output) != has_loop(window, best))
        return has_loop(window, best);
    return output_mean(output, output->count) > output_mean(best, best->count);
}

static void offer(Window *window, const Search *search, Hypothesis hypothesis)
{
    const Output output = output_of(hypothesis);
    if (!beats_best(window, &output))
        return;
    memcpy(window->tokens, output.tokens, output.count * sizeof *output.tokens);
    memcpy(window->details, output.details, output.count * sizeof *output.details);
    window->output = (Output){window->tokens, window->details, output.count, output.has_ended};
    const GenerationOptions *options = search_spec(search)->options;
    window->temperature = options->do_sample ? (float)options->temperature : 0;
}

/* A loop would go on to the last position, and be the best scored of all. */
void window_follow_search(Window *window, Search *search)
{
    const SpeechSettings *settings = window->source->settings;
    const size_t rows = search_rows(search);
    if (!settings->safeguards || settings->whole_constraint || rows == 0)
        return;
    const bool are_samples = search_spec(search)->options->num_beams == 1;
    for (size_t row = 0; row < (are_samples ? rows : 1); row++) {
        const Output output = output_of(search_live(search, row));
        if (!has_loop(window, &output))
            return;
    }
    if (search_result_count(search) == 0)
        offer(window, search, search_live(search, 0));
    search_abandon(search);
}

Output window_settle(Window *window, const Search *search)
{
    const Evidence evidence = evidence_of(window);
    window->kept.count = 0;
    if (window->tries > 1 || search_rows(search) == 0)
        return (Output){0};
    Output start = output_of(search_settled(search));
    if (window->source->settings->safeguards) {
        review_start(&evidence, &start, &window->kept);
        return start;
    }
    /* A timestamp at the end would say that the output is whole. */
    start.count -= start.count > 0 && start.tokens[start.count - 1] >= evidence.first_timestamp;
    passages_find_finished(&window->kept, &start, evidence.first_timestamp, window->frames);
    return start;
}

static void begin_search(Window *window, Work *work)
{
    const Source *source = window->source;
    const TokenList *context = &source->settings->context;
    for (size_t i = 0; i < context->count; i++)
        window->prompt[i] = context->ids[i];
    speech_settings_opening(source->settings, window->guess.language, source->has_timestamps,
                            window->prompt + context->count);
    work->spec = source->largest_pass;
    work->spec.prompt = window->prompt;
    work->spec.seed += window->frames.start * (COUNT_OF(temperatures) + 1) + window->tries;
    work->scored = (PromptScores){0};
    window->pass = PASS_SEARCH;
    if (window->tries++ == 0)
        return;
    GenerationOptions *options = &window->retry_options;
    *options = *work->spec.options;
    options->num_return_sequences = size_min(options_width(options), MOST_SAMPLES);
    options->num_beams = 1;
    options->do_sample = true;
    options->temperature = temperatures[window->tries - 2];
    work->spec.options = options;
}

/* Gives false if the window is to be searched again. */
static bool conclude(Window *window)
{
    const Source *source = window->source;
    const Evidence evidence = evidence_of(window);
    const Frames frames = window->frames;
    if (!source->settings->safeguards) {
        const size_t resume = passages_find_finished(&window->kept, &window->output,
                                                     evidence.first_timestamp, frames);
        window->sequels[0] = source_next_window(source, resume);
        return true;
    }
    const Review review = review_output(&evidence, &window->output, &window->kept);
    if (window->thinning.count > 0 && (review.ruling != RULING_KEEP || window->kept.count == 0)) {
        window->kept.count = 0;
        window->sequels[0] = frames;
        window->is_heard_again = true;
        return true;
    }
    const bool loops = review.ruling == RULING_LOOPS;
    if ((loops || review.ruling == RULING_RETRY) && window->tries <= COUNT_OF(temperatures))
        return false;
    window->sequels[0] = review.unheard;
    const size_t length = frames.end - frames.start;
    if ((loops && length >= LEAST_LOOPING) ||
        (review.ruling == RULING_DOUBT && length >= LEAST_DOUBTED)) {
        const Frames middle = {frames.start + length / 4, frames.end - length / 4};
        const size_t cut = activity_find_pause(evidence.activity, middle);
        window->kept.count = 0;
        window->sequels[0] = activity_surround(evidence.activity, (Frames){frames.start, cut});
        window->sequels[1] = activity_surround(evidence.activity, (Frames){cut, frames.end});
    }
    return true;
}

/* The search never read its last token, and nor does this pass. */
static void begin_alignment(Window *window, Work *work)
{
    const size_t prompt = window->source->largest_pass.prompt_length;
    const size_t read = window->output.count - 1;
    memcpy(window->prompt + prompt, window->tokens, read * sizeof *window->tokens);
    work->spec = (SearchSpec){.vocabulary = work->spec.vocabulary,
                              .prompt = window->prompt,
                              .prompt_length = prompt + read};
    window->pass = PASS_ALIGN;
}

/* The first row only marks the start. It is the opening timestamp's, or else the prompt's last. */
static bool time_tokens(Window *window, const Work *work, Error *err)
{
    const Source *source = window->source;
    const size_t start = window->frames.start, positions = window->input.frames / POSITION_FRAMES;
    const size_t end = size_min(window->frames.end, source->recording.activity.frames);
    const size_t count = window->output.count, lead = !source->has_timestamps;
    const Alignment alignment = {
        .weights = work->alignment + (source->largest_pass.prompt_length - lead) * positions,
        .head_stride = work->spec.prompt_length * positions,
        .token_stride = positions,
        .heads = source->settings->transcriber->alignment_heads,
        .tokens = lead + count - 1,
        .positions = (size_max(end, start + POSITION_FRAMES) - start) / POSITION_FRAMES};
    size_t *ends = window->token_ends;
    if (!token_times_find(&alignment, ends, err))
        return false;
    ends[alignment.tokens] = alignment.tokens > 0 ? ends[alignment.tokens - 1] : 0;
    for (size_t i = 0; i < count; i++)
        ends[i] = start + POSITION_FRAMES * ends[lead + i];
    return true;
}

bool window_next_pass(Window *window, Work *work, bool *again, Error *err)
{
    if (window->pass == PASS_ALIGN)
        return time_tokens(window, work, err);
    for (size_t i = 0; work->search && i < search_result_count(work->search); i++)
        offer(window, work->search, search_result(work->search, i));
    *again = true;
    if (window->pass == PASS_PROBE && window->source->settings->safeguards &&
        work->spec.prompt_length == 1)
        describe_probe(window, 1, work);
    else if (window->pass == PASS_PROBE || !conclude(window))
        begin_search(window, work);
    else if (window->source->settings->wants_words && window->kept.count > 0)
        begin_alignment(window, work);
    else
        *again = false;
    return true;
}
