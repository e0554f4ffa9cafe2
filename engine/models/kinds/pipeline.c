/* A folder of ONNX networks that pipeline.json joins. With a tokenizer it also takes text. */
#include "engine/models/pipeline/pipeline.h"

#include <string.h>

#include "engine/graph/census.h"
#include "engine/models/kinds/kinds.h"
#include "engine/models/pipeline/decoder.h"

enum {
    SMALL_BYTES = 2 * MEBIBYTE, /* of weights that stay in the cache */
    COPIES = 3, /* of a value that a step may hold: the last one's, its input and its output */
};

static bool recognises(const char *path)
{
    return path_is_file(path_join(path, PIPELINE_FILE).text) ||
           strcmp(path_basename(path), PIPELINE_FILE) == 0;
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

static bool read_text_members(Pipeline *pipeline, const char *folder, const char **example,
                              Error *err)
{
    const cJSON *input = json_get(pipeline->document, "tokenizer");
    const cJSON *output = json_get(pipeline->document, "output_tokenizer");
    if (!input)
        return !output ||
               error_set(err, ERR_BAD_MODEL,
                         "'output_tokenizer' needs a 'tokenizer' for the input; add one");
    return check_takes_text(pipeline, err) &&
           open_named_tokenizer(input, folder, &pipeline->tokenizer, err) &&
           (!output || open_named_tokenizer(output, folder, &pipeline->output_tokenizer, err)) &&
           json_read_string(json_get(pipeline->document, "example"), example, err);
}

static bool read_options(const void *step, GenerationOptions *out, Error *err)
{
    return pipeline_step_options(step, out, err);
}

static Generator describe_search(const Pipeline *pipeline, const PipelineStep *step,
                                 const char *example)
{
    const Tokenizer *tokenizer = pipeline->tokenizer;
    return (Generator){.family = "pipeline",
                       .example_input = example,
                       .has_encoder = true,
                       .scores_are_final = step->scores_are != SCORES_LOGITS,
                       .input_vocabulary = tokenizer ? tokenizer_id_count(tokenizer) : 0,
                       .vocabulary = step->vocabulary,
                       .max_input_tokens = PIPELINE_MOST_INPUT_TOKENS,
                       .max_positions = PIPELINE_MOST_STEPS,
                       .tokenizer = tokenizer,
                       .output_tokenizer =
                           pipeline->output_tokenizer ? pipeline->output_tokenizer : tokenizer,
                       .read_options = read_options,
                       .context = step};
}

static bool load(Model *model, const char *folder, const Packer *packer, Error *err)
{
    if (!path_is_file(path_join(folder, PIPELINE_FILE).text))
        return error_set(err, ERR_BAD_MODEL,
                         "name the folder that holds " PIPELINE_FILE ", not the file");
    Pipeline *pipeline = model->self = pipeline_load(folder, packer->kernels, packer->team, err);
    if (!pipeline)
        return false;
    const char *example = "hello";
    if (!read_text_members(pipeline, folder, &example, err))
        return error_prefix(err, PIPELINE_FILE);
    model->bytes = graph_bytes(pipeline->graph);
    for (PipelineStep *step = pipeline->steps; step < pipeline->steps + pipeline->step_count;
         step++) {
        model->bytes += graph_bytes(step->network);
        if (step->unrolls)
            step->generator = describe_search(pipeline, step, example);
    }
    model->searches = pipeline->unroll_count > 0;
    model->spread = model->bytes <= SMALL_BYTES ? SPREAD_ALWAYS : SPREAD_NEVER;
    return true;
}

static Generator *generator_of(const Model *model, Error *err)
{
    const Pipeline *pipeline = model->self;
    PipelineStep *step = &pipeline->steps[pipeline->last_unroll];
    if (!pipeline->tokenizer)
        error_format(err, ERR_UNSUPPORTED, NO_TEXT_MESSAGE);
    else if (pipeline->last_unroll + 1 < pipeline->step_count)
        error_format(
            err, ERR_INVALID,
            "%s comes after the search, and text cannot show its result; send tensors instead",
            step[1].label);
    else
        return &step->generator;
    return NULL;
}

static bool describe(const Model *model, const char *signature, Buffer *out, Error *err)
{
    const Pipeline *pipeline = model->self;
    Error refusal = {0};
    generator_of(model, &refusal);
    buffer_printf(out, "%sTakes text: %s\nSteps:\n", signature,
                  refusal.code == ERR_NONE ? "yes" : "no");
    for (size_t i = 0; i < pipeline->step_count; i++)
        pipeline_describe_step(pipeline, &pipeline->steps[i], out);
    bool ok = true;
    for (size_t i = 0; ok && i < pipeline->step_count; i++) {
        buffer_append_text(out, "Operators of ");
        ok = graph_census(pipeline->steps[i].label, pipeline->steps[i].network, out, err);
    }
    return ok;
}

/* How its state will grow is not known, so it borrows as it goes. */
static void add_needs(const Work *work, WorkNeeds *needs)
{
    const PipelineWork *given = work->inputs;
    const size_t row_bytes = work->spec.vocabulary * sizeof(float) + (given ? given->row_bytes : 0);
    needs->guessed_bytes = COPIES * needs->rows * row_bytes;
}

const ModelKind pipeline_kind = {.platform = "pipeline",
                                 .recognises = recognises,
                                 .load = load,
                                 .free = pipeline_free,
                                 .describe = describe,
                                 .generator = generator_of,
                                 .pipeline = pipeline_of,
                                 .decoder = &pipeline_decoder,
                                 .add_needs = add_needs};
