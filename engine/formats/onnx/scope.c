#include "engine/formats/onnx/scope.h"

#include <string.h>

#include "engine/base/memory.h"

/* The map holds ids plus one, which tells an omitted input of a function from an unknown name. */
static bool look_up(const Scope *scope, const char *name, ValueId *out)
{
    const int32_t stored = string_map_get(&scope->names, name, strlen(name));
    *out = stored < 0 ? NO_VALUE : stored - 1;
    return stored >= 0;
}

bool scope_bind(Scope *scope, const char *name, ValueId id)
{
    ValueId earlier;
    if (look_up(scope, name, &earlier))
        return error_set(scope->file->err, ERR_BAD_MODEL, "value '%s' is defined twice", name);
    return !*name || string_map_put(&scope->names, name, strlen(name), id + 1, scope->file->err);
}

bool scope_define(Scope *scope, const char *name, ValueId *out)
{
    *out = NO_VALUE;
    if (*name && onnx_spend(scope->file, sizeof(Value) + strlen(name)))
        *out = graph_add_value(scope->graph, name, scope->file->err);
    if (*out == NO_VALUE)
        return !*name;
    return scope_bind(scope, scope->graph->values[*out].name, *out);
}

bool scope_define_constant(Scope *scope, const char *name, const Tensor *tensor)
{
    ValueId id;
    const bool defined = scope_define(scope, name, &id);
    if (!defined || id == NO_VALUE) {
        free(tensor->data);
        return defined;
    }
    scope->graph->values[id].tensor = *tensor;
    scope->graph->values[id].owns_data = true;
    return true;
}

ValueId scope_find(const Scope *scope, const char *name)
{
    ValueId id;
    look_up(scope, name, &id);
    return id;
}

static bool capture(Scope *scope, const char *name, ValueId outer, ValueId *out)
{
    Error *err = scope->file->err;
    const Tensor *source = &scope->outer->graph->values[outer].tensor;
    if (!scope_define(scope, name, out))
        return false;
    Captures *captures = scope->captures;
    if (!ARRAY_RESERVE(captures->items, captures->capacity, captures->count + 1, err))
        return false;
    captures->items[captures->count++] = (Capture){outer, scope->graph, *out};
    tensor_describe(&scope->graph->values[*out].tensor, source->dtype, &source->shape);
    return true;
}

bool scope_resolve(Scope *scope, const char *name, ValueId *out)
{
    if (look_up(scope, name, out) || !*name)
        return true;
    if (!scope->outer)
        return error_set(scope->file->err, ERR_BAD_MODEL,
                         "value '%s' is used before anything defines it", name);
    ValueId outer;
    return scope_resolve(scope->outer, name, &outer) &&
           (outer == NO_VALUE || capture(scope, name, outer, out));
}

bool captures_add_inputs(const Captures *captures, Graph *graph, Error *err)
{
    for (size_t i = 0; i < captures->count; i++) {
        const Capture *item = &captures->items[i];
        const ValueId id = item->graph == graph ? item->inner : graph_add_value(graph, "", err);
        if (id == NO_VALUE || !value_list_add(&graph->inputs, id, err))
            return false;
    }
    return true;
}
