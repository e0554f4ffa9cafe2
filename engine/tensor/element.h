#pragma once

#include <stddef.h>
#include <stdint.h>

#include "engine/tensor/half.h"
#include "engine/tensor/tensor.h"

/* An element of any type but BYTES, exactly. This is for showing and comparing, not computing. */
static inline long double tensor_element(const Tensor *tensor, size_t index)
{
    const void *data = tensor->data;
    switch (tensor->dtype) {
    case DTYPE_U16:
        return ((const uint16_t *)data)[index];
    case DTYPE_U32:
        return ((const uint32_t *)data)[index];
    case DTYPE_U64:
        return ((const uint64_t *)data)[index];
    case DTYPE_I8:
        return ((const int8_t *)data)[index];
    case DTYPE_I16:
        return ((const int16_t *)data)[index];
    case DTYPE_I32:
        return ((const int32_t *)data)[index];
    case DTYPE_I64:
        return ((const int64_t *)data)[index];
    case DTYPE_F16:
        return f16_to_float(((const uint16_t *)data)[index]);
    case DTYPE_BF16:
        return bf16_to_float(((const uint16_t *)data)[index]);
    case DTYPE_F32:
        return ((const float *)data)[index];
    case DTYPE_F64:
        return ((const double *)data)[index];
    default:
        return ((const uint8_t *)data)[index];
    }
}
