#include "engine/jobs/transcribe/review.h"

#include <math.h>
#include <string.h>

#include "engine/base/sizes.h"

/* The authors of Whisper chose the first two. Over music it seldom says that there is no speech,
 * but it wants to write a caption, or is unsure of both the language and the first word. */
#define LEAST_MEAN (-1.0F)
#define LIKELY_NO_SPEECH 0.6F
#define POSSIBLY_NO_SPEECH 0.4F
#define SURE_LANGUAGE 0.5F
#define NO_LANGUAGE 0.25F
#define GUESSED_WORD (-3.5F)
#define UNSURE_WORD (-1.5F)

enum {
    LONGEST_PERIOD = 64, /* of a loop, in tokens of text */
    LEAST_REPEATED = 24,
    LEAST_SKIPPED = SECOND,       /* of loud frames between passages */
    LEAST_LEFT = SECOND * 3 / 10, /* and after the last */
    LEAST_TOKENS_A_SECOND = 2,
    SHOWS_LANGUAGE = 4 * SECOND,
    SYLLABLE = SECOND / 10,
    MOST_DRIFT = SECOND * 3 / 4,
    LEAST_ADVANCE = SECOND / 2,
};

/* A loop says the same thing three times or more. Gives where the first one starts to repeat
 * itself, or the count. */
static size_t find_loop(const Token *tokens, size_t count, Token first_timestamp)
{
    Token recent[LONGEST_PERIOD] = {0};
    size_t repeated[LONGEST_PERIOD + 1] = {0}, since[LONGEST_PERIOD + 1] = {0};
    size_t seen = 0;
    for (size_t at = 0; at < count; at++) {
        if (tokens[at] >= first_timestamp)
            continue;
        for (size_t period = 1; period <= size_min(seen, LONGEST_PERIOD); period++) {
            if (tokens[at] != recent[(seen - period) % LONGEST_PERIOD])
                repeated[period] = 0;
            else if (repeated[period]++ == 0)
                since[period] = at;
            if (repeated[period] >= size_max(2 * period, LEAST_REPEATED))
                return since[period];
        }
        recent[seen++ % LONGEST_PERIOD] = tokens[at];
    }
    return count;
}

bool review_finds_loop(const Output *output, Token first_timestamp)
{
    return find_loop(output->tokens, output->count, first_timestamp) < output->count;
}

/* A word or two may not show their language, but several seconds of speech do. */
static bool lacks_language(const Evidence *evidence, float least)
{
    return evidence->frames.end - evidence->frames.start >= SHOWS_LANGUAGE &&
           evidence->probe.language < least;
}

static bool sounds_like_noise(const Evidence *evidence)
{
    const float against = evidence->probe.no_speech + evidence->probe.caption;
    return against > LIKELY_NO_SPEECH || lacks_language(evidence, NO_LANGUAGE) ||
           (against > POSSIBLY_NO_SPEECH && lacks_language(evidence, SURE_LANGUAGE));
}

/* The more signs there are against speech, the surer its first word must be. */
static bool starts_with_guess(const Evidence *evidence, const Output *output)
{
    float least = lacks_language(evidence, SURE_LANGUAGE) ? GUESSED_WORD : -INFINITY;
    if (sounds_like_noise(evidence))
        least = evidence->probe.language < SURE_LANGUAGE ? UNSURE_WORD : GUESSED_WORD;
    const size_t first = evidence->has_timestamps;
    return first < output->count && output->details[first].log_probability < least;
}

/* Speech that the model hardly knows still gives it much to write. */
static bool is_sparse(const Evidence *evidence, size_t tokens)
{
    return tokens * SECOND <
           LEAST_TOKENS_A_SECOND * (evidence->frames.end - evidence->frames.start);
}

static size_t count_loud(const Evidence *evidence, size_t start, size_t end)
{
    const Frames part = {start, size_min(end, evidence->frames.end)};
    return activity_count_loud(evidence->activity, part, evidence->frames);
}

/* Leaves out those that start after the last sound, and all from where speech was skipped. */
static void find_grounded(const Evidence *evidence, const Output *output, Passages *out)
{
    if (!evidence->has_timestamps) {
        out->items[0] = (Passage){0, output->count - output->has_ended, evidence->frames, false};
        out->count = 1;
        return;
    }
    passages_find(out, output, evidence->first_timestamp, evidence->frames);
    const size_t sound_end = activity_trim(evidence->activity, evidence->frames).end;
    for (size_t i = 1; i < out->count; i++) {
        const size_t start = out->items[i].frames.start;
        if (start >= sound_end ||
            count_loud(evidence, out->items[i - 1].frames.end, start) >= LEAST_SKIPPED)
            out->count = i;
    }
}

