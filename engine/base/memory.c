#include "engine/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "engine/base/sizes.h"

enum {
    HUGE_PAGE = 2 * MEBIBYTE
};

void *mem_exhausted(size_t bytes, Error *err)
{
    error_format(err, ERR_NO_MEMORY, "out of memory (%zu more bytes were needed)", bytes);
    return NULL;
}

void *mem_alloc(size_t count, size_t size, Error *err)
{
    void *memory = calloc(size_max(count, 1), size_max(size, 1));
    return memory ? memory : mem_exhausted(count * size, err);
}

void *mem_alloc_aligned(size_t bytes, Error *err)
{
    const bool huge = bytes >= HUGE_PAGE;
    void *memory = NULL;
    if (posix_memalign(&memory, huge ? HUGE_PAGE : CACHE_LINE, size_max(bytes, 1)) != 0)
        return mem_exhausted(bytes, err);
    if (huge)
        madvise(memory, bytes - bytes % HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

void *mem_copy(const void *data, size_t size, Error *err)
{
    char *copy = malloc(size + 1);
    if (!copy)
        return mem_exhausted(size, err);
    if (size > 0)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *mem_printf(Error *err, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length >= 0 ? text : mem_exhausted(strlen(format), err);
}

bool mem_reserve(void *array, size_t *capacity, size_t needed, size_t size, Error *err)
{
    if (needed <= *capacity)
        return true;
    const size_t grown = size_max(needed, size_max(2 * *capacity, 8));
    void *elements;
    memcpy(&elements, array, sizeof elements);
    elements = reallocarray(elements, grown, size);
    if (!elements) {
        mem_exhausted(grown * size, err);
        return false;
    }
    memcpy(array, &elements, sizeof elements);
    *capacity = grown;
    return true;
}
