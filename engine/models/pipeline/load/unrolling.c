/* Loads what only an unroll step has: the token, state, scores, parameters and search results. */
#include <string.h>
#include <strings.h>

#include "engine/base/memory.h"
#include "engine/graph/executor.h"
#include "engine/models/pipeline/load/load.h"
#include "engine/tensor/rows.h"

const char *const score_kind_names[SCORE_KINDS] = {"logits", "log_probabilities", "probabilities"};

static bool read_token(const StepLoader *reading)
{
    const char *name = "";
    if (!read_text(reading->json, "token", "the input that takes the last token", &name,
                   reading->err))
        return false;
    Feed *feed = claim_feed(reading, name);
    if (!feed)
        return false;
    feed->kind = FEED_TOKEN;
    const Shape *shape = &feed->spec.shape;
    const bool fits = shape->rank == UNKNOWN_RANK || shape->rank == 1 ||
                      (shape->rank == 2 && (shape->dims[1] == 1 || shape->dims[1] == UNKNOWN_DIM));
    return (fits && feed->spec.dtype == DTYPE_I64) ||
           error_set(reading->err, ERR_BAD_MODEL,
                     "the token input '%s' is %s %s; export it as INT64 [rows] or [rows, 1]", name,
                     dtype_name(feed->spec.dtype), shape_text(shape).text);
}

static bool read_state(const StepLoader *reading, const cJSON *json)
{
    static const char *const keys[] = {"input", "output", "initial", "batch_axis", NULL};
    Error *err = reading->err;
    const char *input = "", *output = "", *initial = NULL;
    int64_t axis = 0;
    if (!json_check_keys(json, keys, err) ||
        !read_text(json, "input", "the input that takes the state", &input, err) ||
        !read_text(json, "output", "the output that gives the next state", &output, err) ||
        !read_text(json, "initial", NULL, &initial, err) ||
        !json_read_integer(json_get(json, "batch_axis"), 0, MAX_RANK - 1, &axis, err))
        return false;
    Feed *feed = claim_feed(reading, input);
    if (!feed)
        return false;
    feed->kind = FEED_STATE;
    feed->axis = (int)axis;

    const Shape *shape = &feed->spec.shape;
    if (shape->rank == UNKNOWN_RANK ? !initial : shape->rank <= axis)
        return error_set(err, ERR_BAD_MODEL,
                         "input '%s' has shape %s, with no axis %d for the hypotheses; %s", input,
                         shape_text(shape).text, feed->axis,
                         shape->rank > 0 ? "lower 'batch_axis'" : "export it with one");
    return keep_output(reading, output, &feed->output) &&
           check_fit(feed, output_spec(reading->step, feed->output), true, err) &&
           (!initial || connect_feed(reading, feed, initial));
}

static bool read_scores(const StepLoader *reading)
{
    static const char choices[] = "\"logits\", \"log_probabilities\" or \"probabilities\"";
    PipelineStep *step = reading->step;
    const char *name = "", *kind = "";
    if (!read_text(reading->json, "scores", "the output with a value for each token", &name,
                   reading->err) ||
        !read_text(reading->json, "scores_are", choices, &kind, reading->err) ||
        !keep_output(reading, name, &step->scores))
        return false;
    for (step->scores_are = 0; step->scores_are < SCORE_KINDS; step->scores_are++) {
        if (strcasecmp(kind, score_kind_names[step->scores_are]) == 0)
            break;
    }
    if (step->scores_are == SCORE_KINDS)
        return error_set(reading->err, ERR_BAD_MODEL,
                         "'scores_are' cannot be '%.40s'; set it to %s", kind, choices);

    const TensorSpec spec = output_spec(step, step->scores);
    if ((spec.dtype != DTYPE_NONE && !dtype_is_float(spec.dtype)) ||
        (spec.shape.rank != UNKNOWN_RANK && spec.shape.rank < 2))
        return error_set(reading->err, ERR_BAD_MODEL,
                         "the scores '%s' are %s %s; name an output of floats, [rows, tokens]",
                         name, dtype_name(spec.dtype), shape_text(&spec.shape).text);
    if (spec.shape.rank > 0 && spec.shape.dims[spec.shape.rank - 1] > 0)
        step->vocabulary = (size_t)spec.shape.dims[spec.shape.rank - 1];
    return true;
}

