#include <math.h>
#include <stdlib.h>

#include "engine/base/memory.h"
#include "engine/ops/attention/attend_rounded.h"
#include "tests/support/random.h"
#include "tests/support/testing.h"

enum {
    ROWS = 261, /* ends inside a block, a panel and a bundle */
    SIZE = 96,  /* has two sizes of Hadamard block */
    STRIDE = 3 * SIZE,
    COMPARED = 20 /* one row in so many */
};

/* Queries, keys and values side by side. Each has a channel that lies far from 0. */
static float *make_rows(void)
{
    Random random = {0};
    float *rows = malloc(sizeof *rows * ROWS * STRIDE);
    assert_non_null(rows);
    for (size_t i = 0; i < (size_t)ROWS * STRIDE; i++)
        rows[i] = (float)random_below(&random, 4001) / 1000 - 2 + (i % SIZE == 5 ? 12.0F : 0);
    return rows;
}

static void attend_by_definition(const Attend *job, const HeadRows *head, size_t row, double *out)
{
    double total = 0;
    for (size_t key = 0; key < ROWS; key++) {
        double score = 0;
        for (size_t k = 0; k < SIZE; k++)
            score += (double)job->queries[row * STRIDE + k] * head->keys[key * STRIDE + k];
        const double bias = job->bias ? job->bias[(ptrdiff_t)key - (ptrdiff_t)row] : 0;
        const double weight = exp(score * job->scale + bias);
        total += weight;
        for (size_t k = 0; k < SIZE; k++)
            out[k] += weight * head->values[key * STRIDE + k];
    }
    for (size_t k = 0; k < SIZE; k++)
        out[k] /= total;
}

static void compare(const Kernels *kernels, const float *rows, const float *bias)
{
    Error err;
    float *out = malloc(sizeof *out * ROWS * SIZE);
    void *scratch = mem_alloc_aligned(attend_rounded_scratch_bytes(kernels, ROWS, SIZE), &err);
    require(out && scratch, "no memory");
    const Attend job = {.queries = rows,
                        .query_stride = STRIDE,
                        .rows = ROWS,
                        .out = out,
                        .out_stride = SIZE,
                        .keys.depth = SIZE,
                        .scale = 0.1F,
                        .bias = bias,
                        .bias_stride = -1};
    const HeadRows head = {rows + SIZE, rows + STRIDE - SIZE, STRIDE};
    attend_rounded(kernels, &job, &head, scratch);
    for (size_t row = 0; row < ROWS; row += COMPARED) {
        double expected[SIZE] = {0};
        attend_by_definition(&job, &head, row, expected);
        for (size_t k = 0; k < SIZE; k++)
            assert_true(fabs(out[row * SIZE + k] - expected[k]) < 0.04);
    }
    free(scratch);
    free(out);
}

static void bytes_stay_near_the_definition(void **state)
{
    (void)state;
    float *rows = make_rows();
    float by_distance[2 * ROWS];
    for (int i = 0; i < 2 * ROWS; i++)
        by_distance[i] = i > ROWS + 40 ? -INFINITY : -0.1F * (float)abs(i - ROWS);
    for (size_t i = 0; kernels_available(i); i++) {
        compare(kernels_available(i), rows, NULL);
        compare(kernels_available(i), rows, by_distance + ROWS);
    }
    free(rows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(bytes_stay_near_the_definition)};
    return cmocka_run_group_tests_name("attend_rounded", tests, NULL, NULL);
}
