/* Numbers as spreadsheets write them, with either decimal mark and perhaps in groups of digits. */
#pragma once

#include "engine/text/span.h"

/* Empty, or a usual word for that, such as NA. */
bool cell_is_missing(Span cell);

/* Reads it with '.' or ',' as the decimal mark. TRUE and FALSE are 1 and 0. A whole number is
 * exact, and any other is the nearest FP64. */
bool cell_read_number(Span cell, char mark, long double *out);

/* With either mark. */
bool cell_is_number(Span cell);
