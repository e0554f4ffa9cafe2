/* What the routes that embed, rank and label texts share in reading a request. */
#pragma once

#include "api/http/exchange.h"
#include "engine/jobs/encode/encode.h"

/* Says what a model does in place of what the route wants of it, and where. */
bool encode_refuse_model(const ServedModel *served, const char *wanted, Error *err);

/* Zeroed inputs for the items of a list, or for a lone item, in the scratch arena. */
EncodeInput *encode_alloc_inputs(Exchange *exchange, const cJSON *items, size_t *count, Error *err);

/* Reads an item that must be a string. `key` is that of the item, or of its list. */
bool encode_read_text(const cJSON *item, const char *key, Span *out, Error *err);

/* Sets exchange->job. The model's configured parameters are its defaults. */
bool encode_create_job(Exchange *exchange, EncodeRequest *request, Error *err);
