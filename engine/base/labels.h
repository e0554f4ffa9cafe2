#pragma once

#include <stddef.h>

/* The names of a model's classes: a list with an item for each output that has its own. */
typedef struct ClassLabels {
    const char *output; /* NULL for all outputs */
    const char *const *names;
    size_t count;
    const struct ClassLabels *next;
} ClassLabels;
