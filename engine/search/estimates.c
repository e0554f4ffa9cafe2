#include "engine/search/estimates.h"

#include <math.h>
#include <stdalign.h>
#include <string.h>

/* In standard deviations of the coarsest column, which is two or three times the usual one. */
#define MARGIN 6.0F

/* A token is likely if its probability times its error reaches this. The errors that are left are
 * unrelated, and come to about 1e-5 in the logarithm of the normaliser. */
#define MOST_ERROR 7e-7F

/* Behind a coarse screen the exact logits are rounded too. This margin is in deviations of the
 * usual column, and the normaliser's error stays below a logit's own. */
#define COARSE_MARGIN 3.5F
#define MOST_COARSE_ERROR 2e-4F

enum {
    BATCH = 8192,       /* of tokens that are looked through at once */
    MOST_RANKED = 1024, /* past this rank, an estimate is good enough for the edge of a top-k */
};

struct Estimates {
    ScreenedRow row;
    const Kernels *kernels;
    size_t vocabulary;
    float margin;
    float least_likely; /* a log-probability */
    bool has_changed;
    bool *is_settled;
    Token batch[BATCH];
    Candidate ranked[MOST_RANKED];
    alignas(CACHE_LINE) float copy[];
};

static size_t copy_floats(const Screen *screen)
{
    return size_max(screen->table.columns, screen->table.depth);
}

size_t estimates_bytes(const Screen *screen)
{
    const size_t arrays = copy_floats(screen) * sizeof(float) + screen->table.columns;
    return round_up(sizeof(Estimates) + arrays, CACHE_LINE);
}

static void settle(Estimates *estimates, const Token *tokens, size_t count)
{
    const ScreenedRow *row = &estimates->row;
    estimates->kernels->compute_logits(row->logits, row->screen, row->x, tokens, count);
    estimates->has_changed |= count > 0;
}

void estimates_settle_range(Estimates *estimates, const float *scores, size_t begin, size_t end,
                            float floor)
{
    for (size_t first = begin; estimates && first < end; first += BATCH) {
        Token *tokens = estimates->batch;
        const size_t listed = estimates->kernels->list_above(tokens, scores, first,
                                                             size_min(first + BATCH, end), floor);
        size_t count = 0;
        for (size_t i = 0; i < listed; i++) {
            const Token token = tokens[count] = tokens[i];
            count += !estimates->is_settled[token];
            estimates->is_settled[token] = true;
        }
        settle(estimates, tokens, count);
    }
}

static void settle_above(Estimates *estimates, const float *scores, float floor)
{
    estimates_settle_range(estimates, scores, 0, estimates->vocabulary, floor);
}

/* The lowest of the best `count` scores, or minus infinity. */
static float lowest_of_best(Estimates *estimates, const float *scores, size_t count)
{
    Candidates best = {.items = estimates->ranked, .capacity = size_min(count, MOST_RANKED)};
    candidates_offer_scores(&best, estimates->kernels, scores, estimates->vocabulary);
    return candidates_floor(&best);
}

Estimates *estimates_open(void *memory, const Kernels *kernels, ScreenedRow row, size_t count,
                          float gain)
{
    const Screen *screen = row.screen;
    Estimates *estimates = memory;
    const float deviation = screen_deviation(screen, kernels, row.x, estimates->copy);
    estimates->row = row;
    estimates->kernels = kernels;
    estimates->has_changed = true;
    estimates->vocabulary = screen->table.columns;
    const float usual_error = deviation * screen->usual_step;
    estimates->margin = gain * (screen->is_coarse ? COARSE_MARGIN * usual_error
                                                  : MARGIN * deviation * screen->largest_step);
    estimates->least_likely =
        logf((screen->is_coarse ? MOST_COARSE_ERROR : MOST_ERROR) / usual_error);
    estimates->is_settled = memset(estimates->copy + copy_floats(screen), 0, estimates->vocabulary);

    const float log_total = kernels->rough_log_sum_exp(row.logits, estimates->vocabulary);
    /* Twice the margin, as the lowest of the best is itself an estimate. */
    const float contending = lowest_of_best(estimates, row.logits, count) - 2 * estimates->margin;
    settle_above(estimates, row.logits, fminf(log_total + estimates->least_likely, contending));
    return estimates;
}

float *estimates_next_try(Estimates *estimates)
{
    if (!estimates->has_changed)
        return NULL;
    estimates->has_changed = false;
    return memcpy(estimates->copy, estimates->row.logits, estimates->vocabulary * sizeof(float));
}

void estimates_settle_from(Estimates *estimates, const float *scores, float least,
                           float temperature)
{
    if (estimates)
        settle_above(estimates, scores,
                     nextafterf(least - estimates->margin / temperature, -INFINITY));
}

void estimates_settle_best(Estimates *estimates, const float *scores, size_t count)
{
    if (estimates)
        estimates_settle_from(estimates, scores, lowest_of_best(estimates, scores, count), 1);
}

void estimates_settle_likely(Estimates *estimates, const float *log_probabilities,
                             float temperature)
{
    /* The slack keeps a small change in the normaliser from costing another try. */
    const float slack = 0.25F;
    if (estimates)
        settle_above(estimates, log_probabilities,
                     estimates->least_likely + logf(temperature) + slack);
}

void estimates_settle_token(Estimates *estimates, Token token)
{
    if (!estimates || estimates->is_settled[token])
        return;
    estimates->is_settled[token] = true;
    settle(estimates, &token, 1);
}

bool estimates_has_settled(const Estimates *estimates, Token token)
{
    return estimates && estimates->is_settled[token];
}

float estimates_margin(const Estimates *estimates)
{
    return estimates ? estimates->margin : 0;
}
