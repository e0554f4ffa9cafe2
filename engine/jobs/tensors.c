/* A pipeline's tensor request goes in stages: one task for each stretch of run steps, and one
 * search for each row of an unroll step. The task that ends a stage begins the next. */
#include "engine/runtime/pipeline_job.h"

#include "engine/base/memory.h"
#include "engine/jobs/search_settings.h"
#include "engine/jobs/searches.h"
#include "engine/tensor/rows.h"

/* What a request asks of one unroll step. */
typedef struct {
    GenerationOptions options;
    Constraints constraints;
    Lengths lengths;
    int64_t padding;
} Unrolling;

typedef struct {
    GenerationJob generation; /* its options, parts and results are those of the stage */
    const Pipeline *pipeline;
    bool stream;
    Unrolling *unrollings; /* by step */
    Tensor *values;
    Tensor *outputs;    /* views of values */
    bool reached_limit; /* in any stage */

    size_t step; /* the stage's first */
    size_t end_step;
    size_t task_bytes;
    Tensor *collected; /* [rows, yields] */
    size_t collected_count;
    size_t value_bytes; /* that the job is known to keep */
    atomic_size_t tasks_left;
} PipelineJob;

static bool read_unrolling(const Model *model, const PipelineStep *step, const cJSON *defaults,
                           const cJSON *parameters, Unrolling *out, Error *err)
{
    static const char *const for_text[] = {"prefix", "split", "source_lang", "target_lang"};
    GenerationOptions *options = &out->options;
    const Tokenizer *tokenizer = model->generator ? model->generator->output_tokenizer : NULL;
    out->padding = step->padding;
    if (!pipeline_step_options(step, options, err) ||
        !generation_override_options(options, defaults, parameters, step->vocabulary, err) ||
        !constraints_read(&out->constraints, options, tokenizer, step->vocabulary, false, err) ||
        !limits_check_search(model, options, err) ||
        !pipeline_read_padding(defaults, &out->padding, err) ||
        !pipeline_read_padding(parameters, &out->padding, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(for_text); i++) {
        if (json_get(parameters, for_text[i]))
            return error_set(err, ERR_INVALID, "'%s' needs text, not tensors", for_text[i]);
    }
    if (options_decoder_start(options) == NO_TOKEN)
        return error_set(err, ERR_INVALID, "the search needs a 'decoder_start_token_id'; set one");
    return limits_choose_lengths(model, options, &out->constraints, parameters, 1,
                                 PIPELINE_MOST_STEPS, &out->lengths, err);
}

static void free_unrolling(Unrolling *unrolling)
{
    options_free(&unrolling->options);
    constraints_free(&unrolling->constraints);
}

bool pipeline_check_defaults(const Model *model, const cJSON *defaults, Error *err)
{
    const Pipeline *pipeline = model->pipeline;
    bool ok = true;
    for (size_t i = 0; ok && i < pipeline->step_count; i++) {
        Unrolling unrolling = {0};
        ok = !pipeline->steps[i].unrolls ||
             read_unrolling(model, &pipeline->steps[i], defaults, NULL, &unrolling, err);
        free_unrolling(&unrolling);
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

static bool add_searches(PipelineJob *job, const PipelineStep *step, size_t rows, Error *err)
{
    GenerationJob *generation = &job->generation;
    if (!generation_check_search_count(rows, err))
        return false;
    generation->parts = mem_alloc(rows, sizeof *generation->parts, err);
    generation->inputs = arena_alloc(&generation->arena, rows, sizeof *generation->inputs, err);
    generation->works = arena_alloc(&generation->arena, rows, sizeof *generation->works, err);
    job->collected_count = collects(step) ? rows * step->yield_count : 0;
    job->collected = mem_alloc(job->collected_count, sizeof *job->collected, err);
    if (!generation->parts || !generation->inputs || !generation->works || !job->collected)
        return false;

    generation->part_count = generation->input_count = rows;
    for (size_t row = 0; row < rows; row++) {
        Part *part = &generation->parts[row];
        *part = (Part){.input = row, .lengths = job->unrollings[job->step].lengths};
        generation->inputs[row] =
            (JobInput){.first_part = row, .end_part = row + 1, .ending = "", .current_part = row};
        generation->works[row] =
            (PipelineWork){job->values, job->step, job->step, row,
                           collects(step) ? job->collected + row * step->yield_count : NULL};
        if (generation->options.encoder_no_repeat_ngram_size > 0 &&
            !read_source(job, row, rows, &part->source, err))
            return false;
    }
    return true;
}

static bool begin_searches(PipelineJob *job, Error *err)
{
    GenerationJob *generation = &job->generation;
    const PipelineStep *step = &job->pipeline->steps[job->step];
    UnrollSize size;
    if (!pipeline_measure_unroll(job->pipeline, step, job->values, &size, err))
        return false;
    options_free(&generation->options);
    generation->options = job->unrollings[job->step].options;
    job->unrollings[job->step].options = (GenerationOptions){0};
    constraints_free(&generation->constraints);
    generation->constraints = job->unrollings[job->step].constraints;
    job->unrollings[job->step].constraints = (Constraints){0};
    generation->decoder_start = options_decoder_start(&generation->options);
    generation->unrolled = step;
    generation->stream = job->stream && job->step == job->pipeline->last_unroll;

    job->end_step = job->step + 1;
    job->tasks_left = size.rows;
    job->task_bytes = size.row_bytes * options_width(&generation->options);
    return add_searches(job, step, size.rows, err);
}

static bool begin_runs(PipelineJob *job, Error *err)
{
    const Pipeline *pipeline = job->pipeline;
    GenerationJob *generation = &job->generation;
    while (job->end_step < pipeline->step_count && !pipeline->steps[job->end_step].unrolls)
        job->end_step++;
    job->tasks_left = 1;
    job->task_bytes = job->value_bytes;

    generation->stream = false;
    generation->works = arena_alloc(&generation->arena, 1, sizeof *generation->works, err);
    if (!generation->works)
        return false;
    generation->works[0] =
        (PipelineWork){.values = job->values, .next_step = job->step, .end_step = job->end_step};
    return true;
}

/* Sets `tasks_left`, which stays 0 after the last stage. */
static bool begin_stage(PipelineJob *job, Error *err)
{
    const Graph *graph = job->pipeline->graph;
    job->step = job->end_step;
    job->generation.first_task = job->generation.job.task_count;
    if (job->step < job->pipeline->step_count)
        return job->pipeline->steps[job->step].unrolls ? begin_searches(job, err)
                                                       : begin_runs(job, err);
    for (size_t i = 0; i < graph->outputs.count; i++)
        job->outputs[i] = *pipeline_value(job->pipeline, job->values, graph->outputs.ids[i]);
    return true;
}

static bool stack_collected(const PipelineJob *job, size_t yield, size_t most_bytes, Tensor *out,
                            Error *err)
{
    const size_t rows = job->generation.input_count;
    Tensor *parts = mem_alloc(rows, sizeof *parts, err);
    for (size_t row = 0; parts && row < rows; row++)
        parts[row] = job->generation.works[row].collected[yield];
    const bool ok = parts && tensor_stack(parts, rows, rows, most_bytes, out, err);
    free(parts);
    return ok;
}

static bool make_value(const PipelineJob *job, const GenerationTable *table, size_t index,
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
    Arena scratch = {0};
    GenerationTable table;
    bool ok = generation_tabulate(&job->generation.job, job->unrollings[job->step].padding,
                                  &scratch, &table, err) &&
              pipeline_check_padding(step, &table.sequences, err);
    for (size_t i = 0; ok && i < step->yield_count; i++)
        ok = make_value(job, &table, i, most_bytes, err);
    arena_free(&scratch);
    job->reached_limit |= generation_reached_limit(&job->generation.job);
    generation_free_parts(&job->generation);
    tensors_free(job->collected, job->collected_count);
    job->collected = NULL;
    return ok || error_prefix(err, "%s", step->label);
}

static size_t bytes_of(const Tensor *tensors, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; tensors && i < count; i++)
        bytes += tensors[i].data ? tensor_bytes(&tensors[i]) : 0;
    return bytes;
}

static bool keep_new_values(PipelineJob *job, Error *err)
{
    const size_t before = job->value_bytes;
    job->value_bytes = bytes_of(job->values, job->pipeline->graph->value_count);
    return job_keep(&job->generation.job, job->value_bytes - before, err);
}

static bool conclude(Task *task, size_t most_bytes, Error *err)
{
    PipelineJob *job = (PipelineJob *)task->job;
    const PipelineStep *step = &job->pipeline->steps[job->step];
    const PipelineWork *work = &job->generation.works[task->index - job->generation.first_task];
    if (!job_keep(task->job, bytes_of(work->collected, step->yield_count), err))
        return false;
    if (atomic_fetch_sub(&job->tasks_left, 1) > 1)
        return true;
    return (!step->unrolls || end_searches(job, most_bytes, err)) && keep_new_values(job, err) &&
           begin_stage(job, err) && task_add_tasks(task, job->tasks_left, err);
}

static TaskNeeds needs(const Job *base, size_t task)
{
    const PipelineJob *job = (const PipelineJob *)base;
    TaskNeeds result = job->generation.part_count > 0
                           ? generation_needs(base, task - job->generation.first_task)
                           : (TaskNeeds){.rows = 1};
    result.guessed_bytes += PIPELINE_COPIES * job->task_bytes;
    return result;
}

static void destroy(Job *base)
{
    PipelineJob *job = (PipelineJob *)base;
    for (size_t i = 0; job->unrollings && i < job->pipeline->step_count; i++)
        free_unrolling(&job->unrollings[i]);
    tensors_free(job->collected, job->collected_count);
    tensors_free(job->values, job->pipeline->graph->value_count);
    generation_destroy(base);
}

static const JobKind pipeline_kind = {.needs = needs,
                                      .destroy = destroy,
                                      .seat_rows = generation_seat_rows,
                                      .open_batch = generation_batch_open,
                                      .take_turn = generation_batch_turn,
                                      .close_batch = generation_batch_close};

static bool read_request(PipelineJob *job, const InferenceRequest *request, Error *err)
{
    const Pipeline *pipeline = job->pipeline;
    Arena *arena = &job->generation.arena;
    job->stream = request->stream;
    job->unrollings = arena_alloc(arena, pipeline->step_count, sizeof *job->unrollings, err);
    job->outputs = arena_alloc(arena, pipeline->graph->outputs.count, sizeof *job->outputs, err);
    if (!job->unrollings || !job->outputs)
        return false;
    for (size_t i = 0; i < pipeline->step_count; i++) {
        const PipelineStep *step = &pipeline->steps[i];
        if (step->unrolls && !read_unrolling(job->generation.job.model, step, request->defaults,
                                             request->parameters, &job->unrollings[i], err))
            return pipeline->unroll_count > 1 && error_prefix(err, "%s", step->label);
    }
    return begin_stage(job, err);
}

Job *pipeline_job_create(Model *model, const InferenceRequest *request, Error *err)
{
    const Graph *graph = model->pipeline->graph;
    PipelineJob *job = job_create(sizeof *job, &pipeline_kind, model, err);
    if (!job)
        return NULL;
    Job *base = &job->generation.job;
    job->generation.events_end = &job->generation.events;
    job->generation.conclude = conclude;
    job->pipeline = model->pipeline;
    job->values = mem_alloc(graph->value_count, sizeof *job->values, err);
    for (size_t i = 0; job->values && i < graph->inputs.count; i++) {
        job->values[graph->inputs.ids[i]] = request->inputs[i];
        request->inputs[i].data = NULL;
    }
    if (job->values)
        job->value_bytes = bytes_of(job->values, graph->value_count);
    if (!job->values || !read_request(job, request, err)) {
        job_release(base);
        return NULL;
    }
    base->task_count = job->tasks_left;
    return base;
}

const Tensor *pipeline_job_outputs(const Job *job)
{
    return ((const PipelineJob *)job)->outputs;
}

bool pipeline_job_reached_limit(const Job *job)
{
    return ((const PipelineJob *)job)->reached_limit;
}
