/* A model's local functions, and the attributes that calls pass to them. */
#pragma once

#include "engine/formats/onnx/model_file.h"

enum {
    MAX_ATTRIBUTES = 256 /* of a node or a function */
};

typedef struct Call Call;

struct Call {
    const Onnx__Function *function;
    const Onnx__Node *node;
    const Call *outer; /* the call in whose function the node lies, if any */
};

bool functions_index(OnnxFile *file, StringMap *index);

/* Sets *out to the function that a node calls, or to NULL. */
bool functions_find(OnnxFile *file, const StringMap *index, const Onnx__Node *node,
                    const Onnx__Function **out);

/* Follows an attribute that refers to one of its function's. NULL if the call leaves that out. */
const Onnx__Attribute *call_attribute(const Call *call, const Onnx__Attribute *attribute);
