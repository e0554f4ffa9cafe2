/* The limits on connections and time, and the server under overload. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/client.h"
#include "tests/support/testing.h"

#define GENERATE "/v2/models/t5/generate"
#define SHORT "{'input_ids':[5,6],'max_tokens':2}"
#define COUNTING "/v2/models/counting/infer"
#define PAIR(a, b)                                                                                 \
    "{'inputs':[{'name':'a','datatype':'INT64','shape':[],'data':[" #a "]},"                       \
    "{'name':'b','datatype':'INT64','shape':[],'data':[" #b "]}]}"

/* Reads one reply that has a Content-Length. */
static Buffer read_reply(int socket)
{
    Buffer got = {0};
    for (;;) {
        const char *body = strstr(buffer_text(&got), "\r\n\r\n");
        const char *length = strstr(buffer_text(&got), "Content-Length: ");
        if (body && length && strlen(body + 4) == strtoul(strchr(length, ' '), NULL, 10))
            return got;
        char piece[4096];
        const ssize_t size = recv(socket, piece, sizeof piece, 0);
        require(size > 0, "the reply ended after: %s", buffer_text(&got));
        buffer_append(&got, piece, (size_t)size);
    }
}

static void set_descriptor_limit(rlim_t soft)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = size_min(soft, limit.rlim_max);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

/* While endless work has the only row, 2,000 clients ask for the 200 places in the queue. */
static void under_overload_each_gets_its_answer_or_429(void **state)
{
    (void)state;
    enum {
        CLIENTS = 2000,
        QUEUE = 200,
    };
    set_descriptor_limit(1024);
    TestServer *server =
        server_start(ARGS(TINY_T5, "--threads=1", "--max-batch-rows=1", "--max-queue=200"));
    set_descriptor_limit(RLIM_INFINITY);
    char requests[8][64];
    Buffer alone[COUNT_OF(requests)] = {0};
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        snprintf(requests[i], sizeof requests[i], "{'input_ids':[%zu,9],'max_tokens':4}", 5 + i);
        const Answer *answer = http_post(server, GENERATE, requests[i]);
        assert_answer(answer, 200, "sequences");
        buffer_append_text(&alone[i], answer->body.data);
    }

    const int endless = socket_post(server, GENERATE, endless_request());
    await_load(server, 1, 0);
    int sockets[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++)
        sockets[i] = socket_post(server, GENERATE, requests[i % COUNT_OF(requests)]);
    assert_answer(http_get(server, "/v2/health/live"), 200, "live");
    close(endless);

    size_t answered = 0;
    for (size_t i = 0; i < CLIENTS; i++) {
        Buffer reply = read_reply(sockets[i]);
        const bool is_answer = strncmp(reply.data, "HTTP/1.1 200", 12) == 0;
        answered += is_answer;
        assert_contains(reply.data, is_answer ? alone[i % COUNT_OF(alone)].data : "HTTP/1.1 429");
        assert_contains(reply.data, is_answer ? "sequences" : "(--max-queue)");
        buffer_free(&reply);
    }
    assert_true(answered >= QUEUE);
    for (size_t i = 0; i < CLIENTS; i++)
        close(sockets[i]);
    for (size_t i = 0; i < COUNT_OF(alone); i++)
        buffer_free(&alone[i]);
    server_stop(server);
}

static void a_connection_too_many_gets_429_unless_it_is_a_probe(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5, "--max-connections=2"));
    const int second = socket_post(server, GENERATE, SHORT);
    socket_expect(second, "sequences");

    const int third = socket_post(server, GENERATE, SHORT);
    Buffer reply = read_reply(third);
    assert_contains(buffer_text(&reply), "HTTP/1.1 429");
    assert_contains(buffer_text(&reply), "2 other connections are open (--max-connections)");
    socket_expect(third, NULL);
    assert_prints(ARGS("health", "--port", server->port), "", "");
    buffer_free(&reply);
    close(third);

    close(second);
    for (int tries = 0, is_served = 0; !is_served; wait_a_little(&tries, "a free place")) {
        const int next = socket_post(server, GENERATE, SHORT);
        reply = read_reply(next);
        is_served = strstr(buffer_text(&reply), "sequences") != NULL;
        buffer_free(&reply);
        close(next);
    }
    server_stop(server);
}

static void a_request_has_only_so_long_to_run(void **state)
{
    (void)state;
    const char *product = ONNX_MODELS "/product.onnx";
    TestServer *server =
        server_start(ARGS(TINY_T5, product, "--run-timeout=1", "--max-loop-turns=1000000000000"));
    const int stream = socket_post(server, GENERATE "_stream", endless_request());
    assert_error(http_post(server, "/v2/models/product/infer", PAIR(900000, 900000)), 504,
                 "more than 1 s (--run-timeout)");
    socket_expect(stream, "(--run-timeout)");
    await_load(server, 0, 0);
    close(stream);
    server_stop(server);
}

