/* Arithmetic on counts and sizes. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    CACHE_LINE = 64,
    MEBIBYTE = 1 << 20,
};

static inline size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t divide_up(size_t n, size_t divisor)
{
    return n / divisor + (n % divisor != 0);
}

static inline size_t round_up(size_t n, size_t multiple)
{
    return divide_up(n, multiple) * multiple;
}

/* A stride for rows of `n` floats: an odd number of cache lines, so that the rows do not all fall
 * in the same cache sets. */
static inline size_t padded_stride(size_t n)
{
    const size_t line = CACHE_LINE / sizeof(float);
    return round_up(n, line) | line;
}
