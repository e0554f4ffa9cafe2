/* The parameters that clients of other servers send, on every route that takes parameters. */
#pragma once

#include <stdbool.h>

#include "api/http/exchange.h"
#include "engine/base/json.h"

/* Takes out those that are meant for the server, and puts the rest in the engine's terms. One that
 * asks for what the server lacks is refused by name. `parameters` may be NULL. */
bool parameters_translate(Exchange *exchange, cJSON *parameters, Error *err);

/* Replaces any parameter of that name, which must be a literal. Takes over `value`, which is NULL
 * when it could not be made. */
bool parameters_set(cJSON *parameters, const char *key, cJSON *value, Error *err);
