/* The JSON of a request's body. cJSON is too slow and inexact for a tensor's "data", so those
 * values are lifted out as text, and cJSON parses the small rest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/json.h"
#include "engine/tensor/dtype.h"

typedef struct {
    size_t input; /* its place in "inputs" */
    Bytes text;
} LiftedData;

/* Starts as {0}. */
typedef struct {
    cJSON *root; /* an object with no key twice; in it, each lifted value is [] */
    LiftedData *lifted;
    size_t lifted_count;
    size_t lifted_capacity;
} RequestJson;

/* `text` has a NUL at or after its end. The lifted values point into it, and a failure may
 * overwrite it. Free `out` in either case. */
bool request_json_parse(char *text, size_t size, size_t max_depth, RequestJson *out, Error *err);

/* The text of an input's "data", or NULL. */
const Bytes *request_json_data(const RequestJson *request, size_t input);

void request_json_free(RequestJson *request);
