/* Mutators that know a format, and so get past its parser far more often than changes to bytes.
 * Each gives the input's new size. Parts of earlier inputs are kept, and grafted onto later ones.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "engine/base/sizes.h"
#include "tests/support/random.h"

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

/* For an input that ends with a JSON object. Any other has its bytes changed. */
size_t mutate_json(uint8_t *data, size_t size, size_t capacity, unsigned seed);

size_t mutate_onnx(uint8_t *data, size_t size, size_t capacity, unsigned seed);

/* A small integer, or one beside a power of two. */
static inline int64_t edgy_integer(Random *random)
{
    static const int powers[] = {4, 5, 6, 8, 12, 16, 20, 30, 31, 32, 53, 61, 62, 63};
    if (random_below(random, 3) > 0)
        return (int64_t)random_below(random, 13) - 3;
    const uint64_t power = UINT64_C(1) << powers[random_below(random, COUNT_OF(powers))];
    const uint64_t near = power + random_below(random, 3) - 1;
    return (int64_t)(random_below(random, 4) > 0 ? near : -near);
}
