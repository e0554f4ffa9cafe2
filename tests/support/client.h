/* A beamd server on a free loopback port, and HTTP requests to it. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

#include "engine/base/json.h"
#include "engine/tensor/dtype.h"
#include "tests/support/program.h"

typedef struct {
    long status;
    Buffer body;
    cJSON *json; /* the body, when it is JSON; for events, a list of them */
} Answer;

typedef struct {
    Program program;
    char scheme[8];
    char port[8];
    CURL *curl; /* keeps its connection between requests */
    Answer answer;
} TestServer;

/* `beamd serve --port 0` with these arguments: once it listens, or once it is ready. */
TestServer *server_launch(const char *const *arguments);
TestServer *server_start(const char *const *arguments);

/* Checks that the server exits with 0, by itself or after SIGTERM. Gives its log. */
Buffer server_wait(TestServer *server);
void server_stop(TestServer *server);

/* A last test, for a group whose state is a TestServer. cmocka would ignore a teardown's failure.
 */
void server_stops_cleanly(void **state);

/* Like http_send, with this method and no body. */
const Answer *http_ask(TestServer *server, const char *method, const char *path,
                       const char *const *headers);

/* A GET, or a POST when `body.data` is set. `headers` may be NULL. An answer lasts until the next
 * request. */
const Answer *http_send(TestServer *server, const char *path, const char *const *headers,
                        Bytes body);
const Answer *http_get(TestServer *server, const char *path);

/* In `json`, each ' stands for ". */
const Answer *http_post(TestServer *server, const char *path, const char *json);

/* A header of the last answer; empty when it is absent. */
const char *http_header(const TestServer *server, const char *name);

/* Checks a status, and that the body holds `part` with " for each '. */
void assert_answer(const Answer *answer, long status, const char *part);

/* Checks a status, and that the body is {"error": ...} with `part` in its message. */
void assert_error(const Answer *answer, long status, const char *part);

/* Waits until /metrics shows these gauges. */
void await_load(TestServer *server, int running, int queued);

/* For the tiny T5: hours of work, a sentence at a time, so tests can count on it to be running. */
const char *endless_request(void);

/* Sockets, for what a well-behaved client would not do. */
int socket_open(const TestServer *server);
void socket_send(int socket, const char *text);
int socket_post(const TestServer *server, const char *path, const char *json);

/* Reads until `part` has come or, given NULL, until the server closes the connection. */
void socket_expect(int socket, const char *part);

/* A copy with " for each '. */
Buffer with_double_quotes(const char *text);
