/* From a job that generates to its reply, whichever dialect writes that. */
#pragma once

#include "api/http/exchange.h"
#include "engine/jobs/generate.h"

/* The event as it should be sent, which may be with nothing in it. Its first token is timed. */
GenerationEvent generate_open_event(Exchange *exchange, const JobEvent *event);

/* The first warning of a job's results, or NULL. Those of one request are all the same. */
const char *generate_warning(const Job *job, size_t inputs);

/* The member "warnings", unless `warning` is NULL. */
void generate_put_warnings(Buffer *out, const char *warning);

/* Roughly the bytes of JSON that a job's results make. */
size_t generate_reply_cost(const Job *job, size_t inputs);
