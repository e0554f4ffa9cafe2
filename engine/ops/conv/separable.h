/* The block that MobileNet and its kin are made of: an optional pointwise convolution, a depthwise
 * one and a pointwise one. It goes a few lines at a time, so the large images between them stay in
 * cache. The results are those of the three alone. */
#pragma once

#include "engine/ops/conv/window.h"
#include "engine/ops/matmul/linear.h"

extern const OpDef op_separable;

typedef struct {
    LinearParams expand; /* has no columns if there is none */
    LinearParams filter;
    LinearParams project;
    Window window;   /* the filter's, of rank 2 */
    bool adds_input; /* which has the result's shape, before the last activation */
} Separable;
