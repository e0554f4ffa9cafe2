/* A server under the descriptors, signals and addresses that a supervisor may give it. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define GENERATE "/v2/models/t5/generate"
#define SHORT "{'text_input':'a','max_tokens':2}"
#define LIVE "/v2/health/live"
#define DROPPED "\nbeamd_log_lines_dropped_total "

/* On a port that was free a moment ago, for a server whose stdout cannot tell its own. */
static TestServer *start_on(const int streams[3], const char *flag)
{
    TestServer *first = server_launch(ARGS(TINY_T5));
    TestServer *server = calloc(1, sizeof *server);
    require(server, "out of memory");
    *server = (TestServer){.scheme = "http", .curl = curl_easy_init()};
    memcpy(server->port, first->port, sizeof server->port);
    server_stop(first);
    server->program = program_start_on(
        ARGS("serve", TINY_T5, "--log-requests=all", "--port", server->port, flag), "", streams);
    for (int tries = 0, status = 1; status != 0; wait_a_little(&tries, "the server")) {
        Finished health = program_run(ARGS("health", "--port", server->port), "");
        status = health.status;
        finished_free(&health);
    }
    return server;
}

static void runs_and_stops_with_closed_streams(void **state)
{
    (void)state;
    static const int cases[][3] = {{CLOSED, OWN_FILE, OWN_FILE}, {CLOSED, CLOSED, CLOSED}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        TestServer *server = start_on(cases[i], NULL);
        assert_answer(http_post(server, GENERATE, SHORT), 200, "text_output");
        server_stop(server);
    }
}

static size_t dropped_lines(TestServer *server)
{
    const char *line = strstr(http_get(server, "/metrics")->body.data, DROPPED);
    require(line, "no count of dropped lines");
    return strtoul(line + strlen(DROPPED), NULL, 10);
}

/* Serves until the log, on a pipe that nobody reads, has had to drop lines. */
static TestServer *start_with_full_log(int ends[2], int flags, const char *format)
{
    require(pipe2(ends, O_CLOEXEC) == 0, "no pipe");
    fcntl(ends[1], F_SETFL, flags);
    TestServer *server = start_on((int[]){OWN_FILE, ends[1], ends[1]}, format);
    close(ends[1]);
    for (int rounds = 0; dropped_lines(server) == 0; rounds++) {
        require(rounds < 500, "the log grows without bound");
        for (int i = 0; i < 100; i++)
            assert_int_equal(http_get(server, LIVE)->status, 200);
    }
    return server;
}

static void serves_and_stops_while_nobody_reads_the_log(void **state)
{
    (void)state;
    int ends[2];
    TestServer *server = start_with_full_log(ends, 0, "--log-format=text");
    assert_answer(http_post(server, GENERATE, SHORT), 200, "text_output");
    server_stop(server);
    close(ends[0]);
}

static void the_log_tells_how_many_lines_it_lost(void **state)
{
    (void)state;
    int ends[2];
    TestServer *server = start_with_full_log(ends, O_NONBLOCK, "--log-format=json");
    FILE *log = fdopen(ends[0], "r");
    char line[4096];
    do
        require(fgets(line, sizeof line, log), "the log ended");
    while (!strstr(line, "lines of the log were dropped"));
    Error err;
    cJSON *record = json_parse(line, strlen(line), &err);
    assert_ok(record, err);
    assert_in_range(strtoul(json_get(record, "message")->valuestring, NULL, 10), 1,
                    dropped_lines(server));
    cJSON_Delete(record);
    fclose(log);
    server_stop(server);
}

