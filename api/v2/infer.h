/* What the two halves of infer and infer_stream share. */
#pragma once

#include "api/codec/decimal.h"
#include "api/v2/v2.h"
#include "engine/jobs/inference.h"

typedef struct {
    size_t index;   /* among the model's outputs */
    size_t classes; /* 0 for the tensor itself */
    bool binary;
} ChosenOutput;

typedef struct {
    InferenceRequest call;
    ChosenOutput *outputs;
    size_t output_count;
    char json_size[DECIMAL_ROOM]; /* for the reply's header */
} InferState;

/* Makes the job, and fills in exchange->state. */
bool infer_start(Exchange *exchange, Error *err);
