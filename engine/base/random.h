/* A seeded stream of random numbers (SplitMix64). */
#pragma once

#include <stdint.h>

/* The state starts as the seed. */
typedef struct {
    uint64_t state;
} Random;

/* The stream as it is after `count` more numbers. */
static inline Random random_skip(Random random, uint64_t count)
{
    return (Random){random.state + count * UINT64_C(0x9E3779B97F4A7C15)};
}

static inline uint64_t random_next(Random *random)
{
    *random = random_skip(*random, 1);
    uint64_t mixed = random->state;
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94D049BB133111EB);
    return mixed ^ mixed >> 31;
}

/* Strictly between 0 and 1. */
static inline double random_unit(Random *random)
{
    return ((double)(random_next(random) >> 12) + 0.5) * 0x1p-52;
}
