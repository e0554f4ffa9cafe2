/* The job that generates from texts or ids: one search for each input, or each of its sentences. */
#include "engine/jobs/searches.h"

typedef struct {
    Job job;
    Searches searches;
    Job *pattern; /* owns the memory of the settings, unless it is NULL */
} GenerateJob;

Searches *generation_searches(const Job *job)
{
    return &((GenerateJob *)job)->searches;
}

static void describe(const Job *job, size_t index, Work *work)
{
    searches_describe(generation_searches(job), index, work);
}

/* The longest output, up to `most`, that needs no more than `room`; else the shortest allowed. */
static size_t longest_within(Job *job, size_t index, size_t most, size_t room)
{
    Lengths *lengths = &generation_searches(job)->parts[index].lengths;
    size_t fits = lengths->least_max;
    while (fits < most) {
        lengths->max_new_tokens = most - (most - fits) / 2;
        if (job_task(job, index).needs.bytes <= room)
            fits = lengths->max_new_tokens;
        else
            most = lengths->max_new_tokens - 1;
    }
    return fits;
}

/* A default length that took all the room would have each request wait for the one before. */
static void shrink(Job *job, size_t index, size_t room)
{
    enum {
        SEARCHES_AT_ONCE = 4
    };
    Lengths *lengths = &generation_searches(job)->parts[index].lengths;
    const size_t most = lengths->max_new_tokens;
    const size_t usual = size_min(most, lengths->given_tokens + DEFAULT_NEW_TOKENS);
    const size_t alone = longest_within(job, index, usual, room);
    const size_t shared = longest_within(job, index, most, room / SEARCHES_AT_ONCE);
    lengths->max_new_tokens = size_max(alone, shared);
}

static bool progress(Task *task, Error *err)
{
    return searches_report(generation_searches(task->job), task->index, task->work.search, err);
}

static void destroy(Job *base)
{
    GenerateJob *job = (GenerateJob *)base;
    searches_clear(&job->searches);
    if (job->pattern)
        job_unreference(job->pattern);
    else
        search_settings_free(&job->searches.settings);
}

static const Plan plan = {
    .describe = describe, .shrink = shrink, .progress = progress, .destroy = destroy};

static bool read_settings(GenerateJob *job, const GenerationRequest *request, Error *err)
{
    SearchSettings *settings = &job->searches.settings;
    if (request->pattern) {
        atomic_fetch_add(&request->pattern->references, 1);
        job->pattern = request->pattern;
        *settings = generation_searches(request->pattern)->settings;
        return true;
    }
    settings->model = job->job.model;
    settings->generator = model_generator(settings->model, err);
    return settings->generator &&
           search_settings_read(settings, request->defaults, request->parameters, err);
}

Job *generation_create(Model *model, const GenerationRequest *request, Error *err)
{
    GenerateJob *job = job_create(sizeof *job, &plan, model, err);
    if (!job)
        return NULL;
    Searches *searches = &job->searches;
    searches->job = &job->job;
    searches->streams = job->job.streams = request->stream;
    if (!read_settings(job, request, err) || !search_settings_begin(&searches->settings, err) ||
        !searches_read_sources(searches, request, err)) {
        job_unreference(&job->job);
        return NULL;
    }
    searches->output_tokenizer = searches->settings.generator->output_tokenizer;
    job->job.task_count = searches->part_count;
    return &job->job;
}

const GenerationResult *generation_result(const Job *job, size_t input)
{
    return &generation_searches(job)->inputs[input].result;
}
