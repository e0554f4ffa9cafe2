#pragma once

#include "engine/ops/op.h"

typedef struct {
    Packed weights;
    const float *bias; /* may be NULL */
    Activation activation;
    Smoothing smoothing; /* of the input, when the weights are I8: see engine/kernels/smoothing.h */
} LinearParams;

/* (x [..., depth], optional residual [..., columns]) -> activation(x * weights + bias + residual)
 */
extern const OpDef op_linear;

/* The layer on dense rows, which are bytes if its weights are. */
Matmul linear_matmul(const LinearParams *layer, const float *x, size_t rows, float *out,
                     const float *residual);

/* A multiplication as work for threads: blocks of rows by panels. */
OpPhase matmul_phase(const Kernels *kernels, const Matmul *job);
void matmul_items(const Kernels *kernels, const Matmul *job, size_t begin, size_t end);
