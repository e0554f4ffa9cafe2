/* Operators that only passes make. */
#pragma once

#include "engine/ops/general/arguments.h"

/* Attributes that passes give to the nodes that they fuse. */
#define FUSED_ACTIVATION PASS_PREFIX "activation"

/* Begins the names of ONNX Runtime's own operators. */
#define MICROSOFT "com.microsoft."

enum {
    ROTARY_AS_TABLES = -1 /* a rotary_embedding_dim: as many elements turn as the tables are for */
};

enum {
    /* The inputs of Conv and Dense. */
    INPUT_WEIGHTS = 1,
    INPUT_BIAS = 2,
    INPUT_RESIDUAL = 3,
};

static inline Activation node_activation(const Node *node)
{
    return (Activation)node_int(node, FUSED_ACTIVATION, ACTIVATION_NONE);
}

/* (x, constant matrix, optional constant bias, optional residual) -> activation(x * matrix + bias +
 * residual). The attribute transB is Gemm's; with it present, x must be a matrix too. */
extern const OpDef op_dense;

/* Makes a prepared Dense node also give the output of another that reads the same x, if it can.
 * The caller adds that output to the node. */
bool dense_join(Node *node, const Node *other);

/* x -> activation(x), by the attribute FUSED_ACTIVATION. */
extern const OpDef op_activate;

/* These move axis 1 to the end, and back. Lesser ranks pass unchanged. */
extern const OpDef op_channels_last;
extern const OpDef op_channels_first;

/* The axis of its input that each puts at `axis`. */
int channels_last_source(int axis, int rank);
int channels_first_source(int axis, int rank);

/* MaxPool, or with a second input Conv, for a layer that suits it. The image's channels are first,
 * but the weights' are last. */
extern const OpDef op_planar;
bool planar_suits(const Node *layer, const Tensor *weights);

/* (q, k, v, optional mask) -> softmax(q * k * scale + mask) * v, with MatMul's and Add's
 * broadcasting, where q, k, v and the result are transposed on their way. */
extern const OpDef op_fused_attention;

typedef struct {
    int64_t perms[4][4]; /* each keeps the last axis last, but k's may put it next to last */
    float scale;
    bool zeroes_nan; /* weights that are NaN, as in a row that is all masked, count as 0 */
} FusedAttention;

/* (x, optional zero point) -> x - zero point, as FP32. It takes DequantizeLinear's axis. */
extern const OpDef op_centre;

/* A vector of more than one element becomes [n, 1]. Anything else passes unchanged. */
extern const OpDef op_as_column;

/* (x, like) -> x with axes of length 1 added, so that it broadcasts to `like` from `axis` on. */
extern const OpDef op_align;

/* FP64 becomes FP32. Anything else passes unchanged. */
extern const OpDef op_narrow_doubles;

/* (mask, keys, optional past keys) -> what to add to scores, [batch, 1, 1 or queries, keys]: 0, or
 * the attribute `value`. The mask has a flag for each key, or for each query and key; or else each
 * row's end, and perhaps then each row's start. */
extern const OpDef op_key_mask;

/* Conv and MatMul of centred bytes, summed exactly, as INT32. */
extern const OpDef op_integer_conv;
extern const OpDef op_integer_matmul;
