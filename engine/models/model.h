/* A loaded model. It is read-only and reference-counted, so lanes and requests share it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "engine/base/error.h"
#include "engine/graph/graph.h"
#include "engine/kernels/kernels.h"

typedef struct Generator Generator;
typedef struct Pipeline Pipeline;

/* On each search, within the model's own. Each is 0 for none. */
typedef struct {
    size_t beams;
    size_t input_tokens;
    size_t output_tokens;
} SearchLimits;

typedef struct {
    const Kernels *kernels;
    bool int8;      /* quantise a checkpoint's weights; an ONNX model runs as it is written */
    size_t threads; /* to load with */
    size_t max_batch_size; /* rows that a tensor model may join along axis 0; 0 to join none */
    SearchLimits limits;
} ModelOptions;

/* An ONNX model has `graph`, and a checkpoint has `generator`. A pipeline has `pipeline` and
 * `graph`, and with a tokenizer `generator` too. */
typedef struct {
    Graph *graph;         /* its inputs and outputs are the model's */
    Generator *generator; /* makes tokens of text or ids */
    Pipeline *pipeline;
    size_t max_batch_size;
    SearchLimits limits;
    bool is_counted; /* in model_total_bytes */
    size_t bytes;    /* held in memory */
    atomic_size_t references;
    Arena arena;              /* for what its server needs as long as the model, such as labels */
    struct ModelStats *stats; /* its registry's, or NULL */
} Model;

/* Loads a checkpoint folder, a pipeline's folder or an .onnx file. The caller has the one
 * reference. */
Model *model_load(const char *path, const ModelOptions *options, Error *err);

/* Whether its tensor requests run a search, and so take parameters and have events. */
bool model_searches(const Model *model);

/* The bytes that all loaded models hold. */
size_t model_total_bytes(void);

Model *model_retain(Model *model);

/* Accepts NULL. */
void model_release(Model *model);
