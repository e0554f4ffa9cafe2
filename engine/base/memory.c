#include "engine/base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/base/sizes.h"

enum {
    HUGE_PAGE = 2 * MEBIBYTE,
    LARGEST_KEPT_BLOCK = 32 * MEBIBYTE, /* the most that glibc allows */
};

static _Thread_local Meter *thread_meter;

/* By itself glibc keeps only twice the largest block that it has freed, which a request's body,
 * tensors and reply can exceed, so each request would fault its pages in again. */
void mem_tune(size_t bytes_in_flight)
{
    const int largest = (int)size_min(bytes_in_flight / 32, LARGEST_KEPT_BLOCK);
    mallopt(M_MMAP_THRESHOLD, largest);
    mallopt(M_TRIM_THRESHOLD, 2 * largest);
}

void mem_use_meter(Meter *meter)
{
    thread_meter = meter;
}

void *mem_exhausted(size_t bytes, Error *err)
{
    error_format(err, ERR_NO_MEMORY, "out of memory (%zu more bytes were needed)", bytes);
    return NULL;
}

/* Passes on a new allocation, unless it failed or the meter refuses it. */
static void *counted(void *memory, size_t bytes, Error *err)
{
    if (memory && (!thread_meter || meter_add(thread_meter, malloc_usable_size(memory))))
        return memory;
    free(memory);
    return mem_exhausted(bytes, err);
}

void mem_free(void *memory)
{
    if (thread_meter && memory)
        meter_remove(thread_meter, malloc_usable_size(memory));
    free(memory);
}

void mem_free_pages(void *memory, size_t bytes)
{
    const size_t page = (size_t)getpagesize();
    const size_t skipped = round_up((uintptr_t)memory, page) - (uintptr_t)memory;
    if (bytes >= skipped + page)
        madvise((char *)memory + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
    free(memory);
}

void *mem_alloc(size_t count, size_t size, Error *err)
{
    return counted(calloc(size_max(count, 1), size_max(size, 1)), count * size, err);
}

void *mem_alloc_aligned(size_t bytes, Error *err)
{
    const bool huge = bytes >= HUGE_PAGE;
    void *memory = NULL;
    if (posix_memalign(&memory, huge ? HUGE_PAGE : CACHE_LINE, size_max(bytes, 1)) != 0)
        return mem_exhausted(bytes, err);
    if (huge)
        madvise(memory, bytes - bytes % HUGE_PAGE, MADV_HUGEPAGE);
    return counted(memory, bytes, err);
}

void *mem_copy(const void *data, size_t size, Error *err)
{
    char *copy = counted(malloc(size + 1), size, err);
    if (!copy)
        return NULL;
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
    return counted(length >= 0 ? text : NULL, strlen(format), err);
}

/* The meter is asked first, since growing cannot be undone. */
static void *grow(void *elements, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return NULL;
    if (!thread_meter)
        return realloc(elements, bytes);
    const size_t before = elements ? malloc_usable_size(elements) : 0;
    if (bytes <= before)
        return elements;
    if (!meter_add(thread_meter, bytes - before))
        return NULL;
    elements = realloc(elements, bytes);
    if (elements)
        meter_add(thread_meter, malloc_usable_size(elements) - bytes);
    return elements;
}

bool mem_reserve(void *array, size_t *capacity, size_t needed, size_t size, Error *err)
{
    if (needed <= *capacity)
        return true;
    const size_t grown = size_max(needed, size_max(2 * *capacity, 8));
    void *elements;
    memcpy(&elements, array, sizeof elements);
    elements = grow(elements, grown, size);
    if (!elements) {
        mem_exhausted(grown * size, err);
        return false;
    }
    memcpy(array, &elements, sizeof elements);
    *capacity = grown;
    return true;
}
