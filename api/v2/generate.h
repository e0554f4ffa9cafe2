/* What infer_stream shares with generate_stream. */
#pragma once

#include "engine/jobs/generate.h"

/* The members "token_ids" and, where the event has them, "details" and "beams". */
void generate_put_progress(Buffer *out, const GenerationEvent *event);
