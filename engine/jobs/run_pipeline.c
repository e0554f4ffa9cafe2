/* The job that takes tensors through a pipeline, or an ONNX model. It goes in stages: one task for
 * each stretch of run steps, and one search for each row of an unroll step. The task that ends a
 * stage begins the next. */
#include "engine/base/memory.h"
#include "engine/jobs/sequence_table.h"
#include "engine/jobs/tensor_interface.h"
#include "engine/models/pipeline/decoder.h"
#include "engine/tensor/rows.h"

/* What a request asks of one unroll step. */
typedef struct {
    Searches searches;
    Lengths lengths;
    int64_t padding;
} Unrolling;

typedef struct {
    Job job;
    const Pipeline *pipeline;
    Unrolling *unrollings; /* by step; NULL when there are none */
    Tensor *values;        /* by ValueId, and then views of those that are outputs */
    bool reached_limit;    /* in any stage */

    size_t step; /* the stage's first */
    size_t end_step;
    size_t first_task;
    PipelineWork *works; /* one for each of its tasks */
    Tensor *collected;   /* [rows, yields] */
    size_t collected_count;
    atomic_size_t tasks_left;
} PipelineJob;

static bool read_unrolling(const Model *model, const PipelineStep *step, const cJSON *defaults,
                           const cJSON *parameters, Unrolling *out, Error *err)
{
    static const char *const for_text[] = {"prefix", "split", "source_lang", "target_lang"};
    SearchSettings *settings = &out->searches.settings;
    *settings = (SearchSettings){.model = model, .generator = &step->generator};
    out->padding = step->padding;
    if (!search_settings_read(settings, defaults, parameters, err) ||
        !search_settings_begin(settings, err) ||
        !pipeline_read_padding(defaults, &out->padding, err) ||
        !pipeline_read_padding(parameters, &out->padding, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(for_text); i++) {
        if (json_get(parameters, for_text[i]))
            return error_set(err, ERR_INVALID, "'%s' needs text, not tensors", for_text[i]);
    }
    out->searches.decoder_start = options_decoder_start(&settings->options);
    if (out->searches.decoder_start == NO_TOKEN)
        return error_set(err, ERR_INVALID, "the search needs a 'decoder_start_token_id'; set one");
    return search_settings_lengths(settings, parameters, 1, &out->lengths, err);
}

static bool check_defaults(const Model *model, const cJSON *defaults, Error *err)
{
    const Pipeline *pipeline = model_pipeline(model);
    bool ok = true;
    for (size_t i = 0; ok && i < pipeline->step_count; i++) {
        Unrolling unrolling = {0};
        ok = !pipeline->steps[i].unrolls ||
             read_unrolling(model, &pipeline->steps[i], defaults, NULL, &unrolling, err);
        search_settings_free(&unrolling.searches.settings);
    }
    return ok;
}

/* "encoder_no_repeat_ngram_size" needs to know what a row's input tokens were. */
static bool read_source(const PipelineJob *job, size_t row, size_t rows, TokenList *out, Error *err)
{
    const ValueList *inputs = &job->pipeline->graph->inputs;
    const Tensor *ids = inputs->count > 0 ? &job->values[inputs->ids[0]] : NULL;
    if (!ids || ids->dtype != DTYPE_I64 || ids->shape.rank != 2 || tensor_row_count(ids, 0) != rows)
        return error_set(
            err, ERR_INVALID,
            "'encoder_no_repeat_ngram_size' needs a first input of INT64 [batch, length]");
    const size_t length = tensor_row_count(ids, 1);
    bool ok = true;
    for (size_t i = 0; ok && i < length; i++) {
        const int64_t id = ((const int64_t *)ids->data)[row * length + i];
        ok = token_list_append(out, &(Token){id >= 0 && id <= INT32_MAX ? (Token)id : NO_TOKEN}, 1,
                               err);
    }
    return ok;
}

static bool collects(const PipelineStep *step)
{
    for (size_t i = 0; i < step->yield_count; i++) {
        if (yield_is_collected(&step->yields[i]))
            return true;
    }
    return false;
}

static size_t bytes_of(const Tensor *tensors, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; tensors && i < count; i++)
        bytes += tensors[i].data ? tensor_bytes(&tensors[i]) : 0;
    return bytes;
}

