/* Runs the kernel checks for another architecture, for which no library is installed. */
#include <stdio.h>

#include "engine/base/utf8.h"
#include "tests/engine/kernels/checks.h"

/* Stands in for the one use of utf8proc, which is in writing error messages. */
size_t utf8_valid_prefix(const char *text, size_t size)
{
    (void)text;
    return size;
}

int main(void)
{
    size_t failures = 0;
    for (size_t i = 0; kernels_available(i); i++) {
        const Check check = check_all(kernels_available(i));
        printf("%s: %zu comparisons, %zu wrong\n", check.kernels->name, check.comparisons,
               check.failures);
        failures += check.failures;
    }
    return failures > 0;
}
