#include "engine/runtime/stats.h"

/* Microseconds, from a tiny network's run to a document's translation. */
const Scale scale_of_seconds = {
    .bounds = {100, 250, 1000, 2500, 5000, 10000, 25000, 50000, 100000, 250000, 500000, 1000000,
               2500000, 5000000, 10000000, 30000000, 60000000, 300000000},
    .count = 18,
    .per_one = 1e6,
};

const Scale scale_of_rows = {
    .bounds = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512},
    .count = 10,
    .per_one = 1,
};

static void add(Histogram *histogram, const Scale *scale, uint64_t units)
{
    size_t bucket = 0;
    while (bucket < scale->count && units > scale->bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += units;
}

void histogram_add_seconds(Histogram *histogram, double seconds)
{
    add(histogram, &scale_of_seconds, (uint64_t)(seconds * scale_of_seconds.per_one));
}

void stats_count_wait(ModelStats *stats, double seconds)
{
    if (stats)
        histogram_add_seconds(&stats->queue_seconds, seconds);
}

void stats_count_batch(ModelStats *stats, size_t rows)
{
    if (stats)
        add(&stats->batch_rows, &scale_of_rows, rows);
}

void stats_count_tokens(ModelStats *stats, size_t input, size_t output)
{
    if (!stats)
        return;
    stats->input_tokens += input;
    stats->output_tokens += output;
}
