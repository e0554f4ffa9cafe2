/* Who may use the server: keys and origins. */
#include <signal.h>
#include <stdio.h>

#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define GENERATE "/v2/models/t5/generate"
#define APP "https://app.example"
#define ASKS "Access-Control-Request-Method: POST"
#define LITERAL(text) ((Bytes){text, sizeof(text) - 1})

static long generate(TestServer *server, const char *const *headers)
{
    return http_send(server, GENERATE, headers, LITERAL("{\"text_input\":\"a\",\"max_tokens\":1}"))
        ->status;
}

static long status_with_key(TestServer *server, const char *key)
{
    char header[64];
    snprintf(header, sizeof header, "Authorization: Bearer %s", key);
    return generate(server, ARGS(header));
}

static void asks_all_but_probes_for_a_key(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5, "--api-key", "sesame", "--api-key=a,b"));
    const char *const paths[] = {"/v2", "/metrics", "/v2/models/t5", "/v2/models/absent",
                                 "/absent"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_error(http_get(server, paths[i]), 401, "Bearer");
    const char *const wrong[] = {"sesam", "sesame2", "SESAME", "", "a"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(status_with_key(server, wrong[i]), 401);
    assert_int_equal(generate(server, ARGS("Authorization: sesame")), 401);
    assert_int_equal(generate(server, ARGS("authorization: bearer  sesame ")), 200);
    assert_int_equal(status_with_key(server, "a,b"), 200);
    assert_int_equal(http_get(server, "/v2/health/live")->status, 200);
    kill(server->program.pid, SIGTERM);
    Buffer log = server_wait(server);
    assert_null(strstr(buffer_text(&log), "sesam"));
    buffer_free(&log);
}

static void reads_keys_however_an_editor_saved_them(void **state)
{
    (void)state;
    const Bytes files[] = {
        LITERAL("k1\nk2"),
        LITERAL("\xEF\xBB\xBFk1\r\n\r\n# caf\xC3\xA9\r\n  k2\t\r\n"),
        LITERAL("\rk1\rk2\r"),
        LITERAL("\xFF\xFEk\0001\0\r\0\n\0k\0002\0"),
        LITERAL("\xFE\xFF\0k\0001\0\n\0k\0002"),
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const Path path = scratch_write(scratch_folder().text, "k", files[i].data, files[i].size);
        TestServer *server =
            server_start(ARGS(TINY_T5, "--api-key-file", path.text, "--api-key=k3"));
        assert_int_equal(status_with_key(server, "k1"), 200);
        assert_int_equal(status_with_key(server, "k2"), 200);
        assert_int_equal(status_with_key(server, "k3"), 200);
        assert_int_equal(status_with_key(server, ""), 401);
        assert_int_equal(status_with_key(server, "# caf\xC3\xA9"), 401);
        server_stop(server);
    }
}

static void keys_of_the_environment_replace_those_of_the_configuration(void **state)
{
    (void)state;
    static const char json[] = "{\"api_key\":[\"k1\",\"k2\"]}";
    const Path config = scratch_write(scratch_folder().text, "c.json", json, strlen(json));
    TestServer *server = server_start(ARGS(TINY_T5, "--config", config.text));
    assert_int_equal(status_with_key(server, "k1"), 200);
    assert_int_equal(status_with_key(server, "k2"), 200);
    server_stop(server);

    setenv("BEAMD_API_KEY", "k3 \r\n\r\nk4\n", 1);
    server = server_start(ARGS(TINY_T5, "--config", config.text));
    unsetenv("BEAMD_API_KEY");
    assert_int_equal(status_with_key(server, "k1"), 401);
    assert_int_equal(status_with_key(server, "k3"), 200);
    assert_int_equal(status_with_key(server, "k4"), 200);
    server_stop(server);
}

static void does_not_start_with_doubtful_settings(void **state)
{
    (void)state;
    const char *const files[][2] = {{"\n# none\n", "no key"}, {"k1\r\nk2 # Ann's\r\n", "line 2"}};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const Path path =
            scratch_write(scratch_folder().text, "k", files[i][0], strlen(files[i][0]));
        assert_exits_with(ARGS("serve", "--port=0", TINY_T5, "--api-key-file", path.text),
                          files[i][1]);
    }
    assert_exits_with(ARGS("serve", "--port=0", TINY_T5, "--api-key-file=absent"), "cannot open");
    assert_exits_with(ARGS("serve", "--port=0", TINY_T5, "--allow-origin=app.example"),
                      "is not an origin");
    assert_exits_with(ARGS("serve", "--port=0", TINY_T5, "--allow-origin=http://a.example/b"),
                      "is not an origin");
}

