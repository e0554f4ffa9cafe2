#include "engine/formats/onnx/tensors.h"

#include <string.h>

#include "engine/base/memory.h"
#include "engine/formats/onnx/external_data.h"
#include "engine/ops/onnx_types.h"

static const char *external_entry(const Onnx__Tensor *tensor, const char *key)
{
    for (size_t i = 0; i < tensor->n_external_data; i++) {
        if (strcmp(tensor->external_data[i]->key, key) == 0)
            return tensor->external_data[i]->value;
    }
    return NULL;
}

/* Leaves *out as it is when the entry is absent. */
static bool external_number(const Onnx__Tensor *tensor, const char *key, size_t *out, Error *err)
{
    const char *text = external_entry(tensor, key);
    if (!text)
        return true;
    if (!*text || text[strspn(text, "0123456789")])
        return error_set(err, ERR_BAD_MODEL, "the external data's %s is '%s'", key, text);
    *out = strtoull(text, NULL, 10);
    return true;
}

/* Copies in pieces, so that a large tensor is not resident twice. */
static bool read_range(OnnxFile *file, const char *path, const char *name, size_t offset,
                       Tensor *out)
{
    const size_t bytes = tensor_bytes(out);
    const FileBytes *source = onnx_source(file, path);
    if (!source)
        return false;
    if (offset > source->size || bytes > source->size - offset)
        return error_set(file->err, ERR_BAD_MODEL,
                         "it needs %zu bytes from byte %zu, but '%s' has %zu", bytes, offset, name,
                         source->size);
    if (!onnx_spend(file, bytes) || !tensor_allocate(out, file->err))
        return false;

    const size_t piece = (size_t)8 * MEBIBYTE;
    for (size_t at = 0; at < bytes; at += piece) {
        const size_t size = size_min(piece, bytes - at);
        memcpy((char *)out->data + at, source->data + offset + at, size);
        file_evict(source->data + offset + at, size);
    }
    return true;
}

static bool read_external(OnnxFile *file, const Onnx__Tensor *tensor, Tensor *out)
{
    Error *err = file->err;
    const char *location = external_entry(tensor, "location");
    const size_t bytes = tensor_bytes(out);
    size_t offset = 0;
    size_t length = bytes;
    Path path;
    if (!location)
        return error_set(err, ERR_BAD_MODEL, "the external data has no location");
    if (!external_number(tensor, "offset", &offset, err) ||
        !external_number(tensor, "length", &length, err))
        return false;
    if (length != bytes && length != 0)
        return error_set(err, ERR_BAD_MODEL, "it needs %zu bytes, but has %zu", bytes, length);
    return onnx_locate_external(file->path, location, &path, err) &&
           read_range(file, path.text, location, offset, out);
}

/* Copies strings into the arena, each with a NUL after it. */
static bool copy_strings(OnnxFile *file, const ProtobufCBinaryData *strings, Arena *arena,
                         const Tensor *out)
{
    for (size_t i = 0; i < shape_count(&out->shape); i++) {
        const size_t size = strings[i].len;
        if (!onnx_spend(file, size + sizeof(Bytes)))
            return false;
        const char *text = arena_copy(arena, strings[i].data, size, file->err);
        if (!text)
            return false;
        ((Bytes *)out->data)[i] = (Bytes){text, size};
    }
    return true;
}

/* The list in which a tensor keeps its elements when it has no raw data. */
typedef struct {
    const void *data;
    size_t count;
    size_t element_size;
} Field;

static Field field_for(const Onnx__Tensor *tensor, DType dtype)
{
    switch (dtype) {
    case DTYPE_F32:
        return (Field){tensor->float_data, tensor->n_float_data, sizeof(float)};
    case DTYPE_F64:
        return (Field){tensor->double_data, tensor->n_double_data, sizeof(double)};
    case DTYPE_I64:
        return (Field){tensor->int64_data, tensor->n_int64_data, sizeof(int64_t)};
    case DTYPE_U32:
    case DTYPE_U64:
        return (Field){tensor->uint64_data, tensor->n_uint64_data, sizeof(uint64_t)};
    case DTYPE_BYTES:
        return (Field){tensor->string_data, tensor->n_string_data, 0};
    default:
        return (Field){tensor->int32_data, tensor->n_int32_data, sizeof(int32_t)};
    }
}