/* The number of hypotheses changes from step to step. */
static bool check_rows_vary(const Feed *feed, Error *err)
{
    const Shape *shape = &feed->spec.shape;
    if (feed->spec.dtype == DTYPE_BYTES)
        return error_set(err, ERR_UNSUPPORTED,
                         "input '%s' is BYTES; turn it into numbers in an earlier step",
                         feed->spec.name);
    if (feed->kind == FEED_MISSING || feed->kind == FEED_FIXED || shape->rank <= 0 ||
        shape->dims[feed->axis] == UNKNOWN_DIM)
        return true;
    return error_set(err, ERR_BAD_MODEL,
                     "input '%s' has shape %s, but axis %d holds the hypotheses; export that axis "
                     "as dynamic%s",
                     feed->spec.name, shape_text(shape).text, feed->axis,
                     feed->kind == FEED_STATE   ? ", or set 'batch_axis'"
                     : feed->kind == FEED_VALUE ? ", or feed it a constant"
                                                : "");
}

bool read_unrolling(const StepLoader *reading)
{
    PipelineStep *step = reading->step;
    const cJSON *states, *state;
    if (!read_token(reading) || !read_list(reading->json, "state", NULL, &states, reading->err))
        return false;
    size_t number = 0;
    cJSON_ArrayForEach (state, states) {
        number++;
        if (!read_state(reading, state))
            return error_prefix(reading->err, "state %zu", number);
    }
    for (size_t i = 0; i < step->feed_count; i++) {
        if (!check_rows_vary(&step->feeds[i], reading->err))
            return false;
    }
    return read_scores(reading);
}

/* [batch, n], then a length for each step's value, then the output's axes but that of its rows. */
static bool describe_collected(const StepLoader *reading, const Yield *yield, TensorSpec *spec)
{
    const TensorSpec output = output_spec(reading->step, yield->output);
    const int leading = yield->kind == YIELD_EACH_STEP ? 3 : 2;
    if (output.dtype == DTYPE_BYTES || output.shape.rank == 0 ||
        leading + output.shape.rank - 1 > MAX_RANK)
        return error_set(
            reading->err, ERR_BAD_MODEL,
            "output '%s' is %s %s; to be collected it must be numbers with 1 to %d axes",
            output.name, dtype_name(output.dtype), shape_text(&output.shape).text,
            MAX_RANK + 1 - leading);
    spec->dtype = output.dtype;
    spec->shape.rank = output.shape.rank == UNKNOWN_RANK ? UNKNOWN_RANK : leading;
    for (int axis = 0; axis < output.shape.rank; axis++) {
        if (axis != yield->axis)
            spec->shape.dims[spec->shape.rank++] = output.shape.dims[axis];
    }
    return true;
}

bool read_unrolled_yield(const StepLoader *reading, Yield *yield, TensorSpec *spec)
{
    static const struct {
        const char *name;
        YieldKind kind;
        DType dtype;
        int rank;
    } results[] = {{"sequences", YIELD_SEQUENCES, DTYPE_I64, 3},
                   {"lengths", YIELD_LENGTHS, DTYPE_I64, 2},
                   {"scores", YIELD_SCORES, DTYPE_F32, 2}};

    const PipelineStep *step = reading->step;
    *spec = (TensorSpec){.shape.dims = {UNKNOWN_DIM, UNKNOWN_DIM, UNKNOWN_DIM}};
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        if (strcmp(yield->name, results[i].name) == 0) {
            yield->kind = results[i].kind;
            spec->dtype = results[i].dtype;
            spec->shape.rank = results[i].rank;
            return true;
        }
    }

    if (!keep_output(reading, yield->name, &yield->output))
        return error_prefix(reading->err,
                            "'outputs' takes sequences, lengths, scores and the network's own");
    yield->kind = YIELD_EACH_STEP;
    for (const Feed *feed = step->feeds; feed < step->feeds + step->feed_count; feed++) {
        if (feed->kind == FEED_STATE && feed->output == yield->output) {
            yield->kind = YIELD_FINAL_STATE;
            yield->axis = feed->axis;
        }
    }
    return describe_collected(reading, yield, spec);
}

