#pragma once

#include "engine/base/random.h"

static inline uint64_t random_below(Random *random, uint64_t bound)
{
    return random_next(random) % bound;
}
