#include "engine/models/pipeline/pipeline.h"

#include "engine/base/memory.h"
#include "engine/graph/row_rules.h"
#include "engine/models/pipeline/load/load.h"

enum {
    NEWEST_FORMAT = 1
};

/* A later format may have keys that this one lacks, so this comes first. */
static bool check_format(const cJSON *document, Error *err)
{
    size_t version = NEWEST_FORMAT;
    if (!json_read_size(json_get(document, "format_version"), 1, INT32_MAX, &version, err))
        return false;
    return version <= NEWEST_FORMAT ||
           error_set(err, ERR_UNSUPPORTED,
                     "'format_version' is %zu, and this beamd reads up to %d; upgrade beamd",
                     version, NEWEST_FORMAT);
}

static bool read_filled_list(const PipelineLoader *loader, const char *key, const char *meaning,
                             const cJSON **out)
{
    return read_list(loader->pipeline->document, key, meaning, out, loader->err) &&
           (cJSON_GetArraySize(*out) > 0 ||
            error_set(loader->err, ERR_BAD_MODEL, "'%s' is empty; list %s", key, meaning));
}

static bool read_steps(const PipelineLoader *loader)
{
    Pipeline *pipeline = loader->pipeline;
    const cJSON *list, *json;
    if (!read_filled_list(loader, "steps", "the networks to run", &list))
        return false;
    pipeline->steps =
        mem_alloc((size_t)cJSON_GetArraySize(list), sizeof(PipelineStep), loader->err);
    if (!pipeline->steps)
        return false;
    cJSON_ArrayForEach (json, list) {
        PipelineStep *step = &pipeline->steps[pipeline->step_count++];
        if (!load_step(loader, json, step))
            return false;
        if (step->unrolls) {
            pipeline->unroll_count++;
            pipeline->last_unroll = pipeline->step_count - 1;
        }
    }
    return true;
}

static bool is_among(const ValueList *list, ValueId id)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->ids[i] == id)
            return true;
    }
    return false;
}

static bool read_output(const PipelineLoader *loader, const cJSON *item)
{
    ValueList *outputs = &loader->pipeline->graph->outputs;
    ValueId id;
    if (!cJSON_IsString(item))
        return error_set(loader->err, ERR_BAD_MODEL, "it holds %s; list names alone",
                         json_type_name(item));
    if (!find_value(loader, item->valuestring, &id))
        return false;
    if (is_among(outputs, id))
        return error_set(loader->err, ERR_BAD_MODEL, "'%s' is there twice; keep one",
                         item->valuestring);
    return value_list_add(outputs, id, loader->err);
}

static bool read_outputs(const PipelineLoader *loader)
{
    const cJSON *list, *item;
    if (!read_filled_list(loader, "outputs", "the names of the tensors to send back", &list))
        return false;
    cJSON_ArrayForEach (item, list) {
        if (!read_output(loader, item))
            return error_prefix(loader->err, "'outputs'");
    }
    return true;
}

/* The axis along which an unroll step takes a value's rows, or -1. */
static int unrolled_axis(const Pipeline *pipeline, ValueId id)
{
    for (size_t i = 0; i < pipeline->step_count; i++) {
        const PipelineStep *step = &pipeline->steps[i];
        for (size_t j = 0; step->unrolls && j < step->feed_count; j++) {
            if (step->feeds[j].value == id && step->feeds[j].kind != FEED_FIXED)
                return step->feeds[j].axis;
        }
    }
    return -1;
}

/* Requests share a run step only where every tensor is known to have their rows: the pipeline's
 * inputs go in, and all that comes out goes to an unroll step. */
static void decide_joining(const Pipeline *pipeline, PipelineStep *step)
{
    bool has_rows = false;
    for (const Feed *feed = step->feeds; feed < step->feeds + step->feed_count; feed++) {
        if (feed->kind == FEED_FIXED)
            continue;
        const Shape *shape = &feed->spec.shape;
        has_rows |= shape->rank != 0;
        step->joins &= is_among(&pipeline->graph->inputs, feed->value) &&
                       (shape->rank <= 0 || shape->dims[0] == UNKNOWN_DIM);
    }
    for (Yield *yield = step->yields; yield < step->yields + step->yield_count; yield++) {
        yield->axis = unrolled_axis(pipeline, yield->value);
        step->joins &= has_rows && yield->axis >= 0;
    }
}

