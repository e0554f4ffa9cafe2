#pragma once

#include <stdbool.h>

#include "engine/base/buffer.h"
#include "engine/runtime/registry.h"

/* Appends a shell command that sends the model a small request. `url` has no path. With a key, the
 * command takes it from $BEAMD_API_KEY. */
void example_command(const ServedModel *served, const char *url, bool needs_key, Buffer *out);
