/* The server's life, its limits and its connections. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define GENERATE "/v2/models/t5/generate"
#define SHORT "{'text_input':'private words','max_tokens':2}"

static int post_endless(TestServer *server, const char *path)
{
    return socket_post(server, path, endless_request());
}

static void a_full_queue_gets_429_until_its_client_leaves(void **state)
{
    (void)state;
    TestServer *server =
        server_start(ARGS(TINY_T5, "--max-queue=0", "--max-batch-rows=1", "--threads=1"));
    const char *const paths[] = {GENERATE, GENERATE "_stream"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const int socket = post_endless(server, paths[i]);
        if (i == 1)
            socket_expect(socket, "text_output");
        await_load(server, 1, 0);
        assert_error(http_post(server, paths[i], SHORT), 429, "full");
        assert_string_equal(http_header(server, "Retry-After"), "1");
        close(socket);
        await_load(server, 0, 0);
        assert_int_equal(http_post(server, paths[i], SHORT)->status, 200);
    }
    server_stop(server);
}

static void clients_may_leave_at_any_point(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5, "--max-batch-rows=2"));
    for (int i = 0; i < 40; i++) {
        const char *path = i % 2 ? GENERATE : GENERATE "_stream";
        const int socket = i % 3 ? socket_post(server, path, SHORT) : post_endless(server, path);
        usleep((useconds_t)(i * i * 4));
        close(socket);
    }
    await_load(server, 0, 0);
    server_stop(server);
}

static void finishes_accepted_requests_when_told_to_stop(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5));
    const int socket = socket_open(server);
    socket_send(socket, "POST " GENERATE " HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\n"
                        "Content-Length: 45\r\n\r\n");
    socket_expect(socket, "100 Continue");
    kill(server->program.pid, SIGINT);
    for (int tries = 0; http_get(server, "/health")->status != 503;)
        wait_a_little(&tries, "the server to stop being ready");
    socket_send(socket, "{\"text_input\":\"private words\",\"max_tokens\":2}");
    socket_expect(socket, "text_output");
    close(socket);
    Buffer log = server_wait(server);
    assert_null(strstr(buffer_text(&log), "private"));
    buffer_free(&log);
}

static void ends_what_outlasts_the_drain(void **state)
{
    (void)state;
    const char *other = "other=" TINY_T5;
    TestServer *server =
        server_start(ARGS(TINY_T5, other, "--drain-timeout=0", "--max-batch-rows=4"));
    const int stream = post_endless(server, GENERATE "_stream");
    const int plain = post_endless(server, "/v2/models/other/generate");
    await_load(server, 2, 0);
    kill(server->program.pid, SIGTERM);
    socket_expect(stream, "data: {\"error\":\"the server stopped");
    socket_expect(plain, "HTTP/1.1 503");
    close(stream);
    close(plain);
    Buffer log = server_wait(server);
    buffer_free(&log);
}

/* The hub is a socket of this test's that never answers. */
static void is_live_but_not_ready_while_loading(void **state)
{
    (void)state;
    const int hub = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    assert_int_equal(bind(hub, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(hub, 1), 0);
    assert_int_equal(getsockname(hub, (struct sockaddr *)&address, &size), 0);
    char endpoint[64];
    snprintf(endpoint, sizeof endpoint, "http://127.0.0.1:%d", ntohs(address.sin_port));
    setenv("HF_ENDPOINT", endpoint, 1);
    setenv("HF_HOME", scratch_folder().text, 1);
    setenv("HF_HUB_OFFLINE", "0", 1);
    setenv("no_proxy", "*", 1);

    TestServer *server = server_launch(ARGS("org/slow@v1"));
    assert_answer(http_get(server, "/v2/health/live"), 200, "'live':true");
    assert_answer(http_get(server, "/v2/health/ready"), 503, "'ready':false");
    assert_answer(http_get(server, "/v2/models/slow/ready"), 503, "'ready':false");
    assert_error(http_post(server, "/v2/models/slow/generate", SHORT), 503, "loading");
    assert_answer(http_post(server, "/v2/repository/index", ""), 200, "'state':'LOADING'");
    assert_exits_with(ARGS("health", "--port", server->port), "not ready");
    server_stop(server);
    close(hub);
}

static void a_source_that_cannot_load_ends_the_program(void **state)
{
    (void)state;
    const Path damaged = scratch_copy(TINY_T5);
    assert_int_equal(truncate(path_join(damaged.text, "model.safetensors").text, 9000), 0);
    assert_exits_with(ARGS("serve", "--port=0", damaged.text), "model.safetensors");
    assert_exits_with(ARGS("serve", "--port=0", "./absent"), "no file or folder './absent'");
    assert_exits_with(ARGS("serve", "--port=0", "absent.onnx"), "no file or folder");
    assert_exits_with(ARGS("serve", "--port=0", ONNX_MODELS "/cases/lacking.onnx"), "unsupported");
    assert_exits_with(ARGS("serve", "--port=0", "--isa=mmx", TINY_T5), "mmx");
    assert_exits_with(ARGS("serve", "--prot=0", TINY_T5), "unknown option '--prot'");
    assert_exits_with(ARGS("serve"), "name a model");
}

static void health_finds_a_server_by_its_flags(void **state)
{
    (void)state;
    TestServer *first = server_start(ARGS(TINY_T5));
    char port[sizeof first->port], process[16];
    memcpy(port, first->port, sizeof port);
    server_stop(first);
    TestServer *server = server_start(ARGS(TINY_T5, "--port", port));
    snprintf(process, sizeof process, "%d", server->program.pid);
    assert_prints(ARGS("health", "--flags-of", process), "", "");
    server_stop(server);
    assert_exits_with(ARGS("health", "--flags-of", process), process);
}

static void prints_a_command_that_works(void **state)
{
    (void)state;
    const char *const sources[][2] = {{"a b's=" TINY_T5, "\"sequences\""},
                                      {ONNX_MODELS "/classifier.onnx", "\"probabilities\""}};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        TestServer *server = server_start(ARGS(sources[i][0], "--api-key", "sesame"));
        assert_prints(ARGS("health", "--port", server->port), "", "");
        assert_exits_with(ARGS("serve", TINY_T5, "--port", server->port), "in use");
        Buffer out = {0};
        for (int tries = 0; !strstr(buffer_text(&out), "curl");
             wait_a_little(&tries, "a command")) {
            buffer_free(&out);
            out = read_whole_file(server->program.out_path.text);
        }
        assert_null(strstr(buffer_text(&out), "sesame"));
        Buffer command = {0};
        buffer_printf(&command,
                      "export BEAMD_API_KEY=sesame no_proxy='*'; (%s) 2>/dev/null | grep -q '%s'",
                      strstr(buffer_text(&out), "curl"), sources[i][1]);
        assert_int_equal(system(command.data), 0);
        buffer_free(&command);
        buffer_free(&out);
        server_stop(server);
    }
}

