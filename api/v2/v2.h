/* What the routes of the Open Inference Protocol share. */
#pragma once

#include "api/http/exchange.h"

#define JSON_SIZE_HEADER "Inference-Header-Content-Length"

/* Opens a reply's object with the request's id and the model's name and version. */
void v2_put_identity(Exchange *exchange);
