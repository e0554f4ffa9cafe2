/* Element types. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    DTYPE_NONE,
    DTYPE_BOOL, /* one byte, 0 or 1 */
    DTYPE_U8,
    DTYPE_U16,
    DTYPE_U32,
    DTYPE_U64,
    DTYPE_I8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_BYTES, /* each element is a Bytes */
    DTYPE_COUNT,
    DTYPE_SEQUENCE = DTYPE_COUNT, /* never leaves a graph: see engine/ops/sequence/tensor_list.h */
} DType;

/* A string that lies elsewhere. It may hold NULs and need not end in one. */
typedef struct {
    const char *data;
    size_t size;
} Bytes;

size_t dtype_size(DType dtype);

/* The Open Inference Protocol's name, such as "FP32". */
const char *dtype_name(DType dtype);

/* DTYPE_NONE for an unknown name. Ignores case. */
DType dtype_from_name(const char *name);

static inline bool dtype_is_unsigned(DType dtype)
{
    return dtype == DTYPE_U8 || dtype == DTYPE_U16 || dtype == DTYPE_U32 || dtype == DTYPE_U64;
}

static inline bool dtype_is_integer(DType dtype)
{
    return dtype_is_unsigned(dtype) || dtype == DTYPE_I8 || dtype == DTYPE_I16 ||
           dtype == DTYPE_I32 || dtype == DTYPE_I64;
}

static inline bool dtype_is_float(DType dtype)
{
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16 || dtype == DTYPE_F32 || dtype == DTYPE_F64;
}
