#include "engine/search/decoder.h"

typedef struct {
    const Kernels *kernels;
    Decoding *const *batch;
    float *logits;
    size_t vocabulary;
    char *scratch;
    size_t scratch_stride;
} Scoring;

static void score_rows(void *context, size_t begin, size_t end, size_t thread)
{
    const Scoring *scoring = context;
    Decoding *const *owner = scoring->batch;
    size_t first_row = 0;
    for (size_t row = begin; row < end; row++) {
        for (; row - first_row >= search_rows((*owner)->search); owner++)
            first_row += search_rows((*owner)->search);
        search_score((*owner)->search, row - first_row, scoring->kernels,
                     scoring->logits + row * scoring->vocabulary,
                     scoring->scratch + thread * scoring->scratch_stride);
    }
}

static bool step_and_score(Decoder *decoder, Decoding *const *batch, size_t count,
                           Workspace *workspace, Error *err)
{
    Scoring scoring = {.kernels = workspace->kernels,
                       .batch = batch,
                       .logits = decoder->step(decoder, batch, count, err),
                       .vocabulary = decoder->vocabulary};
    if (!scoring.logits)
        return false;
    size_t rows = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t bytes = round_up(search_scratch_bytes(batch[i]->search), CACHE_LINE);
        scoring.scratch_stride = size_max(scoring.scratch_stride, bytes);
        rows += search_rows(batch[i]->search);
    }
    scoring.scratch =
        pool_take(&workspace->pool, team_size(workspace->team) * scoring.scratch_stride, err);
    if (!scoring.scratch)
        return false;
    team_run(workspace->team, score_rows, &scoring, rows, 1);
    pool_give(&workspace->pool, scoring.scratch);
    return true;
}

void decoder_advance(Decoder *decoder, Decoding *const *batch, size_t count, Workspace *workspace)
{
    Error err;
    const bool scored = step_and_score(decoder, batch, count, workspace, &err);
    for (size_t i = 0; i < count; i++) {
        Decoding *decoding = batch[i];
        Search *search = decoding->search;
        if (!scored)
            decoding->error = err;
        decoding->failed = !scored || !search_advance(search, &decoding->error);
        if (!decoding->failed)
            decoder->reorder(decoding->state, search_parents(search), search_rows(search));
    }
}
