#include "engine/models/generator.h"

#include "engine/base/file.h"
#include "engine/base/memory.h"

/* Relative positions have no end of their own. */
enum {
    RELATIVE_POSITIONS = 4096,
    MOST_RELATIVE_POSITIONS = 65536,
};

static void set_limits(Generator *generator)
{
    Transformer *model = &generator->transformer;
    const size_t declared = model->architecture.max_positions;
    model->max_positions = generator->max_input_tokens = declared;
    if (model->family->positions != POSITIONS_RELATIVE_BIAS)
        return;

    size_t trained = generator->tokenizer ? tokenizer_max_length(generator->tokenizer) : 0;
    if (trained == 0 || trained > MOST_RELATIVE_POSITIONS)
        trained = declared ? size_min(declared, MOST_RELATIVE_POSITIONS) : RELATIVE_POSITIONS;
    generator->max_input_tokens = trained;
    model->max_positions = size_max(trained, RELATIVE_POSITIONS);
}

bool generator_options(const Generator *generator, GenerationOptions *out, Error *err)
{
    if (generator->unrolled)
        return pipeline_step_options(generator->unrolled, out, err);
    *out = options_default();
    return options_read_checkpoint(out, generator->generation_config, generator->vocabulary, err);
}

/* Where generation_config.json exists, config.json's generation settings do not count at all. */
static bool read_generation_config(Generator *generator, const char *folder, Error *err)
{
    const Path own_file = path_join(folder, "generation_config.json");
    const char *name = "config.json";
    if (path_is_file(own_file.text)) {
        name = path_basename(own_file.text);
        cJSON_Delete(generator->generation_config);
        generator->generation_config = json_read_python_file(own_file.text, err);
        if (!generator->generation_config)
            return false;
    }
    GenerationOptions options;
    const bool ok = generator_options(generator, &options, err);
    options_free(&options);
    return ok || error_prefix(err, "%s", name);
}

static bool read_small_files(Generator *generator, const char *folder, Error *err)
{
    Transformer *model = &generator->transformer;
    generator->generation_config =
        json_read_python_file(path_join(folder, "config.json").text, err);
    if (!generator->generation_config)
        return false;
    model->family = family_read(generator->generation_config, &model->architecture, err);
    if (!model->family)
        return error_prefix(err, "config.json");
    generator->vocabulary = model->architecture.decoder.vocabulary;
    if (!read_generation_config(generator, folder, err) ||
        !tokenizer_open(folder, model->family->model_type, &generator->tokenizer, err))
        return false;
    set_limits(generator);
    return true;
}

bool generator_check(const char *folder, Error *err)
{
    Generator *generator = mem_alloc(1, sizeof *generator, err);
    const bool ok = generator && read_small_files(generator, folder, err);
    generator_free(generator);
    return ok;
}

static bool load(Generator *generator, const char *folder, const Packer *packer, Error *err)
{
    Transformer *model = &generator->transformer;
    if (!read_small_files(generator, folder, err) ||
        !transformer_load_weights(model, folder, packer, err))
        return false;
    generator->family = model->family->model_type;
    generator->example_input = model->family->example_input;
    generator->has_encoder = model->family->encoder != NULL;
    generator->input_vocabulary =
        (generator->has_encoder ? &model->encoder : &model->decoder)->size.vocabulary;
    generator->max_positions = model->max_positions;
    generator->output_tokenizer = generator->tokenizer;
    return transformer_build_graphs(model, err);
}

Generator *generator_load(const char *folder, const Packer *packer, Error *err)
{
    Generator *generator = mem_alloc(1, sizeof *generator, err);
    if (generator && load(generator, folder, packer, err))
        return generator;
    generator_free(generator);
    return NULL;
}

static bool check_takes_text(const Pipeline *pipeline, Error *err)
{
    const Graph *graph = pipeline->graph;
    if (graph->inputs.count != 1 || pipeline->unroll_count != 1)
        return error_set(
            err, ERR_BAD_MODEL,
            "text needs one input and one unroll step, not %zu and %zu; remove 'tokenizer'",
            graph->inputs.count, pipeline->unroll_count);
    const TensorSpec spec = graph_spec(graph, graph->inputs.ids[0]);
    const bool fits = (spec.dtype == DTYPE_I64 || spec.dtype == DTYPE_I32) &&
                      spec.shape.rank == 2 && spec.shape.dims[1] == UNKNOWN_DIM;
    return fits || error_set(err, ERR_BAD_MODEL,
                             "input '%s' is %s %s; to take text it must be INT64 [-1, -1]",
                             spec.name, dtype_name(spec.dtype), shape_text(&spec.shape).text);
}

static bool open_named_tokenizer(const cJSON *item, const char *folder, Tokenizer **out, Error *err)
{
    Path path;
    *out =
        pipeline_read_path(item, folder, &path, err) ? tokenizer_open_file(path.text, err) : NULL;
    return *out || error_prefix(err, "'%s'", item->string);
}

static bool read_text_members(Generator *generator, const Pipeline *pipeline, const char *folder,
                              Error *err)
{
    const cJSON *input = json_get(pipeline->document, "tokenizer");
    const cJSON *output = json_get(pipeline->document, "output_tokenizer");
    if (!input)
        return error_set(err, ERR_BAD_MODEL,
                         "'output_tokenizer' needs a 'tokenizer' for the input; add one");
    if (!check_takes_text(pipeline, err) ||
        !open_named_tokenizer(input, folder, &generator->tokenizer, err))
        return false;
    generator->output_tokenizer = generator->tokenizer;
    generator->input_vocabulary = tokenizer_id_count(generator->tokenizer);
    return (!output || open_named_tokenizer(output, folder, &generator->output_tokenizer, err)) &&
           json_read_string(json_get(pipeline->document, "example"), &generator->example_input,
                            err);
}

bool generator_of_pipeline(const Pipeline *pipeline, const char *folder, Generator **out,
                           Error *err)
{
    if (!json_get(pipeline->document, "tokenizer") &&
        !json_get(pipeline->document, "output_tokenizer"))
        return true;
    *out = mem_alloc(1, sizeof **out, err);
    if (!*out)
        return false;
    const PipelineStep *step = &pipeline->steps[pipeline->last_unroll];
    **out = (Generator){.family = "pipeline",
                        .example_input = "hello",
                        .has_encoder = true,
                        .vocabulary = step->vocabulary,
                        .max_input_tokens = PIPELINE_MOST_INPUT_TOKENS,
                        .max_positions = PIPELINE_MOST_STEPS,
                        .unrolled = step};
    return read_text_members(*out, pipeline, folder, err) || error_prefix(err, PIPELINE_FILE);
}

void generator_free(Generator *generator)
{
    if (!generator)
        return;
    graph_free(generator->transformer.reader);
    graph_free(generator->transformer.stepper);
    arena_free(&generator->transformer.weights);
    if (generator->output_tokenizer != generator->tokenizer)
        tokenizer_close(generator->output_tokenizer);
    tokenizer_close(generator->tokenizer);
    cJSON_Delete(generator->generation_config);
    free(generator);
}
