#include "engine/search/search.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "engine/base/arena.h"
#include "engine/base/memory.h"
#include "engine/search/screen.h"

typedef struct {
    History *history;
    float sum;
} Beam;

typedef struct {
    History *history;
    Hypothesis hypothesis;
} Finished;

struct Search {
    SearchSpec spec;
    Arena arena;
    size_t width;
    size_t steps; /* taken so far */
    atomic_bool saw_nan;
    Watch *watch; /* NULL unless the text is constrained */

    SourceNgrams source;

    Beam *beams; /* [width]: the rows, all of one length, and then those that are spare */
    Beam *next;
    size_t rows;
    Token *last_tokens;
    uint32_t *parents;

    Candidates *proposals; /* one for each row */
    Candidates *top;       /* one for each row, in `top_table` */
    Candidate *top_table;  /* [max_new_tokens, width, top_logprobs] */
    Contender *contenders; /* under a glossary: room for all of them */
    size_t overdue;        /* under a glossary: steps since the likeliest row would have ended */
    Candidates chosen;
    Candidates continuing;

    Finished *finished; /* [width], best first */
    size_t finished_count;
};

static bool has_glossary(const SearchSpec *spec)
{
    return spec->constraints->glossary.count > 0;
}

size_t search_bytes(const SearchSpec *spec)
{
    const size_t top = spec->max_new_tokens * spec->options->top_logprobs;
    const size_t per_row = history_bytes(spec, true) + history_bytes(spec, false) +
                           (proposals_per_row(spec) + top) * sizeof(Candidate);
    return (options_width(spec->options) + 1) * per_row + source_ngrams_bytes(spec);
}

static bool make_candidates(Search *search, Candidates *out, size_t capacity, Error *err)
{
    out->capacity = capacity;
    out->items =
        arena_alloc_aligned(&search->arena, (capacity + MOST_WANTED) * sizeof *out->items, err);
    return out->items != NULL;
}

static History *make_history(Search *search, bool live, Error *err)
{
    History *history = arena_alloc(&search->arena, 1, sizeof *history, err);
    return history && history_init(history, &search->spec, live, &search->arena, err) ? history
                                                                                      : NULL;
}

static bool make_parts(Search *search, Error *err)
{
    const SearchSpec *spec = &search->spec;
    const size_t width = search->width;
    Arena *arena = &search->arena;
    search->last_tokens = arena_alloc(arena, width, sizeof *search->last_tokens, err);
    search->parents = arena_alloc(arena, width, sizeof *search->parents, err);
    search->proposals = arena_alloc(arena, width, sizeof *search->proposals, err);
    search->finished = arena_alloc(arena, width, sizeof *search->finished, err);
    search->beams = arena_alloc(arena, width, sizeof *search->beams, err);
    search->next = arena_alloc(arena, width, sizeof *search->next, err);
    search->top = arena_alloc(arena, width, sizeof *search->top, err);
    search->top_table =
        arena_alloc(arena, spec->max_new_tokens * width * spec->options->top_logprobs,
                    sizeof *search->top_table, err);
    if (!search->last_tokens || !search->parents || !search->proposals || !search->finished ||
        !search->beams || !search->next || !search->top || !search->top_table)
        return false;

    for (size_t row = 0; row < width; row++) {
        Finished *finished = &search->finished[row];
        finished->hypothesis.place = (uint32_t)row;
        if (!(finished->history = make_history(search, false, err)) ||
            !(search->beams[row].history = make_history(search, true, err)) ||
            !make_candidates(search, &search->proposals[row], proposals_per_row(spec), err))
            return false;
    }
    const size_t most_contenders = width * (proposals_per_row(spec) + MOST_WANTED);
    if (has_glossary(spec) &&
        !(search->contenders = arena_alloc(arena, most_contenders, sizeof(Contender), err)))
        return false;
    if (watch_is_needed(spec->constraints) && !(search->watch = watch_create(spec, err)))
        return false;
    return source_ngrams_init(&search->source, spec, arena, err) &&
           make_candidates(search, &search->chosen, size_max(proposals_per_step(spec), width),
                           err) &&
           make_candidates(search, &search->continuing, width, err);
}

Search *search_create(const SearchSpec *spec, Error *err)
{
    Search *search = mem_alloc(1, sizeof *search, err);
    if (!search)
        return NULL;
    search->spec = *spec;
    search->width = options_width(spec->options);
    if (!make_parts(search, err)) {
        search_free(search);
        return NULL;
    }
    /* With one beam, rows are separate samples that do not compete. */
    search->rows = spec->options->num_beams > 1 ? 1 : search->width;
    for (size_t row = 0; row < search->rows; row++)
        search->last_tokens[row] = spec->prompt[spec->prompt_length - 1];
    return search;
}

void search_free(Search *search)
{
    if (!search)
        return;
    watch_free(search->watch);
    arena_free(&search->arena);
    free(search);
}

const SearchSpec *search_spec(const Search *search)
{
    return &search->spec;
}

static float normalised(const Search *search, float sum, size_t length)
{
    const size_t given = search->spec.given_tokens;
    const size_t counted = length > given ? length - given : 1;
    return sum / (float)pow((double)counted, search->spec.options->length_penalty);
}

