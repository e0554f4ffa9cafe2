/* From a body's JSON to a job that generates, whichever protocol names its keys. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "api/http/exchange.h"
#include "engine/base/json.h"
#include "engine/jobs/generate.h"

typedef struct {
    GenerationInput *items; /* these last only as long as the exchange's JSON */
    size_t count;
    bool is_list;
    Echo echo;
} GenerateInputs;

/* Refuses a model that takes only tensors. */
bool generate_check_model(const ServedModel *served, Error *err);

/* Moves all of the body's members into its "parameters", as Triton does, and gives that object,
 * after parameters_translate. `own_keys` stay, and end with NULL. */
cJSON *generate_gather_parameters(Exchange *exchange, cJSON *root, const char *const *own_keys,
                                  Error *err);

/* Reads a text or a list of ids, or a list of either. */
bool generate_read_inputs(Exchange *exchange, const cJSON *given, bool is_text, GenerateInputs *out,
                          Error *err);

/* Sets exchange->job. */
bool generate_create_job(Exchange *exchange, const GenerateInputs *inputs, const cJSON *parameters,
                         Error *err);
