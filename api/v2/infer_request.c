#include <inttypes.h>
#include <stdlib.h>

#include "api/codec/tensor_binary.h"
#include "api/codec/tensor_json.h"
#include "api/parameters.h"
#include "api/v2/infer.h"
#include "engine/base/sizes.h"
#include "engine/search/options.h"

static bool read_list(const cJSON *root, const char *key, const cJSON **out, Error *err)
{
    *out = json_get(root, key);
    return !*out || cJSON_IsArray(*out) ||
           error_set(err, ERR_INVALID, "'%s' must be a list, not %s", key, json_type_name(*out));
}

static bool read_parameters(const cJSON *object, const cJSON **out, Error *err)
{
    *out = json_get(object, "parameters");
    if (*out && !cJSON_IsObject(*out))
        return error_set(err, ERR_INVALID, "'parameters' must be an object, not %s",
                         json_type_name(*out));
    return !json_get(*out, "shared_memory_region") ||
           error_set(err, ERR_UNSUPPORTED, "shared memory is not supported");
}

/* Finds the tensor that an element of "inputs" or "outputs" names. */
static bool find_named(const Model *model, Side side, const cJSON *item, size_t *index, Error *err)
{
    const cJSON *name = json_get(item, "name");
    if (!cJSON_IsString(name))
        return error_set(err, ERR_INVALID, "each of '%ss' must be an object with a string 'name'",
                         side_name(side));
    return side == SIDE_INPUT ? inference_find_input(model, name->valuestring, index, err)
                              : signature_find(model, side, name->valuestring, index, err);
}

static bool read_shape(const cJSON *list, const TensorSpec *spec, Shape *out, Error *err)
{
    *out = (Shape){0};
    if (!cJSON_IsArray(list))
        return error_set(err, ERR_INVALID, "'shape' must be a list of dimensions that fits %s",
                         shape_text(&spec->shape).text);
    for (const cJSON *dim = list->child; dim; dim = dim->next) {
        if (out->rank == MAX_RANK)
            return error_set(err, ERR_INVALID,
                             "'shape' has more than %d dimensions, but the model takes %s",
                             MAX_RANK, shape_text(&spec->shape).text);
        if (!json_read_integer(dim, 0, INT64_C(1) << 48, &out->dims[out->rank++], err))
            return error_prefix(err, "'shape' must fit %s, with no negative or huge dimension",
                                shape_text(&spec->shape).text);
    }
    return true;
}

static bool read_datatype(const cJSON *item, const TensorSpec *spec, DType *out, Error *err)
{
    const char *name = cJSON_GetStringValue(item);
    *out = name ? dtype_from_name(name) : DTYPE_NONE;
    if (*out != DTYPE_NONE && (*out == spec->dtype || spec->dtype == DTYPE_NONE))
        return true;
    return error_set(err, ERR_INVALID, "'datatype' must be %s, not %.40s", dtype_name(spec->dtype),
                     name ? name : json_type_name(item));
}

/* `data` is the text of the input's "data", or NULL. `binary` is what is left of the body. */
static bool read_input(const cJSON *item, const TensorSpec *spec, const Bytes *data, Bytes *binary,
                       Tensor *out, Error *err)
{
    const cJSON *parameters = NULL;
    if (!read_datatype(json_get(item, "datatype"), spec, &out->dtype, err) ||
        !read_shape(json_get(item, "shape"), spec, &out->shape, err) ||
        !read_parameters(item, &parameters, err))
        return false;
    const cJSON *size_item = json_get(parameters, "binary_data_size");
    if (!data == !size_item)
        return error_set(err, ERR_INVALID,
                         "it needs either 'data' or the parameter 'binary_data_size'");
    if (data)
        return tensor_read_json(*data, out, err);

    size_t size = 0;
    if (!json_read_size(size_item, 0, SIZE_MAX, &size, err))
        return false;
    if (size > binary->size)
        return error_set(err, ERR_INVALID,
                         "'binary_data_size' is %zu, but only %zu bytes of the body are left after "
                         "the JSON, whose size " JSON_SIZE_HEADER " gives",
                         size, binary->size);
    const Bytes own = {binary->data, size};
    *binary = (Bytes){binary->data + size, binary->size - size};
    return tensor_read_binary(own, out, err);
}

