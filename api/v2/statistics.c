/* Triton's statistics extension, from the counters that the metrics have. */
#include <inttypes.h>
#include <time.h>

#include "api/codec/json_writer.h"
#include "api/http/exchange.h"
#include "engine/base/clock.h"

typedef struct {
    uint64_t count;
    uint64_t nanoseconds;
} Duration;

static uint64_t count_of(const Histogram *histogram)
{
    uint64_t count = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++)
        count += histogram->counts[i];
    return count;
}

static Duration duration_of(const Histogram *histogram)
{
    return (Duration){count_of(histogram),
                      histogram->sum * (uint64_t)(1e9 / scale_of_seconds.per_one)};
}

static void put_duration(Buffer *out, const char *key, Duration duration)
{
    json_put_key(out, key);
    buffer_printf(out, "{\"count\":%" PRIu64 ",\"ns\":%" PRIu64 "}", duration.count,
                  duration.nanoseconds);
}

/* Since 1970, or 0. */
static uint64_t last_request_milliseconds(const ModelStats *stats)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    const double last = stats->last_request;
    const double seconds =
        (double)now.tv_sec + 1e-9 * (double)now.tv_nsec - (clock_seconds() - last);
    return last > 0 ? (uint64_t)(1e3 * seconds) : 0;
}

/* All of a request's time outside the queue counts as computing. */
static void answer(Exchange *exchange)
{
    const ServedModel *served = &exchange->served;
    const ModelStats *stats = served->stats;
    const Duration success = duration_of(&stats->request_seconds);
    const Duration queue = duration_of(&stats->queue_seconds);
    uint64_t failures = 0;
    for (Outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        failures += outcome == OUTCOME_SUCCESS ? 0 : stats->requests[outcome];

    Buffer *out = &exchange->reply.body;
    buffer_append_text(out, "{\"model_stats\":[{\"name\":");
    json_put_text(out, served->name);
    buffer_printf(out,
                  ",\"version\":\"%" PRId64 "\",\"last_inference\":%" PRIu64
                  ",\"inference_count\":%" PRIu64 ",\"execution_count\":%" PRIu64
                  ",\"inference_stats\":{",
                  served->version, last_request_milliseconds(stats),
                  served->model->searches ? success.count : stats->batch_rows.sum,
                  count_of(&stats->batch_rows));
    put_duration(out, "success", success);
    put_duration(out, "fail", (Duration){failures, 0});
    put_duration(out, "queue", queue);
    put_duration(out, "compute_input", (Duration){success.count, 0});
    put_duration(out, "compute_infer",
                 (Duration){success.count, success.nanoseconds > queue.nanoseconds
                                               ? success.nanoseconds - queue.nanoseconds
                                               : 0});
    put_duration(out, "compute_output", (Duration){success.count, 0});
    put_duration(out, "cache_hit", (Duration){0});
    put_duration(out, "cache_miss", (Duration){0});
    buffer_append_text(out, "},\"batch_stats\":[]}]}\n");
}

const Handler handler_model_stats = {.answer = answer};
