/* A stack's position tables. The roundings of those that are computed follow transformers'. */
#pragma once

#include "engine/models/transformer/transformer.h"
#include "engine/models/transformer/weight_reader.h"

void positions_load(WeightReader *reader, const Transformer *model, Stack *stack);