static bool read_inputs(const Exchange *exchange, Tensor *inputs, Error *err)
{
    const RequestJson *json = &exchange->json;
    const Model *model = exchange->served.model;
    Bytes binary = {exchange->body.data + exchange->json_size,
                    exchange->body.size - exchange->json_size};
    const cJSON *list = NULL;
    if (!read_list(json->root, "inputs", &list, err))
        return false;
    size_t position = 0;
    const cJSON *item;
    cJSON_ArrayForEach (item, list) {
        size_t index = 0;
        if (!find_named(model, SIDE_INPUT, item, &index, err))
            return false;
        const TensorSpec spec = signature_spec(model, SIDE_INPUT, index);
        if (inputs[index].dtype != DTYPE_NONE)
            return error_set(err, ERR_INVALID, "input '%s' is given twice", spec.name);
        if (!read_input(item, &spec, request_json_data(json, position++), &binary, &inputs[index],
                        err))
            return error_prefix(err, "input '%s'", spec.name);
    }
    return binary.size == 0 ||
           error_set(err, ERR_INVALID,
                     "the body has %zu bytes more than its inputs' 'binary_data_size' add up to",
                     binary.size);
}

/* A body with no JSON is the bytes of a model's one input, whose shape they have to settle. */
static bool read_raw_input(const Exchange *exchange, Tensor *input, Error *err)
{
    const Model *model = exchange->served.model;
    if (signature_count(model, SIDE_INPUT) != 1)
        return error_set(err, ERR_INVALID, "a body with no JSON needs a model with one input");
    const TensorSpec spec = signature_spec(model, SIDE_INPUT, 0);
    Bytes body = {buffer_text(&exchange->body), exchange->body.size};
    if (spec.dtype == DTYPE_BYTES)
        return tensor_clone(&(Tensor){DTYPE_BYTES, shape_vector(1), &body}, input, err);

    tensor_describe(input, spec.dtype, &spec.shape);
    int64_t *variable = NULL;
    size_t variable_count = 0;
    for (int axis = 0; axis < spec.shape.rank; axis++) {
        if (spec.shape.dims[axis] == UNKNOWN_DIM) {
            variable = &input->shape.dims[axis];
            *variable = 1;
            variable_count += axis > 0 || model->max_batch_size == 0; /* else it is one row */
        }
    }
    if (spec.shape.rank == UNKNOWN_RANK || variable_count > 1)
        return error_set(err, ERR_INVALID,
                         "input '%s' has shape %s, which a body with no JSON cannot settle",
                         spec.name, shape_text(&spec.shape).text);
    if (variable)
        *variable = (int64_t)divide_up(body.size, size_max(tensor_bytes(input), 1));
    return tensor_read_binary(body, input, err) || error_prefix(err, "input '%s'", spec.name);
}

static bool read_output(const cJSON *item, ChosenOutput *out, Error *err)
{
    const cJSON *parameters = NULL;
    return read_parameters(item, &parameters, err) &&
           json_read_bool(json_get(parameters, "binary_data"), &out->binary, err) &&
           json_read_size(json_get(parameters, "classification"), 0, INT32_MAX, &out->classes, err);
}

