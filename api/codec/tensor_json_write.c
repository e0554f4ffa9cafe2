#include <string.h>

#include "api/codec/decimal.h"
#include "api/codec/json_writer.h"
#include "api/codec/tensor_json.h"
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"
#include "engine/tensor/half.h"

enum {
    BATCH = 1024 /* elements for which room is reserved at once */
};

static inline char *write_whole(char *out, DType dtype, const void *data, size_t i)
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
    default:
        return decimal_write_signed(out, ((const int64_t *)data)[i]);
    }
}

/* Writes up to BATCH elements, with a comma after each. */
static char *write_batch(char *out, const Tensor *tensor, size_t first, size_t count)
{
    const DType dtype = tensor->dtype;
    if (dtype == DTYPE_F64)
        return decimal_write_doubles(out, (const double *)tensor->data + first, count);
    if (dtype == DTYPE_F32)
        return decimal_write_floats(out, (const float *)tensor->data + first, count);
    if (dtype_is_float(dtype)) {
        const uint16_t *halves = (const uint16_t *)tensor->data + first;
        float widened[BATCH];
        for (size_t i = 0; i < count; i++)
            widened[i] = dtype == DTYPE_F16 ? f16_to_float(halves[i]) : bf16_to_float(halves[i]);
        return decimal_write_floats(out, widened, count);
    }
    for (size_t i = first; i < first + count; i++) {
        out = write_whole(out, dtype, tensor->data, i);
        *out++ = ',';
    }
    return out;
}

void tensor_write_json_numbers(const Tensor *tensor, Buffer *out)
{
    buffer_append_text(out, "[");
    const size_t count = shape_count(&tensor->shape);
    for (size_t first = 0; first < count; first += BATCH) {
        const size_t end = size_min(first + BATCH, count);
        char *at = buffer_reserve(out, (end - first) * DECIMAL_ROOM);
        if (!at)
            return;
        at = write_batch(at, tensor, first, end - first);
        buffer_resize(out, (size_t)(at - out->data) - (end == count));
    }
    buffer_append_text(out, "]");
}

bool tensor_write_json(const Tensor *tensor, Buffer *out, Error *err)
{
    if (tensor->dtype != DTYPE_BYTES) {
        tensor_write_json_numbers(tensor, out);
        return true;
    }
    buffer_append_text(out, "[");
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
    buffer_append_text(out, "]");
    return true;
}
