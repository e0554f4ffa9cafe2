/* The lines of stdin, however they end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/buffer.h"

/* Starts zeroed, but for `limit`. */
typedef struct {
    size_t limit;  /* the most bytes of a line that are kept */
    Buffer line;   /* the latest, without its ending */
    bool is_cut;   /* it was longer than the limit */
    size_t offset; /* bytes of input up to its end */

    Buffer opening; /* what was read to learn the ending */
    char ending;
} LineReader;

/* Gives false at the end of the input, and after a failure, which line_reader_close reports. */
bool line_reader_next(LineReader *reader);

bool line_reader_close(LineReader *reader, Error *err);