size_t search_rows(const Search *search)
{
    return search->rows;
}

static Hypothesis view_of(const Search *search, const History *history, float sum)
{
    return (Hypothesis){.tokens = history->sequence.tokens + history->prompt_length,
                        .details = history->details,
                        .length = history_steps(history),
                        .score = normalised(search, sum, history_steps(history))};
}

Hypothesis search_live(const Search *search, size_t row)
{
    return view_of(search, search->beams[row].history, search->beams[row].sum);
}

const Token *search_last_tokens(const Search *search)
{
    return search->last_tokens;
}

const uint32_t *search_parents(const Search *search)
{
    return search->parents;
}

size_t search_scratch_bytes(const Search *search)
{
    return propose_scratch_bytes(&search->spec);
}

static Proposer proposer_of(const Search *search, size_t row)
{
    return (Proposer){.spec = &search->spec,
                      .watch = search->watch,
                      .source = &search->source,
                      .history = search->beams[row].history,
                      .sum = search->beams[row].sum,
                      .row = (uint32_t)row};
}

void search_score(Search *search, size_t row, const Kernels *kernels, float *logits, void *scratch)
{
    const Proposer from = proposer_of(search, row);
    const size_t wanted = search->spec.options->top_logprobs;
    search->top[row] =
        (Candidates){.items = search->top_table + (search->steps * search->width + row) * wanted,
                     .capacity = wanted};
    if (!propose(&from, kernels, logits, scratch, &search->proposals[row], &search->top[row]))
        atomic_store(&search->saw_nan, true);
}

static float sum_after(const Search *search, const Candidate *candidate)
{
    return search->beams[candidate->row].sum + candidate->log_probability;
}

/* Adds a candidate's token to a history that is its row's, or a copy of that. */
static void extend(const Search *search, History *history, const Candidate *candidate, size_t row)
{
    const Candidates *top = &search->top[candidate->row];
    history_push(history, candidate->token, row,
                 (StepDetail){candidate->log_probability, (uint32_t)top->count, top->items});
}

/* Adds a candidate to the finished ones, if it is among the best `width`. */
static void finish(Search *search, const Candidate *candidate, FinishReason reason)
{
    const float score = normalised(search, sum_after(search, candidate), search->steps + 1);
    Finished *pool = search->finished;
    if (search->finished_count < search->width)
        search->finished_count++;
    else if (score <= pool[search->width - 1].hypothesis.score)
        return;

    size_t at = search->finished_count - 1;
    Finished entry = pool[at];
    for (; at > 0 && pool[at - 1].hypothesis.score < score; at--)
        pool[at] = pool[at - 1];
    history_copy(entry.history, search->beams[candidate->row].history);
    extend(search, entry.history, candidate, search->width);
    const uint32_t place = entry.hypothesis.place;
    entry.hypothesis = view_of(search, entry.history, sum_after(search, candidate));
    entry.hypothesis.finish_reason = reason;
    entry.hypothesis.last_row = candidate->row;
    entry.hypothesis.place = place;
    pool[at] = entry;
}

static void rank_by_score(Search *search)
{
    Candidates *chosen = &search->chosen;
    chosen->count = 0;
    for (size_t row = 0; row < search->rows; row++) {
        for (size_t i = 0; i < search->proposals[row].count; i++)
            candidates_offer(chosen, search->proposals[row].items[i]);
    }
    candidates_sort(chosen);
}

static void rank_by_glossary(Search *search)
{
    size_t count = 0;
    const bool lacks_results = search->finished_count < search->spec.options->num_return_sequences;
    for (size_t row = 0; row < search->rows; row++) {
        const Proposer from = proposer_of(search, row);
        count += screen_contenders(&from, &search->proposals[row], lacks_results,
                                   search->contenders + count);
        if (row == 0 && (search->overdue > 0 || screen_has_said_all(&from, &search->proposals[0])))
            search->overdue++;
    }
    /* Twice the tokens, in case a phrase has to be begun again. */
    const size_t steps_left = search->spec.max_new_tokens - search->steps;
    const bool hurries =
        search->overdue > 0 || steps_left <= 2 * search->spec.constraints->glossary.most_tokens + 1;
    glossary_allocate(search->contenders, count, hurries, search->overdue, &search->chosen);
}

/* Sorts the best proposals into those that finish and those that continue. */
static void choose(Search *search)
{
    if (has_glossary(&search->spec))
        rank_by_glossary(search);
    else
        rank_by_score(search);
    Candidates *continuing = &search->continuing;
    continuing->count = 0;
    /* Beams that are drawn are ranked again, by their sums. */
    const bool ranks_again = search->spec.options->do_sample && !has_glossary(&search->spec);
    for (size_t rank = 0; rank < search->chosen.count; rank++) {
        if (continuing->count == search->width && !ranks_again)
            break;
        Candidate candidate = search->chosen.items[rank];
        const Proposer from = proposer_of(search, candidate.row);
        const FinishReason reason = screen_finish_reason(&from, candidate.token);
        candidate.rank = sum_after(search, &candidate);
        if (reason == FINISH_NOT_YET)
            candidates_offer(continuing, candidate);
        else if (rank < search->width)
            finish(search, &candidate, reason);
    }
    candidates_sort(continuing);
}