static bool begin_searches(PipelineJob *job, const PipelineStep *step, Error *err)
{
    Unrolling *unrolling = &job->unrollings[job->step];
    Searches *searches = &unrolling->searches;
    UnrollSize size;
    if (!pipeline_measure_unroll(job->pipeline, step, job->values, &size, err) ||
        !generation_check_search_count(size.rows, err))
        return false;
    searches->job = &job->job;
    searches->streams = job->job.streams && job->step == job->pipeline->last_unroll;
    searches->parts = mem_alloc(size.rows, sizeof *searches->parts, err);
    searches->inputs = arena_alloc(&searches->arena, size.rows, sizeof *searches->inputs, err);
    job->works = mem_alloc(size.rows, sizeof *job->works, err);
    job->collected_count = collects(step) ? size.rows * step->yield_count : 0;
    job->collected = mem_alloc(job->collected_count, sizeof *job->collected, err);
    if (!searches->parts || !searches->inputs || !job->works || !job->collected)
        return false;

    job->end_step++;
    job->tasks_left = searches->part_count = searches->input_count = size.rows;
    for (size_t row = 0; row < size.rows; row++) {
        Part *part = &searches->parts[row];
        *part = (Part){.input = row, .lengths = unrolling->lengths};
        searches->inputs[row] = (SearchInput){
            .first_part = row, .end_part = row + 1, .ending = "", .current_part = row};
        job->works[row] = (PipelineWork){
            .values = job->values,
            .row_bytes = size.row_bytes,
            .next_step = job->step,
            .end_step = job->step,
            .row = row,
            .collected = collects(step) ? job->collected + row * step->yield_count : NULL};
        if (searches->settings.options.encoder_no_repeat_ngram_size > 0 &&
            !read_source(job, row, size.rows, &part->source, err))
            return false;
    }
    return true;
}

static bool begin_runs(PipelineJob *job, Error *err)
{
    const Pipeline *pipeline = job->pipeline;
    while (job->end_step < pipeline->step_count && !pipeline->steps[job->end_step].unrolls)
        job->end_step++;
    const PipelineWork work = {.values = job->values,
                               .meter = &job->job.meter,
                               .row_bytes = bytes_of(job->values, pipeline->graph->value_count),
                               .next_step = job->step,
                               .end_step = job->end_step};
    job->tasks_left = 1;
    job->works = mem_copy(&work, sizeof work, err);
    return job->works != NULL;
}

/* Sets `tasks_left`. */
static bool begin_stage(PipelineJob *job, Error *err)
{
    const PipelineStep *step = &job->pipeline->steps[job->end_step];
    job->step = job->end_step;
    job->first_task = job->job.task_count;
    free(job->works);
    job->works = NULL;
    return step->unrolls ? begin_searches(job, step, err) : begin_runs(job, err);
}

static bool stack_collected(const PipelineJob *job, size_t yield, size_t most_bytes, Tensor *out,
                            Error *err)
{
    const size_t rows = job->unrollings[job->step].searches.input_count;
    Tensor *parts = mem_alloc(rows, sizeof *parts, err);
    for (size_t row = 0; parts && row < rows; row++)
        parts[row] = job->works[row].collected[yield];
    const bool ok = parts && tensor_stack(parts, rows, rows, most_bytes, out, err);
    free(parts);
    return ok;
}

