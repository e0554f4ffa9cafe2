/* stdin, stdout and stderr, in whatever state the parent process left them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/buffer.h"

/* Keeps other files from taking the number of a closed one, and has stdio wait on a non-blocking
 * one. Call it first of all. */
bool standard_streams_open(Error *err);

/* Writes the buffer to stdout, after all that stdio holds, and empties it. */
bool flush_text(Buffer *text, Error *err);

/* Whether a short write would end at once. */
bool descriptor_has_room(int fd);

/* Writes it all, waiting for room even if the descriptor is non-blocking. Fails with errno set. */
bool descriptor_write(int fd, const char *data, size_t size);