/* A row's first child takes over its history, and others copy that into one that is spare. */
static void continue_beams(Search *search)
{
    const Candidates *children = &search->continuing;
    Beam *next = search->next;
    bool is_taken[MAX_BEAMS];
    memset(is_taken, 0, search->width);
    for (size_t row = 0; row < search->width; row++)
        next[row].history = NULL;
    for (size_t row = 0; row < children->count; row++) {
        const size_t parent = search->parents[row] = children->items[row].row;
        next[row].history = is_taken[parent] ? NULL : search->beams[parent].history;
        is_taken[parent] = true;
    }
    for (size_t row = 0, spare = 0; row < search->width; row++) {
        if (next[row].history)
            continue;
        while (is_taken[spare])
            spare++;
        next[row].history = search->beams[spare++].history;
        if (row < children->count)
            history_copy(next[row].history, search->beams[search->parents[row]].history);
    }
    for (size_t row = 0; row < children->count; row++) {
        extend(search, next[row].history, &children->items[row], row);
        next[row].sum = sum_after(search, &children->items[row]);
        search->last_tokens[row] = children->items[row].token;
    }
    search->next = search->beams;
    search->beams = next;
    search->rows = children->count;
    search->steps++;
}

/* Whether any descendant of a live row could score above `rival`. No step adds to a sum. */
static bool could_beat(const Search *search, size_t row, float rival)
{
    const bool longer_is_better = search->spec.options->length_penalty > 0;
    const size_t length = longer_is_better ? search->spec.max_new_tokens : search->steps + 1;
    return normalised(search, search->beams[row].sum, length) > rival;
}

static bool should_stop(const Search *search)
{
    const GenerationOptions *options = search->spec.options;
    const size_t wanted = options->num_return_sequences;
    if (search->rows == 0 || search->finished_count < wanted)
        return false;
    /* transformers would go on here, to no effect on the answer. */
    if (!could_beat(search, 0, search_result(search, wanted - 1).score))
        return true;

    /* A glossary leaves few beams that may end, so waiting for all of them would take long. */
    if (has_glossary(&search->spec) && options->early_stopping != EARLY_STOPPING_NEVER &&
        normalised(search, search->beams[0].sum, search->steps) <=
            search_result(search, wanted - 1).score)
        return true;

    if (search->finished_count < search->width)
        return false;
    if (options->early_stopping == EARLY_STOPPING_WHEN_FULL)
        return true;
    const bool hopeful =
        options->early_stopping == EARLY_STOPPING_NEVER && options->length_penalty > 0;
    const size_t length = hopeful ? search->spec.max_new_tokens : search->steps;
    return normalised(search, search->beams[0].sum, length) <=
           search_result(search, search->width - 1).score;
}

bool search_advance(Search *search, Error *err)
{
    if (atomic_load(&search->saw_nan))
        return error_set(err, ERR_BAD_MODEL, "the model's scores are NaN or %s at step %zu",
                         search->spec.scores_are_final ? "not probabilities" : "infinite",
                         search->steps + 1);
    choose(search);
    if (search->watch && !watch_advance(search->watch, &search->continuing, err))
        return false;
    continue_beams(search);
    if (should_stop(search))
        search->rows = 0;
    if (search->rows > 0 || search->finished_count > 0)
        return true;
    if (has_glossary(&search->spec))
        return error_set(err, ERR_INVALID,
                         "no output of up to %zu tokens was found with all of 'force_words'; the "
                         "other parameters may ban one of them",
                         search->steps);
    return error_set(err, ERR_INVALID, "the parameters ban every token%s at step %zu",
                     search->spec.scores_are_final ? " that has any probability" : "",
                     search->steps);
}

bool search_take_given(Search *search, Error *err)
{
    bool ok = true;
    while (ok && search->steps < search->spec.given_tokens) {
        for (size_t row = 0; row < search->rows; row++)
            search_score(search, row, NULL, NULL, NULL);
        ok = search_advance(search, err);
    }
    return ok;
}

size_t search_result_count(const Search *search)
{
    return size_min(search->finished_count, search->spec.options->num_return_sequences);
}

Hypothesis search_result(const Search *search, size_t rank)
{
    return search->finished[rank].hypothesis;
}

/* The winner is the best finished hypothesis, or descends from a row that could still beat it. */
Hypothesis search_settled(const Search *search)
{
    const bool has_result = search->finished_count > 0;
    Hypothesis settled = has_result ? search_result(search, 0) : search_live(search, 0);
    for (size_t row = 0; row < search->rows; row++) {
        if (has_result && !could_beat(search, row, settled.score))
            continue;
        const Token *tokens = search_live(search, row).tokens;
        size_t common = tokens == settled.tokens ? settled.length : 0;
        while (common < settled.length && tokens[common] == settled.tokens[common])
            common++;
        settled.length = common;
    }
    return settled;
}