static bool read_field(OnnxFile *file, const Onnx__Tensor *tensor, Arena *arena, Tensor *out)
{
    const Field field = field_for(tensor, out->dtype);
    const size_t size = dtype_size(out->dtype);
    if (field.count != shape_count(&out->shape))
        return error_set(file->err, ERR_BAD_MODEL, "it needs %zu elements, but has %zu",
                         shape_count(&out->shape), field.count);
    if (!onnx_spend(file, tensor_bytes(out)) || !tensor_allocate(out, file->err))
        return false;
    if (out->dtype == DTYPE_BYTES)
        return copy_strings(file, field.data, arena, out);
    /* Narrow types are the low bytes of wider integers. */
    for (size_t i = 0; i < field.count; i++)
        memcpy((char *)out->data + i * size, (const char *)field.data + i * field.element_size,
               size);
    return true;
}

static bool read_data(OnnxFile *file, Onnx__Tensor *tensor, bool consume, Arena *arena, Tensor *out)
{
    ProtobufCBinaryData *raw = &tensor->raw_data;
    const size_t raw_size = tensor->has_raw_size ? tensor->raw_size : raw->len;
    size_t bytes;
    if (!tensor_measure(out, &bytes, file->err)) {
        file->err->code = ERR_BAD_MODEL;
        return false;
    }
    if (out->dtype == DTYPE_BYTES || (!tensor->is_external && raw_size == 0))
        return read_field(file, tensor, arena, out);
    if (tensor->is_external)
        return read_external(file, tensor, out);
    if (raw_size != bytes)
        return error_set(file->err, ERR_BAD_MODEL, "it needs %zu bytes, but has %zu", bytes,
                         raw_size);
    if (tensor->has_raw_size)
        return read_range(file, file->path, path_basename(file->path), tensor->raw_offset, out);
    if (consume) {
        out->data = raw->data;
        *raw = (ProtobufCBinaryData){0};
    } else if (onnx_spend(file, bytes)) {
        out->data = mem_copy(raw->data, bytes, file->err);
    }
    return out->data != NULL;
}

static bool lack_type(OnnxFile *file, int32_t code)
{
    return onnx_lack(file, LACK_FEATURE, "type %s", onnx_type_name(code));
}

static bool lack_rank(OnnxFile *file)
{
    return onnx_lack(file, LACK_FEATURE, "tensors of more than %d dimensions", MAX_RANK);
}

bool onnx_read_tensor(OnnxFile *file, Onnx__Tensor *tensor, bool consume, Arena *arena, Tensor *out)
{
    Tensor read = {.dtype = onnx_dtype(tensor->data_type)};
    if (read.dtype == DTYPE_NONE)
        return lack_type(file, tensor->data_type);
    if (tensor->n_dims > MAX_RANK)
        return lack_rank(file);
    for (size_t axis = 0; axis < tensor->n_dims; axis++)
        read.shape.dims[read.shape.rank++] = tensor->dims[axis];
    if (!read_data(file, tensor, consume, arena, &read)) {
        free(read.data);
        return error_prefix(file->err, "tensor '%s' of %s %s", tensor->name, dtype_name(read.dtype),
                            shape_text(&read.shape).text);
    }

    if (read.dtype == DTYPE_BOOL) {
        uint8_t *flags = read.data;
        for (size_t i = 0, count = shape_count(&read.shape); i < count; i++)
            flags[i] = flags[i] != 0;
    }
    *out = read;
    return true;
}

static bool keep(OnnxFile *file, DType dtype, Shape shape, const void *data, Arena *arena,
                 Tensor *out)
{
    *out = (Tensor){.dtype = dtype, .shape = shape};
    if (onnx_spend(file, tensor_bytes(out)))
        out->data = arena_copy(arena, data, tensor_bytes(out), file->err);
    return out->data != NULL;
}

