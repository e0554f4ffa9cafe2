#include "engine/ops/onnx_types.h"

#include "engine/base/sizes.h"

typedef struct {
    const char *name;
    DType dtype;
} OnnxType;

static OnnxType type_of(int64_t code)
{
    static const OnnxType types[] = {
        {"UNDEFINED", DTYPE_NONE},
        {"FLOAT", DTYPE_F32},
        {"UINT8", DTYPE_U8},
        {"INT8", DTYPE_I8},
        {"UINT16", DTYPE_U16},
        {"INT16", DTYPE_I16},
        {"INT32", DTYPE_I32},
        {"INT64", DTYPE_I64},
        {"STRING", DTYPE_BYTES},
        {"BOOL", DTYPE_BOOL},
        {"FLOAT16", DTYPE_F16},
        {"DOUBLE", DTYPE_F64},
        {"UINT32", DTYPE_U32},
        {"UINT64", DTYPE_U64},
        {"COMPLEX64", DTYPE_NONE},
        {"COMPLEX128", DTYPE_NONE},
        {"BFLOAT16", DTYPE_BF16},
        {"FLOAT8E4M3FN", DTYPE_NONE},
        {"FLOAT8E4M3FNUZ", DTYPE_NONE},
        {"FLOAT8E5M2", DTYPE_NONE},
        {"FLOAT8E5M2FNUZ", DTYPE_NONE},
        {"UINT4", DTYPE_NONE},
        {"INT4", DTYPE_NONE},
        {"FLOAT4E2M1", DTYPE_NONE},
        {"FLOAT8E8M0", DTYPE_NONE},
        {"UINT2", DTYPE_NONE},
        {"INT2", DTYPE_NONE},
    };
    return types[(uint64_t)code < COUNT_OF(types) ? code : 0];
}

DType onnx_dtype(int64_t code)
{
    return type_of(code).dtype;
}

const char *onnx_type_name(int64_t code)
{
    return type_of(code).name;
}
