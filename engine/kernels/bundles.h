/* A form of byte products for CPUs that have no instruction to sum them in 32 bits.
 *
 * x86 multiplies an unsigned byte by a signed one, and adds pairs of such products in 16 bits.
 * Widening each pair costs as much again. So the depth is cut into bundles of 32 channels, and 8
 * pairs are added before they are widened. A bundle has two halves: the first two channels of every
 * four, and the other two. Both sides are rounded so that no half is longer than a limit, and by
 * the Cauchy-Schwarz inequality no half's sum can then overflow. After the Hadamard transform, that
 * takes hardly any precision from the weights. Rows lose none, since the instruction that widens
 * also multiplies, which gives each half a scale of its own. */
#pragma once

#include <stdint.h>

enum {
    BUNDLE = 32,
    BUNDLE_BIAS = 128, /* is added to each weight, as the unsigned side */

    /* Before rounding, which can add 2 to a length and 1 to a pair. 212 * 154 < 2^15. */
    BUNDLE_WEIGHT_LENGTH = 210,
    BUNDLE_ROW_LENGTH = 152,
    BUNDLE_ROW_PAIR = 127, /* the sum of two neighbours' sizes, so that their products fit too */
};

/* A bundle of a row. */
typedef struct {
    int8_t values[BUNDLE];
    uint16_t starts[2]; /* of each half's sum: what takes the bias away again, modulo 2^16 */
    int16_t scales[2];  /* of each half, in units of the row's scale */
} Bundle;
