#include "engine/formats/weights/weight_files.h"

#include <string.h>

#include "engine/base/memory.h"

void weight_files_close(WeightFiles *weights)
{
    mapped_files_close(weights->files);
    free(weights->tensors);
    string_map_free(&weights->index);
    arena_free(&weights->names);
    *weights = (WeightFiles){0};
}

const StoredTensor *weight_files_find(const WeightFiles *weights, const char *name)
{
    const int32_t index = string_map_get(&weights->index, name, strlen(name));
    return index < 0 ? NULL : &weights->tensors[index];
}

bool weight_files_add(WeightFiles *weights, const char *name, const StoredTensor *tensor,
                      Error *err)
{
    const size_t size = strlen(name);
    const char *key = arena_copy(&weights->names, name, size, err);
    if (!key ||
        !ARRAY_RESERVE(weights->tensors, weights->tensor_capacity, weights->tensor_count + 1,
                       err) ||
        !string_map_put(&weights->index, key, size, (int32_t)weights->tensor_count, err))
        return false;
    weights->tensors[weights->tensor_count++] = *tensor;
    return true;
}
