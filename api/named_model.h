/* For routes whose model is named in the body, as OpenAI's are. */
#pragma once

#include "api/http/exchange.h"

/* Sets exchange->served from the body's "model". A full queue is told here, before any text is
 * tokenized. */
bool find_named_model(Exchange *exchange, const cJSON *root, Error *err);