static bool make_value(const PipelineJob *job, const SequenceTable *table, size_t index,
                       size_t most_bytes, Error *err)
{
    const Yield *yield = &job->pipeline->steps[job->step].yields[index];
    Tensor *value = &job->values[yield->value];
    switch (yield->kind) {
    case YIELD_SEQUENCES:
        return tensor_clone(&table->sequences, value, err);
    case YIELD_LENGTHS:
        return tensor_clone(&table->lengths, value, err);
    case YIELD_SCORES:
        return tensor_clone(&table->scores, value, err);
    default:
        return stack_collected(job, index, most_bytes, value, err) ||
               error_prefix(err, "output '%s'", yield->name);
    }
}

static bool end_searches(PipelineJob *job, size_t most_bytes, Error *err)
{
    const PipelineStep *step = &job->pipeline->steps[job->step];
    Unrolling *unrolling = &job->unrollings[job->step];
    Searches *searches = &unrolling->searches;
    SequenceTable table;
    bool ok = searches_tabulate(searches, unrolling->padding, &table, err) &&
              pipeline_check_padding(step, &table.sequences, err);
    size_t bytes = 0;
    for (size_t i = 0; ok && i < step->yield_count; i++) {
        ok = make_value(job, &table, i, most_bytes, err);
        bytes += bytes_of(&job->values[step->yields[i].value], 1);
    }
    job->reached_limit |= searches_reached_limit(searches);
    searches_clear(searches);
    tensors_free(job->collected, job->collected_count);
    job->collected = NULL;
    return ok ? job_keep(&job->job, bytes, err) : error_prefix(err, "%s", step->label);
}

static void describe(const Job *base, size_t index, Work *work)
{
    const PipelineJob *job = (const PipelineJob *)base;
    work->inputs = &job->works[index - job->first_task];
    if (job->pipeline->steps[job->step].unrolls)
        searches_describe(&job->unrollings[job->step].searches, index - job->first_task, work);
}

static bool progress(Task *task, Error *err)
{
    PipelineJob *job = (PipelineJob *)task->job;
    return searches_report(&job->unrollings[job->step].searches, task->index - job->first_task,
                           task->work.search, err);
}

static bool done(Task *task, Error *err)
{
    PipelineJob *job = (PipelineJob *)task->job;
    const PipelineStep *step = &job->pipeline->steps[job->step];
    const Tensor *collected = job->works[task->index - job->first_task].collected;
    if (collected && !job_keep(task->job, bytes_of(collected, step->yield_count), err))
        return false;
    if (atomic_fetch_sub(&job->tasks_left, 1) > 1)
        return true;
    if (step->unrolls && !end_searches(job, task_most_bytes(task), err))
        return false;
    return job->end_step == job->pipeline->step_count ||
           (begin_stage(job, err) && task_add_tasks(task, job->tasks_left, err));
}

static void destroy(Job *base)
{
    PipelineJob *job = (PipelineJob *)base;
    for (size_t i = 0; job->unrollings && i < job->pipeline->step_count; i++) {
        searches_clear(&job->unrollings[i].searches);
        search_settings_free(&job->unrollings[i].searches.settings);
    }
    free(job->unrollings);
    free(job->works);
    tensors_free(job->collected, job->collected_count);
    tensors_free(job->values, job->pipeline->graph->value_count);
}

static const Plan plan = {
    .describe = describe, .progress = progress, .done = done, .destroy = destroy};

static bool check_input(const Tensor *input, TensorSpec spec, Error *err)
{
    if (input->dtype == DTYPE_NONE)
        return error_set(err, ERR_INVALID, "input '%s' is missing; the model expects %s %s",
                         spec.name, dtype_name(spec.dtype), shape_text(&spec.shape).text);
    if (input->dtype != spec.dtype)
        return error_set(err, ERR_INVALID, "input '%s' is %s, but the model expects %s", spec.name,
                         dtype_name(input->dtype), dtype_name(spec.dtype));
    if (!shape_fits(&input->shape, &spec.shape))
        return error_set(err, ERR_INVALID, "input '%s' has shape %s, but the model expects %s",
                         spec.name, shape_text(&input->shape).text, shape_text(&spec.shape).text);
    return true;
}

