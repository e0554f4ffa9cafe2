/* The pipeline's named values: its inputs, its constants and what its steps make. */
#include <math.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/models/pipeline/load/load.h"
#include "engine/ops/general/numbers.h"

static ValueId look_up(const Graph *graph, const char *name)
{
    for (size_t i = 0; i < graph->value_count; i++) {
        if (strcmp(graph->values[i].name, name) == 0)
            return (ValueId)i;
    }
    return NO_VALUE;
}

bool define_value(const PipelineLoader *loader, TensorSpec spec, ValueId *out)
{
    Graph *graph = loader->pipeline->graph;
    if (look_up(graph, spec.name) != NO_VALUE)
        return error_set(loader->err, ERR_BAD_MODEL,
                         "the pipeline already has a tensor '%.200s'; choose another name",
                         spec.name);
    *out = graph_add_value(graph, spec.name, loader->err);
    if (*out == NO_VALUE)
        return false;
    tensor_describe(&graph->values[*out].tensor, spec.dtype, &spec.shape);
    return true;
}

bool find_value(const PipelineLoader *loader, const char *name, ValueId *out)
{
    const Graph *graph = loader->pipeline->graph;
    *out = look_up(graph, name);
    if (*out != NO_VALUE)
        return true;
    Buffer names = {0};
    for (size_t i = 0; i < graph->value_count; i++)
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "", graph->values[i].name);
    error_format(loader->err, ERR_BAD_MODEL,
                 "no input, constant or earlier step gives '%.200s'; use one of: %s", name,
                 buffer_text(&names));
    buffer_free(&names);
    return false;
}

PipelineStep *maker_of(const Pipeline *pipeline, ValueId id, const Yield **yield)
{
    for (size_t i = 0; i < pipeline->step_count; i++) {
        PipelineStep *step = &pipeline->steps[i];
        for (size_t j = 0; j < step->yield_count; j++) {
            *yield = &step->yields[j];
            if ((*yield)->value == id)
                return step;
        }
    }
    return NULL;
}

static bool read_shape(const cJSON *json, int64_t least, Shape *out, Error *err)
{
    const cJSON *list, *item;
    if (!read_list(json, "shape", "a list of sizes", &list, err))
        return false;
    cJSON_ArrayForEach (item, list) {
        if (out->rank == MAX_RANK || !json_is_integer(item) || item->valuedouble < (double)least)
            return error_set(err, ERR_BAD_MODEL, "'shape' must list at most %d sizes%s", MAX_RANK,
                             least < 0 ? ", with -1 for one that may vary" : ", none negative");
        out->dims[out->rank++] = (int64_t)item->valuedouble;
    }
    return true;
}

static bool read_spec(const cJSON *json, int64_t least_size, TensorSpec *out, Error *err)
{
    const char *type = "";
    if (!read_text(json, "name", "the tensor's name", &out->name, err) ||
        !read_text(json, "datatype", "a type such as FP32 or INT64", &type, err))
        return false;
    out->dtype = dtype_from_name(type);
    if (out->dtype == DTYPE_NONE)
        return error_set(err, ERR_BAD_MODEL,
                         "unknown datatype '%.40s'; write one such as FP32 or INT64", type);
    return read_shape(json, least_size, &out->shape, err);
}

static bool read_input(const PipelineLoader *loader, const cJSON *json)
{
    static const char *const keys[] = {"name", "datatype", "shape", NULL};
    TensorSpec spec = {0};
    ValueId id;
    return json_check_keys(json, keys, loader->err) &&
           read_spec(json, UNKNOWN_DIM, &spec, loader->err) && define_value(loader, spec, &id) &&
           value_list_add(&loader->pipeline->graph->inputs, id, loader->err);
}

static bool read_number(const cJSON *item, double *out)
{
    const char *text = cJSON_GetStringValue(item);
    char *end = NULL;
    *out = text ? strtod(text, &end) : cJSON_IsBool(item) ? cJSON_IsTrue(item) : item->valuedouble;
    return text ? *end == '\0' && !isfinite(*out) : cJSON_IsBool(item) || cJSON_IsNumber(item);
}

/* Counts the numbers of nested lists, and stores them if the tensor has data. */
static bool read_data(const PipelineLoader *loader, const cJSON *json, const Tensor *tensor,
                      size_t *count)
{
    if (cJSON_IsArray(json)) {
        const cJSON *item;
        cJSON_ArrayForEach (item, json) {
            if (!read_data(loader, item, tensor, count))
                return false;
        }
        return true;
    }
    double number, stored;
    if (!read_number(json, &number))
        return error_set(loader->err, ERR_BAD_MODEL, "'data' holds %s; it takes numbers",
                         json_type_name(json));
    const size_t index = (*count)++;
    if (!tensor->data)
        return true;
    void *element = tensor_at(tensor, (ptrdiff_t)index);
    numbers_convert(loader->kernels, element, tensor->dtype, &number, DTYPE_F64, 1);
    numbers_convert(loader->kernels, &stored, DTYPE_F64, element, tensor->dtype, 1);
    const bool is_exact = json_is_integer(json) || cJSON_IsBool(json);
    const bool fits = dtype_is_float(tensor->dtype) ? isfinite(stored) || !isfinite(number)
                                                    : is_exact && stored == number;
    return fits ||
           error_set(loader->err, ERR_BAD_MODEL, "'data' has %.17g, which %s cannot be given",
                     number, dtype_name(tensor->dtype));
}

static bool read_constant(const PipelineLoader *loader, const cJSON *json)
{
    static const char *const keys[] = {"name", "datatype", "shape", "data", NULL};
    Error *err = loader->err;
    TensorSpec spec = {0};
    ValueId id;
    if (!json_check_keys(json, keys, err) || !read_spec(json, 0, &spec, err) ||
        !define_value(loader, spec, &id))
        return false;
    if (spec.dtype == DTYPE_BYTES)
        return error_set(err, ERR_UNSUPPORTED, "a constant cannot be BYTES; put it in the network");

    Value *value = &loader->pipeline->graph->values[id];
    const cJSON *data = json_get(json, "data");
    size_t count = 0, bytes;
    if (!tensor_measure(&value->tensor, &bytes, err) ||
        (data && !read_data(loader, data, &value->tensor, &count)))
        return false;
    if (count != shape_count(&spec.shape))
        return error_set(err, ERR_BAD_MODEL, "'data' has %zu numbers, but shape %s needs %zu",
                         count, shape_text(&spec.shape).text, shape_count(&spec.shape));
    value->owns_data = true;
    count = 0;
    return tensor_allocate(&value->tensor, err) &&
           (!data || read_data(loader, data, &value->tensor, &count));
}

static bool read_each(const PipelineLoader *loader, const cJSON *list, const char *noun,
                      bool (*read)(const PipelineLoader *loader, const cJSON *json))
{
    size_t number = 0;
    const cJSON *item;
    cJSON_ArrayForEach (item, list) {
        number++;
        if (read(loader, item))
            continue;
        const char *name = cJSON_GetStringValue(json_get(item, "name"));
        return name ? error_prefix(loader->err, "%s '%.200s'", noun, name)
                    : error_prefix(loader->err, "%s %zu", noun, number);
    }
    return true;
}

bool read_inputs_and_constants(const PipelineLoader *loader)
{
    const cJSON *document = loader->pipeline->document, *inputs, *constants;
    return read_list(document, "inputs", "the tensors that a request sends", &inputs,
                     loader->err) &&
           read_list(document, "constants", NULL, &constants, loader->err) &&
           read_each(loader, inputs, "input", read_input) &&
           read_each(loader, constants, "constant", read_constant);
}
