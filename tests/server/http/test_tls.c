#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/client.h"
#include "tests/support/identity.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define GENERATE "/v2/models/t5/generate"

static TestServer *start(const Identity *identity)
{
    return server_start(
        ARGS(TINY_T5, "--tls-cert", identity->certificate.text, "--tls-key", identity->key.text));
}

/* As a client that trusts only `certificate`, and speaks only these versions. */
static CURLcode connect_with(const TestServer *server, const Path *certificate, long versions)
{
    char url[64];
    snprintf(url, sizeof url, "https://127.0.0.1:%s/health", server->port);
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_CAINFO, certificate->text);
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, versions);
    const CURLcode code = curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    return code;
}

static void serves_https_and_passes_its_health_check(void **state)
{
    (void)state;
    const Identity identity = make_identity();
    TestServer *server = start(&identity);
    assert_string_equal(server->scheme, "https");
    const Path *trusted = &identity.certificate;
    assert_int_equal(connect_with(server, trusted, CURL_SSLVERSION_TLSv1_3), CURLE_OK);
    assert_int_equal(
        connect_with(server, trusted, CURL_SSLVERSION_TLSv1_2 | CURL_SSLVERSION_MAX_TLSv1_2),
        CURLE_OK);
    assert_int_equal(
        connect_with(server, trusted, CURL_SSLVERSION_TLSv1_0 | CURL_SSLVERSION_MAX_TLSv1_1),
        CURLE_SSL_CONNECT_ERROR);

    assert_answer(http_post(server, GENERATE "_stream", "{'text_input':'a','max_tokens':9}"), 200,
                  "usage");
    Buffer large = {0};
    buffer_printf(&large, "{'text_input':'a',%*s'max_tokens':1}", 2 * MEBIBYTE, "");
    assert_answer(http_post(server, GENERATE, large.data), 200, "usage");
    buffer_free(&large);

    assert_prints(ARGS("health", "--port", server->port), "", "");
    assert_prints(ARGS("health", "--port", server->port, "--tls-cert", trusted->text), "", "");
    server_stop(server);
}

static void names_what_is_wrong_with_the_files(void **state)
{
    (void)state;
    const Identity one = make_identity();
    const Identity other = make_identity();
    const char *const cases[][3] = {{one.certificate.text, other.key.text, "do not match"},
                                    {one.key.text, one.certificate.text, "not a certificate"},
                                    {"Makefile", one.key.text, "not a PEM file"},
                                    {one.certificate.text, "absent", "cannot open 'absent'"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_exits_with(
            ARGS("serve", "--port=0", TINY_T5, "--tls-cert", cases[i][0], "--tls-key", cases[i][1]),
            cases[i][2]);
    assert_exits_with(ARGS("serve", "--port=0", TINY_T5, "--tls-key", one.key.text), "needs both");
}

static long times_asleep(const TestServer *server)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/status", server->program.pid);
    FILE *status = fopen(text, "r");
    require(status, "cannot open %s", text);
    long count = 0;
    while (fgets(text, sizeof text, status))
        sscanf(text, "voluntary_ctxt_switches: %ld", &count);
    fclose(status);
    return count;
}

/* A loop that spins never goes to sleep. */
static void rests_while_a_handshake_waits(void **state)
{
    (void)state;
    const Identity identity = make_identity();
    TestServer *server = start(&identity);
    const int socket = socket_open(server);
    socket_send(socket, "\x16\x03");
    assert_int_equal(http_get(server, "/health")->status, 200);
    const long before = times_asleep(server);
    for (int tries = 0; times_asleep(server) < before + 10;)
        wait_a_little(&tries, "the loop to rest");
    close(socket);
    server_stop(server);
}

static void a_head_that_leaves_no_room_for_a_reply_gets_431(void **state)
{
    (void)state;
    const Identity identity = make_identity();
    TestServer *server = start(&identity);
    Buffer header = {0};
    buffer_printf(&header, "X-Padding: %032200d", 0);
    assert_error(http_send(server, "/v2", ARGS(header.data), (Bytes){0}), 431, "too large");
    buffer_free(&header);
    server_stop(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_head_that_leaves_no_room_for_a_reply_gets_431),
        cmocka_unit_test(serves_https_and_passes_its_health_check),
        cmocka_unit_test(names_what_is_wrong_with_the_files),
        cmocka_unit_test(rests_while_a_handshake_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
