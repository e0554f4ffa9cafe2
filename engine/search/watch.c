#include "engine/search/watch.h"

#include <stdatomic.h>

#include "engine/base/memory.h"

/* What a token does after a text in which nothing is begun depends only on whether it joins a word.
 * These are bits. */
typedef enum {
    CONTEXT_BEGUN = 0,
    CONTEXT_WORD = 1,
    CONTEXT_GAP = 2,
} Context;

enum {
    MOST_TRIED_AFRESH = 64 /* a top-k up to this is not worth remembering tries for */
};

typedef struct {
    size_t size;
    bool spoils_prefix;
    FinderScan stop;
    PhraseScan bad;
    PhraseScan forced;
} Scans;

/* A hypothesis's text, as far as no later token can change it. */
typedef struct {
    TextStream *stream;
    Buffer fresh; /* what was last decoded */
    Scans scans;
    Progress progress;
    Context context;
    bool failed;
} Reader;

struct Watch {
    const SearchSpec *spec;
    size_t width;
    /* Under a wide top-k, by token: the contexts in which it has been tried and done no harm. */
    atomic_uchar *harmless;
    Reader *live;
    Reader *spare; /* for tries, and then for the next rows */
    Reader readers[];
};

bool watch_is_needed(const Constraints *constraints)
{
    return constraints->stops || constraints->bad_words.finder || constraints->glossary.count > 0 ||
           constraints->prefix_space_end > 0;
}

Watch *watch_create(const SearchSpec *spec, Error *err)
{
    const size_t width = options_width(spec->options);
    Watch *watch = mem_alloc(1, sizeof *watch + 2 * width * sizeof(Reader), err);
    if (!watch)
        return NULL;
    *watch = (Watch){
        .spec = spec, .width = width, .live = watch->readers, .spare = watch->readers + width};
    for (Reader *reader = watch->readers; reader < watch->readers + 2 * width; reader++) {
        reader->scans.stop = constraints_stop_scan(spec->constraints);
        reader->stream = text_stream_open(spec->constraints->tokenizer, err);
        if (!reader->stream) {
            watch_free(watch);
            return NULL;
        }
        text_stream_restart(reader->stream, spec->follows_text);
    }
    const bool tries_many = spec->options->do_sample && spec->options->top_k > MOST_TRIED_AFRESH;
    if (tries_many && !(watch->harmless = mem_alloc(spec->vocabulary, 1, err))) {
        watch_free(watch);
        return NULL;
    }
    return watch;
}

void watch_free(Watch *watch)
{
    for (size_t i = 0; watch && i < 2 * watch->width; i++) {
        text_stream_close(watch->readers[i].stream);
        buffer_free(&watch->readers[i].fresh);
    }
    free(watch ? watch->harmless : NULL);
    free(watch);
}

/* With `last`, `to` also reads the text that a later token could change. */
static void read_on(const Constraints *constraints, Reader *to, const Reader *from, Token token,
                    bool last)
{
    Error unreported;
    text_stream_copy(to->stream, from->stream);
    buffer_resize(&to->fresh, 0);
    to->failed |= !text_stream_push(to->stream, &token, 1, last, &to->fresh, &unreported);
    const Span fresh = {to->fresh.data, to->fresh.size};
    to->scans = from->scans;
    to->scans.size += fresh.size;
    const size_t space_end = constraints->prefix_space_end;
    if (from->scans.size < space_end && space_end <= to->scans.size)
        to->scans.spoils_prefix = fresh.data[space_end - from->scans.size - 1] != ' ';
    if (constraints->stops)
        finder_scan(constraints->stops, &to->scans.stop, fresh);
    phrases_scan(&constraints->bad_words, &to->scans.bad, fresh);
    phrases_scan(&constraints->glossary.phrases, &to->scans.forced, fresh);
}

/* Reads the text as if it ended after the token, and sets `to->progress`. */
static void look_ahead(const Constraints *constraints, Reader *to, const Reader *from, Token token)
{
    const Glossary *glossary = &constraints->glossary;
    read_on(constraints, to, from, token, true);
    if (glossary->count == 0)
        return;
    to->progress.met = to->scans.forced;
    phrases_end(&glossary->phrases, &to->progress.met);
    glossary_follow(glossary, &from->progress, token, &to->progress);
}

