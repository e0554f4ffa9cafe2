/* Growing bytes. A failed allocation is remembered, so a writer checks once, at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/base/error.h"

/* Starts as {0}. Once anything is appended, `data` has a NUL after its `size` bytes. */
typedef struct {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
} Buffer;

void buffer_append(Buffer *buffer, const void *data, size_t size);
void buffer_append_text(Buffer *buffer, const char *text);
void buffer_printf(Buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Room for `size` more bytes, or NULL. Write there, then call buffer_resize. */
char *buffer_reserve(Buffer *buffer, size_t size);

/* Cuts the buffer, or extends it over reserved room. */
void buffer_resize(Buffer *buffer, size_t size);

/* The contents as a C string; never NULL. */
const char *buffer_text(const Buffer *buffer);

bool buffer_check(const Buffer *buffer, Error *err);
void buffer_free(Buffer *buffer);
