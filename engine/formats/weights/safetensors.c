/* The format: a little-endian 64-bit length, a JSON header of that length, then the data. */
#include "engine/formats/weights/safetensors.h"

#include <string.h>

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"

enum {
    LONGEST_HEADER = 100000000 /* the format's own limit */
};

static bool read_dtype(const cJSON *item, DType *out, Error *err)
{
    static const char *const names[DTYPE_COUNT] = {
        [DTYPE_BOOL] = "BOOL", [DTYPE_U8] = "U8",   [DTYPE_U16] = "U16",   [DTYPE_U32] = "U32",
        [DTYPE_U64] = "U64",   [DTYPE_I8] = "I8",   [DTYPE_I16] = "I16",   [DTYPE_I32] = "I32",
        [DTYPE_I64] = "I64",   [DTYPE_F16] = "F16", [DTYPE_BF16] = "BF16", [DTYPE_F32] = "F32",
        [DTYPE_F64] = "F64",
    };
    const char *name = "";
    if (!json_read_string(item, &name, err))
        return false;
    for (*out = 0; *out < DTYPE_COUNT; (*out)++) {
        if (names[*out] && strcmp(name, names[*out]) == 0)
            return true;
    }
    return error_set(err, ERR_UNSUPPORTED, "its type '%s' is not supported", name);
}

static bool read_shape(const cJSON *list, Shape *shape, Error *err)
{
    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > MAX_RANK)
        return error_set(err, ERR_BAD_MODEL, "its shape must list at most %d sizes", MAX_RANK);
    const cJSON *dim;
    cJSON_ArrayForEach (dim, list) {
        if (!json_read_integer(dim, 0, INT64_MAX, &shape->dims[shape->rank++], err))
            return false;
    }
    return true;
}

static bool read_tensor(const cJSON *entry, Bytes data, StoredTensor *out, Error *err)
{
    Tensor *tensor = &out->tensor;
    const cJSON *offsets = json_get(entry, "data_offsets");
    size_t bytes = 0;
    size_t begin = 0;
    size_t end = 0;
    if (!read_dtype(json_get(entry, "dtype"), &tensor->dtype, err) ||
        !read_shape(json_get(entry, "shape"), &tensor->shape, err) ||
        !tensor_measure(tensor, &bytes, err) ||
        !json_read_size(cJSON_GetArrayItem(offsets, 0), 0, SIZE_MAX, &begin, err) ||
        !json_read_size(cJSON_GetArrayItem(offsets, 1), 0, SIZE_MAX, &end, err))
        return false;
    if (end < begin || end - begin != bytes)
        return error_set(err, ERR_BAD_MODEL, "its offsets do not span the %zu bytes of its shape",
                         bytes);
    if (end > data.size)
        return error_set(err, ERR_BAD_MODEL,
                         "it ends at byte %zu of %zu, so the file is cut short; download it again",
                         end, data.size);

    tensor->data = (void *)(data.data + begin);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        out->strides[axis] = shape_span(&tensor->shape, axis + 1, tensor->shape.rank);
    return true;
}

static bool read_header(const cJSON *header, Bytes data, WeightFiles *weights, Error *err)
{
    if (!cJSON_IsObject(header))
        return error_set(err, ERR_BAD_MODEL, "its header is not a JSON object");
    const cJSON *entry;
    cJSON_ArrayForEach (entry, header) {
        StoredTensor tensor = {0};
        if (strcmp(entry->string, "__metadata__") == 0)
            continue;
        if (!read_tensor(entry, data, &tensor, err))
            return error_prefix(err, "tensor '%s'", entry->string);
        if (!weight_files_add(weights, entry->string, &tensor, err))
            return false;
    }
    return true;
}

bool safetensors_read(const FileBytes *file, WeightFiles *weights, Error *err)
{
    uint64_t length = 0;
    memcpy(&length, file->data, size_min(file->size, sizeof length));
    if (file->size < sizeof length || length > file->size - sizeof length)
        return error_set(err, ERR_BAD_MODEL,
                         "its header is cut short, or it is not safetensors; download it again");
    const char *text = file->data + sizeof length;
    if (length > LONGEST_HEADER)
        return error_set(err, ERR_BAD_MODEL, "its header is damaged; download it again");
    char *copy = mem_copy(text, length, err); /* the file may change under the parser */
    cJSON *header = copy ? json_parse(copy, length, err) : NULL;
    free(copy);
    if (!header)
        return err->code != ERR_NO_MEMORY && error_prefix(err, "its header is damaged");

    const Bytes data = {text + length, file->size - sizeof length - length};
    const bool ok = read_header(header, data, weights, err);
    cJSON_Delete(header);
    return ok;
}