static void refuses_other_sites_and_serves_its_own_page(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5));
    assert_int_equal(generate(server, ARGS("Origin: " APP)), 403);
    assert_error(&server->answer, 403, "--allow-origin");
    assert_string_equal(http_header(server, "Access-Control-Allow-Origin"), "");
    assert_int_equal(generate(server, ARGS("Origin: null")), 403);
    assert_int_equal(generate(server, ARGS("Origin: " APP, "X-Requested-With: com.example.app")),
                     403);
    assert_int_equal(generate(server, ARGS("Origin: http://localhost:3", "Host: localhost:4")),
                     403);
    assert_int_equal(generate(server, ARGS("Origin: http://app.example", "Host: app.example",
                                           "Sec-Fetch-Site: cross-site")),
                     403);
    assert_int_equal(http_ask(server, "OPTIONS", GENERATE, ARGS("Origin: " APP, ASKS))->status,
                     403);
    assert_int_equal(http_ask(server, "OPTIONS", "/health", ARGS("Origin: " APP, ASKS))->status,
                     403);

    /* Directly, and then through proxies that tell less and less. */
    assert_int_equal(generate(server, ARGS("Origin: http://localhost:3", "Host: localhost:3")),
                     200);
    assert_int_equal(generate(server, ARGS("Origin: " APP, "Host: app.example")), 200);
    assert_int_equal(generate(server, ARGS("Origin: " APP, "X-Forwarded-Host: app.example")), 200);
    assert_int_equal(generate(server, ARGS("Origin: " APP, "Sec-Fetch-Site: same-origin")), 200);
    assert_int_equal(generate(server, ARGS("Origin: " APP, "X-Requested-With: fetch")), 200);
    assert_string_equal(http_header(server, "Access-Control-Allow-Origin"), "");
    server_stop(server);
}

static void shares_replies_with_allowed_sites(void **state)
{
    (void)state;
    TestServer *server = server_start(
        ARGS(TINY_T5, "--api-key=k", "--allow-origin=http://a.example, HTTPS://App.example:443/"));
    const char *const *asking =
        ARGS("Origin: " APP, ASKS, "Access-Control-Request-Headers: authorization,x-other");
    assert_int_equal(http_ask(server, "OPTIONS", GENERATE, asking)->status, 204);
    assert_string_equal(http_header(server, "Access-Control-Allow-Origin"), APP);
    assert_string_equal(http_header(server, "Access-Control-Allow-Headers"),
                        "authorization,x-other");
    assert_int_equal(generate(server, ARGS("Origin: " APP)), 401);
    assert_string_equal(http_header(server, "Access-Control-Allow-Origin"), APP);
    assert_int_equal(generate(server, ARGS("Origin: " APP, "Authorization: Bearer k")), 200);
    assert_string_equal(http_header(server, "Access-Control-Allow-Origin"), APP);
    assert_string_equal(http_header(server, "Vary"), "Origin");
    assert_int_equal(generate(server, ARGS("Origin: " APP ".org", "Authorization: Bearer k")), 403);
    server_stop(server);

    server = server_start(ARGS(TINY_T5, "--allow-origin=*"));
    assert_int_equal(generate(server, ARGS("Origin: " APP)), 200);
    assert_string_equal(http_header(server, "Access-Control-Allow-Origin"), APP);
    server_stop(server);
}

static void refuses_a_name_that_was_pointed_at_loopback(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5));
    const struct {
        const char *name;
        long status;
    } cases[] = {{"rebound.example", 403}, {"127.0.0.1.example", 403},   {"localhost.example", 403},
                 {"localhost", 200},       {"a.LOCALHOST", 200},         {"127.0.0.1", 200},
                 {"[::1]", 200},           {"host.docker.internal", 200}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char host[64];
        char origin[64];
        snprintf(host, sizeof host, "Host: %s:%s", cases[i].name, server->port);
        snprintf(origin, sizeof origin, "Origin: http://%s:%s", cases[i].name, server->port);
        assert_int_equal(generate(server, ARGS(host, origin, "X-Requested-With: fetch")),
                         cases[i].status);
        assert_int_equal(http_ask(server, "GET", "/v2", ARGS(host))->status, cases[i].status);
        assert_int_equal(http_ask(server, "GET", "/health", ARGS(host))->status, 200);
    }
    server_stop(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(asks_all_but_probes_for_a_key),
        cmocka_unit_test(reads_keys_however_an_editor_saved_them),
        cmocka_unit_test(keys_of_the_environment_replace_those_of_the_configuration),
        cmocka_unit_test(does_not_start_with_doubtful_settings),
        cmocka_unit_test(refuses_other_sites_and_serves_its_own_page),
        cmocka_unit_test(shares_replies_with_allowed_sites),
        cmocka_unit_test(refuses_a_name_that_was_pointed_at_loopback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
