/* What a load balancer sees of a server that is told to stop. */
#include <arpa/inet.h>
#include <signal.h>
#include <unistd.h>

#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define GENERATE "/v2/models/t5/generate"
#define SHORT "{'text_input':'a','max_tokens':2}"
#define HEAD "GET /v2 HTTP/1.1\r\nHost: test\r\n"

static void await_exit(TestServer *server)
{
    Buffer log = server_wait(server);
    buffer_free(&log);
}

static bool port_is_open(const TestServer *server)
{
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)atoi(server->port)),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const bool is_open = connect(fd, (const struct sockaddr *)&address, sizeof address) == 0;
    close(fd);
    return is_open;
}

static void serves_on_while_it_is_not_ready(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5, "--drain-delay=600", "--drain-timeout=600"));
    kill(server->program.pid, SIGTERM);
    for (int tries = 0; http_get(server, "/v2/health/ready")->status != 503;)
        wait_a_little(&tries, "the server to stop being ready");
    for (int i = 0; i < 3; i++) {
        assert_answer(http_post(server, GENERATE, SHORT), 200, "text_output");
        assert_string_equal(http_header(server, "Connection"), "close");
    }
    assert_int_equal(http_get(server, "/v2/health/live")->status, 200);
    server_stop(server);
}

static void answers_open_connections_after_the_port_closes(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5, "--drain-timeout=600"));
    const int silent = socket_open(server);
    const int halfway = socket_open(server);
    socket_send(halfway, HEAD);
    const int idle = socket_post(server, GENERATE, SHORT);
    socket_expect(idle, "usage");
    kill(server->program.pid, SIGTERM);
    for (int tries = 0; port_is_open(server);)
        wait_a_little(&tries, "the port to close");

    socket_send(idle, "POST " GENERATE " HTTP/1.1\r\nHost: test\r\nContent-Length: 33\r\n\r\n"
                      "{\"text_input\":\"a\",\"max_tokens\":2}");
    socket_expect(idle, "text_output");
    socket_expect(silent, NULL);
    socket_send(halfway, "\r\n");
    socket_expect(halfway, "HTTP/1.1 200");
    await_exit(server);
    close(silent);
    close(halfway);
    close(idle);
}

static void answers_connections_that_waited_to_be_accepted(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5));
    kill(server->program.pid, SIGSTOP);
    int sockets[100];
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        sockets[i] = socket_post(server, GENERATE, SHORT);
    kill(server->program.pid, SIGTERM);
    kill(server->program.pid, SIGCONT);
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        socket_expect(sockets[i], "text_output");
        close(sockets[i]);
    }
    await_exit(server);
}

static void does_not_wait_for_a_load(void **state)
{
    (void)state;
    const Path slow = scratch_copy(TINY_T5);
    Buffer config = read_whole_file(TINY_T5 "/config.json");
    buffer_printf(&config, "%*s", 128 * MEBIBYTE, "");
    scratch_write(slow.text, "config.json", config.data, config.size);
    buffer_free(&config);
    TestServer *server = server_launch(ARGS(slow.text));
    assert_answer(http_post(server, "/v2/repository/index", ""), 200, "LOADING");
    kill(server->program.pid, SIGTERM);
    Buffer log = server_wait(server);
    assert_null(strstr(buffer_text(&log), "is ready"));
    buffer_free(&log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(serves_on_while_it_is_not_ready),
        cmocka_unit_test(answers_open_connections_after_the_port_closes),
        cmocka_unit_test(answers_connections_that_waited_to_be_accepted),
        cmocka_unit_test(does_not_wait_for_a_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
