#pragma once

#include "engine/base/buffer.h"
#include "engine/text/span.h"

/* An item of a list of "logprobs", in chat and in transcripts. Leaves its object open. */
void open_token_logprob(Buffer *out, Span text, float log_probability);
