#include "engine/tensor/npy.h"

#include <string.h>
#include <utf8proc.h>

#include "engine/base/file.h"
#include "engine/base/memory.h"

#define MAGIC "\x93NUMPY"

typedef struct {
    char kind; /* numpy's letter */
    size_t item_size;
    bool big_endian;
    bool fortran_order;
} Layout;

static DType dtype_of(const Layout *layout)
{
    static const char kinds[DTYPE_COUNT] = {
        [DTYPE_BOOL] = 'b', [DTYPE_U8] = 'u',  [DTYPE_U16] = 'u', [DTYPE_U32] = 'u',
        [DTYPE_U64] = 'u',  [DTYPE_I8] = 'i',  [DTYPE_I16] = 'i', [DTYPE_I32] = 'i',
        [DTYPE_I64] = 'i',  [DTYPE_F16] = 'f', [DTYPE_F32] = 'f', [DTYPE_F64] = 'f'};
    if (layout->item_size > 0 && (layout->kind == 'S' || layout->kind == 'U'))
        return DTYPE_BYTES;
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (kinds[dtype] == layout->kind && dtype_size(dtype) == layout->item_size)
            return dtype;
    }
    return DTYPE_NONE;
}

/* The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
static const char *value_of(const char *header, const char *quoted_key)
{
    const char *key = strstr(header, quoted_key);
    if (!key)
        return "";
    const char *after = key + strlen(quoted_key);
    return after + strspn(after, ": ");
}

static bool parse_header(const char *header, Layout *layout, Tensor *tensor, Error *err)
{
    const char *type = value_of(header, "'descr'");
    if (strlen(type) > 3 && type[0] == '\'') {
        layout->big_endian = type[1] == '>';
        layout->kind = type[2];
        layout->item_size = (uint32_t)strtoul(type + 3, NULL, 10) * (type[2] == 'U' ? 4UL : 1UL);
        tensor->dtype = dtype_of(layout);
    }
    if (tensor->dtype == DTYPE_NONE)
        return error_set(err, ERR_UNSUPPORTED,
                         "its type %.*s is not one of booleans, integers, floats or strings",
                         (int)strcspn(type, ","), type);
    layout->fortran_order = *value_of(header, "'fortran_order'") == 'T';

    const char *at = value_of(header, "'shape'");
    if (*at++ != '(')
        return error_set(err, ERR_INVALID, "its header has no shape");
    for (char *after; *at != ')'; at = after + strspn(after, ", ")) {
        const int64_t dim = strtoll(at, &after, 10);
        if (after == at || tensor->shape.rank == MAX_RANK)
            return error_set(err, ERR_INVALID, "its shape must be at most %d integers", MAX_RANK);
        tensor->shape.dims[tensor->shape.rank++] = dim;
    }
    return true;
}

/* Where the file keeps the element that has this row-major index. */
static size_t stored_index(const Layout *layout, const Shape *shape, size_t index)
{
    if (!layout->fortran_order)
        return index;
    size_t stored = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        stored = stored * (size_t)shape->dims[axis] + index % (size_t)shape->dims[axis];
        index /= (size_t)shape->dims[axis];
    }
    return stored;
}

static void copy_number(const Layout *layout, const char *from, size_t size, void *to)
{
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = from[layout->big_endian ? size - 1 - i : i];
}

/* Strings are padded with zeros, and those of kind U are UTF-32. */
static Bytes copy_string(const Layout *layout, const char *from, char *to)
{
    size_t size = 0;
    if (layout->kind == 'S')
        memcpy(to, from, size = layout->item_size);
    for (size_t at = 0; layout->kind == 'U' && at < layout->item_size; at += 4) {
        utf8proc_int32_t character;
        copy_number(layout, from + at, sizeof character, &character);
        size += (size_t)utf8proc_encode_char(character, (utf8proc_uint8_t *)to + size);
    }
    while (size > 0 && to[size - 1] == '\0')
        size--;
    return (Bytes){to, size};
}

static bool read_elements(Bytes stored, const Layout *layout, Tensor *tensor, Error *err)
{
    size_t bytes = 0;
    if (!tensor_measure(tensor, &bytes, err))
        return false;
    const size_t count = shape_count(&tensor->shape);
    const size_t size = layout->item_size;
    size_t needed = 0;
    if (__builtin_mul_overflow(count, size, &needed) || needed > stored.size)
        return error_set(err, ERR_INVALID,
                         "it is cut short: shape %s needs more than its %zu bytes",
                         shape_text(&tensor->shape).text, stored.size);
    char *data = mem_alloc_aligned(bytes + (tensor->dtype == DTYPE_BYTES ? needed : 0), err);
    for (size_t i = 0; data && i < count; i++) {
        const char *from = stored.data + stored_index(layout, &tensor->shape, i) * size;
        if (tensor->dtype == DTYPE_BYTES)
            ((Bytes *)data)[i] = copy_string(layout, from, data + bytes + i * size);
        else if (tensor->dtype == DTYPE_BOOL)
            data[i] = (char)(*from != 0);
        else
            copy_number(layout, from, size, data + i * size);
    }
    tensor->data = data;
    return data != NULL;
}

static bool parse(const FileBytes *file, Tensor *out, Error *err)
{
    /* The magic, two bytes of version, and the header's length: in two bytes, or later in four. */
    const size_t length_at = strlen(MAGIC) + 2;
    uint32_t length = 0;
    if (file->size < length_at + sizeof length || memcmp(file->data, MAGIC, strlen(MAGIC)) != 0)
        return error_set(err, ERR_INVALID, "it is not a file of numpy.save");
    const size_t header_at = length_at + (file->data[strlen(MAGIC)] == 1 ? 2 : 4);
    memcpy(&length, file->data + length_at, header_at - length_at);
    if (length > file->size - header_at)
        return error_set(err, ERR_INVALID, "it is cut short, within its header");

    char *header = mem_copy(file->data + header_at, length, err);
    const Bytes stored = {file->data + header_at + length, file->size - header_at - length};
    Layout layout = {0};
    *out = (Tensor){0};
    const bool ok = header && parse_header(header, &layout, out, err) &&
                    read_elements(stored, &layout, out, err);
    free(header);
    return ok;
}

bool npy_read(const char *path, Tensor *out, Error *err)
{
    FileBytes file;
    if (!file_read(path, &file, err))
        return false;
    const bool ok = parse(&file, out, err);
    file_bytes_free(&file);
    return ok || error_prefix(err, "%s", path);
}