static void assert_raw_answer(const TestServer *server, const char *request, const char *part)
{
    const int socket = socket_open(server);
    socket_send(socket, request);
    socket_expect(socket, part);
    close(socket);
}

static void refuses_large_and_unclear_bodies(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5, "--max-body-size", "1k"));
    Buffer body = {0};
    buffer_printf(&body, "{\"text_input\":\"a\",\"max_tokens\":1}%*s", 4 * MEBIBYTE, "");
    const char *const ways[] = {"Expect:", "Expect: 100-continue", "Transfer-Encoding: chunked"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        assert_error(http_send(server, GENERATE, ARGS(ways[i]), (Bytes){body.data, body.size}), 413,
                     "1024 bytes");
        assert_int_equal(
            http_send(server, GENERATE, ARGS(ways[i]), (Bytes){body.data, 1025})->status, 413);
        assert_int_equal(
            http_send(server, GENERATE, ARGS(ways[i]), (Bytes){body.data, 1024})->status, 200);
    }
    buffer_free(&body);
#define HEAD "POST " GENERATE " HTTP/1.1\r\nHost: test\r\n"
    assert_raw_answer(server, HEAD "Content-Length: 99999999999\r\n\r\n", "HTTP/1.1 413");
    assert_raw_answer(server, HEAD "Content-Length: 5\r\nContent-Length: 9\r\n\r\n",
                      "HTTP/1.1 400");
    assert_raw_answer(server, HEAD "Content-Length : 5\r\n\r\n", "space in its name");
    assert_raw_answer(server, HEAD "Transfer-Encoding: gzip, chunked\r\n\r\n", "HTTP/1.1 400");
    assert_raw_answer(server, HEAD "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n",
                      "HTTP/1.1 400");
    server_stop(server);
}