static void a_hangup_drains_even_when_it_comes_twice(void **state)
{
    (void)state;
    signal(SIGHUP, SIG_DFL);
    TestServer *server = server_start(ARGS(TINY_T5, "--drain-delay=600", "--drain-timeout=600"));
    const int stream = socket_post(server, GENERATE "_stream", endless_request());
    await_load(server, 1, 0);
    kill(server->program.pid, SIGHUP);
    for (int tries = 0; http_get(server, "/v2/health/ready")->status != 503;)
        wait_a_little(&tries, "the server to stop being ready");
    kill(server->program.pid, SIGHUP);
    assert_answer(http_post(server, GENERATE, SHORT), 200, "text_output");
    await_load(server, 1, 0);
    close(stream);
    server_stop(server);
}

static void a_hangup_stays_ignored_under_nohup(void **state)
{
    (void)state;
    signal(SIGHUP, SIG_IGN);
    TestServer *server = server_start(ARGS(TINY_T5));
    signal(SIGHUP, SIG_DFL);
    kill(server->program.pid, SIGHUP);
    assert_answer(http_post(server, GENERATE, SHORT), 200, "text_output");
    assert_int_equal(http_get(server, "/v2/health/ready")->status, 200);
    server_stop(server);
}

/* Whether the log has `part` by the time that the first model has loaded. */
static bool start_logs(const char *const *arguments, const char *part)
{
    const Program program = program_start(arguments, "");
    for (int tries = 0, is_ready = 0; !is_ready; wait_a_little(&tries, "a model")) {
        Buffer log = read_whole_file(program.err_path.text);
        is_ready = strstr(buffer_text(&log), "is ready") != NULL;
        buffer_free(&log);
    }
    kill(program.pid, SIGINT);
    Finished finished = program_wait(&program);
    const bool has_part = strstr(finished.err.data, part) != NULL;
    finished_free(&finished);
    return has_part;
}

static void beyond_loopback_a_missing_key_is_told_and_rules_out_model_control(void **state)
{
    (void)state;
#define SERVE(...) ARGS("serve", TINY_T5, "--port=0", __VA_ARGS__)
    assert_true(start_logs(SERVE("--host=0.0.0.0"), "there is no API key"));
    assert_false(start_logs(SERVE("--model-control=on"), "API key"));
    assert_false(start_logs(SERVE("--host=0.0.0.0", "--model-control=on", "--api-key=k"), "API"));
    assert_exits_with(SERVE("--host=0.0.0.0", "--model-control=on"), "set BEAMD_API_KEY");
}

static void settings_for_no_model_are_told(void **state)
{
    (void)state;
    static const char json[] = "{\"models\":[{\"name\":\"t5\"},{\"name\":\"t6\"}]}";
    const Path path = scratch_write(scratch_folder().text, "beamd.json", json, strlen(json));
    assert_true(start_logs(SERVE("--model-control=on", "--config", path.text), "a model 't6'"));
    assert_false(start_logs(SERVE("--model-control=on", "--config", path.text), "a model 't5'"));
}

/* Kubernetes starts a pod without a secret that is marked optional, and systemd a service without
 * a file that is marked with a minus. */
static void deployments_do_not_start_without_their_secrets(void **state)
{
    (void)state;
    Buffer manifest = read_whole_file("docker/kubernetes.yaml");
    assert_contains(manifest.data, "- key: BEAMD_API_KEY\n");
    assert_null(strstr(manifest.data, "optional"));
    buffer_free(&manifest);
    Buffer unit = read_whole_file("packaging/debian/beamd.service");
    assert_contains(unit.data, "\nEnvironmentFile=/");
    buffer_free(&unit);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_and_stops_with_closed_streams),
        cmocka_unit_test(serves_and_stops_while_nobody_reads_the_log),
        cmocka_unit_test(the_log_tells_how_many_lines_it_lost),
        cmocka_unit_test(a_hangup_drains_even_when_it_comes_twice),
        cmocka_unit_test(a_hangup_stays_ignored_under_nohup),
        cmocka_unit_test(beyond_loopback_a_missing_key_is_told_and_rules_out_model_control),
        cmocka_unit_test(settings_for_no_model_are_told),
        cmocka_unit_test(deployments_do_not_start_without_their_secrets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
