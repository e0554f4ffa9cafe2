#include "engine/base/buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/memory.h"

char *buffer_reserve(Buffer *buffer, size_t size)
{
    Error unreported;
    if (buffer->failed || size > PTRDIFF_MAX ||
        !ARRAY_RESERVE(buffer->data, buffer->capacity, buffer->size + size + 1, &unreported)) {
        buffer->failed = true;
        return NULL;
    }
    return buffer->data + buffer->size;
}

void buffer_resize(Buffer *buffer, size_t size)
{
    if (size >= buffer->capacity)
        return;
    buffer->size = size;
    buffer->data[size] = '\0';
}

void buffer_append(Buffer *buffer, const void *data, size_t size)
{
    char *room = buffer_reserve(buffer, size);
    if (!room)
        return;
    if (size > 0)
        memcpy(room, data, size);
    buffer_resize(buffer, buffer->size + size);
}

void buffer_append_text(Buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(Buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *room = buffer_reserve(buffer, size);
    if (!room)
        return;
    va_start(arguments, format);
    vsnprintf(room, size + 1, format, arguments);
    va_end(arguments);
    buffer->size += size;
}

const char *buffer_text(const Buffer *buffer)
{
    return buffer->size > 0 ? buffer->data : "";
}

bool buffer_check(const Buffer *buffer, Error *err)
{
    if (buffer->failed)
        mem_exhausted(buffer->size, err);
    return !buffer->failed;
}

void buffer_free(Buffer *buffer)
{
    mem_free(buffer->data);
    *buffer = (Buffer){0};
}
