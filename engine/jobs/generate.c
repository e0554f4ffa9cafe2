#include <string.h>
#include <sys/random.h>

#include "engine/base/memory.h"
#include "engine/jobs/search_settings.h"
#include "engine/jobs/searches.h"
#include "engine/models/transformer_run.h"
#include "engine/runtime/pipeline_job.h"

SearchSpec generation_spec(const GenerationJob *job, size_t index)
{
    const Generator *generator = job->job.model->generator;
    const PipelineStep *unrolled = job->unrolled;
    const Part *part = &job->parts[index];
    const bool has_encoder = unrolled || generator->has_encoder;
    return (SearchSpec){.options = &job->options,
                        .constraints = &job->constraints,
                        .vocabulary = unrolled ? unrolled->vocabulary : generator->vocabulary,
                        .scores_are_final = unrolled && unrolled->scores_are != SCORES_LOGITS,
                        .prompt = has_encoder ? &job->decoder_start : part->source.ids,
                        .prompt_length = has_encoder ? 1 : part->source.count,
                        .source = part->source.ids,
                        .source_length = part->source.count,
                        .follows_text =
                            constraints_follow_text(&job->constraints, part->follows_text),
                        .given_tokens = part->lengths.given_tokens,
                        .min_new_tokens = part->lengths.min_new_tokens,
                        .max_new_tokens = part->lengths.max_new_tokens,
                        .seed = job->options.seed + (job->options.has_seed ? 0 : index)};
}

/* Tokens read and written. A translation or a summary seldom has twice those of its input. */
static size_t likely_tokens(const GenerationJob *job, const SearchSpec *spec)
{
    const bool follows_input = spec->prompt == &job->decoder_start && spec->source_length > 0;
    const size_t usual = size_max(2 * spec->source_length, spec->min_new_tokens);
    return spec->source_length + size_min(spec->max_new_tokens, follows_input ? usual : SIZE_MAX);
}

/* How a pipeline's state will grow is not known, so it borrows as it goes. */
TaskNeeds generation_needs(const Job *base, size_t part)
{
    const GenerationJob *job = (const GenerationJob *)base;
    const SearchSpec spec = generation_spec(job, part);
    const size_t rows = options_width(spec.options);
    TaskNeeds needs = {
        .rows = rows, .bytes = search_bytes(&spec), .cost = rows * likely_tokens(job, &spec)};
    if (base->model->pipeline)
        needs.guessed_bytes = PIPELINE_COPIES * rows * spec.vocabulary * sizeof(float);
    else
        needs.bytes +=
            budget_padded(transformer_state_bytes(&base->model->generator->transformer, &spec));
    return needs;
}

/* The longest output, up to `most`, that needs no more than `room`; else the shortest allowed. */
static size_t longest_within(Job *base, size_t part, size_t most, size_t room)
{
    Lengths *lengths = &((GenerationJob *)base)->parts[part].lengths;
    size_t fits = lengths->least_max;
    while (fits < most) {
        lengths->max_new_tokens = most - (most - fits) / 2;
        if (generation_needs(base, part).bytes <= room)
            fits = lengths->max_new_tokens;
        else
            most = lengths->max_new_tokens - 1;
    }
    return fits;
}

/* A default length that took all the room would have each request wait for the one before. */
static void shrink(Job *base, size_t part, size_t room)
{
    enum {
        SEARCHES_AT_ONCE = 4
    };
    Lengths *lengths = &((GenerationJob *)base)->parts[part].lengths;
    const size_t most = lengths->max_new_tokens;
    const size_t usual = size_min(most, lengths->given_tokens + DEFAULT_NEW_TOKENS);
    const size_t alone = longest_within(base, part, usual, room);
    const size_t shared = longest_within(base, part, most, room / SEARCHES_AT_ONCE);
    lengths->max_new_tokens = size_max(alone, shared);
}

size_t generation_seat_rows(const BatchPlace *place)
{
    return place->options->max_batch_rows * generation_batch_count(place);
}

void generation_destroy(Job *base)
{
    GenerationJob *job = (GenerationJob *)base;
    generation_events_free(job->events);
    generation_free_parts(job);
    if (job->pattern) {
        job_unreference(job->pattern);
    } else {
        options_free(&job->options);
        constraints_free(&job->constraints);
    }
    arena_free(&job->arena);
}

