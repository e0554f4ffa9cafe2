/* ONNX's numbers for element types. */
#pragma once

#include <stdint.h>

#include "engine/tensor/dtype.h"

/* DTYPE_NONE for a type that beamd lacks. */
DType onnx_dtype(int64_t code);

/* ONNX's name for any type, such as "FLOAT8E4M3FN". */
const char *onnx_type_name(int64_t code);
