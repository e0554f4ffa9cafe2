#include "engine/tensor/dtype.h"

#include <strings.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [DTYPE_NONE] = {"unknown", 0},
    [DTYPE_BOOL] = {"BOOL", 1},
    [DTYPE_U8] = {"UINT8", 1},
    [DTYPE_U16] = {"UINT16", 2},
    [DTYPE_U32] = {"UINT32", 4},
    [DTYPE_U64] = {"UINT64", 8},
    [DTYPE_I8] = {"INT8", 1},
    [DTYPE_I16] = {"INT16", 2},
    [DTYPE_I32] = {"INT32", 4},
    [DTYPE_I64] = {"INT64", 8},
    [DTYPE_F16] = {"FP16", 2},
    [DTYPE_BF16] = {"BF16", 2},
    [DTYPE_F32] = {"FP32", 4},
    [DTYPE_F64] = {"FP64", 8},
    [DTYPE_BYTES] = {"BYTES", sizeof(Bytes)},
    [DTYPE_SEQUENCE] = {"a sequence", 1},
};

size_t dtype_size(DType dtype)
{
    return dtypes[dtype].size;
}

const char *dtype_name(DType dtype)
{
    return dtypes[dtype].name;
}

DType dtype_from_name(const char *name)
{
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (strcasecmp(name, dtypes[dtype].name) == 0)
            return dtype;
    }
    return DTYPE_NONE;
}
