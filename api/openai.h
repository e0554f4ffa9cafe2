/* What the routes of OpenAI's API share. */
#pragma once

#include <stdbool.h>

#include "engine/base/buffer.h"
#include "engine/base/error.h"

/* Whether a path belongs to that API, be it a route or not. */
bool openai_owns_path(const char *path);

/* The value of a reply's "error". */
void openai_put_error(Buffer *out, unsigned status, const Error *err);
