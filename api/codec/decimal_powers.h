/* Powers of ten, correctly rounded, for the reader and the writer of decimal.h. */
#pragma once

#include <float.h>
#include <stdint.h>

_Static_assert(LDBL_MANT_DIG >= 64, "doubles are scaled in a wider type");

enum {
    FLOAT_POWER_REACH = 70,
    DOUBLE_POWER_REACH = 350,
};

/* Element REACH + n is 10^n. They are filled before main. */
extern double powers_for_floats[2 * FLOAT_POWER_REACH + 1];
extern long double powers_for_doubles[2 * DOUBLE_POWER_REACH + 1];

/* Eight '0' characters as one word. Words hold their first character in the lowest byte. */
#define EIGHT_ZEROS UINT64_C(0x3030303030303030)