/* Leaves NULL for the data that it takes over. */
static bool take_inputs(PipelineJob *job, const InferenceRequest *request, Error *err)
{
    const Graph *graph = job->pipeline->graph;
    job->values = mem_alloc(graph->value_count + graph->outputs.count, sizeof *job->values, err);
    const size_t required = graph->inputs.count - graph->default_count;
    for (size_t i = 0; job->values && i < graph->inputs.count; i++) {
        Tensor *input = i < required + request->optional_count ? &request->inputs[i] : &(Tensor){0};
        if ((i >= required && input->dtype == DTYPE_NONE &&
             !tensor_clone(&graph->defaults[i - required], input, err)) ||
            !check_input(input, graph_spec(graph, graph->inputs.ids[i]), err))
            return false;
        job->values[graph->inputs.ids[i]] = *input;
        input->data = NULL;
    }
    return job->values != NULL;
}

static bool read_unrollings(PipelineJob *job, const InferenceRequest *request, Error *err)
{
    const Pipeline *pipeline = job->pipeline;
    if (pipeline->unroll_count == 0)
        return true;
    job->unrollings = mem_alloc(pipeline->step_count, sizeof *job->unrollings, err);
    for (size_t i = 0; job->unrollings && i < pipeline->step_count; i++) {
        const PipelineStep *step = &pipeline->steps[i];
        if (step->unrolls && !read_unrolling(job->job.model, step, request->defaults,
                                             request->parameters, &job->unrollings[i], err))
            return pipeline->unroll_count > 1 && error_prefix(err, "%s", step->label);
    }
    return job->unrollings != NULL;
}

static Job *create(Model *model, InferenceRequest *request, Error *err)
{
    PipelineJob *job = job_create(sizeof *job, &plan, model, err);
    if (!job)
        return NULL;
    job->pipeline = model_pipeline(model);
    job->job.streams = request->stream;
    if (!take_inputs(job, request, err) || !read_unrollings(job, request, err) ||
        !begin_stage(job, err)) {
        job_unreference(&job->job);
        return NULL;
    }
    job->job.task_count = job->tasks_left;
    return &job->job;
}

static bool serves(const Model *model)
{
    return model_pipeline(model) != NULL;
}

static const ValueList *ports_of(const Model *model, Side side)
{
    const Graph *graph = model_pipeline(model)->graph;
    return side == SIDE_INPUT ? &graph->inputs : &graph->outputs;
}

static size_t count_optional(const Model *model)
{
    return model_pipeline(model)->graph->default_count;
}

static size_t count_ports(const Model *model, Side side)
{
    return ports_of(model, side)->count - (side == SIDE_INPUT ? count_optional(model) : 0);
}

static TensorSpec find_spec(const Model *model, Side side, size_t index)
{
    return graph_spec(model_pipeline(model)->graph, ports_of(model, side)->ids[index]);
}

static const Tensor *find_keys(const Model *model, Side side, size_t index)
{
    return model_pipeline(model)->graph->values[ports_of(model, side)->ids[index]].keys;
}

static const Tensor *outputs(Job *base, Error *err)
{
    (void)err;
    PipelineJob *job = (PipelineJob *)base;
    const Graph *graph = job->pipeline->graph;
    Tensor *views = job->values + graph->value_count;
    for (size_t i = 0; i < graph->outputs.count; i++)
        views[i] = *pipeline_value(job->pipeline, job->values, graph->outputs.ids[i]);
    return views;
}

static bool reached_limit(const Job *job)
{
    return ((const PipelineJob *)job)->reached_limit;
}

const TensorInterface pipeline_interface = {.serves = serves,
                                            .count = count_ports,
                                            .count_optional = count_optional,
                                            .spec = find_spec,
                                            .keys = find_keys,
                                            .check_defaults = check_defaults,
                                            .create = create,
                                            .outputs = outputs,
                                            .reached_limit = reached_limit};
