/* The kinds of model, which engine/models/model.c lists. */
#pragma once

#include "engine/models/model.h"

#define NO_TEXT_MESSAGE "this model takes tensors and does not generate text"

extern const ModelKind checkpoint_kind, encoder_kind, onnx_kind, pipeline_kind;

/* Makes a model of onnx_kind from a planned graph, which it takes over even if it fails. */
bool onnx_model_adopt(Model *model, Graph *network, Error *err);
