/* Tensors as text for people. */
#pragma once

#include <stdbool.h>

#include "engine/base/buffer.h"
#include "engine/tensor/tensor.h"

typedef struct {
    bool full;    /* otherwise, past 1000 elements, only three at each end of an axis show */
    bool indices; /* one "[i, j] = value" a line, in place of brackets */
} PrintOptions;

/* Appends nested brackets as numpy's array2string lays them out, with no newline at the end. */
void tensor_print(const Tensor *tensor, PrintOptions options, Buffer *out);

/* The same, between a line of the name, type and shape and a last newline. */
void tensor_print_named(const char *name, const Tensor *tensor, PrintOptions options, Buffer *out);
