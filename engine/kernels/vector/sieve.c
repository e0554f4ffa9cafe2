/* Decision trees, with a row in each byte of a vector. */
#include "engine/kernels/vector/vec.h"

typedef int8_t VecRows __attribute__((vector_size(sizeof(Vec))));

enum {
    ROW_VECTORS = SIEVE_ROWS / sizeof(Vec),
    TREES_TOGETHER = SIEVE_TREES / ROW_VECTORS,
};

INLINE void sift_trees(uint8_t *leaves, const int8_t *columns, const SieveSplit *splits,
                       size_t count)
{
    VecRows right = (VecRows){0} + INT8_MIN;
    VecRows at[TREES_TOGETHER][ROW_VECTORS];
    UNROLLED_FOR (size_t i = 0; i < TREES_TOGETHER * ROW_VECTORS; i++)
        at[i / ROW_VECTORS][i % ROW_VECTORS] = right;
    for (; count > 0; count--, splits += SIEVE_TREES) {
        right += 1;
        UNROLLED_FOR (size_t tree = 0; tree < TREES_TOGETHER; tree++) {
            const SieveSplit *split = &splits[tree];
            const int8_t *column = columns + (size_t)split->column * SIEVE_ROWS;
            UNROLLED_FOR (size_t v = 0; v < ROW_VECTORS; v++) {
                const VecRows values = (VecRows)vec_load(column + v * sizeof(Vec));
                const VecRows moves =
                    (values > split->threshold) & ~(at[tree][v] < split->first_leaf);
                at[tree][v] = (moves & right) | (~moves & at[tree][v]);
            }
        }
    }
    UNROLLED_FOR (size_t i = 0; i < TREES_TOGETHER * ROW_VECTORS; i++)
        vec_store(leaves + i * sizeof(Vec), (Vec)(at[i / ROW_VECTORS][i % ROW_VECTORS] ^ INT8_MIN));
}

void KERNEL(sift)(uint8_t *leaves, const int8_t *columns, const SieveSplit *splits, size_t count)
{
    for (size_t tree = 0; tree < SIEVE_TREES; tree += TREES_TOGETHER)
        sift_trees(leaves + tree * SIEVE_ROWS, columns, splits + tree, count);
}
