/* Conv and Dense on a quantised input. A pass gives them I8 weights, with the size of a step in
 * each column as an attribute, and the input as the kernels' type of byte. */
#pragma once

#include "engine/ops/fused.h"

/* Either one step for each column, or one for all. */
#define FUSED_WEIGHT_SCALES PASS_PREFIX "weight_scales"

/* With these, a Conv that has no residual quantises its result. The zero point gives the type. */
#define FUSED_OUT_SCALE PASS_PREFIX "out_scale"
#define FUSED_OUT_ZERO PASS_PREFIX "out_zero"

enum {
    INPUT_SCALE = INPUT_RESIDUAL + 1, /* of the input; these two may be omitted */
    INPUT_ZERO,

    WORD_BYTES = 4,          /* the depth is a multiple of this */
    MOST_BYTE_DEPTH = 65536, /* at which a sum of products still fits 32 bits */
};

/* Bytes -> the same numbers, give or take 128, as the kernels' type of byte. */
extern const OpDef op_kernel_bytes;

/* (a, b) -> quantize(dequantize(a) combined with dequantize(b)), with broadcasting. */
extern const OpDef op_quantized_binary;

typedef struct {
    Quantization sides[2];
    Binary operation;
    Activation activation;
    Quantization out;
} QuantizedBinary;

/* From one scale, and a zero point that is one byte. */
Quantization int8_quantization(float scale, const Tensor *zero);

/* Its type is DTYPE_NONE if the node does not quantise its result. */
Quantization int8_output_quantization(const Node *node);

/* Checks the type of each input, which depends on the weights', and reads the quantisation. */
bool int8_configure(Quantization *how, const OpPlan *plan, const Packed *weights, Error *err);

static inline bool is_int8(const Packed *weights)
{
    return weights && weights->dtype == DTYPE_I8;
}
