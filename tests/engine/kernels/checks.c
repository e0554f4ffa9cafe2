#include "tests/engine/kernels/checks.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_BLOCKS = 64,
    BLOCK_BYTES = 8 * MEBIBYTE,
};

static char *block_ends[MOST_BLOCKS];
static size_t blocks_in_use;

void *check_memory(size_t bytes)
{
    if (blocks_in_use == MOST_BLOCKS || bytes > BLOCK_BYTES)
        abort();
    char **end = &block_ends[blocks_in_use++];
    if (!*end) {
        const size_t page = (size_t)sysconf(_SC_PAGESIZE);
        char *start = mmap(NULL, BLOCK_BYTES + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mprotect(start, BLOCK_BYTES, PROT_READ | PROT_WRITE) != 0)
            abort();
        *end = start + BLOCK_BYTES;
    }
    return *end - bytes;
}

void check_release(void)
{
    blocks_in_use = 0;
}

float *check_floats(Check *check, size_t count, float scale)
{
    float *values = check_memory(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = scale * (float)(2 * random_unit(&check->random) - 1);
    return values;
}

void check_close(Check *check, const char *what, size_t size, double got, double expected,
                 double tolerance)
{
    check->comparisons++;
    if (got == expected || (isfinite(expected) && fabs(got - expected) <= tolerance) ||
        (isnan(got) && isnan(expected)))
        return;
    if (check->failures++ < 10)
        fprintf(stderr, "%s: %s at size %zu gave %.9g, not %.9g\n", check->kernels->name, what,
                size, got, expected);
}

Check check_all(const Kernels *kernels)
{
    Check check = {.kernels = kernels};
#define CHECK_ROW(name) check_##name(&check), check_release();
#include "tests/engine/kernels/checks.def"
    return check;
}
