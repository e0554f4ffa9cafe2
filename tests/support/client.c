#include "tests/support/client.h"

#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/testing.h"

enum {
    PATIENCE_SECONDS = 60
};

TestServer *server_launch(const char *const *arguments)
{
    const char *all[24] = {"serve", "--port", "0"};
    for (size_t i = 0; arguments[i]; i++) {
        assert_true(i + 4 < COUNT_OF(all));
        all[i + 3] = arguments[i];
    }
    TestServer *server = calloc(1, sizeof *server);
    require(server, "out of memory");
    server->program = program_start(all, "");
    server->curl = curl_easy_init();
    for (int tries = 0;; wait_a_little(&tries, "the server to listen")) {
        Buffer out = read_whole_file(server->program.out_path.text);
        char end = '\0';
        sscanf(buffer_text(&out), "beamd is listening on %7[a-z]://127.0.0.1:%7[0-9]%c",
               server->scheme, server->port, &end);
        buffer_free(&out);
        if (end == '\n')
            return server;
    }
}

TestServer *server_start(const char *const *arguments)
{
    TestServer *server = server_launch(arguments);
    for (int tries = 0; http_get(server, "/v2/health/ready")->status != 200;)
        wait_a_little(&tries, "the server to be ready");
    return server;
}

static void forget_answer(TestServer *server)
{
    buffer_free(&server->answer.body);
    cJSON_Delete(server->answer.json);
    server->answer = (Answer){0};
}

Buffer server_wait(TestServer *server)
{
    curl_easy_cleanup(server->curl); /* or the server would give its connection a second more */
    Finished finished = program_wait(&server->program);
    require(finished.status == 0, "the server failed: %s", buffer_text(&finished.err));
    buffer_free(&finished.out);
    forget_answer(server);
    free(server);
    return finished.err;
}

void server_stop(TestServer *server)
{
    kill(server->program.pid, SIGTERM);
    Buffer log = server_wait(server);
    buffer_free(&log);
}

void server_stops_cleanly(void **state)
{
    server_stop(*state);
}

static size_t keep_body(char *data, size_t size, size_t count, void *body)
{
    buffer_append(body, data, size * count);
    return size * count;
}

static cJSON *parse_events(const char *text)
{
    cJSON *events = cJSON_CreateArray();
    while (*text) {
        const char *end = strchr(text, '\n');
        require(strncmp(text, "data: ", 6) == 0 && end && end[1] == '\n', "not an event: %s", text);
        Error err;
        cJSON *event = strcmp(text, "data: [DONE]\n\n") == 0
                           ? cJSON_CreateString("[DONE]")
                           : json_parse(text + 6, (size_t)(end - text) - 6, &err);
        assert_ok(event, err);
        cJSON_AddItemToArray(events, event);
        text = end + 2;
    }
    return events;
}

static const Answer *perform(TestServer *server, const char *method, const char *path,
                             const char *const *headers, Bytes body)
{
    forget_answer(server);
    Answer *answer = &server->answer;
    char url[512];
    snprintf(url, sizeof url, "%s://127.0.0.1:%s%s", server->scheme, server->port, path);
    struct curl_slist *list = NULL;
    for (; headers && *headers; headers++)
        list = curl_slist_append(list, *headers);
    CURL *curl = server->curl;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)PATIENCE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, list);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer->body);
    if (body.data) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data);
    }
    const CURLcode code = curl_easy_perform(curl);
    curl_slist_free_all(list);
    require(code == CURLE_OK, "%s: %s", path, curl_easy_strerror(code));
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &answer->status);

    Error not_json;
    answer->json = strstr(http_header(server, "Content-Type"), "text/event-stream")
                       ? parse_events(buffer_text(&answer->body))
                       : json_parse(buffer_text(&answer->body), answer->body.size, &not_json);
    return answer;
}

const Answer *http_send(TestServer *server, const char *path, const char *const *headers,
                        Bytes body)
{
    return perform(server, NULL, path, headers, body);
}

const Answer *http_ask(TestServer *server, const char *method, const char *path,
                       const char *const *headers)
{
    return perform(server, method, path, headers, (Bytes){0});
}

const Answer *http_get(TestServer *server, const char *path)
{
    return http_send(server, path, NULL, (Bytes){0});
}

Buffer with_double_quotes(const char *text)
{
    Buffer copy = {0};
    buffer_append_text(&copy, text);
    for (char *at = strchr(copy.data, '\''); at; at = strchr(at, '\''))
        *at = '"';
    return copy;
}

const Answer *http_post(TestServer *server, const char *path, const char *json)
{
    Buffer body = with_double_quotes(json);
    const Answer *answer = http_send(server, path, NULL, (Bytes){body.data, body.size});
    buffer_free(&body);
    return answer;
}

const char *http_header(const TestServer *server, const char *name)
{
    struct curl_header *header = NULL;
    return curl_easy_header(server->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : "";
}

void assert_answer(const Answer *answer, long status, const char *part)
{
    Buffer expected = with_double_quotes(part);
    assert_contains(buffer_text(&answer->body), buffer_text(&expected));
    assert_int_equal(answer->status, status);
    buffer_free(&expected);
}

void assert_error(const Answer *answer, long status, const char *part)
{
    const char *message = cJSON_GetStringValue(json_get(answer->json, "error"));
    require(message, "expected an error with '%s', got %s", part, buffer_text(&answer->body));
    assert_contains(message, part);
    assert_int_equal(answer->status, status);
}

void await_load(TestServer *server, int running, int queued)
{
    char lines[2][48];
    snprintf(lines[0], sizeof lines[0], "\nbeamd_requests_running %d\n", running);
    snprintf(lines[1], sizeof lines[1], "\nbeamd_requests_queued %d\n", queued);
    for (int tries = 0;; wait_a_little(&tries, lines[0])) {
        const char *metrics = buffer_text(&http_get(server, "/metrics")->body);
        if (strstr(metrics, lines[0]) && strstr(metrics, lines[1]))
            return;
    }
}

const char *endless_request(void)
{
    static Buffer body;
    if (body.size > 0)
        return body.data;
    buffer_append_text(
        &body, "{'min_new_tokens':4000,'max_new_tokens':4000,'split':'sentences','text_input':'");
    for (int i = 0; i < 5000; i++)
        buffer_append_text(&body, "The house is old. ");
    buffer_append_text(&body, "'}");
    return body.data;
}

int socket_open(const TestServer *server)
{
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)atoi(server->port)),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), 0);
    assert_int_equal(connect(fd, (const struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

void socket_send(int socket, const char *text)
{
    assert_int_equal(send(socket, text, strlen(text), MSG_NOSIGNAL), strlen(text));
}

int socket_post(const TestServer *server, const char *path, const char *json)
{
    Buffer body = with_double_quotes(json);
    Buffer request = {0};
    buffer_printf(&request, "POST %s HTTP/1.1\r\nHost: test\r\nContent-Length: %zu\r\n\r\n%s", path,
                  body.size, body.data);
    const int socket = socket_open(server);
    socket_send(socket, request.data);
    buffer_free(&request);
    buffer_free(&body);
    return socket;
}

void socket_expect(int socket, const char *part)
{
    Buffer got = {0};
    while (!part || !strstr(buffer_text(&got), part)) {
        char piece[65536];
        const ssize_t size = recv(socket, piece, sizeof piece, 0);
        if (!part && (size == 0 || (size < 0 && errno == ECONNRESET)))
            break;
        require(size > 0, "expected '%s', got: %s", part ? part : "the end", buffer_text(&got));
        buffer_append(&got, piece, (size_t)size);
    }
    buffer_free(&got);
}
