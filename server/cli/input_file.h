/* What commands work on. Unlike a model's files, it may be a pipe. A path of NULL is stdin. */
#pragma once

#include "engine/base/buffer.h"

/* For messages. */
const char *input_name(const char *path);

bool input_read(const char *path, size_t limit, Buffer *out, Error *err);
