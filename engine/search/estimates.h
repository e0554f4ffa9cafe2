/* A row of logits from a screened output layer. They start as estimates, and each is settled, or
 * computed exactly, if it could matter: to the normaliser, or to which tokens are chosen.
 *
 * A hypothesis is expanded on a copy of the row. Whatever chooses among its edited scores also says
 * which it relied on, and if any of those had to be settled, the expansion starts again. So rules
 * and constraints need know nothing of estimates, and what is settled depends on the row alone. */
#pragma once

#include "engine/kernels/screen.h"
#include "engine/search/candidates.h"

typedef struct {
    const Screen *screen;
    const float *x; /* the row that the layer multiplies */
    float *logits;
} ScreenedRow;

typedef struct Estimates Estimates;

size_t estimates_bytes(const Screen *screen);

/* Settles the likely tokens and the best `count`. Rules may multiply an error by up to `gain`. */
Estimates *estimates_open(void *memory, const Kernels *kernels, ScreenedRow row, size_t count,
                          float gain);

/* A copy of the logits to expand, or NULL if none has changed since the last. */
float *estimates_next_try(Estimates *estimates);

/* The rest do nothing with NULL, for logits that are exact. They take edited scores, with banned
 * tokens at minus infinity, that have been divided by `temperature`. */

/* Each token that could truly score `least` or more. */
void estimates_settle_from(Estimates *estimates, const float *scores, float least,
                           float temperature);

/* Each token that could truly be among the best `count`. */
void estimates_settle_best(Estimates *estimates, const float *scores, size_t count);

/* Each token whose error would show in the normaliser. */
void estimates_settle_likely(Estimates *estimates, const float *log_probabilities,
                             float temperature);

/* Each token in [begin, end) whose score is above `floor`. */
void estimates_settle_range(Estimates *estimates, const float *scores, size_t begin, size_t end,
                            float floor);

void estimates_settle_token(Estimates *estimates, Token token);
bool estimates_has_settled(const Estimates *estimates, Token token);

/* How far an edited score that is not settled may be from the true one. */
float estimates_margin(const Estimates *estimates);