/* A constant, or else zeros with 1 for each size that nothing declares. */
static bool make_trial_input(const Graph *graph, const Feed *feed, Tensor *out, Error *err)
{
    const Tensor *value = feed->value == NO_VALUE ? NULL : &graph->values[feed->value].tensor;
    if (value && value->data)
        return tensor_clone(value, out, err);
    const bool has_shape = feed->spec.shape.rank != UNKNOWN_RANK;
    const bool value_has_shape = value && value->shape.rank != UNKNOWN_RANK;
    tensor_describe(out, feed->spec.dtype,
                    has_shape         ? &feed->spec.shape
                    : value_has_shape ? &value->shape
                                      : &(Shape){1, {1}});
    for (int axis = 0; axis < out->shape.rank; axis++) {
        int64_t *size = &out->shape.dims[axis];
        if (*size == UNKNOWN_DIM && value_has_shape)
            *size = value->shape.dims[axis];
        if (*size == UNKNOWN_DIM || (axis == feed->axis && feed->kind != FEED_FIXED))
            *size = 1;
    }
    if (!tensor_allocate(out, err))
        return false;
    memset(out->data, 0, tensor_bytes(out));
    return true;
}

/* Runs a network that does not declare how many scores it gives. */
static bool measure_vocabulary(const StepLoader *reading)
{
    PipelineStep *step = reading->step;
    Error *err = reading->err;
    Workspace workspace = {.kernels = reading->loader->kernels, .team = reading->loader->team};
    Execution *execution = execution_create(step->network, &workspace, err);
    Tensor *inputs = mem_alloc(step->feed_count, sizeof *inputs, err);
    bool ok = execution && inputs;
    for (size_t i = 0; ok && i < step->feed_count; i++)
        ok = make_trial_input(reading->loader->pipeline->graph, &step->feeds[i], &inputs[i], err);
    if (ok) {
        execution_start(execution, inputs, NULL);
        ok = execution_finish(execution, err);
    }
    if (ok)
        step->vocabulary = shape_count(&execution_output(execution, step->scores)->shape);
    execution_free(execution);
    pool_trim(&workspace.pool);
    tensors_free(inputs, step->feed_count);
    return ok ||
           error_prefix(
               err,
               "export the scores with a fixed last axis, as a trial run to measure it failed");
}

bool pipeline_step_options(const PipelineStep *step, GenerationOptions *out, Error *err)
{
    *out = options_default();
    out->length_penalty = 0;
    return options_read(out, step->parameters, step->vocabulary, err);
}

static bool check_parameters(const PipelineStep *step, Error *err)
{
    GenerationOptions options;
    const bool ok = pipeline_step_options(step, &options, err) && options_check(&options, err);
    const bool starts = options_decoder_start(&options) != NO_TOKEN;
    options_free(&options);
    return ok && (starts || error_set(err, ERR_BAD_MODEL,
                                      "'parameters' lacks 'decoder_start_token_id'; set it to the "
                                      "token that the first step is given"));
}

bool finish_unrolling(const StepLoader *reading)
{
    PipelineStep *step = reading->step;
    if (step->vocabulary == 0 && !measure_vocabulary(reading))
        return false;
    if (step->vocabulary == 0 || step->vocabulary > INT32_MAX)
        return error_set(reading->err, ERR_BAD_MODEL, "there cannot be scores for %zu tokens",
                         step->vocabulary);

    step->parameters = json_get(reading->json, "parameters");
    step->has_padding =
        json_get(reading->json, "pad_token_id") || json_get(step->parameters, "pad_token_id");
    step->padding = NO_TOKEN;
    return check_parameters(step, reading->err) &&
           pipeline_read_padding(reading->json, &step->padding, reading->err) &&
           pipeline_read_padding(step->parameters, &step->padding, reading->err);
}
