#include "engine/jobs/encode/scores.h"

#include <math.h>

#include "engine/base/memory.h"

/* As PyTorch has it, so that a vector of zeros stays one. */
static const double LEAST_LENGTH = 1e-12;

static void softmax(float *logits, size_t count)
{
    float highest = -INFINITY;
    for (size_t i = 0; i < count; i++)
        highest = fmaxf(highest, logits[i]);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += logits[i] = expf(logits[i] - highest);
    for (size_t i = 0; i < count; i++)
        logits[i] = (float)(logits[i] / sum);
}

void scores_apply(ScoreFunction function, float *logits, size_t count)
{
    if (function == SCORES_SOFTMAX)
        softmax(logits, count);
    for (size_t i = 0; function == SCORES_SIGMOID && i < count; i++)
        logits[i] = 1 / (1 + expf(-logits[i]));
}

static double dot(const float *a, const float *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static double length_of(const float *vector, size_t count)
{
    return fmax(sqrt(dot(vector, vector, count)), LEAST_LENGTH);
}

void vector_normalize(float *vector, size_t count)
{
    const double length = length_of(vector, count);
    for (size_t i = 0; i < count; i++)
        vector[i] = (float)(vector[i] / length);
}

float vector_cosine(const float *a, const float *b, size_t count)
{
    return (float)(dot(a, b, count) / (length_of(a, count) * length_of(b, count)));
}

/* Of equals, the first comes first. NaN comes last. */
static int compare_ranked(const void *left, const void *right)
{
    const Ranked *a = left, *b = right;
    const float x = isnan(a->logit) ? -INFINITY : a->logit;
    const float y = isnan(b->logit) ? -INFINITY : b->logit;
    if (x != y)
        return x > y ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

Ranked *encode_rank_labels(const Job *job, size_t input, Error *err)
{
    const size_t count = encode_encoder(job)->width;
    const float *logits = encode_result(job, input)->values;
    float *scores = mem_copy(logits, count * sizeof *logits, err);
    Ranked *ranked = scores ? mem_alloc(count, sizeof *ranked, err) : NULL;
    if (ranked) {
        scores_apply(encode_settings(job)->function, scores, count);
        for (size_t i = 0; i < count; i++)
            ranked[i] = (Ranked){i, logits[i], scores[i]};
        qsort(ranked, count, sizeof *ranked, compare_ranked);
    }
    mem_free(scores);
    return ranked;
}

Ranked *encode_rank_inputs(const Job *job, Error *err)
{
    const size_t count = encode_result_count(job);
    Ranked *ranked = mem_alloc(count, sizeof *ranked, err);
    if (!ranked)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        const float logit = encode_result(job, i)->values[0];
        ranked[i] = (Ranked){i, logit, logit};
        scores_apply(encode_settings(job)->function, &ranked[i].score, 1);
    }
    qsort(ranked, count, sizeof *ranked, compare_ranked);
    return ranked;
}
