/* Numbers to and from JSON's decimal text: the values that strtod gives, and short text that reads
 * back exactly, at many times the C library's speed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    DECIMAL_ROOM = 48 /* that a writer may touch for each number; its text is shorter */
};

/* Each writer gives the end of its text, which has no NUL. Floats come as a list, with a comma
 * after each; those that are not finite become the strings "NaN", "Infinity" and "-Infinity". */
char *decimal_write_floats(char *out, const float *values, size_t count);
char *decimal_write_doubles(char *out, const double *values, size_t count);
char *decimal_write_unsigned(char *out, uint64_t value);
char *decimal_write_signed(char *out, int64_t value);

/* Each reader takes the number at `text` and gives its end, or NULL when there is none or it lies
 * outside the type. `*end` must be readable, and no part of a number. Floats may also be NaN,
 * Infinity or -Infinity, bare or quoted. */
const char *decimal_read_float(const char *text, const char *end, float *out);
const char *decimal_read_double(const char *text, const char *end, double *out);

/* Takes any spelling of a whole number, such as 100, 100.0 or 1e2. */
const char *decimal_read_integer(const char *text, const char *end, bool *negative,
                                 uint64_t *magnitude);
