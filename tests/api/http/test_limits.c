/* The limits that need no socket. tests/server/http/test_limits.c has the others. */
#include <stdio.h>

#include "api/http/compression.h"
#include "tests/support/generating.h"
#include "tests/support/local_api.h"
#include "tests/support/program.h"
#include "tests/support/testing.h"

#define GENERATE "/v2/models/t5/generate"
#define SHORT "{'input_ids':[5,6],'max_tokens':2}"
#define PRONOUNCE "config/pronounce"

static LocalApi local;

static void start(const char *const *arguments)
{
    Error err;
    assert_ok(local_api_start(&local, arguments, &err), err);
}

static void expect(const char *path, const char *json, unsigned status, const char *part)
{
    Exchange exchange;
    local_open(&local, &exchange, path, NULL, json);
    local_expect(&exchange, status, part);
}

/* For the models whose inputs are two scalars, `a` and `b`. */
static void expect_of_pair(const char *model, long a, long b, unsigned status, const char *part)
{
    char path[64], json[256];
    snprintf(path, sizeof path, "/v2/models/%s/infer", model);
    snprintf(json, sizeof json,
             "{'inputs':[{'name':'a','datatype':'INT64','shape':[],'data':[%ld]},"
             "{'name':'b','datatype':'INT64','shape':[],'data':[%ld]}]}",
             a, b);
    expect(path, json, status, part);
}

static void beams_and_tokens(void **state)
{
    (void)state;
    start(
        ARGS(TINY_T5, PRONOUNCE, "--max-beams=4", "--max-input-tokens=3", "--max-output-tokens=5"));
    expect(GENERATE, "{'input_ids':[5,6,7],'num_beams':4,'max_tokens':5}", 200, "sequences");
    expect(GENERATE, "{'input_ids':[5],'num_beams':5}", 400, "limit is 4 (--max-beams)");
    expect(GENERATE, "{'input_ids':[5],'do_sample':true,'num_return_sequences':5}", 400,
           "--max-beams");
    expect(GENERATE, "{'input_ids':[5,6,7,8]}", 400, "4 tokens, and the limit is 3");
    expect(GENERATE, "{'input_ids':[5,6,7,8],'truncate':true}", 200, "\"input_tokens\":3");
    expect(GENERATE, "{'input_ids':[5],'max_tokens':6}", 400, "limit is 5 (--max-output-tokens)");
    expect(GENERATE, "{'input_ids':[5],'max_length':7}", 400, "room for 5");
    expect(GENERATE, "{'input_ids':[5],'eos_token_id':null}", 200, "\"output_tokens\":5");
    expect("/v2/models/t5", NULL, 200, "\"max_input_tokens\":3");

#define LETTERS "{'inputs':[{'name':'letters','datatype':'INT64','shape':[1,2],'data':[5,6]}],"
    const char *infer = "/v2/models/pronounce/infer";
    expect(infer, LETTERS "'parameters':{'num_beams':5}}", 400, "--max-beams");
    expect(infer, LETTERS "'parameters':{'max_new_tokens':6}}", 400, "--max-output-tokens");
    expect(infer, LETTERS "'parameters':{'eos_token_id':null}}", 200, "\"shape\":[1,1,5]");
    local_api_stop(&local);
}

static void json_depth(void **state)
{
    (void)state;
    start(ARGS(TINY_T5, "--max-json-depth=3"));
    expect(GENERATE, "{'input_ids':[[5]],'id':'[[[[','max_tokens':1}", 200, "results");
    expect(GENERATE, "{'input_ids':[[[5]]]}", 400, "more than 3 deep (--max-json-depth)");
    local_api_stop(&local);
}

static void loops(void **state)
{
    (void)state;
    start(ARGS(ONNX_MODELS "/product.onnx", "--max-loop-turns=100"));
    expect_of_pair("product", 10, 9, 200, "[90]");
    expect_of_pair("product", 100, 0, 200, "[0]");
    expect_of_pair("product", 10, 10, 400, "100 turns (--max-loop-turns)");
    expect_of_pair("product", 101, 0, 400, "asked for 101 turns");
    local_api_stop(&local);
}

static void tensors_whose_size_is_data(void **state)
{
    (void)state;
    start(ARGS(ONNX_MODELS "/counting.onnx", "--memory-budget=8M", "--max-bytes-in-flight=1M"));
    expect_of_pair("counting", 500000, 3, 200, "[0,1,2]");
    expect_of_pair("counting", 1000000, 3, 400, "(--memory-budget)");
    expect_of_pair("counting", 1L << 40, 3, 400, "(--memory-budget)");
    expect_of_pair("counting", 20000, 20000, 200, ",19999]");
    expect_of_pair("counting", 200000, 200000, 400, "(--max-bytes-in-flight)"); /* as a tensor */
    expect_of_pair("counting", 100000, 100000, 400, "(--max-bytes-in-flight)"); /* as JSON */
    local_api_stop(&local);
}

