#include "tests/engine/kernels/checks.h"

enum {
    COLUMNS = 5
};

/* Makes a random tree over leaves [first, last], and sends the rows that `arrive` down it. */
static void grow(Check *check, const int8_t *columns, SieveSplit *splits, size_t first, size_t last,
                 uint64_t arrive, size_t *expected)
{
    if (first == last) {
        for (size_t row = 0; row < SIEVE_ROWS; row++)
            expected[row] = arrive >> row & 1 ? first : expected[row];
        return;
    }
    const size_t cut = first + random_below(&check->random, last - first);
    const SieveSplit split = {(uint16_t)random_below(&check->random, COLUMNS),
                              (int8_t)random_next(&check->random), (int8_t)(first + INT8_MIN)};
    splits[cut * SIEVE_TREES] = split;
    uint64_t above = 0;
    for (size_t row = 0; row < SIEVE_ROWS; row++)
        above |= (uint64_t)(columns[(size_t)split.column * SIEVE_ROWS + row] > split.threshold)
                 << row;
    grow(check, columns, splits, first, cut, arrive & ~above, expected);
    grow(check, columns, splits, cut + 1, last, arrive & above, expected);
}

void check_sieve(Check *check)
{
    for (size_t count = 0; count < SIEVE_LEAVES; count = 2 * count + 1) {
        int8_t *columns = check_memory(sizeof(int8_t[COLUMNS][SIEVE_ROWS]));
        SieveSplit *splits = check_memory(count * SIEVE_TREES * sizeof *splits);
        uint8_t *leaves = check_memory(sizeof(uint8_t[SIEVE_TREES][SIEVE_ROWS]));
        size_t expected[SIEVE_TREES][SIEVE_ROWS] = {0};
        for (size_t i = 0; i < (size_t)COLUMNS * SIEVE_ROWS; i++)
            columns[i] = (int8_t)random_next(&check->random);
        for (size_t tree = 0; tree < SIEVE_TREES; tree++)
            grow(check, columns, splits + tree, 0, count, UINT64_MAX, expected[tree]);
        check->kernels->sift(leaves, columns, splits, count);
        for (size_t tree = 0; tree < SIEVE_TREES; tree++) {
            for (size_t row = 0; row < SIEVE_ROWS; row++)
                check_close(check, "sift", count, leaves[tree * SIEVE_ROWS + row],
                            (double)expected[tree][row], 0);
        }
        check_release();
    }
}
