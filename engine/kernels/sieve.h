/* What the kernel for decision trees works on. It asks every split of a tree about many rows at
 * once, which is quicker than following each row's own path if the tree is small. */
#pragma once

#include <stdint.h>

enum {
    SIEVE_ROWS = 64,
    SIEVE_TREES = 8,
    SIEVE_LEAVES = 256, /* of a tree, at most */
};

/* A tree's leaves are numbered from the left, starting at INT8_MIN, and its nth split is the one
 * that parts the nth leaf from the next. Rows start at the first leaf. A split moves those that are
 * at `first_leaf` or after it, and above `threshold` in its column, to the leaf on its right. */
typedef struct {
    uint16_t column;
    int8_t threshold;
    int8_t first_leaf; /* of those under it */
} SieveSplit;
