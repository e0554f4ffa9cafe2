/* Prometheus' text format. Labels hold only the routes' patterns and the names of listed models, so
 * no request can add a series. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "api/http/exchange.h"
#include "config/version.h"
#include "engine/base/sizes.h"

typedef struct ModelMetric ModelMetric;

typedef void ModelWriter(Buffer *out, const ModelMetric *metric, const ServedModel *served);

struct ModelMetric {
    const char *name;
    const char *type;
    ModelWriter *put;
    size_t offset; /* in ModelStats */
    const char *help;
    const Scale *scale; /* of a histogram */
};

static void put_heading(Buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put_single(Buffer *out, const char *name, const char *type, double value,
                       const char *help)
{
    put_heading(out, name, type, help);
    buffer_printf(out, "%s %.15g\n", name, value);
}

/* Leaves the labels open. A model's name is UTF-8 and has no line break. */
static void open_series(Buffer *out, const char *name, const char *suffix,
                        const ServedModel *served)
{
    buffer_printf(out, "%s%s{model=\"", name, suffix);
    for (const char *at = served->name; *at; at++) {
        if (*at == '"' || *at == '\\')
            buffer_append_text(out, "\\");
        buffer_append(out, at, 1);
    }
    buffer_append_text(out, "\"");
}

static const void *field_of(const ModelMetric *metric, const ServedModel *served)
{
    return (const char *)served->stats + metric->offset;
}

static void put_counter(Buffer *out, const ModelMetric *metric, const ServedModel *served)
{
    open_series(out, metric->name, "", served);
    buffer_printf(out, "} %" PRIu64 "\n", *(const _Atomic uint64_t *)field_of(metric, served));
}

static void put_outcomes(Buffer *out, const ModelMetric *metric, const ServedModel *served)
{
    static const char *const names[OUTCOME_COUNT] = {[OUTCOME_SUCCESS] = "success",
                                                     [OUTCOME_INVALID] = "invalid",
                                                     [OUTCOME_BUSY] = "busy",
                                                     [OUTCOME_CANCELLED] = "cancelled",
                                                     [OUTCOME_FAILURE] = "failure"};
    for (size_t i = 0; i < OUTCOME_COUNT; i++) {
        open_series(out, metric->name, "", served);
        buffer_printf(out, ",outcome=\"%s\"} %" PRIu64 "\n", names[i], served->stats->requests[i]);
    }
}

static void put_histogram(Buffer *out, const ModelMetric *metric, const ServedModel *served)
{
    const Scale *scale = metric->scale;
    const Histogram *histogram = field_of(metric, served);
    uint64_t total = 0;
    for (size_t i = 0; i <= scale->count; i++) {
        total += histogram->counts[i];
        open_series(out, metric->name, "_bucket", served);
        if (i < scale->count)
            buffer_printf(out, ",le=\"%g", (double)scale->bounds[i] / scale->per_one);
        else
            buffer_append_text(out, ",le=\"+Inf");
        buffer_printf(out, "\"} %" PRIu64 "\n", total);
    }
    open_series(out, metric->name, "_sum", served);
    buffer_printf(out, "} %.15g\n", (double)histogram->sum / scale->per_one);
    open_series(out, metric->name, "_count", served);
    buffer_printf(out, "} %" PRIu64 "\n", total);
}

static void put_of_version(Buffer *out, const ModelMetric *metric, const ServedModel *served,
                           size_t value)
{
    open_series(out, metric->name, "", served);
    buffer_printf(out, ",version=\"%" PRId64 "\"} %zu\n", served->version, value);
}

static void put_readiness(Buffer *out, const ModelMetric *metric, const ServedModel *served)
{
    put_of_version(out, metric, served, served->model != NULL);
}

static void put_size(Buffer *out, const ModelMetric *metric, const ServedModel *served)
{
    put_of_version(out, metric, served, served->model ? served->model->bytes : 0);
}

#define STAT(field) offsetof(ModelStats, field)

/* Gauges are of a version, and the others of a name. */
static const ModelMetric model_metrics[] = {
    {"beamd_model_ready", "gauge", put_readiness, 0, "Whether a version of a model serves.", NULL},
    {"beamd_model_memory_bytes", "gauge", put_size, 0, "Memory that a version's weights hold.",
     NULL},
    {"beamd_model_load_failures_total", "counter", put_counter, STAT(failed_loads),
     "Loads and reloads that failed.", NULL},
    {"beamd_requests_total", "counter", put_outcomes, 0, "Requests to compute that have ended.",
     NULL},
    {"beamd_request_duration_seconds", "histogram", put_histogram, STAT(request_seconds),
     "From a successful request's head to the end of its reply.", &scale_of_seconds},
    {"beamd_queue_duration_seconds", "histogram", put_histogram, STAT(queue_seconds),
     "Time that a request waited in the queue before it started.", &scale_of_seconds},
    {"beamd_time_to_first_token_seconds", "histogram", put_histogram, STAT(first_token_seconds),
     "From a streamed request's head to its first final token.", &scale_of_seconds},
    {"beamd_batch_size", "histogram", put_histogram, STAT(batch_rows),
     "Hypotheses in a decoding step, or rows in a run of a tensor model.", &scale_of_rows},
    {"beamd_input_tokens_total", "counter", put_counter, STAT(input_tokens),
     "Tokens of the inputs that have been answered.", NULL},
    {"beamd_output_tokens_total", "counter", put_counter, STAT(output_tokens),
     "Tokens of the sequences that answered them.", NULL},
};

typedef struct {
    Buffer *out;
    const ModelMetric *metric;
    const ModelStats *last; /* a model's versions follow one another */
} Family;

static void put_model(void *context, const ServedModel *served, ModelState state,
                      const char *reason)
{
    (void)state, (void)reason;
    Family *family = context;
    if (served->stats != family->last || strcmp(family->metric->type, "gauge") == 0)
        family->metric->put(family->out, family->metric, served);
    family->last = served->stats;
}

static void put_replies(Buffer *out, const Route *routes, const HttpStats *http_stats)
{
    static const char name[] = "beamd_http_requests_total";
    put_heading(out, name, "counter", "HTTP requests that have ended.");
    for (size_t i = 0; i < COUNT_OF(http_stats->replies); i++) {
        const ReplyCount *counts = http_stats->replies[i];
        for (const ReplyCount *at = counts; at < counts + MOST_STATUSES && at->status; at++)
            buffer_printf(out, "%s{route=\"%s\",code=\"%u\"} %" PRIu64 "\n", name,
                          route_name(i < MOST_ROUTES ? &routes[i] : NULL).text, at->status,
                          at->count);
    }
}

static void put_process(Buffer *out, const HttpStats *http_stats)
{
    put_heading(out, "beamd_build_info", "gauge", "The server's version.");
    buffer_append_text(out, "beamd_build_info{version=\"" BEAMD_VERSION "\"} 1\n");
    put_single(out, "process_start_time_seconds", "gauge", http_stats->start_time,
               "When the process started, since 1970.");
    put_single(out, "process_cpu_seconds_total", "counter", (double)clock() / CLOCKS_PER_SEC,
               "CPU time of all threads.");
    put_single(out, "beamd_log_lines_dropped_total", "counter",
               http_stats->dropped_log_lines ? (double)*http_stats->dropped_log_lines : 0,
               "Lines of the log that stderr did not take.");
    FILE *sizes = fopen("/proc/self/statm", "re");
    if (!sizes)
        return;
    double pages = 0;
    if (fscanf(sizes, "%*f %lf", &pages) == 1)
        put_single(out, "process_resident_memory_bytes", "gauge",
                   pages * (double)sysconf(_SC_PAGESIZE), "Resident memory.");
    fclose(sizes);
}

static void put_memory(Buffer *out, const BudgetUse *budget, const Quota *in_flight)
{
    put_single(out, "beamd_memory_weights_bytes", "gauge", (double)model_total_bytes(),
               "All models, with those that no longer serve but are still in use.");
    put_single(out, "beamd_memory_budget_bytes", "gauge", (double)budget->limit,
               "The limit on memory for computing.");
    put_single(out, "beamd_memory_reserved_bytes", "gauge", (double)budget->promised,
               "What running requests have reserved or borrowed of the budget.");
    put_single(out, "beamd_memory_used_bytes", "gauge", (double)budget->allocated,
               "Buffers for computing, spare ones included.");
    put_single(out, "beamd_in_flight_limit_bytes", "gauge", (double)in_flight->limit,
               "The limit on bodies, inputs and answers.");
    put_single(out, "beamd_in_flight_bytes", "gauge", (double)in_flight->used,
               "Bodies, inputs and answers that are held.");
}

static void answer_metrics(Exchange *exchange)
{
    Api *api = exchange->api;
    Buffer *out = &exchange->reply.body;
    reply_set_header(&exchange->reply, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    const SchedulerLoad load = scheduler_load(api->scheduler);
    put_single(out, "beamd_requests_running", "gauge", (double)load.running,
               "Requests that are being computed.");
    put_single(out, "beamd_requests_queued", "gauge", (double)load.queued,
               "Requests that wait for their turn.");
    put_memory(out, &load.memory, &api->in_flight);
    put_replies(out, api->routes, &api->http_stats);
    for (size_t i = 0; i < COUNT_OF(model_metrics); i++) {
        Family family = {.out = out, .metric = &model_metrics[i]};
        put_heading(out, family.metric->name, family.metric->type, family.metric->help);
        registry_visit(api->registry, put_model, &family);
    }
    put_process(out, &api->http_stats);
}

const Handler handler_metrics = {.answer = answer_metrics};
