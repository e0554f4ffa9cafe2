/* The models that tests/fixtures/make_layer_cases.py writes. They run only once compiled. */
#pragma once

#include "engine/graph/executor.h"

enum {
    MOST_FED = 256
};

typedef struct {
    Graph *graph;
    Tensor inputs[MOST_FED]; /* their data is the case's own */
    Workspace workspace;
    Execution *execution;
} FedCase;

/* Imports the model. A test may then change it. */
FedCase *fed_open(const char *name, const Kernels *kernels);

/* Makes inputs of the constants that are named so, and compiles. */
bool fed_compile(FedCase *fed, Error *err);

bool fed_run(FedCase *fed, Error *err);
void fed_close(FedCase *fed);

/* Compares the outputs with the reference's, on each instruction set. */
void fed_check(const char *name);

/* A node of this operator, which must exist. */
Node *fed_node(const FedCase *fed, const char *op);

/* Gives a constant or input a new shape, and repeats its old bytes to fill that. */
void fed_reshape(Tensor *tensor, DType dtype, Shape shape);
