/* What beamd run says on stderr when an answer, or its input, is not whole. */
#pragma once

#include "engine/runtime/generation.h"

/* The length that the command's parameters ask for, in tokens; SIZE_MAX if they ask for none. */
size_t asked_length(const cJSON *parameters);

/* Gives a message or NULL. Only the first `sequences` count, and reaching `asked` tokens is no cut.
 */
const char *describe_cuts(const GenerationResult *result, size_t sequences, size_t asked);

#define OUTPUT_CUT "the answer stopped at a length limit before its end (see --max-new-tokens)"
