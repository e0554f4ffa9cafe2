#include "api/codec/decimal_powers.h"

#include <stdio.h>
#include <stdlib.h>

double powers_for_floats[2 * FLOAT_POWER_REACH + 1];
long double powers_for_doubles[2 * DOUBLE_POWER_REACH + 1];

__attribute__((constructor)) static void fill_powers(void)
{
    for (int n = -DOUBLE_POWER_REACH; n <= DOUBLE_POWER_REACH; n++) {
        char text[16];
        snprintf(text, sizeof text, "1e%d", n);
        powers_for_doubles[DOUBLE_POWER_REACH + n] = strtold(text, NULL);
        if (abs(n) <= FLOAT_POWER_REACH)
            powers_for_floats[FLOAT_POWER_REACH + n] = strtod(text, NULL);
    }
}