/* With no list, or an empty one, all outputs are chosen. */
static bool choose_outputs(Exchange *exchange, const cJSON *list, bool binary, Error *err)
{
    const Model *model = exchange->served.model;
    InferState *state = exchange->state;
    const size_t count = signature_count(model, SIDE_OUTPUT);
    state->outputs = arena_alloc(&exchange->arena, count, sizeof *state->outputs, err);
    if (!state->outputs)
        return false;
    const cJSON *item;
    cJSON_ArrayForEach (item, list) {
        ChosenOutput chosen = {.binary = binary};
        if (!find_named(model, SIDE_OUTPUT, item, &chosen.index, err))
            return false;
        const char *name = signature_spec(model, SIDE_OUTPUT, chosen.index).name;
        for (size_t i = 0; i < state->output_count; i++) {
            if (state->outputs[i].index == chosen.index)
                return error_set(err, ERR_INVALID, "output '%s' is asked for twice", name);
        }
        if (!read_output(item, &chosen, err))
            return error_prefix(err, "output '%s'", name);
        state->outputs[state->output_count++] = chosen;
    }
    if (state->output_count == 0) {
        for (size_t i = 0; i < count; i++)
            state->outputs[state->output_count++] = (ChosenOutput){.index = i, .binary = binary};
    }
    /* Events are text. */
    for (size_t i = 0; exchange->streams && i < state->output_count; i++)
        state->outputs[i].binary = false;
    return true;
}

/* A model with no search passes over unknown parameters, which gateways add for their own use. */
static bool refuse_generation_parameters(const cJSON *parameters, Error *err)
{
    for (size_t i = 0; parameters && parameters->child && options_name(i); i++) {
        if (json_get(parameters, options_name(i)))
            return error_set(err, ERR_INVALID, "'%s' is for a search, and this model runs none",
                             options_name(i));
    }
    return true;
}

/* Leaves the parameters that are meant for the model. */
static bool take_protocol_parameters(Exchange *exchange, cJSON *root, Error *err)
{
    cJSON *parameters = cJSON_GetObjectItemCaseSensitive(root, "parameters");
    cJSON_DeleteItemFromObjectCaseSensitive(parameters, "binary_data_output");
    return parameters_translate(exchange, parameters, err) &&
           (exchange->served.model->searches || model_text_encoder(exchange->served.model) ||
            refuse_generation_parameters(parameters, err));
}

/* The path chooses the version, so another one in the body would get a wrong model's answer. */
static bool check_version(const ServedModel *served, const cJSON *root, Error *err)
{
    const char *version = "";
    if (!json_read_string(json_get(root, "model_version"), &version, err))
        return false;
    return !*version || strtoll(version, NULL, 10) == served->version ||
           error_set(err, ERR_INVALID,
                     "'model_version' is '%.40s', but version %" PRId64 " would answer; name it in "
                     "the path, as /v2/models/NAME/versions/N/infer",
                     version, served->version);
}

static bool read_request(Exchange *exchange, Error *err)
{
    /* KServe's client repeats the model's name in the body. */
    static const char *const keys[] = {"id",         "inputs",        "outputs", "parameters",
                                       "model_name", "model_version", NULL};
    InferenceRequest *call = &((InferState *)exchange->state)->call;
    if (exchange->has_binary && exchange->json_size == 0)
        return choose_outputs(exchange, NULL, true, err) &&
               read_raw_input(exchange, call->inputs, err);

    const RequestJson *json = &exchange->json;
    const cJSON *outputs = NULL;
    bool binary = false;
    if (!exchange->dialect->read_body(exchange, err) || !json_check_keys(json->root, keys, err) ||
        !read_parameters(json->root, &call->parameters, err) ||
        !json_read_bool(json_get(call->parameters, "binary_data_output"), &binary, err) ||
        !read_list(json->root, "outputs", &outputs, err) ||
        !check_version(&exchange->served, json->root, err) ||
        !take_protocol_parameters(exchange, json->root, err))
        return false;
    return choose_outputs(exchange, outputs, binary, err) &&
           read_inputs(exchange, call->inputs, err);
}

bool infer_start(Exchange *exchange, Error *err)
{
    const Model *model = exchange->served.model;
    InferState *state = exchange->state;
    state->call.defaults = exchange->served.parameters;
    state->call.stream = exchange->streams;
    if (!inference_reserve_inputs(model, &state->call, &exchange->arena, err))
        return false;
    if (read_request(exchange, err))
        exchange->job = inference_create(exchange->served.model, &state->call, err);
    else
        inference_free_inputs(model, &state->call);
    return exchange->job != NULL;
}
