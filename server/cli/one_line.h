#pragma once

#include "engine/base/buffer.h"
#include "engine/text/span.h"

/* For text from a file, which must not break the line or steer the terminal. */
void put_on_one_line(Span text, Buffer *out);
