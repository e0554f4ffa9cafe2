#include "engine/search/search.h"

#include <stdatomic.h>

#include "engine/base/memory.h"
#include "engine/search/constraints/allocation.h"
#include "engine/search/expansion.h"

struct Search {
    SearchSpec spec;
    Arena arena;
    Hypotheses all;
    atomic_bool saw_nan;

    HashedTokens source; /* under "encoder_no_repeat_ngram_size" */
    NgramSet source_ngrams;
    Tracker tracker;
    Allocation allocation;

    Candidate *top_table; /* [max_new_tokens, width, top_logprobs] */
    Candidates chosen;
    Candidates continuing;
};

static bool has_glossary(const SearchSpec *spec)
{
    return spec->constraints->glossary.count > 0;
}

static size_t hashed_source_length(const SearchSpec *spec)
{
    return spec->options->encoder_no_repeat_ngram_size > 0 ? spec->source_length : 0;
}

size_t search_bytes(const SearchSpec *spec)
{
    const size_t top = spec->max_new_tokens * spec->options->top_logprobs;
    const size_t parses = spec->constraints->grammar.parameter ? 2 * sizeof(Parse) : 0;
    const size_t per_row = parses + beam_bytes(spec, true) + beam_bytes(spec, false) +
                           (candidates_per_row(spec) + top) * sizeof(Candidate);
    const size_t per_source_token = sizeof(Token) + sizeof(uint64_t) + NGRAM_BYTES_PER_TOKEN;
    return (options_width(spec->options) + 1) * per_row +
           hashed_source_length(spec) * per_source_token;
}

static bool hash_source(Search *search, Error *err)
{
    const size_t length = hashed_source_length(&search->spec);
    const size_t n = search->spec.options->encoder_no_repeat_ngram_size;
    if (length > 0 &&
        !(hashed_tokens_init(&search->source, length, true, &search->arena, err) &&
          ngrams_init(&search->source_ngrams, &search->source, n, &search->arena, err)))
        return false;
    for (size_t i = 0; i < length; i++) {
        hashed_tokens_push(&search->source, search->spec.source[i]);
        ngrams_add_last(&search->source_ngrams);
    }
    return true;
}

static bool make_candidates(Search *search, Candidates *out, size_t capacity, Error *err)
{
    out->capacity = capacity;
    out->items =
        arena_alloc_aligned(&search->arena, (capacity + MOST_WANTED) * sizeof *out->items, err);
    return out->items != NULL;
}

static bool make_parts(Search *search, Error *err)
{
    const SearchSpec *spec = &search->spec;
    Arena *arena = &search->arena;
    if (!hypotheses_init(&search->all, spec, arena, err))
        return false;
    const size_t width = search->all.width;
    for (size_t row = 0; row < width; row++) {
        search->all.live[row]->source = &search->source_ngrams;
        if (!make_candidates(search, &search->all.live[row]->best, candidates_per_row(spec), err))
            return false;
    }
    const size_t top = spec->max_new_tokens * width * spec->options->top_logprobs;
    const size_t contenders = has_glossary(spec) * width * (candidates_per_row(spec) + MOST_WANTED);
    search->top_table = arena_alloc(arena, top, sizeof *search->top_table, err);
    search->allocation.contenders = arena_alloc(arena, contenders, sizeof(Contender), err);
    return search->top_table && search->allocation.contenders && hash_source(search, err) &&
           tracker_init(&search->tracker, spec, arena, err) &&
           make_candidates(search, &search->chosen, size_max(candidates_per_step(spec), width),
                           err) &&
           make_candidates(search, &search->continuing, width, err);
}

Search *search_create(const SearchSpec *spec, Error *err)
{
    Search *search = mem_alloc(1, sizeof *search, err);
    if (!search)
        return NULL;
    search->spec = *spec;
    if (make_parts(search, err))
        return search;
    search_free(search);
    return NULL;
}

void search_free(Search *search)
{
    if (!search)
        return;
    tracker_free(&search->tracker);
    arena_free(&search->arena);
    free(search);
}

const SearchSpec *search_spec(const Search *search)
{
    return &search->spec;
}

size_t search_rows(const Search *search)
{
    return search->all.rows;
}

Hypothesis search_live(const Search *search, size_t row)
{
    return hypothesis_of(search->all.live[row]);
}

const Token *search_last_tokens(const Search *search)
{
    return search->all.last_tokens;
}

const uint32_t *search_parents(const Search *search)
{
    return search->all.parents;
}

/* A row of scores, then a work area for candidates. */
size_t search_scratch_bytes(const Search *search)
{
    const bool ranks_many = search->spec.options->do_sample || search->tracker.live;
    return search->spec.vocabulary * (sizeof(float) + (ranks_many ? sizeof(Candidate) : 0));
}

