/* Wires a network's inputs and outputs to the pipeline's values. */
#include <string.h>

#include "engine/models/pipeline/load/load.h"

static bool find_port(const StepLoader *reading, const ValueList *ports, const char *side,
                      const char *name, size_t *out)
{
    const Value *values = reading->step->network->values;
    for (*out = 0; *out < ports->count; ++*out) {
        if (strcmp(values[ports->ids[*out]].name, name) == 0)
            return true;
    }
    Buffer names = {0};
    for (size_t i = 0; i < ports->count; i++)
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "", values[ports->ids[i]].name);
    error_format(reading->err, ERR_BAD_MODEL, "the network has no %s '%.200s'; use one of: %s",
                 side, name, buffer_text(&names));
    buffer_free(&names);
    return false;
}

Feed *claim_feed(const StepLoader *reading, const char *name)
{
    size_t index;
    if (!find_port(reading, &reading->step->network->inputs, "input", name, &index))
        return NULL;
    Feed *feed = &reading->step->feeds[index];
    if (feed->kind == FEED_MISSING)
        return feed;
    error_format(reading->err, ERR_BAD_MODEL,
                 "input '%s' is fed twice; name it in only one of 'inputs', 'token' and 'state'",
                 name);
    return NULL;
}

bool keep_output(const StepLoader *reading, const char *name, size_t *out)
{
    ValueList *kept = &reading->step->network->outputs;
    size_t index;
    if (!find_port(reading, &reading->offered, "output", name, &index))
        return false;
    for (*out = 0; *out < kept->count; ++*out) {
        if (kept->ids[*out] == reading->offered.ids[index])
            return true;
    }
    return value_list_add(kept, reading->offered.ids[index], reading->err);
}

bool check_fit(const Feed *feed, TensorSpec given, bool has_rows, Error *err)
{
    const TensorSpec *wanted = &feed->spec;
    if (given.dtype != DTYPE_NONE && given.dtype != wanted->dtype)
        return error_set(err, ERR_BAD_MODEL,
                         "'%s' is %s, but input '%s' takes %s; give both the same type", given.name,
                         dtype_name(given.dtype), wanted->name, dtype_name(wanted->dtype));
    if (given.shape.rank == UNKNOWN_RANK)
        return true;
    Shape allowed = wanted->shape;
    for (int axis = 0; axis < given.shape.rank; axis++) {
        if (given.shape.dims[axis] == UNKNOWN_DIM || (has_rows && axis == feed->axis))
            allowed.dims[axis] = UNKNOWN_DIM;
    }
    return shape_fits(&given.shape, &allowed) ||
           error_set(err, ERR_BAD_MODEL,
                     "'%s' has shape %s, but input '%s' takes %s; give both the same shape",
                     given.name, shape_text(&given.shape).text, wanted->name,
                     shape_text(&wanted->shape).text);
}

static bool is_fixed(const Pipeline *pipeline, ValueId id)
{
    const Yield *yield;
    const PipelineStep *maker = maker_of(pipeline, id, &yield);
    if (!maker)
        return pipeline->graph->values[id].tensor.data != NULL;
    for (size_t i = 0; i < maker->feed_count; i++) {
        if (maker->feeds[i].kind != FEED_FIXED)
            return false;
    }
    return true;
}

/* ONNX would read the usual padding, -1, as the last row of a table. */
static bool check_padded(const StepLoader *reading, ValueId id)
{
    const Yield *yield;
    PipelineStep *maker = maker_of(reading->loader->pipeline, id, &yield);
    if (!maker || yield->kind != YIELD_SEQUENCES || maker->has_padding)
        return true;
    maker->needs_padding = true;
    return !json_get(maker->parameters, "eos_token_id") ||
           error_set(reading->err, ERR_BAD_MODEL,
                     "it reads sequences that are padded with -1; set 'pad_token_id' in the "
                     "parameters of %s",
                     maker->label);
}

bool pipeline_check_padding(const PipelineStep *step, const Tensor *sequences, Error *err)
{
    for (size_t i = 0; step->needs_padding && i < shape_count(&sequences->shape); i++) {
        if (((const int64_t *)sequences->data)[i] == NO_TOKEN)
            return error_set(err, ERR_INVALID,
                             "a sequence ended early, and a later step would read its padding; set "
                             "'pad_token_id'");
    }
    return true;
}

bool connect_feed(const StepLoader *reading, Feed *feed, const char *name)
{
    const Pipeline *pipeline = reading->loader->pipeline;
    if (!find_value(reading->loader, name, &feed->value))
        return false;
    if (feed->kind == FEED_MISSING)
        feed->kind = is_fixed(pipeline, feed->value) ? FEED_FIXED : FEED_VALUE;
    const bool has_rows = reading->step->unrolls && feed->kind != FEED_FIXED;
    return check_fit(feed, graph_spec(pipeline->graph, feed->value), has_rows, reading->err) &&
           check_padded(reading, feed->value);
}
