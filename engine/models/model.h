/* A loaded model. It is read-only and reference-counted, so lanes and requests share it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "engine/base/error.h"
#include "engine/graph/graph.h"
#include "engine/kernels/kernels.h"

typedef struct Generator Generator;

typedef struct {
    const Kernels *kernels;
    bool int8;      /* quantise a checkpoint's weights; an ONNX model runs as it is written */
    size_t threads; /* to load with */
    size_t max_batch_size; /* rows that a tensor model may join along axis 0; 0 to join none */
} ModelOptions;

/* Exactly one of `graph` and `generator` is set. */
typedef struct {
    Graph *graph;         /* a tensor model */
    Generator *generator; /* a checkpoint that generates tokens */
    size_t max_batch_size;
    size_t bytes; /* held in memory */
    atomic_size_t references;
} Model;

/* Loads a checkpoint folder or an .onnx file. The caller has the one reference. */
Model *model_load(const char *path, const ModelOptions *options, Error *err);

Model *model_retain(Model *model);

/* Accepts NULL. */
void model_release(Model *model);