static Beam *beam_to_score(const Search *search, size_t row)
{
    Beam *beam = search->all.live[row];
    const size_t top = search->spec.options->top_logprobs;
    const size_t cell = search->all.steps * search->all.width + row;
    beam->top = (Candidates){.items = search->top_table + cell * top, .capacity = top};
    return beam;
}

void search_score(Search *search, size_t row, const Kernels *kernels, float *logits, void *scratch)
{
    if (!expand_beam(beam_to_score(search, row), &search->tracker, kernels, logits, scratch))
        atomic_store(&search->saw_nan, true);
}

void search_score_screened(Search *search, size_t row, const Kernels *kernels, ScreenedRow logits,
                           void *scratch)
{
    if (!expand_screened_beam(beam_to_score(search, row), &search->tracker, kernels, logits,
                              scratch))
        atomic_store(&search->saw_nan, true);
}

static void rank_by_score(const Hypotheses *all, Candidates *chosen)
{
    chosen->count = 0;
    for (size_t row = 0; row < all->rows; row++) {
        for (size_t i = 0; i < all->live[row]->best.count; i++)
            candidates_offer(chosen, all->live[row]->best.items[i]);
    }
    candidates_sort(chosen);
}

/* Sorts the chosen candidates into those that finish and those that continue. */
static void finish_or_continue(Search *search)
{
    Hypotheses *all = &search->all;
    Candidates *continuing = &search->continuing;
    continuing->count = 0;
    /* Beams that are drawn are ranked again, by their sums. */
    const bool ranks_again = search->spec.options->do_sample && !has_glossary(&search->spec);
    for (size_t rank = 0; rank < search->chosen.count; rank++) {
        if (continuing->count == all->width && !ranks_again)
            break;
        Candidate candidate = search->chosen.items[rank];
        const Beam *beam = all->live[candidate.row];
        const FinishReason reason =
            search->spec.constraints->stops
                ? tracker_try(&search->tracker, beam, candidate.token).finish_reason
                : rules_finish_reason(beam, candidate.token, false);
        candidate.rank = beam->sum + candidate.log_probability;
        if (reason == FINISH_NOT_YET)
            candidates_offer(continuing, candidate);
        else if (rank < all->width)
            hypotheses_finish(all, &candidate, reason);
    }
    candidates_sort(continuing);
}

bool search_advance(Search *search, Error *err)
{
    Hypotheses *all = &search->all;
    if (atomic_load(&search->saw_nan))
        return error_set(err, ERR_BAD_MODEL, "the model's scores are NaN or %s at step %zu",
                         search->spec.scores_are_final ? "not probabilities" : "infinite",
                         all->steps + 1);
    if (has_glossary(&search->spec))
        allocate_beams(&search->allocation, all, &search->tracker, &search->chosen);
    else
        rank_by_score(all, &search->chosen);
    finish_or_continue(search);
    if (search->tracker.live && !tracker_advance(&search->tracker, &search->continuing, err))
        return false;
    hypotheses_continue(all, &search->continuing);
    if (all->rows > 0 || all->finished_count > 0 || search->spec.may_find_nothing)
        return true;
    if (has_glossary(&search->spec))
        return error_set(err, ERR_INVALID,
                         "no output of up to %zu tokens was found with all of 'force_words'; the "
                         "other parameters may ban one of them",
                         all->steps);
    const char *grammar = search->spec.constraints->grammar.parameter;
    if (grammar)
        return error_set(err, ERR_INVALID,
                         "at step %zu no token could go on with '%s'; the model may lack a "
                         "character that it needs, or another parameter may ban it",
                         all->steps, grammar);
    return error_set(err, ERR_INVALID, "the parameters ban every token%s at step %zu",
                     search->spec.scores_are_final ? " that has any probability" : "", all->steps);
}

bool search_take_given(Search *search, Error *err)
{
    bool ok = true;
    while (ok && search->all.steps < search->spec.given_tokens) {
        for (size_t row = 0; row < search->all.rows; row++)
            search_score(search, row, NULL, NULL, NULL);
        ok = search_advance(search, err);
    }
    return ok;
}

void search_abandon(Search *search)
{
    search->all.rows = 0;
}

size_t search_result_count(const Search *search)
{
    return size_min(search->all.finished_count, search->spec.options->num_return_sequences);
}

Hypothesis search_result(const Search *search, size_t rank)
{
    return search->all.finished[rank];
}

Hypothesis search_settled(const Search *search)
{
    return hypotheses_settled(&search->all);
}