static const JobKind generation_kind = {.needs = generation_needs,
                                        .shrink = shrink,
                                        .destroy = generation_destroy,
                                        .seat_rows = generation_seat_rows,
                                        .open_batch = generation_batch_open,
                                        .take_turn = generation_batch_turn,
                                        .close_batch = generation_batch_close};

bool generation_check_search_count(size_t count, Error *err)
{
    return count <= MAX_SEARCHES ||
           error_set(err, ERR_INVALID,
                     "a request may have up to %d inputs, rows or sentences; send it in parts",
                     MAX_SEARCHES);
}

static bool choose_seed(GenerationOptions *options, Error *err)
{
    if (!options->do_sample || options->has_seed)
        return true;
    return getentropy(&options->seed, sizeof options->seed) == 0 ||
           error_set(err, ERR_SYSTEM, "the system gave no random seed");
}

bool generation_override_options(GenerationOptions *options, const cJSON *defaults,
                                 const cJSON *parameters, size_t vocabulary, Error *err)
{
    return options_read(options, defaults, vocabulary, err) &&
           options_read(options, parameters, vocabulary, err) && options_check(options, err) &&
           choose_seed(options, err);
}

static bool read_options(const Model *model, const cJSON *defaults, const cJSON *parameters,
                         GenerationOptions *out, Constraints *constraints, Error *err)
{
    const Generator *generator = model->generator;
    if (!generator)
        return error_set(err, ERR_INVALID, "this model takes tensors and does not generate text");
    const Pipeline *pipeline = model->pipeline;
    if (generation_info(model).needs_tensors)
        return error_set(err, ERR_INVALID,
                         "%s comes after the search, and text cannot show its result; send "
                         "tensors instead",
                         pipeline->steps[pipeline->last_unroll + 1].label);
    return generator_options(generator, out, err) &&
           generation_override_options(out, defaults, parameters, generator->vocabulary, err) &&
           constraints_read(constraints, out, generator->output_tokenizer, generator->vocabulary,
                            !generator->has_encoder, err);
}

bool generation_check_defaults(const Model *model, const cJSON *defaults, Error *err)
{
    if (model->pipeline)
        return pipeline_check_defaults(model, defaults, err);
    GenerationOptions options = {0};
    Constraints constraints = {0};
    const bool ok = read_options(model, defaults, NULL, &options, &constraints, err);
    constraints_free(&constraints);
    options_free(&options);
    return ok;
}

static bool share_options(GenerationJob *job, Job *pattern, Error *err)
{
    atomic_fetch_add(&pattern->references, 1);
    job->pattern = pattern;
    job->options = ((const GenerationJob *)pattern)->options;
    job->constraints = ((const GenerationJob *)pattern)->constraints;
    return choose_seed(&job->options, err);
}

static bool read_request(GenerationJob *job, const GenerationRequest *request, Error *err)
{
    const Model *model = job->job.model;
    const bool has_options = request->pattern
                                 ? share_options(job, request->pattern, err)
                                 : read_options(model, request->defaults, request->parameters,
                                                &job->options, &job->constraints, err);
    if (!has_options || !limits_check_search(model, &job->options, err))
        return false;
    job->unrolled = model->generator->unrolled;
    job->output_tokenizer = model->generator->output_tokenizer;
    if (!generation_read_inputs(job, request, err))
        return false;
    job->job.task_count = job->part_count;
    return true;
}

Job *generation_create(Model *model, const GenerationRequest *request, Error *err)
{
    GenerationJob *job = job_create(sizeof *job, &generation_kind, model, err);
    if (!job)
        return NULL;
    job->stream = request->stream;
    job->events_end = &job->events;
    if (read_request(job, request, err))
        return &job->job;
    job_release(&job->job);
    return NULL;
}

GenerationInfo generation_info(const Model *model)
{
    const Generator *generator = model->generator;
    const Pipeline *pipeline = model->pipeline;
    return (GenerationInfo){.family = generator->family,
                            .needs_tensors =
                                pipeline && pipeline->last_unroll + 1 < pipeline->step_count,
                            .has_tokenizer = generator->tokenizer != NULL,
                            .vocabulary_size = generator->vocabulary,
                            .max_input_tokens = generator->max_input_tokens,
                            .example_input = generator->example_input};
}

const char *generation_language(const Model *model, size_t index)
{
    const Tokenizer *tokenizer = model->generator->tokenizer;
    return tokenizer ? tokenizer_language_code(tokenizer, index) : NULL;
}