/* A stop string cuts the text, perhaps before what was settled, so what is left is read afresh. */
static Verdict judge_stopped(const Watch *watch, Reader *trial, const History *history, Token token)
{
    const Constraints *constraints = watch->spec->constraints;
    if (!constraints->bad_words.finder && constraints->glossary.count == 0)
        return (Verdict){.stops = true, .may_end = true};
    Error unreported;
    buffer_resize(&trial->fresh, 0);
    text_stream_restart(trial->stream, watch->spec->follows_text);
    trial->failed |=
        !text_stream_push(trial->stream, history->sequence.tokens + history->prompt_length,
                          history_steps(history), false, &trial->fresh, &unreported) ||
        !text_stream_push(trial->stream, &token, 1, true, &trial->fresh, &unreported);
    const Span left = {trial->fresh.data, trial->failed ? 0 : trial->scans.stop.first};
    const bool has_bad_word = phrases_count_in(&constraints->bad_words, left) > 0;
    const size_t met = phrases_count_in(&constraints->glossary.phrases, left);
    return (Verdict){.is_banned = has_bad_word,
                     .stops = true,
                     .may_end = !has_bad_word && met == constraints->glossary.count,
                     .progress = (float)met};
}

Verdict watch_try(Watch *watch, size_t row, const History *history, Token token)
{
    const Constraints *constraints = watch->spec->constraints;
    Reader *trial = &watch->spare[row];
    look_ahead(constraints, trial, &watch->live[row], token);
    if (trial->scans.spoils_prefix)
        return (Verdict){.is_banned = true};
    if (trial->scans.stop.found)
        return judge_stopped(watch, trial, history, token);

    /* A token that ends on a bad word is banned too: the model would mostly mean that word, and
     * then have to garble it. Only a forced phrase is known to go on. */
    PhraseScan *bad = &trial->scans.bad;
    const bool has_bad_word = bad->found_count > 0;
    phrases_end(&constraints->bad_words, bad);
    const bool is_clean = bad->found_count == 0;
    if (is_clean && watch->harmless && !trial->failed)
        atomic_fetch_or_explicit(&watch->harmless[token], watch->live[row].context,
                                 memory_order_relaxed);
    const Progress *progress = &trial->progress;
    return (Verdict){.is_banned = has_bad_word || (!is_clean && !progress->nearest),
                     .may_end =
                         is_clean && progress->met.found_count == constraints->glossary.count,
                     .progress = glossary_measure(progress)};
}

bool watch_knows_harmless(const Watch *watch, size_t row, Token token)
{
    return watch->harmless && atomic_load_explicit(&watch->harmless[token], memory_order_relaxed) &
                                  watch->live[row].context;
}

bool watch_may_ban(const Watch *watch, size_t row)
{
    const Constraints *constraints = watch->spec->constraints;
    return constraints->bad_words.finder ||
           watch->live[row].scans.size < constraints->prefix_space_end;
}

const Progress *watch_progress(const Watch *watch, size_t row)
{
    return &watch->live[row].progress;
}

bool watch_is_undecided(const Watch *watch, size_t row)
{
    const Reader *reader = &watch->live[row];
    return reader->progress.met.found_count > reader->scans.forced.found_count;
}

static Context context_of(const Constraints *constraints, const Reader *reader)
{
    const Scans *scans = &reader->scans;
    if (!text_stream_is_settled(reader->stream) || scans->size < constraints->prefix_size ||
        scans->bad.node != 0 || scans->bad.found_count > 0 || scans->stop.node != 0)
        return CONTEXT_BEGUN;
    return scans->bad.place == AFTER_WORD ? CONTEXT_WORD : CONTEXT_GAP;
}

bool watch_advance(Watch *watch, const Candidates *continuing, Error *err)
{
    const Constraints *constraints = watch->spec->constraints;
    Reader *next = watch->spare;
    for (size_t row = 0; row < continuing->count; row++) {
        const Candidate *candidate = &continuing->items[row];
        const Reader *parent = &watch->live[candidate->row];
        if (constraints->glossary.count > 0)
            look_ahead(constraints, &next[row], parent, candidate->token);
        read_on(constraints, &next[row], parent, candidate->token, false);
        next[row].context = context_of(constraints, &next[row]);
    }
    watch->spare = watch->live;
    watch->live = next;
    for (size_t row = 0; row < watch->width; row++) {
        if (next[row].failed)
            return error_set(err, ERR_NO_MEMORY, "out of memory");
    }
    return true;
}
