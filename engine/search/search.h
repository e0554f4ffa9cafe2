/* One input's search: greedy, beam or sampled, step for step as transformers does it. It holds the
 * hypotheses and knows nothing of what scores them. */
#pragma once

#include "engine/search/hypotheses.h"
#include "engine/search/rules.h"

typedef struct Search Search;

/* The most memory that a search takes. */
size_t search_bytes(const SearchSpec *spec);

Search *search_create(const SearchSpec *spec, Error *err);
void search_free(Search *search);
const SearchSpec *search_spec(const Search *search);

/* The live hypotheses are the decoder's rows. There are none once the search is over. */
size_t search_rows(const Search *search);
Hypothesis search_live(const Search *search, size_t row);

/* For each row: the token to feed the decoder, and the row of the last step that it continues. */
const Token *search_last_tokens(const Search *search);
const uint32_t *search_parents(const Search *search);

/* Takes, and overwrites, one row's logits. Different rows may be given on different threads. */
size_t search_scratch_bytes(const Search *search);
void search_score(Search *search, size_t row, const Kernels *kernels, float *logits, void *scratch);

/* The same for estimated logits, with estimates_bytes more of scratch memory. */
void search_score_screened(Search *search, size_t row, const Kernels *kernels, ScreenedRow logits,
                           void *scratch);

/* Once every row is scored, chooses the next hypotheses. */
bool search_advance(Search *search, Error *err);

/* Advances past the given tokens, which need no scores, for a decoder that reads them at once. */
bool search_take_given(Search *search, Error *err);

/* Ends it between steps, with the results that it has, which may be none. */
void search_abandon(Search *search);

/* The finished hypotheses that would be returned now, best first. */
size_t search_result_count(const Search *search);
Hypothesis search_result(const Search *search, size_t rank);

/* The start of the best result that no later step can change. Its score means nothing. */
Hypothesis search_settled(const Search *search);
