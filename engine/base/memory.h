/* Allocation that reports failure as an Error. Everything here is released with free(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#include "engine/base/error.h"
#include "engine/base/quota.h"

/* `count` zeroed elements. A count of zero still gives a pointer. */
void *mem_alloc(size_t count, size_t size, Error *err);

/* Uninitialised bytes for computing on: aligned to a cache line, and on huge pages when large. */
void *mem_alloc_aligned(size_t bytes, Error *err);

/* A copy of `size` bytes with a NUL after them. */
void *mem_copy(const void *data, size_t size, Error *err);

char *mem_printf(Error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Grows the array whose pointer is at `array` to hold `needed` elements. On failure it is kept. */
bool mem_reserve(void *array, size_t *capacity, size_t needed, size_t size, Error *err);

#define ARRAY_RESERVE(array, capacity, needed, err)                                                \
    mem_reserve(&(array), &(capacity), (needed), sizeof *(array), (err))

/* Has malloc keep the pages of large buffers for the next request, within a small part of what
 * requests may hold. Call once, at the start. */
void mem_tune(size_t bytes_in_flight);

/* Counts this thread's allocations on a meter, which may refuse them, until a call with NULL. */
void mem_use_meter(Meter *meter);

/* Frees, and takes the bytes off this thread's meter. After a plain free() they stay counted. */
void mem_free(void *memory);

/* Frees, and gives the pages back to the system, where malloc might keep them for one thread. */
void mem_free_pages(void *memory, size_t bytes);

/* Reports that `bytes` could not be had, and gives NULL. */
void *mem_exhausted(size_t bytes, Error *err);
