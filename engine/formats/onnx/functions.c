#include "engine/formats/onnx/functions.h"

#include <string.h>

#include "engine/base/memory.h"

static char *key_of(OnnxFile *file, const char *domain, const char *name, const char *overload)
{
    char *key = mem_printf(file->err, "%s\n%s\n%s", domain, name, overload);
    char *kept = NULL;
    if (key && onnx_spend(file, strlen(key)))
        kept = arena_copy(&file->arena, key, strlen(key), file->err);
    free(key);
    return kept;
}

bool functions_index(OnnxFile *file, StringMap *index)
{
    for (size_t i = 0; i < file->model->n_functions; i++) {
        const Onnx__Function *function = file->model->functions[i];
        if (function->n_defaults > MAX_ATTRIBUTES)
            return error_set(file->err, ERR_BAD_MODEL, "function '%s' has more than %d attributes",
                             function->name, MAX_ATTRIBUTES);
        const char *key = key_of(file, function->domain, function->name, function->overload);
        if (!key || !string_map_put(index, key, strlen(key), (int32_t)i, file->err))
            return false;
    }
    return true;
}

bool functions_find(OnnxFile *file, const StringMap *index, const Onnx__Node *node,
                    const Onnx__Function **out)
{
    const char *key = key_of(file, node->domain, node->op_type, node->overload);
    const int32_t found = key ? string_map_get(index, key, strlen(key)) : -1;
    *out = found >= 0 ? file->model->functions[found] : NULL;
    return key != NULL;
}

static const Onnx__Attribute *find(Onnx__Attribute *const *attributes, size_t count,
                                   const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(attributes[i]->name, name) == 0)
            return attributes[i];
    }
    return NULL;
}

const Onnx__Attribute *call_attribute(const Call *call, const Onnx__Attribute *attribute)
{
    if (!attribute || !*attribute->reference)
        return attribute;
    if (!call)
        return NULL;
    const char *name = attribute->reference;
    const Onnx__Attribute *given =
        call_attribute(call->outer, find(call->node->attributes, call->node->n_attributes, name));
    return given ? given : find(call->function->defaults, call->function->n_defaults, name);
}