static void keeps_connections_but_not_for_ever(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5, "--idle-timeout=1", "--receive-timeout=1"));
    const int idle = socket_post(server, GENERATE "_stream", SHORT);
    socket_expect(idle, "\r\n0\r\n\r\n");
    socket_send(idle, "GET /v2 HTTP/1.1\r\nHost: test\r\n\r\n");
    socket_expect(idle, "beamd");

    const int slow = socket_open(server);
    socket_send(slow, HEAD "Content-Length: 100000\r\n\r\n");
    for (int tries = 0; send(slow, " ", 1, MSG_NOSIGNAL) == 1;)
        wait_a_little(&tries, "a slow sender to be dropped");
    socket_expect(idle, NULL);
    close(idle);
    close(slow);
    server_stop(server);
}

static void add_to_repository(const char *repository, const char *name, const char *version,
                              const char *file)
{
    const Path model = path_join(repository, name);
    const Path folder = path_join(model.text, version);
    mkdir(model.text, 0700);
    mkdir(folder.text, 0700);
    Buffer bytes = read_whole_file(file);
    scratch_write(folder.text, "model.onnx", bytes.data, bytes.size);
    buffer_free(&bytes);
}

static void serves_what_it_can_of_a_repository(void **state)
{
    (void)state;
    const Path root = scratch_folder();
    add_to_repository(root.text, "net", "2", ONNX_MODELS "/embedding.onnx");
    add_to_repository(root.text, "net", "10", ONNX_MODELS "/classifier.onnx");
    add_to_repository(root.text, "broken\xC3\xA9", "1", ONNX_MODELS "/classifier.json");
    TestServer *server = server_start(ARGS("--model-repository", root.text));

    assert_answer(http_get(server, "/v2/models/net"), 200,
                  "'versions':['2','10'],'platform':'onnx_onnxv1','inputs':[{'name':'features'");
    assert_answer(http_get(server, "/v2/models/net/versions/2"), 200, "'name':'ids'");
    assert_error(http_post(server, "/v2/models/broken%C3%A9/infer", "{}"), 503, "damaged");
    const Answer *index = http_post(server, "/v2/repository/index", "");
    assert_answer(index, 200, "'state':'UNAVAILABLE','reason':'");
    assert_int_equal(cJSON_GetArraySize(index->json), 3);
    assert_answer(http_post(server, "/v2/repository/index", "{'ready':true}"), 200,
                  "[{'name':'net','version':'2','state':'READY','reason':''},");
    server_stop(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_queue_gets_429_until_its_client_leaves),
        cmocka_unit_test(clients_may_leave_at_any_point),
        cmocka_unit_test(finishes_accepted_requests_when_told_to_stop),
        cmocka_unit_test(ends_what_outlasts_the_drain),
        cmocka_unit_test(is_live_but_not_ready_while_loading),
        cmocka_unit_test(a_source_that_cannot_load_ends_the_program),
        cmocka_unit_test(prints_a_command_that_works),
        cmocka_unit_test(health_finds_a_server_by_its_flags),
        cmocka_unit_test(refuses_large_and_unclear_bodies),
        cmocka_unit_test(keeps_connections_but_not_for_ever),
        cmocka_unit_test(serves_what_it_can_of_a_repository),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
