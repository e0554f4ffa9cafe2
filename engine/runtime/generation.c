#include <string.h>
#include <sys/random.h>

#include "engine/base/memory.h"
#include "engine/models/transformer_run.h"
#include "engine/runtime/generation_job.h"

SearchSpec generation_spec(const GenerationJob *job, size_t index)
{
    const Generator *generator = job->job.model->generator;
    const Part *part = &job->parts[index];
    const bool has_encoder = generator_has_encoder(generator);
    return (SearchSpec){.options = &job->options,
                        .vocabulary = generator_vocabulary(generator),
                        .prompt = has_encoder ? &job->decoder_start : part->source.ids,
                        .prompt_length = has_encoder ? 1 : part->source.count,
                        .source = part->source.ids,
                        .source_length = part->source.count,
                        .min_new_tokens = part->min_new_tokens,
                        .max_new_tokens = part->max_new_tokens,
                        .seed = job->options.seed};
}

static TaskNeeds needs(const Job *job, size_t task)
{
    const SearchSpec spec = generation_spec((const GenerationJob *)job, task);
    const Transformer *model = &job->model->generator->transformer;
    return (TaskNeeds){.rows = options_width(spec.options),
                       .bytes = transformer_state_bytes(model, &spec) + search_bytes(&spec)};
}

static size_t seat_rows(const BatchPlace *place)
{
    return place->options->max_batch_rows;
}

static void destroy(Job *base)
{
    GenerationJob *job = (GenerationJob *)base;
    generation_free_reports(job);
    for (size_t i = 0; i < base->task_count; i++)
        token_list_free(&job->parts[i].source);
    free(job->parts);
    options_free(&job->options);
    arena_free(&job->arena);
}

const JobKind generation_kind = {.needs = needs,
                                 .destroy = destroy,
                                 .seat_rows = seat_rows,
                                 .open_batch = generation_batch_open,
                                 .take_turn = generation_batch_turn,
                                 .close_batch = generation_batch_close};

static bool read_options(const Model *model, const cJSON *defaults, const cJSON *parameters,
                         GenerationOptions *out, Error *err)
{
    const Generator *generator = model->generator;
    if (!generator)
        return error_set(err, ERR_INVALID, "this model takes tensors and does not generate text");
    const size_t vocabulary = generator_vocabulary(generator);
    return generator_options(generator, out, err) && options_read(out, defaults, vocabulary, err) &&
           options_read(out, parameters, vocabulary, err) && options_check(out, err);
}

bool generation_check_defaults(const Model *model, const cJSON *defaults, Error *err)
{
    GenerationOptions options = {0};
    const bool ok = read_options(model, defaults, NULL, &options, err);
    options_free(&options);
    return ok;
}

static bool choose_seed(GenerationOptions *options, Error *err)
{
    if (!options->do_sample || options->seed != UNSET)
        return true;
    return getentropy(&options->seed, sizeof options->seed) == 0 ||
           error_set(err, ERR_SYSTEM, "the system gave no random seed");
}

Job *generation_create(Model *model, const GenerationRequest *request, Error *err)
{
    GenerationJob *job = job_create(sizeof *job, &generation_kind, model, err);
    if (!job)
        return NULL;
    job->stream = request->stream;
    job->events_end = &job->events;
    if (read_options(model, request->defaults, request->parameters, &job->options, err) &&
        choose_seed(&job->options, err) && generation_read_inputs(job, request, err))
        return &job->job;
    job_release(&job->job);
    return NULL;
}

GenerationInfo generation_info(const Model *model)
{
    const Generator *generator = model->generator;
    const Family *family = generator->transformer.family;
    return (GenerationInfo){.family = family->model_type,
                            .has_tokenizer = generator->tokenizer != NULL,
                            .vocabulary_size = generator_vocabulary(generator),
                            .max_input_tokens = generator->max_input_tokens,
                            .example_input = family->example_input};
}
