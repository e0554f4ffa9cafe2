/* Compares kernels with scalar references, at every tail length. It needs no test library, so that
 * it also runs cross-compiled, under emulation. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "engine/kernels/kernels.h"
#include "tests/support/random.h"

enum {
    LONGEST_ROW = 70
}; /* past four of the widest vectors */

typedef struct {
    const Kernels *kernels;
    Random random;
    size_t comparisons;
    size_t failures;
} Check;

/* Memory that ends where an unreadable page begins, so that a kernel which overruns it crashes. It
 * lasts until check_release. Its start is aligned only as its size is. */
void *check_memory(size_t bytes);
void check_release(void);

/* Such memory, with values between -scale and scale. */
float *check_floats(Check *check, size_t count, float scale);

/* Counts, and prints the first few, failures. NaN matches NaN. `size` is for the message. */
void check_close(Check *check, const char *what, size_t size, double got, double expected,
                 double tolerance);

#define CHECK_ROW(name) void check_##name(Check *check);
#include "tests/engine/kernels/checks.def"
#undef CHECK_ROW

/* Runs every check on one set of kernels. */
Check check_all(const Kernels *kernels);
