/* The models that tests/fixtures/make_onnx_cases.py writes. */
#pragma once

#include "engine/base/file.h"
#include "engine/graph/graph.h"

Path case_path(const char *name);

/* Imports and plans a model without compiling it, so that nothing is folded away. */
Graph *case_import(const char *name);

/* Runs a model that checks itself: as written on each instruction set, and then compiled. */
void case_check(const char *name);

/* Floats may differ by rounding. */
void assert_tensors_agree(const char *what, const Tensor *got, const Tensor *expected);