static bool repeats_earlier(const Output *output, const Passages *passages, size_t index)
{
    const Passage *passage = &passages->items[index];
    const size_t length = passage->end - passage->first;
    for (const Passage *other = passages->items; other < passage; other++) {
        if (other->end - other->first == length &&
            memcmp(output->tokens + other->first + 1, output->tokens + passage->first + 1,
                   (length - 2) * sizeof(Token)) == 0)
            return true;
    }
    return false;
}

/* The first passages that are whole and well scored, and cannot be the start of a loop. */
static size_t count_sure(const Evidence *evidence, const Output *output, const Passages *passages)
{
    for (size_t i = 0; i < passages->count; i++) {
        const Passage *passage = &passages->items[i];
        if (!passage->is_closed || output_mean(output, passage->end) < LEAST_MEAN ||
            starts_with_guess(evidence, output) || repeats_earlier(output, passages, i) ||
            find_loop(output->tokens, passage->end, evidence->first_timestamp) < passage->end)
            return i;
    }
    return passages->count;
}

void review_start(const Evidence *evidence, const Output *start, Passages *kept)
{
    find_grounded(evidence, start, kept);
    kept->count = count_sure(evidence, start, kept);
}

static Frames find_unheard(const Evidence *evidence, const Output *output, const Passages *kept)
{
    const Frames window = evidence->frames;
    if (kept->count == 0)
        return (Frames){0};
    const Passage *last = &kept->items[kept->count - 1];
    const size_t from = size_max(last->frames.end, window.start + LEAST_ADVANCE);
    /* A timestamp in the midst of a sound is mostly early, and the rest of that has been written.
     */
    const bool is_early = output->has_ended && count_loud(evidence, from, from + SYLLABLE) > 0;
    const Frames drift = {from, from + (is_early ? MOST_DRIFT : 0)};
    if (count_loud(evidence, activity_find_pause(evidence->activity, drift), window.end) <
        LEAST_LEFT)
        return (Frames){0};
    return activity_surround(evidence->activity, (Frames){from, window.end});
}

static void cut_at(Passages *passages, size_t end)
{
    while (passages->count > 0 && passages->items[passages->count - 1].first + 1 >= end)
        passages->count--;
    if (passages->count > 0) {
        Passage *last = &passages->items[passages->count - 1];
        last->end = size_min(last->end, end);
    }
}

Review review_output(const Evidence *evidence, const Output *output, Passages *kept)
{
    find_grounded(evidence, output, kept);
    if (!output->has_ended && kept->count > 1 && !kept->items[kept->count - 1].is_closed)
        kept->count--;
    const size_t end = kept->count > 0 ? kept->items[kept->count - 1].end : 0;
    const size_t searched = output->has_ended ? end : output->count;
    const size_t loop = find_loop(output->tokens, searched, evidence->first_timestamp);
    const bool loops = loop < searched;
    const float mean = output_mean(output, size_min(end + 1, output->count));
    const size_t sure = count_sure(evidence, output, kept);
    const bool is_poor = loops || mean < LEAST_MEAN;
    const bool is_doubted =
        starts_with_guess(evidence, output) && (loops || is_sparse(evidence, end));

    Ruling ruling = RULING_KEEP;
    if (sure > 0) {
        kept->count = is_poor ? sure : kept->count;
    } else if (sounds_like_noise(evidence) && (is_poor || starts_with_guess(evidence, output))) {
        kept->count = 0;
    } else if (evidence->is_constrained) {
        /* Its parts are not heard again, as each would have to obey the whole constraint. */
        kept->count = is_doubted ? 0 : kept->count;
        return (Review){RULING_KEEP, {0}};
    } else if (is_doubted) {
        ruling = RULING_DOUBT;
        kept->count = 0;
    } else if (loops) {
        ruling = RULING_LOOPS;
        cut_at(kept, loop);
    } else if (is_poor) {
        ruling = RULING_RETRY;
    }
    return (Review){ruling, find_unheard(evidence, output, kept)};
}
