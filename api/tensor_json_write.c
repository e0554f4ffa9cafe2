#include <string.h>

#include "api/decimal.h"
#include "api/json_writer.h"
#include "api/tensor_json.h"
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"
#include "engine/tensor/half.h"

enum {
    BATCH = 1024 /* elements for which room is reserved at once */
};

static inline char *write_element(char *out, DType dtype, const void *data, size_t i)
{
    switch (dtype) {
    case DTYPE_BOOL:
        return stpcpy(out, ((const uint8_t *)data)[i] ? "true" : "false");
    case DTYPE_U8:
        return decimal_write_unsigned(out, ((const uint8_t *)data)[i]);
    case DTYPE_U16:
        return decimal_write_unsigned(out, ((const uint16_t *)data)[i]);
    case DTYPE_U32:
        return decimal_write_unsigned(out, ((const uint32_t *)data)[i]);
    case DTYPE_U64:
        return decimal_write_unsigned(out, ((const uint64_t *)data)[i]);
    case DTYPE_I8:
        return decimal_write_signed(out, ((const int8_t *)data)[i]);
    case DTYPE_I16:
        return decimal_write_signed(out, ((const int16_t *)data)[i]);
    case DTYPE_I32:
        return decimal_write_signed(out, ((const int32_t *)data)[i]);
    case DTYPE_I64:
        return decimal_write_signed(out, ((const int64_t *)data)[i]);
    case DTYPE_F16:
        return decimal_write_float(out, f16_to_float(((const uint16_t *)data)[i]));
    case DTYPE_BF16:
        return decimal_write_float(out, bf16_to_float(((const uint16_t *)data)[i]));
    case DTYPE_F64:
        return decimal_write_double(out, ((const double *)data)[i]);
    default:
        return decimal_write_float(out, ((const float *)data)[i]);
    }
}

static void write_numbers(const Tensor *tensor, Buffer *out)
{
    const size_t count = shape_count(&tensor->shape);
    for (size_t first = 0; first < count; first += BATCH) {
        const size_t end = size_min(first + BATCH, count);
        char *at = buffer_reserve(out, (end - first) * DECIMAL_ROOM);
        if (!at)
            return;
        for (size_t i = first; i < end; i++) {
            at = write_element(at, tensor->dtype, tensor->data, i);
            *at++ = ',';
        }
        buffer_resize(out, (size_t)(at - out->data) - (end == count));
    }
}

static bool write_strings(const Tensor *tensor, Buffer *out, Error *err)
{
    const Bytes *strings = tensor->data;
    const size_t count = shape_count(&tensor->shape);
    for (size_t i = 0; i < count; i++) {
        if (utf8_valid_prefix(strings[i].data, strings[i].size) < strings[i].size)
            return error_set(
                err, ERR_INVALID,
                "element %zu is not UTF-8, so JSON cannot carry it; ask for binary_data", i);
        json_put_comma(out);
        json_put_string(out, strings[i].data, strings[i].size);
    }
    return true;
}

bool tensor_write_json(const Tensor *tensor, Buffer *out, Error *err)
{
    buffer_append_text(out, "[");
    if (tensor->dtype != DTYPE_BYTES)
        write_numbers(tensor, out);
    else if (!write_strings(tensor, out, err))
        return false;
    buffer_append_text(out, "]");
    return true;
}
