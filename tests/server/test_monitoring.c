/* Metrics, logs and request ids. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/client.h"
#include "tests/support/testing.h"

#define GENERATE "/v2/models/t5/generate"
#define SEARCH "'min_new_tokens':5,'max_new_tokens':5,'num_beams':3"
#define T5 "{model='t5'"

/* In `series`, each ' stands for ". */
static double metric(TestServer *server, const char *series)
{
    Buffer wanted = with_double_quotes(series);
    Buffer start = {0};
    buffer_printf(&start, "\n%s ", wanted.data);
    const char *text = buffer_text(&http_get(server, "/metrics")->body);
    const char *line = strstr(text, start.data);
    require(line, "no %s in:\n%s", wanted.data, text);
    const double value = strtod(line + start.size, NULL);
    buffer_free(&wanted);
    buffer_free(&start);
    return value;
}

static void counts_requests_tokens_and_batches(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5));
    http_post(server, GENERATE, "{'input_ids':[[5,6,1],[7,1]]," SEARCH "}");
    http_post(server, GENERATE "_stream", "{'input_ids':[5,1]," SEARCH "}");
    http_post(server, "/v1/completions", "{'model':'t5','prompt':[1],'stream':true," SEARCH "}");
    assert_int_equal(http_post(server, GENERATE, "{}")->status, 400);

    const struct {
        const char *series;
        size_t value;
    } expected[] = {
        {"beamd_requests_total" T5 ",outcome='success'}", 3},
        {"beamd_requests_total" T5 ",outcome='invalid'}", 1},
        {"beamd_requests_total" T5 ",outcome='failure'}", 0},
        {"beamd_http_requests_total{route='/v2/models/{model}/generate',code='200'}", 1},
        {"beamd_http_requests_total{route='/v2/models/{model}/generate',code='400'}", 1},
        {"beamd_http_requests_total{route='/v1/completions',code='200'}", 1},
        {"beamd_input_tokens_total" T5 "}", 3 + 2 + 2 + 1},
        {"beamd_output_tokens_total" T5 "}", 20},
        {"beamd_request_duration_seconds_count" T5 "}", 3},
        {"beamd_request_duration_seconds_bucket" T5 ",le='300'}", 3},
        {"beamd_queue_duration_seconds_count" T5 "}", 3},
        {"beamd_time_to_first_token_seconds_count" T5 "}", 2},
        /* Each of four searches has one hypothesis in its first step, and three in four more. */
        {"beamd_batch_size_sum" T5 "}", 52},
        {"beamd_model_ready" T5 ",version='1'}", 1},
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const double value = metric(server, expected[i].series);
        require(value == (double)expected[i].value, "%s is %g", expected[i].series, value);
    }
    assert_true(metric(server, "beamd_batch_size_bucket" T5 ",le='8'}") ==
                metric(server, "beamd_batch_size_count" T5 "}"));
    assert_true(metric(server, "beamd_request_duration_seconds_sum" T5 "}") > 0);
    assert_true(metric(server, "process_resident_memory_bytes") >
                metric(server, "beamd_model_memory_bytes" T5 ",version='1'}"));
    server_stop(server);
}

static void counts_a_client_that_leaves(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5));
    const int socket = socket_open(server);
    socket_send(socket, "POST " GENERATE " HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\n"
                        "Content-Length: 45\r\n\r\n");
    socket_expect(socket, "100 Continue");
    close(socket);
    for (int tries = 0; metric(server, "beamd_requests_total" T5 ",outcome='cancelled'}") != 1;)
        wait_a_little(&tries, "the request to end");
    assert_true(metric(server, "beamd_requests_total" T5 ",outcome='success'}") == 0);
    server_stop(server);
}

static void labels_are_escaped_and_never_from_a_request(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS("a\"b\\c=" TINY_T5));
    http_post(server, "/v2/models/stray/generate", "{}");
    http_post(server, "/v1/completions", "{'model':'stray'}");
    http_get(server, "/stray");
    http_ask(server, "STRAY", "/v2", NULL);
    assert_true(metric(server, "beamd_model_ready{model='a\\'b\\\\c',version='1'}") == 1);
    assert_true(metric(server, "beamd_http_requests_total{route='other',code='404'}") == 1);
    assert_null(strcasestr(server->answer.body.data, "stray"));
    server_stop(server);
}

