/* The steps of json_prefix.c inside a literal, a string or a number. */
#pragma once

#include "engine/text/grammar/json_prefix.h"

typedef enum {
    STEP_REFUSED,
    STEP_TAKEN,
    STEP_CLOSED, /* the byte is the value's last */
} JsonStep;

/* Moves a frame of one of those shapes, which starts zeroed, past a byte. */
JsonStep json_scalar_step(JsonFrame *frame, unsigned char byte);

/* Whether a number or a literal may end where it is. */
bool json_scalar_is_whole(const JsonFrame *frame);
