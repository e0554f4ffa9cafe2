#include "api/codec/tensor_binary.h"

#include <string.h>

#include "engine/base/memory.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are copied as they are");

static bool read_strings(Bytes bytes, Tensor *tensor, Error *err)
{
    const size_t count = shape_count(&tensor->shape);
    Tensor view = *tensor;
    Bytes *strings = NULL;
    if (count <= bytes.size / sizeof(uint32_t)) {
        view.data = strings = mem_alloc(count, sizeof *strings, err);
        if (!strings)
            return false;
    }
    size_t found = 0;
    size_t at = 0;
    for (uint32_t size; strings && found < count && at + sizeof size <= bytes.size; at += size) {
        memcpy(&size, bytes.data + at, sizeof size);
        at += sizeof size;
        strings[found++] = (Bytes){bytes.data + at, size};
    }
    const bool ok = found == count && at == bytes.size
                        ? tensor_clone(&view, tensor, err)
                        : error_set(err, ERR_INVALID,
                                    "shape %s needs exactly %zu strings, each after its 4-byte "
                                    "length, which the %zu bytes of binary data do not hold",
                                    shape_text(&tensor->shape).text, count, bytes.size);
    free(strings);
    return ok;
}

bool tensor_read_binary(Bytes bytes, Tensor *tensor, Error *err)
{
    size_t size = 0;
    if (!tensor_measure(tensor, &size, err))
        return false;
    if (tensor->dtype == DTYPE_BYTES)
        return read_strings(bytes, tensor, err);
    if (bytes.size != size)
        return error_set(err, ERR_INVALID, "%s of shape %s needs %zu bytes of binary data, not %zu",
                         dtype_name(tensor->dtype), shape_text(&tensor->shape).text, size,
                         bytes.size);
    for (size_t i = 0; tensor->dtype == DTYPE_BOOL && i < size; i++) {
        if ((uint8_t)bytes.data[i] > 1)
            return error_set(err, ERR_INVALID, "element %zu is %d, but BOOL takes 0 or 1", i,
                             (uint8_t)bytes.data[i]);
    }
    if (!tensor_allocate(tensor, err))
        return false;
    memcpy(tensor->data, bytes.data, size);
    return true;
}

size_t tensor_binary_size(const Tensor *tensor)
{
    if (tensor->dtype != DTYPE_BYTES)
        return tensor_bytes(tensor);
    const Bytes *strings = tensor->data;
    size_t size = 0;
    for (size_t i = shape_count(&tensor->shape); i > 0; i--)
        size += sizeof(uint32_t) + strings[i - 1].size;
    return size;
}

void tensor_write_binary(const Tensor *tensor, Buffer *out)
{
    if (tensor->dtype != DTYPE_BYTES) {
        buffer_append(out, tensor->data, tensor_bytes(tensor));
        return;
    }
    const Bytes *strings = tensor->data;
    const size_t count = shape_count(&tensor->shape);
    for (size_t i = 0; i < count; i++) {
        const uint32_t size = (uint32_t)strings[i].size;
        buffer_append(out, &size, sizeof size);
        buffer_append(out, strings[i].data, size);
    }
}
