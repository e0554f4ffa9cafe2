#include "engine/search/decoder.h"

enum {
    SCORES_PER_CALL = 2048 /* enough to pay for handing them to a thread */
};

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

static bool step_and_score(Decoder *decoder, Decoding *const *batch, size_t count, Error *err)
{
    Workspace *workspace = decoder->workspace;
    Scoring scoring = {.kernels = workspace->kernels,
                       .batch = batch,
                       .logits = decoder->step(decoder, batch, count, err),
                       .vocabulary = search_spec(batch[0]->search)->vocabulary};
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
    team_run(workspace->team, score_rows, &scoring, rows,
             divide_up(SCORES_PER_CALL, scoring.vocabulary));
    pool_give(&workspace->pool, scoring.scratch);
    return true;
}

static void advance_together(Decoder *decoder, Decoding *const *batch, size_t count)
{
    Error err;
    const bool scored = step_and_score(decoder, batch, count, &err);
    for (size_t i = 0; i < count; i++) {
        Decoding *decoding = batch[i];
        if (scored)
            decoding->failed = !search_advance(decoding->search, &decoding->error) ||
                               !decoder->reorder(decoder, decoding, &decoding->error);
        else if (decoder->can_join && count > 1)
            advance_together(decoder, &batch[i], 1);
        else
            decoding_fail(decoding, &err);
    }
}

size_t decoding_group(Decoding **batch, size_t count,
                      bool (*can_join)(const Decoding *a, const Decoding *b))
{
    size_t joined = 1;
    for (size_t i = 1; i < count; i++) {
        Decoding *other = batch[i];
        if (!can_join || can_join(batch[0], other)) {
            batch[i] = batch[joined];
            batch[joined++] = other;
        }
    }
    return joined;
}

void decoder_advance(Decoder *decoder, Decoding **batch, size_t count)
{
    for (size_t done = 0, joined; done < count; done += joined) {
        joined = decoding_group(batch + done, count - done, decoder->can_join);
        advance_together(decoder, batch + done, joined);
    }
}
