/* A thread that writes the log's lines to stderr, so that no other waits for whoever reads it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "engine/base/error.h"

/* Lines that found the queue full, or could not be written. */
extern atomic_size_t log_dropped_lines;

/* `report_loss` runs on the thread, when lines were dropped and stderr takes them again. */
bool log_writer_start(void (*report_loss)(size_t lines), Error *err);

/* Queues one line, with its line break, or drops it. */
void log_writer_put(const char *line, size_t size);

/* Waits for the queue to be written, but no more than half a second. */
void log_writer_flush(void);