static void keeps_a_plain_request_id_and_makes_others(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5));
    http_ask(server, "GET", "/absent", ARGS("X-Request-Id: trace-7"));
    assert_string_equal(http_header(server, "X-Request-Id"), "trace-7");
    char previous[32] = "";
    char too_long[200];
    snprintf(too_long, sizeof too_long, "X-Request-Id: %0129d", 0);
    const char *const others[] = {"X-Request-Id: a\" status=200", "X-Request-Id;", too_long, NULL};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        http_ask(server, "GET", "/v2", ARGS(others[i]));
        const char *id = http_header(server, "X-Request-Id");
        assert_int_equal(strlen(id), 16);
        assert_int_equal(strspn(id, "0123456789abcdef"), 16);
        assert_string_not_equal(id, previous);
        snprintf(previous, sizeof previous, "%s", id);
    }
    server_stop(server);
}

/* A success and some errors, each with private words wherever a request has room for them. */
static Buffer log_of_requests(const char *format, const char *requests)
{
    TestServer *server = server_start(ARGS(TINY_T5, "--api-key=private", format, requests));
    const char *const paths[] = {GENERATE "?private", GENERATE, "/v2/models/private/infer",
                                 "/private"};
    const char *const bodies[] = {
        "{\"id\":\"private\",\"text_input\":\"private\",\"max_tokens\":1}",
        "{\"text_input\":\"a\",\"private\":1}", "private", "private"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        http_send(server, paths[i], ARGS("Authorization: Bearer private", "X-Request-Id: r1"),
                  (Bytes){bodies[i], strlen(bodies[i])});
    kill(server->program.pid, SIGTERM);
    Buffer log = server_wait(server);
    assert_null(strstr(buffer_text(&log), "private"));
    return log;
}

static void logs_the_chosen_requests_without_their_text(void **state)
{
    (void)state;
    Buffer log = log_of_requests("--log-format=text", NULL);
    assert_null(strstr(log.data, "id="));
    buffer_free(&log);
    log = log_of_requests("--log-format=text", "--log-requests=errors");
    assert_contains(log.data, "Z request: id=r1 route=/v2/models/{model}/generate status=400 ");
    assert_contains(log.data, " model=t5\n");
    assert_null(strstr(log.data, "status=200"));
    buffer_free(&log);
}

static void every_line_of_a_json_log_is_json(void **state)
{
    (void)state;
    Buffer log = log_of_requests("--log-format=JSON", "--log-requests=all");
    assert_contains(log.data, "\"id\":\"r1\",\"route\":\"/v2/models/{model}/generate\","
                              "\"status\":200,\"seconds\":");
    Finished failed = program_run(ARGS("serve", "--port=0", "--log-format=json", "./\"no\""), "");
    assert_contains(buffer_text(&failed.err), "\"level\":\"error\"");
    buffer_append_text(&log, failed.err.data);
    finished_free(&failed);
    for (char *rest = log.data, *line; *(line = strsep(&rest, "\n"));) {
        Error err;
        cJSON *record = json_parse(line, strlen(line), &err);
        assert_ok(record, err);
        assert_true(json_get(record, "time") && json_get(record, "message"));
        cJSON_Delete(record);
    }
    buffer_free(&log);
    assert_exits_with(ARGS("serve", "--log-format=xml"), "expected text|json, not 'xml'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_requests_tokens_and_batches),
        cmocka_unit_test(counts_a_client_that_leaves),
        cmocka_unit_test(labels_are_escaped_and_never_from_a_request),
        cmocka_unit_test(keeps_a_plain_request_id_and_makes_others),
        cmocka_unit_test(logs_the_chosen_requests_without_their_text),
        cmocka_unit_test(every_line_of_a_json_log_is_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
