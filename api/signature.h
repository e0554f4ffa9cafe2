/* Any model's inputs and outputs, as tensors. A checkpoint takes text or ids, and gives its
 * sequences padded to one length. */
#pragma once

#include "engine/models/model.h"

/* A checkpoint's, by index. Text comes last, as a model with no tokenizer lacks it. */
enum {
    IN_IDS,
    IN_MASK,
    IN_TEXT,
};

enum {
    OUT_SEQUENCES,
    OUT_LENGTHS,
    OUT_SCORES,
    OUT_TEXT,
};

typedef enum {
    SIDE_INPUT,
    SIDE_OUTPUT,
} Side;

/* "input" or "output". */
const char *side_name(Side side);

size_t model_io_count(const Model *model, Side side);
TensorSpec model_io_spec(const Model *model, Side side, size_t index);

/* The index of a tensor. The error lists the names that there are. */
bool model_io_find(const Model *model, Side side, const char *name, size_t *index, Error *err);

/* "onnx_onnxv1", "pipeline" or "transformers". */
const char *model_io_platform(const Model *model);