static void bodies_share_the_bytes_in_flight(void **state)
{
    (void)state;
    start(ARGS(TINY_T5, "--max-bytes-in-flight=1M"));
    const char *const *large = ARGS("Content-Length", "850000");
    Exchange first, second;
    local_open(&local, &first, GENERATE, large, "");
    assert_int_equal(first.stage, STAGE_RECEIVE);
    local_open(&local, &second, GENERATE, ARGS("Content-Length", "100000"), "");
    assert_int_equal(second.stage, STAGE_ANSWERED);
    local_expect(&second, 429, "(--max-bytes-in-flight)");
    expect(GENERATE, SHORT, 200, "sequences");

    exchange_close(&first);
    local_open(&local, &second, GENERATE, large, SHORT);
    local_expect(&second, 200, "sequences");
    local_open(&local, &second, GENERATE, ARGS("Content-Length", "2000000"), "");
    local_expect(&second, 400, "(--max-bytes-in-flight)");
    local_api_stop(&local);
}

/* Were bodies to take all the room, each request would be computed and then refused. */
static void a_crowd_of_bodies_leaves_room_for_answers(void **state)
{
    (void)state;
    start(ARGS(ONNX_MODELS "/counting.onnx", "--max-bytes-in-flight=4M"));
    static Exchange crowd[50];
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        local_open(&local, &crowd[i], "/v2/models/counting/infer", ARGS("Content-Length", "100000"),
                   "{'inputs':[{'name':'a','datatype':'INT64','shape':[],'data':[30000]},"
                   "{'name':'b','datatype':'INT64','shape':[],'data':[30000]}]}");
    local_expect(&crowd[COUNT_OF(crowd) - 1], 429, "(--max-bytes-in-flight)");
    local_expect(&crowd[0], 200, ",29999]");
    for (size_t i = 1; i + 1 < COUNT_OF(crowd); i++)
        exchange_close(&crowd[i]);
    local_api_stop(&local);
}

/* Probes need no key, so their bodies could otherwise crowd out those who have one. */
static void the_body_of_a_get_takes_no_room(void **state)
{
    (void)state;
    start(ARGS(TINY_T5));
    Exchange exchange;
    local_open(&local, &exchange, "/health",
               ARGS("Content-Length", "1000000", "Content-Encoding", "gzip"), NULL);
    exchange_receive(&exchange, "no gzip", strlen("no gzip"));
    assert_int_equal(local.api.in_flight.used, 0);
    local_expect(&exchange, 200, "ready");
    local_api_stop(&local);
}

static void probes_answer_with_no_bytes_left(void **state)
{
    (void)state;
    start(ARGS(TINY_T5, "--max-bytes-in-flight=1"));
    expect("/health", NULL, 200, "ready");
    expect("/metrics", NULL, 200, "beamd_requests_queued");
    local_api_stop(&local);
}

/* Neither body is near the limit as it is sent. */
static void what_a_body_unfolds_to_is_in_flight(void **state)
{
    (void)state;
    start(ARGS(TINY_T5, "--max-bytes-in-flight=1M"));
    Buffer body = {0};
    buffer_append_text(&body, "{'input_ids':[5");
    for (int i = 0; i < 20000; i++)
        buffer_append_text(&body, ",5");
    buffer_append_text(&body, "],'truncate':true}");
    expect(GENERATE, body.data, 400, "(--max-bytes-in-flight)");

    Error err;
    buffer_printf(&body, "%*s", 2 * MEBIBYTE, "");
    assert_ok(buffer_deflate(&body, CODING_GZIP, &err), err);
    Exchange exchange;
    local_open(&local, &exchange, GENERATE, ARGS("Content-Encoding", "gzip"), "");
    exchange_receive(&exchange, body.data, body.size);
    local_expect(&exchange, 400, "(--max-bytes-in-flight)");
    buffer_free(&body);
    local_api_stop(&local);
}

static void decoding_stops_once_it_is_cut_off(void **state)
{
    (void)state;
    start(ARGS(TINY_T5));
    Exchange exchange;
    local_open(&local, &exchange, GENERATE, NULL, SHORT);
    exchange_end_body(&exchange);
    exchange.meter.is_cut_off = true;
    exchange_compute(&exchange);
    assert_int_equal(exchange.stage, STAGE_DECODE);
    assert_null(exchange.job);
    exchange_close(&exchange);
    local_api_stop(&local);
}

