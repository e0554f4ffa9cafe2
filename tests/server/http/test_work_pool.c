/* The order in which bodies and replies of different sizes get a thread. */
#include <semaphore.h>

#include "server/http/work_pool.h"
#include "tests/support/local_api.h"
#include "tests/support/program.h"
#include "tests/support/testing.h"

typedef struct {
    PoolWork work;
    sem_t may_end;
    bool is_done;
} Held;

static WorkPool pool;

static void wait_for_leave(void *context)
{
    sem_wait(&((Held *)context)->may_end);
}

static void mark_done(void *context)
{
    ((Held *)context)->is_done = true;
}

static void submit(Held *held, size_t bytes)
{
    *held = (Held){.work = {.run = wait_for_leave, .done = mark_done, .context = held}};
    sem_init(&held->may_end, 0, 0);
    work_pool_submit(&pool, &held->work, bytes);
}

static void finish(Held *held)
{
    sem_post(&held->may_end);
    for (int tries = 0; uv_run(pool.loop, UV_RUN_NOWAIT), !held->is_done;)
        wait_a_little(&tries, "work to get a thread");
}

static void work_of_one_size_waits_for_no_other(void **state)
{
    (void)state;
    static const size_t sizes[] = {8000000, 2000000, 1000000, 100000, 17000};
    for (size_t passing = 0; passing < COUNT_OF(sizes); passing++) {
        Held crowd[COUNT_OF(sizes)][6];
        for (size_t size = 0; size < COUNT_OF(sizes); size++) {
            for (size_t i = 0; size != passing && i < COUNT_OF(crowd[0]); i++)
                submit(&crowd[size][i], sizes[size]);
        }
        Held passer;
        submit(&passer, sizes[passing]);
        finish(&passer);
        for (size_t size = 0; size < COUNT_OF(sizes); size++) {
            for (size_t i = 0; size != passing && i < COUNT_OF(crowd[0]); i++)
                finish(&crowd[size][i]);
        }
    }
}

static void four_of_a_size_run_at_once_and_a_fifth_can_be_withdrawn(void **state)
{
    (void)state;
    Held held[5];
    for (size_t i = 0; i < COUNT_OF(held); i++)
        submit(&held[i], MEBIBYTE);
    assert_true(work_pool_withdraw(&held[4].work));
    assert_false(work_pool_withdraw(&held[3].work));
    for (size_t i = 4; i-- > 0;)
        finish(&held[i]);
    assert_false(held[4].is_done);
}

/* Opens a gzip request of `size` bytes before compression, which asks for a gzip reply. */
static void open_compressed(LocalApi *local, Exchange *exchange, size_t size)
{
    static const char json[] = "{\"inputs\":[{\"name\":\"ids\",\"datatype\":\"INT64\","
                               "\"shape\":[1],\"data\":[4]}]}";
    Buffer body = {0};
    buffer_printf(&body, "%*s", (int)size, json);
    Error err;
    assert_ok(buffer_deflate(&body, CODING_GZIP, &err), err);
    local_open(local, exchange, "/v2/models/embedding/infer",
               ARGS("Content-Encoding", "gzip", "Accept-Encoding", "gzip"), "");
    exchange_receive(exchange, body.data, body.size);
    exchange_end_body(exchange);
    buffer_free(&body);
}

static void compressed_work_is_sized_by_what_it_holds(void **state)
{
    (void)state;
    LocalApi local;
    Error err;
    assert_ok(local_api_start(&local, ARGS(ONNX_MODELS "/embedding.onnx"), &err), err);
    Exchange exchange;
    open_compressed(&local, &exchange, 100);
    for (Stage stage = STAGE_INFLATE; stage < STAGE_ANSWERED; stage++) {
        local_advance(&exchange, stage);
        assert_int_equal(exchange.stage, stage);
        assert_true(!exchange_computes(&exchange) || exchange_cost(&exchange) <= MOST_COST_ON_LOOP);
    }
    local_expect(&exchange, 200, "\x1F\x8B");

    open_compressed(&local, &exchange, 2000000);
    assert_true(exchange.body.size < MOST_COST_ON_LOOP);
    assert_in_range(exchange_cost(&exchange), MOST_COST_ON_LOOP + 1, 2 * MOST_COST_ON_LOOP);
    exchange_compute(&exchange);
    assert_int_equal(exchange_cost(&exchange), 2000000);
    local_expect(&exchange, 200, "\x1F\x8B");
    local_api_stop(&local);
}

int main(void)
{
    work_pool_open(&pool, uv_default_loop());
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_of_one_size_waits_for_no_other),
        cmocka_unit_test(four_of_a_size_run_at_once_and_a_fifth_can_be_withdrawn),
        cmocka_unit_test(compressed_work_is_sized_by_what_it_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
