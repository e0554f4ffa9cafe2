/* The named tensors of a checkpoint, in whichever files and format they were published. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/mapped_file.h"
#include "engine/base/string_map.h"
#include "engine/tensor/tensor.h"

/* Its data is read-only, has any alignment, and lies wholly inside a mapped file. */
typedef struct {
    Tensor tensor;
    size_t strides[MAX_RANK]; /* in elements */
} StoredTensor;

typedef struct {
    MappedFile *files; /* check them after the last read */
    StoredTensor *tensors;
    size_t tensor_count;
    size_t tensor_capacity;
    StringMap index;
    Arena names;
} WeightFiles;

/* Accepts a zeroed value. */
void weight_files_close(WeightFiles *weights);

/* NULL when there is no such tensor. */
const StoredTensor *weight_files_find(const WeightFiles *weights, const char *name);

/* For the readers of each format. Copies the name. */
bool weight_files_add(WeightFiles *weights, const char *name, const StoredTensor *tensor,
                      Error *err);
