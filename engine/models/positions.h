/* A stack's position tables. The roundings of those that are computed follow transformers'. */
#pragma once

#include "engine/models/transformer.h"
#include "engine/models/weight_reader.h"

void positions_load(WeightReader *reader, const Transformer *model, Stack *stack);