static void a_stream_that_nobody_reads_is_ended(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5, "--max-unsent-output=64k", "--threads=1"));
    /* Each event repeats the id, which soon fills the sockets' own buffers. */
    Buffer request = {0};
    buffer_printf(&request, "{'id':'%1000s','min_new_tokens':50,'max_tokens':50,", "");
    buffer_append_text(&request, strstr(endless_request(), "'split'"));
    const int socket = socket_post(server, GENERATE "_stream", request.data);
    socket_expect(socket, "text_output");
    await_load(server, 0, 0);
    socket_expect(socket, "(--max-unsent-output)\"}\n\n");
    close(socket);
    buffer_free(&request);
    server_stop(server);
}

/* The reply is larger than the sockets' buffers, and two do not fit in flight. */
static void an_answer_that_nobody_reads_is_dropped(void **state)
{
    (void)state;
    TestServer *server = server_start(
        ARGS(ONNX_MODELS "/counting.onnx", "--send-timeout=1", "--max-bytes-in-flight=40M"));
    const int socket = socket_post(server, COUNTING, PAIR(1400000, 1400000));
    socket_expect(socket, "HTTP/1.1 200");
    for (int tries = 0;; wait_a_little(&tries, "the first answer to be dropped")) {
        const int second = socket_open(server);
        socket_send(second, "POST " COUNTING " HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\n"
                            "Content-Length: 30000000\r\n\r\n");
        char status[13] = "";
        assert_int_equal(recv(second, status, 12, MSG_WAITALL), 12);
        close(second);
        if (strcmp(status, "HTTP/1.1 100") == 0)
            break;
        assert_string_equal(status, "HTTP/1.1 429");
    }
    size_t received = 0;
    char piece[65536];
    for (ssize_t size; (size = recv(socket, piece, sizeof piece, 0)) > 0;)
        received += (size_t)size;
    assert_true(received < 9000000);
    close(socket);
    server_stop(server);
}

static void large_headers_are_refused(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5));
    Buffer header = {0};
    buffer_printf(&header, "X-Padding: %033000d", 0);
    assert_int_equal(http_send(server, "/v2", ARGS(header.data), (Bytes){0})->status, 431);
    buffer_free(&header);
    server_stop(server);
}

/* Gives the status of the reply to a head that is padded with `count` times `piece`. */
static long status_with_padding(const TestServer *server, const char *start, const char *piece,
                                size_t count, const char *end)
{
    Buffer request = {0};
    buffer_append_text(&request, start);
    for (size_t i = 0; i < count; i++)
        buffer_append_text(&request, piece);
    buffer_printf(&request, "%s\r\nHost: test\r\nContent-Length: 2\r\n\r\n{}", end);
    const int socket = socket_open(server);
    socket_send(socket, request.data);
    char line[13] = "";
    require(recv(socket, line, 12, MSG_WAITALL) == 12, "no reply to %zu of '%s'", count, piece);
    close(socket);
    buffer_free(&request);
    return strtol(line + strlen("HTTP/1.1"), NULL, 10);
}

static void heads_of_every_size_get_a_reply(void **state)
{
    (void)state;
#define INDEX "POST /v2/repository/index"
    static const struct {
        const char *start, *piece, *end;
        size_t fitting, too_many, step;
    } cases[] = {
        {INDEX " HTTP/1.1\r\nX-Padding: ", "a", "", 31000, 33000, 13},
        {INDEX " HTTP/1.1\r\nCookie: a=", "a", "", 15000, 17000, 13},
        {INDEX " HTTP/1.1", "\r\nA: b", "", 400, 500, 1},
        {INDEX "?", "a", " HTTP/1.1", 31000, 33000, 13},
        {INDEX "?", "a&", " HTTP/1.1", 400, 600, 1},
    };
    TestServer *server = server_start(ARGS(TINY_T5));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t count = cases[i].fitting; count < cases[i].too_many; count += cases[i].step) {
            const long status =
                status_with_padding(server, cases[i].start, cases[i].piece, count, cases[i].end);
            require(status == 200 || (count > cases[i].fitting && (status == 431 || status == 414)),
                    "%ld for %zu in case %zu", status, count, i);
        }
    }
    server_stop(server);
}

/* This comes last, as a hard limit cannot be raised again. */
static void connections_leave_descriptors_for_the_rest(void **state)
{
    (void)state;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){300, 300}), 0);
    TestServer *server = server_start(ARGS(TINY_T5));
    int sockets[117];
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        sockets[i] = socket_post(server, GENERATE, SHORT);
        socket_expect(sockets[i], "sequences");
    }
    const int extra = socket_post(server, GENERATE, SHORT);
    socket_expect(extra, "118 other connections");
    close(extra);
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        close(sockets[i]);
    kill(server->program.pid, SIGTERM);
    Buffer log = server_wait(server);
    assert_contains(log.data, "300 files, which allows 118 connections");
    buffer_free(&log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(under_overload_each_gets_its_answer_or_429),
        cmocka_unit_test(a_connection_too_many_gets_429_unless_it_is_a_probe),
        cmocka_unit_test(a_request_has_only_so_long_to_run),
        cmocka_unit_test(a_stream_that_nobody_reads_is_ended),
        cmocka_unit_test(an_answer_that_nobody_reads_is_dropped),
        cmocka_unit_test(large_headers_are_refused),
        cmocka_unit_test(heads_of_every_size_get_a_reply),
        cmocka_unit_test(connections_leave_descriptors_for_the_rest),
    };
    return cmocka_run_group_tests_name("server limits", tests, NULL, NULL);
}
