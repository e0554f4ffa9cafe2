/* Computes a convolution a block of pixels at a time, as conv.c has planned it. */
#pragma once

#include "engine/ops/conv/window.h"
#include "engine/ops/fused.h"
#include "engine/ops/matmul/epilogue.h"
#include "engine/ops/matmul/rhs.h"

enum {
    MOST_BLOCK_ROWS = 96
};

typedef enum {
    METHOD_PATCHES,
    METHOD_POINTWISE, /* the pixels are the patches */
    METHOD_DEPTHWISE, /* groups of a few channels, with a filter for each channel */
    METHOD_DOTS,      /* too few filters to fill a vector, so that runs along the patch */
    METHOD_WINOGRAD,  /* whose "pixels" are tiles, and whose patches are their factors */
} Method;

typedef struct {
    Window window;
    Rhs filters;
    Epilogue epilogue;
    Method method;
    bool gives_integers;
    Quantization how;
    Quantization out_how; /* of DTYPE_NONE unless the output is bytes */
    size_t results; /* the offset in a thread's scratch memory of those still to be quantised */
    size_t depth;   /* of a patch in words, which hold a float or four bytes */
    size_t pixels;  /* of the output, over the whole batch */
    size_t block;   /* pixels in an item */
    size_t parts;   /* items between which a block's panels are shared out */
} ConvState;

void conv_compute_block(const OpPlan *plan, size_t item, void *scratch);

/* Some output pixels by METHOD_DEPTHWISE. */
typedef struct {
    const Window *window;
    Packed weights;
    const float *bias;
    const float *image;
    size_t skipped; /* elements of the batch that come before `image` */
    Interval pixels;
    Product product; /* from the first of them on */
} Depthwise;

void conv_filter(const Kernels *kernels, const Depthwise *job, Tap *taps);
