/* The job that generates from texts or ids: one search for each input, or each of its sentences. */
#include "engine/jobs/searches.h"

typedef struct {
    Job job;
    Searches searches;
    Echo echo;
    Job *pattern; /* owns the memory of the settings, unless it is NULL */
} GenerateJob;

Searches *generation_searches(const Job *job)
{
    return &((GenerateJob *)job)->searches;
}

static void take_scores(Work *work, const Kernels *kernels, size_t position, float *logits)
{
    const Task *task = (const Task *)work;
    Part *part = &generation_searches(task->job)->parts[task->index];
    prompt_echo_score(&part->echo, &work->spec, kernels, position, logits);
}

static void describe(const Job *job, size_t index, Work *work)
{
    const Part *part = &generation_searches(job)->parts[index];
    searches_describe(generation_searches(job), index, work);
    if (part->is_conversation)
        work->wants |= WANT_HISTORY;
    if (part->echo.steps)
        work->scored = (PromptScores){0, work->spec.prompt_length - 1, take_scores};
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

static bool write_echo(Searches *searches, const Part *part, Error *err)
{
    Sequence *echo = &searches->inputs[part->input].result.echo;
    return echo->tokens.count > 0 ||
           (prompt_echo_write(&part->echo, &part->source, searches->settings.generator->tokenizer,
                              echo, err) &&
            job_keep(searches->job, sequence_bytes(echo), err));
}

static bool progress(Task *task, Error *err)
{
    const GenerateJob *job = (const GenerateJob *)task->job;
    Searches *searches = generation_searches(task->job);
    const Part *part = &searches->parts[task->index];
    SearchInput *input = &searches->inputs[part->input];
    if (task->index == input->first_part)
        input->result.cached_tokens = task->work.cached_tokens;
    return (job->echo == ECHO_NOTHING || write_echo(searches, part, err)) &&
           searches_report(searches, task->index, task->work.search, err);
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

static bool prepare_echo(GenerateJob *job, Echo echo, Error *err)
{
    Searches *searches = &job->searches;
    job->echo = echo;
    if (echo == ECHO_SCORES && searches->settings.generator->has_encoder)
        return error_set(err, ERR_UNSUPPORTED,
                         "'echo' cannot go with 'logprobs' here: a model with an encoder does not "
                         "predict its input");
    for (size_t i = 0; echo != ECHO_NOTHING && i < searches->input_count; i++) {
        if (searches->inputs[i].is_split)
            return error_set(err, ERR_INVALID, "'echo' with 'logprobs' cannot go with 'split'");
        Part *part = &searches->parts[searches->inputs[i].first_part];
        if (echo == ECHO_SCORES &&
            !prompt_echo_reserve(&part->echo, part->source.count,
                                 searches->settings.options.top_logprobs, &searches->arena, err))
            return false;
    }
    return true;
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
        !searches_read_sources(searches, request, err) || !prepare_echo(job, request->echo, err)) {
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
