#include "engine/formats/onnx/defaults.h"

#include <stdlib.h>

#include "engine/formats/onnx/tensors.h"

enum {
    /* Before this version of the format, every initializer had to be listed. */
    FIRST_VERSION = 4,
    /* More than this are weights, which some exporters still list, and which must be constant to be
     * fused and packed. */
    MOST_BYTES = 64 * 1024,
};

static Value *listed_constant(const Scope *scope, const Onnx__ValueInfo *info)
{
    const ValueId id = scope_find(scope, info->name);
    return id != NO_VALUE && scope->graph->values[id].owns_data ? &scope->graph->values[id] : NULL;
}

static bool open_default(Scope *scope, const Onnx__ValueInfo *info, Value *value)
{
    Graph *graph = scope->graph;
    Error *err = scope->file->err;
    Tensor *given = &graph->defaults[graph->default_count++];
    *given = value->tensor;
    given->data = arena_copy(&graph->arena, given->data, tensor_bytes(given), err);
    free(value->tensor.data);
    value->tensor.data = NULL;
    value->owns_data = false;

    Tensor declared = {0};
    if (!given->data || !onnx_read_type(scope->file, info, &declared))
        return false;
    if (declared.dtype == given->dtype && shape_fits(&given->shape, &declared.shape))
        value->tensor.shape = declared.shape;
    return value_list_add(&graph->inputs, (ValueId)(value - graph->values), err);
}

bool onnx_open_defaults(Scope *scope, const Onnx__Graph *source)
{
    size_t count = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < source->n_inputs; i++) {
        const Value *value = listed_constant(scope, source->inputs[i]);
        count += value != NULL;
        bytes += value ? tensor_bytes(&value->tensor) : 0;
    }
    if (count == 0 || bytes > MOST_BYTES || scope->file->model->ir_version < FIRST_VERSION)
        return true;

    Graph *graph = scope->graph;
    graph->defaults = arena_alloc(&graph->arena, count, sizeof *graph->defaults, scope->file->err);
    bool ok = graph->defaults != NULL;
    for (size_t i = 0; ok && i < source->n_inputs; i++) {
        Value *value = listed_constant(scope, source->inputs[i]);
        ok = !value || open_default(scope, source->inputs[i], value);
    }
    return ok;
}