/* Tells the network where a joined run has its rows. */
static void declare_row_axes(const PipelineStep *step)
{
    Value *values = step->network->values;
    const ValueId *outputs = step->network->outputs.ids;
    if (step->unrolls) { /* scores may be [1, rows, tokens] */
        Value *scores = &values[outputs[step->scores]];
        scores->row_axis = scores->tensor.shape.rank > 2 && scores->tensor.shape.dims[0] == 1;
    }
    for (size_t i = 0; i < step->feed_count; i++) {
        const Feed *feed = &step->feeds[i];
        values[step->network->inputs.ids[i]].row_axis =
            feed->kind == FEED_FIXED ? NO_AXIS : feed->axis;
        if (feed->kind == FEED_STATE)
            values[outputs[feed->output]].row_axis = feed->axis;
    }
    for (size_t i = 0; i < step->yield_count && !step->unrolls; i++)
        values[outputs[step->yields[i].output]].row_axis = step->yields[i].axis;
}

static bool load(const PipelineLoader *loader)
{
    static const char *const keys[] = {"format_version",
                                       "inputs",
                                       "constants",
                                       "steps",
                                       "outputs",
                                       "tokenizer",
                                       "output_tokenizer",
                                       "example",
                                       "rows_are_independent",
                                       NULL};
    Pipeline *pipeline = loader->pipeline;
    bool rows_are_independent = false;
    pipeline->graph = graph_create(loader->err);
    if (!pipeline->graph || !check_format(pipeline->document, loader->err) ||
        !json_check_unique_keys(pipeline->document, loader->err) ||
        !json_check_keys(pipeline->document, keys, loader->err) ||
        !json_read_bool(json_get(pipeline->document, "rows_are_independent"), &rows_are_independent,
                        loader->err) ||
        !read_inputs_and_constants(loader) || !read_steps(loader) || !read_outputs(loader))
        return error_prefix(loader->err, PIPELINE_FILE);
    for (size_t i = 0; i < pipeline->step_count; i++) {
        PipelineStep *step = &pipeline->steps[i];
        step->joins = rows_are_independent;
        if (!step->unrolls)
            decide_joining(pipeline, step);
        declare_row_axes(step);
    }
    return true;
}

Pipeline *pipeline_load(const char *folder, const Kernels *kernels, Team *team, Error *err)
{
    Pipeline *pipeline = mem_alloc(1, sizeof *pipeline, err);
    if (!pipeline)
        return NULL;
    pipeline->document = json_read_file(path_join(folder, PIPELINE_FILE).text, err);
    if (pipeline->document && load(&(PipelineLoader){pipeline, folder, kernels, team, err}))
        return pipeline;
    if (err->code == ERR_INVALID)
        err->code = ERR_BAD_MODEL;
    pipeline_free(pipeline);
    return NULL;
}

void pipeline_free(void *self)
{
    Pipeline *pipeline = self;
    if (!pipeline)
        return;
    for (size_t i = 0; i < pipeline->step_count; i++) {
        graph_free(pipeline->steps[i].network);
        free(pipeline->steps[i].label);
    }
    free(pipeline->steps);
    graph_free(pipeline->graph);
    tokenizer_close(pipeline->tokenizer);
    tokenizer_close(pipeline->output_tokenizer);
    cJSON_Delete(pipeline->document);
    free(pipeline);
}

static void describe_feed(const Pipeline *pipeline, const PipelineStep *step, const Feed *feed,
                          Buffer *out)
{
    const char *source =
        feed->value == NO_VALUE ? "zeros" : pipeline->graph->values[feed->value].name;
    buffer_printf(out, "    %s <- %s", feed->spec.name,
                  feed->kind == FEED_TOKEN ? "the last token" : source);
    if (feed->kind == FEED_STATE)
        buffer_printf(out, ", then %s", output_spec(step, feed->output).name);
    buffer_append_text(out, "\n");
}

void pipeline_describe_step(const Pipeline *pipeline, const PipelineStep *step, Buffer *out)
{
    buffer_printf(out, "  %s: ", step->label);
    if (step->unrolls)
        buffer_printf(out, "unrolled, with %s for %zu tokens in %s\n",
                      score_kind_names[step->scores_are], step->vocabulary,
                      output_spec(step, step->scores).name);
    else
        buffer_append_text(out, "run once\n");
    for (size_t i = 0; i < step->feed_count; i++)
        describe_feed(pipeline, step, &step->feeds[i], out);
    for (const Yield *yield = step->yields; yield < step->yields + step->yield_count; yield++)
        buffer_printf(out, "    %s -> %s\n", yield->name,
                      pipeline->graph->values[yield->value].name);
}