static void a_full_queue_refuses_a_request_before_its_body(void **state)
{
    (void)state;
    const char *bart = CHECKPOINTS "/bart";
    start(ARGS(TINY_T5, bart, "--threads=1", "--max-batch-rows=1", "--max-queue=1"));
    Exchange received, waiting, refused, other;
    local_open(&local, &received, GENERATE, NULL, "not JSON");
    Hold hold;
    hold_lane(&hold, local.api.scheduler, received.served.model, 2);
    local_open(&local, &waiting, GENERATE, NULL, SHORT);
    local_advance(&waiting, STAGE_RUN);

    local_open(&local, &refused, GENERATE, NULL, "");
    assert_int_equal(refused.stage, STAGE_ANSWERED);
    local_expect(&refused, 429, "(--max-queue)");
    local_expect(&received, 429, "(--max-queue)");
    local_open(&local, &other, "/v2/models/bart/generate", NULL, SHORT);
    local_advance(&other, STAGE_RUN);

    Error err;
    exchange_explain_lateness(&waiting, &err);
    assert_int_equal(err.code, ERR_BUSY);
    release_lane(&hold);
    local_expect(&other, 200, "sequences");
    local_expect(&waiting, 200, "sequences");
    job_release(hold.job);
    local_api_stop(&local);
}

static size_t count_in(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static void a_reader_that_is_behind_misses_drafts_first(void **state)
{
    (void)state;
    start(ARGS(TINY_T5, "--max-unsent-output=20k"));
    Exchange exchange;
    local_open(&local, &exchange, GENERATE "_stream", NULL,
               "{'input_ids':[5],'num_beams':4,'draft':true,'min_new_tokens':60,'max_tokens':60}");
    local_advance(&exchange, STAGE_ANSWERED);
    assert_in_range(count_in(exchange.reply.body.data, "\"beams\""), 5, 40);
    local_expect(&exchange, 200, "\"output_tokens\":60");
    local_api_stop(&local);
}

static void count_notification(void *count)
{
    ++*(atomic_int *)count;
}

static void a_backlog_of_events_is_written_a_little_at_a_time(void **state)
{
    (void)state;
    start(ARGS(TINY_T5));
    Exchange exchange;
    local_open(&local, &exchange, GENERATE "_stream", NULL,
               "{'input_ids':[5],'num_beams':16,'draft':true,'min_new_tokens':150,"
               "'max_tokens':150}");
    local_advance(&exchange, STAGE_SUBMIT);
    atomic_int notifications = 0;
    exchange_submit(&exchange, count_notification, &notifications);
    Error err;
    assert_ok(job_wait(exchange.job, &err), err);
    while (exchange.stage == STAGE_RUN) {
        assert_true(atomic_exchange(&notifications, 0) > 0);
        const size_t before = exchange.reply.body.size;
        exchange_collect(&exchange);
        assert_in_range(exchange.reply.body.size - before, 1, 100000);
    }
    assert_true(exchange.reply.body.size > 1000000);
    assert_int_equal(count_in(exchange.reply.body.data, "\"beams\""), 149);
    local_expect(&exchange, 200, "\"output_tokens\":150");
    local_api_stop(&local);
}

static void default_limits_follow_what_the_models_leave(void **state)
{
    (void)state;
    start(ARGS(TINY_T5));
    local.settings.usable_memory = (32 + 400) * MEBIBYTE + model_total_bytes();
    expect("/health", NULL, 200, "ready");
    assert_int_equal(scheduler_load(local.api.scheduler).memory.limit, 200 * MEBIBYTE);
    assert_int_equal(local.api.in_flight.limit, 100 * MEBIBYTE);

    Checkpoint another = checkpoint_open("bart", kernels_available(0));
    expect("/health", NULL, 200, "ready");
    assert_int_equal(scheduler_load(local.api.scheduler).memory.limit,
                     (400 * MEBIBYTE - another.model->bytes) / 2);
    checkpoint_close(&another);
    local_api_stop(&local);
    assert_int_equal(model_total_bytes(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(beams_and_tokens),
        cmocka_unit_test(json_depth),
        cmocka_unit_test(loops),
        cmocka_unit_test(tensors_whose_size_is_data),
        cmocka_unit_test(bodies_share_the_bytes_in_flight),
        cmocka_unit_test(a_crowd_of_bodies_leaves_room_for_answers),
        cmocka_unit_test(the_body_of_a_get_takes_no_room),
        cmocka_unit_test(probes_answer_with_no_bytes_left),
        cmocka_unit_test(what_a_body_unfolds_to_is_in_flight),
        cmocka_unit_test(decoding_stops_once_it_is_cut_off),
        cmocka_unit_test(a_full_queue_refuses_a_request_before_its_body),
        cmocka_unit_test(a_reader_that_is_behind_misses_drafts_first),
        cmocka_unit_test(a_backlog_of_events_is_written_a_little_at_a_time),
        cmocka_unit_test(default_limits_follow_what_the_models_leave),
    };
    return cmocka_run_group_tests_name("limits", tests, NULL, NULL);
}
