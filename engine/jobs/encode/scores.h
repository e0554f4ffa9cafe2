/* What is made of an encoder's logits and vectors. */
#pragma once

#include "engine/jobs/encode/encode.h"

/* In place. */
void scores_apply(ScoreFunction function, float *logits, size_t count);

/* Scales it to a length of 1. */
void vector_normalize(float *vector, size_t count);

float vector_cosine(const float *a, const float *b, size_t count);

typedef struct {
    size_t index; /* of a label, or of an input */
    float logit;  /* which tells apart scores that round to the same */
    float score;
} Ranked;

/* These give all the labels of an input, and all the inputs of a model that ranks, the best first.
 * Release them with mem_free. */
Ranked *encode_rank_labels(const Job *job, size_t input, Error *err);
Ranked *encode_rank_inputs(const Job *job, Error *err);
