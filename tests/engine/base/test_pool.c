#include "engine/base/pool.h"
#include "engine/base/random.h"
#include "tests/support/testing.h"

static void buffers_never_overlap_and_are_used_again(void **state)
{
    (void)state;
    enum {
        HELD = 16
    };
    Pool pool = {0};
    Random random = {1};
    unsigned char *buffers[HELD] = {0};
    size_t sizes[HELD] = {0};
    size_t handed_out = 0;
    for (int round = 0; round < 5000; round++) {
        const size_t i = random_below(&random, HELD);
        for (size_t at = 0; at < sizes[i]; at++)
            require(buffers[i][at] == i, "buffer %zu was overwritten", i);
        pool_give(&pool, buffers[i]);

        Error err;
        sizes[i] = random_below(&random, 5000);
        buffers[i] = pool_take(&pool, sizes[i], &err);
        assert_ok(buffers[i], err);
        assert_int_equal((uintptr_t)buffers[i] % CACHE_LINE, 0);
        memset(buffers[i], (int)i, sizes[i]);
        handed_out += sizes[i];
    }
    assert_true(pool.arena.bytes < handed_out / 50);
    for (size_t i = 0; i < HELD; i++)
        pool_give(&pool, buffers[i]);
    assert_int_equal(pool.in_use, 0);
    pool_trim(&pool);
}

static void a_shared_buffer_counts_toward_the_limit_until_its_last_use(void **state)
{
    (void)state;
    Pool pool = {.limit = 1000};
    Error err;
    void *buffer = pool_take(&pool, 600, &err);
    pool_retain(buffer);
    pool_give(&pool, buffer);
    assert_refused(pool_take(&pool, 600, &err), err, ERR_INVALID, "limit of 1000");
    pool_give(&pool, buffer);
    assert_ptr_equal(pool_take(&pool, 600, &err), buffer);
    pool_give(&pool, buffer);
    pool_trim(&pool);
}

static void pools_share_a_budget_and_its_spare_blocks(void **state)
{
    (void)state;
    Budget budget = {
        .limit = 8 * MEBIBYTE, .serves_several = true, .lock = PTHREAD_MUTEX_INITIALIZER};
    Pool first = {.budget = &budget}, second = {.budget = &budget};
    Error err;
    void *buffer = pool_take(&first, 4 * MEBIBYTE, &err);
    assert_refused(pool_take(&second, 4 * MEBIBYTE, &err), err, ERR_BUSY, "other requests");
    assert_refused(pool_take(&second, 7 * MEBIBYTE, &err), err, ERR_INVALID, "--memory-budget");
    assert_refused(pool_take(&first, 3 * MEBIBYTE, &err), err, ERR_INVALID, "--memory-budget");
    first.serves_several = true;
    assert_refused(pool_take(&first, 3 * MEBIBYTE, &err), err, ERR_BUSY, "other requests");

    pool_give(&first, buffer);
    assert_ptr_equal(pool_take(&second, 4 * MEBIBYTE, &err), buffer);
    pool_give(&second, buffer);
    for (size_t bytes = 1; bytes < 5 * MEBIBYTE; bytes += bytes / 8 + 1) {
        Pool *pool = bytes % 2 ? &first : &second;
        buffer = pool_take(pool, bytes, &err);
        assert_ok(buffer, err);
        assert_in_range(budget_use(&budget).allocated, bytes, 8 * MEBIBYTE);
        pool_give(pool, buffer);
    }
    pool_trim(&first);
    pool_trim(&second);
    budget_trim(&budget);
    assert_int_equal(budget_use(&budget).allocated, 0);
    assert_int_equal(budget_use(&budget).promised, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffers_never_overlap_and_are_used_again),
        cmocka_unit_test(a_shared_buffer_counts_toward_the_limit_until_its_last_use),
        cmocka_unit_test(pools_share_a_budget_and_its_spare_blocks),
    };
    return cmocka_run_group_tests_name("pool", tests, NULL, NULL);
}
