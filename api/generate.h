/* What the routes that run a search share. */
#pragma once

#include <stddef.h>

#include "engine/base/buffer.h"
#include "engine/runtime/generation.h"

/* The members "token_ids" and, where the event has them, "beams". */
void generate_put_progress(Buffer *out, const GenerationEvent *event);

/* Roughly the bytes of JSON that a job's results make. */
size_t generate_reply_cost(const Job *job, size_t inputs);
