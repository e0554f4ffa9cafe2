/* What the tensor interfaces that take either texts or ids share. */
#pragma once

#include "engine/tensor/tensor.h"

/* The first inputs of each of them. Any others lie between the mask and the texts. */
enum {
    IN_IDS,
    IN_MASK,
};

/* Checks the `count` inputs that the model has, and gives the one of the ids and the texts that was
 * sent. The texts are at `text_index`, if the model has so many. Each other input must go with the
 * one that has its type, and have that one's shape. */
const Tensor *text_tensors_choose(const Tensor *inputs, const TensorSpec *specs, size_t count,
                                  size_t text_index, Error *err);

bool text_tensors_text(const Tensor *texts, const char *name, size_t row, Bytes *out, Error *err);

/* Moves the numbers that the mask keeps to the start of their row, and gives that. */
const int64_t *text_tensors_unmasked(const Tensor *numbers, const Tensor *mask, size_t row,
                                     size_t *count, Error *err);