static bool keep_strings(OnnxFile *file, Shape shape, const ProtobufCBinaryData *strings,
                         Arena *arena, Tensor *out)
{
    *out = (Tensor){.dtype = DTYPE_BYTES, .shape = shape};
    out->data = arena_alloc(arena, shape_count(&shape), sizeof(Bytes), file->err);
    return out->data && copy_strings(file, strings, arena, out);
}

static bool keep_tensor(OnnxFile *file, Onnx__Tensor *tensor, Arena *arena, Tensor *out)
{
    Tensor read = {0};
    if (!tensor)
        return error_set(file->err, ERR_BAD_MODEL, "an attribute lacks its tensor");
    const bool kept = onnx_read_tensor(file, tensor, false, arena, &read) &&
                      (!read.data || keep(file, read.dtype, read.shape, read.data, arena, out));
    free(read.data);
    return kept;
}

bool onnx_read_attribute(OnnxFile *file, const Onnx__Attribute *attribute, Arena *arena,
                         Tensor *out)
{
    const Shape scalar = {0};
    switch (attribute->kind) {
    case ONNX__ATTRIBUTE__KIND__FLOAT:
        return keep(file, DTYPE_F32, scalar, &attribute->real, arena, out);
    case ONNX__ATTRIBUTE__KIND__INT:
        return keep(file, DTYPE_I64, scalar, &attribute->integer, arena, out);
    case ONNX__ATTRIBUTE__KIND__STRING:
        return keep_strings(file, scalar, &attribute->text, arena, out);
    case ONNX__ATTRIBUTE__KIND__FLOATS:
        return keep(file, DTYPE_F32, shape_vector(attribute->n_reals), attribute->reals, arena,
                    out);
    case ONNX__ATTRIBUTE__KIND__INTS:
        return keep(file, DTYPE_I64, shape_vector(attribute->n_integers), attribute->integers,
                    arena, out);
    case ONNX__ATTRIBUTE__KIND__STRINGS:
        return keep_strings(file, shape_vector(attribute->n_texts), attribute->texts, arena, out);
    case ONNX__ATTRIBUTE__KIND__TENSOR:
        return keep_tensor(file, attribute->tensor, arena, out);
    case ONNX__ATTRIBUTE__KIND__TYPE: /* of an empty optional value, which needs none */
        return true;
    default:
        return onnx_lack(file, LACK_FEATURE, "attribute '%s'", attribute->name);
    }
}

bool onnx_read_type(OnnxFile *file, const Onnx__ValueInfo *info, Tensor *out)
{
    const Onnx__Type *type = info->type;
    if (!type)
        return true;
    if (type->map && type->map->values && type->map->values->tensor) {
        const int32_t code = type->map->values->tensor->data_type;
        tensor_describe(out, onnx_dtype(code), &(Shape){2, {UNKNOWN_DIM, UNKNOWN_DIM}});
        return out->dtype != DTYPE_NONE || lack_type(file, code);
    }
    if (!type->tensor) {
        const char *kind = type->map                 ? "maps of maps or sequences"
                           : type->has_sparse_tensor ? "sparse tensors"
                                                     : NULL;
        return !kind || onnx_lack(file, LACK_FEATURE, "%s", kind);
    }

    const int32_t code = type->tensor->data_type;
    const Onnx__Shape *shape = type->tensor->shape;
    if (code != 0 && onnx_dtype(code) == DTYPE_NONE)
        return lack_type(file, code);
    if (shape && shape->n_dims > MAX_RANK)
        return lack_rank(file);
    out->dtype = onnx_dtype(code);
    out->shape = (Shape){.rank = shape ? (int)shape->n_dims : UNKNOWN_RANK};
    for (size_t axis = 0; shape && axis < shape->n_dims; axis++) {
        const Onnx__Dimension *dim = shape->dims[axis];
        out->shape.dims[axis] = dim->has_size && dim->size >= 0 ? dim->size : UNKNOWN_DIM;
    }
    return true;
}
