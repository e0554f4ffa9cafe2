/* Runs a pipeline's networks for many requests at once, as a Decoder. */
#pragma once

#include "engine/base/quota.h"
#include "engine/models/model.h"
#include "engine/models/pipeline/pipeline.h"

/* A Work's `inputs`: the run steps [next_step, end_step) of a request and then, if it has a
 * search, one row of the unroll step at `end_step`. With none, a search's source is the
 * pipeline's one input, and the first unroll step is the last that runs. */
typedef struct {
    Tensor *values;   /* the request's, by ValueId; run steps add to them, with data for free() */
    Meter *meter;     /* that counts what they add, or NULL */
    size_t row_bytes; /* of the values that it, or each of its hypotheses, starts with */
    size_t next_step;
    size_t end_step;
    size_t row;
    /* NULL, or one for each yield: the winners' states and per-step outputs are left here. */
    Tensor *collected;
} PipelineWork;

/* For kinds of model whose `self` is a Pipeline. */
extern const Decoder pipeline_decoder;

static inline const Pipeline *pipeline_of(const Model *model)
{
    return model->self;
}

/* The number of rows on which a run step's inputs agree, or 0 if they must run alone. */
size_t pipeline_joinable_rows(const Pipeline *pipeline, const PipelineStep *step,
                              const Tensor *values);

/* The size of a request's batch at an unroll step. */
typedef struct {
    size_t rows;
    size_t row_bytes; /* of the inputs that one hypothesis starts with */
} UnrollSize;

/* Fails unless the request's values fit the step, and agree on their number of rows. */
bool pipeline_measure_unroll(const Pipeline *pipeline, const PipelineStep *step,
                             const Tensor *values, UnrollSize *out, Error *err);
