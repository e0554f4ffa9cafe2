/* What beamd run says on stderr when an answer, or its input, is not whole. */
#pragma once

#include "engine/jobs/generate.h"

#define INPUT_CUT "--truncate cut the input to fit"
#define OUTPUT_CUT "the answer stopped at a length limit before its end (see --max-new-tokens)"

/* Gives a message or NULL. Only the first `sequences` count, and reaching a length that the
 * command's `parameters` ask for is no cut. */
const char *describe_cuts(const GenerationResult *result, size_t sequences,
                          const cJSON *parameters);

/* The item of `parameters` that limits the length, or NULL. */
const cJSON *asked_length(const cJSON *parameters);
