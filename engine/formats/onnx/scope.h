/* The names that the nodes of one ONNX graph, or of one call to a function, can see. */
#pragma once

#include "engine/formats/onnx/model_file.h"

/* An outer value that a subgraph reads. */
typedef struct {
    ValueId outer;
    const Graph *graph;
    ValueId inner;
} Capture;

typedef struct {
    Capture *items;
    size_t count;
    size_t capacity;
} Captures;

typedef struct Scope Scope;

struct Scope {
    OnnxFile *file;
    Graph *graph;
    StringMap names;
    Scope *outer;       /* of a subgraph */
    Captures *captures; /* of the node that holds that subgraph */
};

/* Gives a value, or NO_VALUE, a name that must be new. The name is borrowed. */
bool scope_bind(Scope *scope, const char *name, ValueId id);

/* Adds a named value. The empty name gives NO_VALUE. */
bool scope_define(Scope *scope, const char *name, ValueId *out);

/* Adds a constant that owns the tensor's data, which is freed on failure. */
bool scope_define_constant(Scope *scope, const char *name, const Tensor *tensor);

/* The value that this scope itself has under a name, or NO_VALUE. */
ValueId scope_find(const Scope *scope, const char *name);

/* Looks in outer scopes too, and captures what it finds there. The empty name gives NO_VALUE. */
bool scope_resolve(Scope *scope, const char *name, ValueId *out);

/* Appends an input to a subgraph for each capture of its node. */
bool captures_add_inputs(const Captures *captures, Graph *graph, Error *err);
