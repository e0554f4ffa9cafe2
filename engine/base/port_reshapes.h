#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* -1 is a size that may vary. */
typedef struct {
    const int64_t *sizes;
    size_t count;
} PortSizes;

/* A list with an item for each input or output that clients see in another shape than the network's
 * own. */
typedef struct PortReshape {
    const char *name;
    bool is_output;
    bool has_batch; /* both shapes have one more axis at their start, of any size */
    PortSizes served;
    PortSizes own;
    const struct PortReshape *next;
} PortReshape;
