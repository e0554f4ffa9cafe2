/* What is counted for each model's name, through all its versions and reloads. Any thread may count
 * or read, with no lock. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
    HISTOGRAM_BOUNDS = 18
};

/* The upper bounds of a histogram's buckets, in whole units of which `per_one` make one. */
typedef struct {
    uint64_t bounds[HISTOGRAM_BOUNDS];
    size_t count;
    double per_one;
} Scale;

extern const Scale scale_of_seconds, scale_of_rows;

typedef struct {
    _Atomic uint64_t counts[HISTOGRAM_BOUNDS + 1]; /* not cumulative; one is past the last bound */
    _Atomic uint64_t sum;
} Histogram;

typedef enum {
    OUTCOME_SUCCESS,
    OUTCOME_INVALID,
    OUTCOME_BUSY,
    OUTCOME_CANCELLED,
    OUTCOME_FAILURE,
    OUTCOME_COUNT,
} Outcome;

typedef struct ModelStats {
    const char *name;
    _Atomic uint64_t requests[OUTCOME_COUNT];
    _Atomic double last_request; /* when it ended, by clock_seconds; 0 before any */
    Histogram request_seconds;
    Histogram queue_seconds;
    Histogram first_token_seconds;
    _Atomic uint64_t failed_loads;
    _Atomic uint64_t input_tokens;
    _Atomic uint64_t output_tokens;
    Histogram batch_rows;
} ModelStats;

void histogram_add_seconds(Histogram *histogram, double seconds);

/* These accept NULL, which a model outside a registry has. */
void stats_count_wait(ModelStats *stats, double seconds);
void stats_count_batch(ModelStats *stats, size_t rows);
void stats_count_tokens(ModelStats *stats, size_t input, size_t output);
