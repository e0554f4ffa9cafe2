/* What the two halves of infer and infer_stream share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "api/route.h"
#include "api/signature.h"

typedef struct {
    size_t index;   /* among the model's outputs */
    size_t classes; /* 0 for the tensor itself */
    bool binary;
} ChosenOutput;

typedef struct {
    TensorCall call;
    ChosenOutput *outputs;
    size_t output_count;
} InferState;

/* Makes the job, and leaves an InferState in exchange->state. */
bool infer_start(Exchange *exchange, Error *err);
