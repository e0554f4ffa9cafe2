/* The JSON of an encoder's results, as transformers' pipelines give them. */
#pragma once

#include "engine/jobs/encode/encode.h"

/* A list of the settings' `dimensions` numbers. */
void encode_put_vector(Buffer *out, const Job *job, size_t input);

/* The best `count` labels, as objects with commas between them and no brackets. */
bool encode_put_labels(Buffer *out, const Job *job, size_t input, size_t count, Error *err);

/* A list, which is an input's vector, its best labels or its entities. */
bool encode_put_result(Buffer *out, const Job *job, size_t input, Error *err);

/* Adds the member that says so to an object, if something was cut. */
void encode_put_truncated(Buffer *out, bool truncated);

/* Roughly the bytes of all its results' JSON. */
size_t encode_reply_cost(const Job *job);
