/* Loading, reloading and unloading models while serving. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define LOAD(name) "/v2/repository/models/" name "/load"
#define UNLOAD(name) "/v2/repository/models/" name "/unload"
#define CLASSIFIER ONNX_MODELS "/classifier.onnx"
#define EMBEDDING ONNX_MODELS "/embedding.onnx"
#define DAMAGED ONNX_MODELS "/classifier.json"
#define LOOK_UP "{'inputs':[{'name':'ids','datatype':'INT64','shape':[1],'data':[4]}]}"
#define NO_WEIGHTS "\nbeamd_memory_weights_bytes 0\n"
#define ROW_FOUR "'data':[8.0,9.0]"

/* Writes over any file that is there, as cp does. */
static Path put_version(const Path *root, const char *name, const char *version, const char *file)
{
    const Path model = path_join(root->text, name);
    const Path folder = path_join(model.text, version);
    mkdir(model.text, 0700);
    mkdir(folder.text, 0700);
    Buffer bytes = read_whole_file(file);
    scratch_write(folder.text, "model.onnx", bytes.data, bytes.size);
    buffer_free(&bytes);
    return folder;
}

static void remove_version(const Path *folder)
{
    assert_int_equal(unlink(path_join(folder->text, "model.onnx").text), 0);
    assert_int_equal(rmdir(folder->text), 0);
}

static TestServer *start_on(const Path *root)
{
    return server_start(ARGS("--model-repository", root->text, "--model-control=on"));
}

static void is_off_by_default(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(EMBEDDING));
    assert_error(http_post(server, UNLOAD("embedding"), ""), 403, "--model-control on");
    assert_error(http_post(server, LOAD("embedding"), "{}"), 403, "--model-control on");
    assert_answer(http_post(server, "/v2/models/embedding/infer", LOOK_UP), 200, ROW_FOUR);
    server_stop(server);
}

static void loads_and_unloads_what_the_repository_gains(void **state)
{
    (void)state;
    const Path root = scratch_folder();
    TestServer *server = start_on(&root);
    assert_error(http_post(server, LOAD("net"), "{}"), 404, "no model 'net'");
    put_version(&root, "net", "1", EMBEDDING);
    assert_answer(http_post(server, LOAD("net"), "{}"), 200, "{}");
    assert_answer(http_post(server, "/v2/models/net/infer", LOOK_UP), 200, ROW_FOUR);

    for (int i = 0; i < 2; i++)
        assert_answer(
            http_post(server, UNLOAD("net"), "{'parameters':{'unload_dependents':false}}"), 200,
            "{}");
    assert_error(http_post(server, "/v2/models/net/infer", LOOK_UP), 404, "unloaded");
    assert_answer(http_post(server, "/v2/repository/index", ""), 200,
                  "[{'name':'net','version':'1','state':'UNAVAILABLE','reason':'unloaded'}]");
    assert_int_equal(http_get(server, "/v2/health/ready")->status, 200);
    assert_error(http_post(server, UNLOAD("absent"), ""), 404, "no model 'absent'");

    assert_int_equal(http_post(server, LOAD("net"), "")->status, 200);
    assert_answer(http_post(server, "/v2/models/net/infer", LOOK_UP), 200, ROW_FOUR);
    server_stop(server);
}

static void a_failed_reload_keeps_the_old_model(void **state)
{
    (void)state;
    const Path root = scratch_folder();
    const Path second = put_version(&root, "net", "2", EMBEDDING);
    TestServer *server = start_on(&root);
    put_version(&root, "net", "2", DAMAGED);
    assert_error(http_post(server, LOAD("net"), ""), 400, "damaged");
    assert_answer(http_post(server, "/v2/models/net/infer", LOOK_UP), 200, ROW_FOUR);

    remove_version(&second);
    put_version(&root, "net", "3", DAMAGED);
    assert_error(http_post(server, LOAD("net"), ""), 400, "version 3");
    assert_answer(http_post(server, "/v2/models/net/infer", LOOK_UP), 200, ROW_FOUR);
    assert_answer(http_get(server, "/metrics"), 200,
                  "\nbeamd_model_load_failures_total{model='net'} 2\n");

    put_version(&root, "net", "3", CLASSIFIER);
    put_version(&root, "net", "1", EMBEDDING);
    assert_int_equal(http_post(server, LOAD("net"), "")->status, 200);
    assert_answer(http_get(server, "/v2/models/net"), 200,
                  "'versions':['1','3'],'platform':'onnx_onnxv1','inputs':[{'name':'features'");
    assert_error(http_get(server, "/v2/models/net/versions/2"), 404, "unloaded");
    server_stop(server);
}

static rlim_t address_space_of(pid_t pid)
{
    char text[64];
    snprintf(text, sizeof text, "/proc/%d/statm", pid);
    FILE *file = fopen(text, "r");
    assert_non_null(file);
    assert_non_null(fgets(text, sizeof text, file));
    fclose(file);
    return strtoull(text, NULL, 10) * (rlim_t)getpagesize();
}

static void a_reload_that_lacks_memory_may_be_tried_again(void **state)
{
    (void)state;
    const off_t gibibyte = 1 << 30;
    const Path root = scratch_folder();
    const Path folder = put_version(&root, "net", "1", EMBEDDING);
    TestServer *server = start_on(&root);
    assert_int_equal(truncate(path_join(folder.text, "model.onnx").text, 2 * gibibyte), 0);

    const pid_t pid = server->program.pid;
    struct rlimit usual;
    assert_int_equal(prlimit(pid, RLIMIT_AS, NULL, &usual), 0);
    const struct rlimit tight = {address_space_of(pid) + gibibyte, usual.rlim_max};
    assert_int_equal(prlimit(pid, RLIMIT_AS, &tight, NULL), 0);
    assert_error(http_post(server, LOAD("net"), ""), 503, "memory");
    assert_int_equal(prlimit(pid, RLIMIT_AS, &usual, NULL), 0);
    assert_error(http_post(server, LOAD("net"), ""), 400, "damaged");
    assert_answer(http_post(server, "/v2/models/net/infer", LOOK_UP), 200, ROW_FOUR);
    server_stop(server);
}

static void a_reload_reads_the_labels_again(void **state)
{
    (void)state;
    const Path root = scratch_folder();
    put_version(&root, "net", "1", EMBEDDING);
    static const char json[] = "{\"model_repository\":\".\",\"model_control\":true,"
                               "\"models\":[{\"name\":\"net\",\"labels\":\"labels.txt\"}]}";
    scratch_write(root.text, "labels.txt", "a\nold\n", 6);
    TestServer *server =
        server_start(ARGS("--config", scratch_write(root.text, "c.json", json, strlen(json)).text));
    scratch_write(root.text, "labels.txt", "a\nnew\n", 6);
    const char *const labels[] = {":1:old'", ":1:new'"};
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        assert_answer(
            http_post(server, "/v2/models/net/infer",
                      "{'inputs':[{'name':'ids','datatype':'INT64','shape':[1],'data':[4]}],"
                      "'outputs':[{'name':'vectors','parameters':{'classification':1}}]}"),
            200, labels[i]);
        assert_int_equal(http_post(server, LOAD("net"), "")->status, 200);
    }
    server_stop(server);
}

static void a_request_names_no_path_hub_id_or_file(void **state)
{
    (void)state;
    const Path root = scratch_folder();
    const Path inner = path_join(root.text, "inner");
    mkdir(inner.text, 0700);
    put_version(&root, "outside", "1", EMBEDDING);
    put_version(&inner, "net", "1", EMBEDDING);
    TestServer *server = start_on(&inner);
    const char *const paths[] = {LOAD("..%2Foutside"), LOAD("%2E%2E%2F"), LOAD("org/model"),
                                 LOAD(EMBEDDING),      LOAD("net%00x"),   LOAD("")};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_error(http_post(server, paths[i], "{}"), 404, "no model");
    assert_error(http_post(server, LOAD("net"), "{'parameters':{'config':'{}'}}"), 400, "config");
    assert_error(http_post(server, LOAD("net"), "{'parameters':{'file:1/model.onnx':''}}"), 400,
                 "cannot supply");
    assert_int_equal(cJSON_GetArraySize(http_post(server, "/v2/repository/index", "")->json), 1);
    server_stop(server);
}

static void a_source_that_has_gone_is_not_sought_on_the_hub(void **state)
{
    (void)state;
    const Path root = scratch_folder();
    const Path folder = put_version(&root, "org", "model", EMBEDDING);
    const Path link = path_join(root.text, "gpt2");
    assert_int_equal(symlink(path_join(folder.text, "model.onnx").text, link.text), 0);
    static const char json[] = "{\"model_control\":\"on\",\"models\":[{\"source\":\"gpt2\"}]}";
    TestServer *server =
        server_start(ARGS("--config", scratch_write(root.text, "c.json", json, strlen(json)).text));
    assert_int_equal(unlink(link.text), 0);
    assert_error(http_post(server, LOAD("gpt2"), ""), 400, "no file or folder");
    assert_answer(http_post(server, "/v2/models/gpt2/infer", LOOK_UP), 200, ROW_FOUR);
    server_stop(server);
}

/* The request is held open after its head, by when it has its model. */
static void requests_finish_on_the_model_that_they_began_with(void **state)
{
    (void)state;
    const Path root = scratch_folder();
    const char *const changes[] = {LOAD("net"), UNLOAD("net")};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        put_version(&root, "net", "1", EMBEDDING);
        TestServer *server = start_on(&root);
        Buffer body = with_double_quotes(LOOK_UP);
        char head[200];
        snprintf(head, sizeof head,
                 "POST /v2/models/net/infer HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\n"
                 "Content-Length: %zu\r\n\r\n",
                 body.size);
        const int socket = socket_open(server);
        socket_send(socket, head);
        socket_expect(socket, "100 Continue");
        put_version(&root, "net", "1", CLASSIFIER);
        assert_int_equal(http_post(server, changes[i], "")->status, 200);
        assert_int_not_equal(http_post(server, "/v2/models/net/infer", LOOK_UP)->status, 200);
        socket_send(socket, body.data);
        socket_expect(socket, "\"data\":[8.0,9.0]");
        close(socket);
        buffer_free(&body);
        server_stop(server);
    }
}

static void reloads_under_running_searches(void **state)
{
    (void)state;
    static const char request[] = "{'text_input':'a b','num_beams':3,'min_new_tokens':200,"
                                  "'max_new_tokens':200}";
    TestServer *server = server_start(ARGS(TINY_T5, "--model-control=on"));
    Buffer expected = {0};
    buffer_append_text(&expected, http_post(server, "/v2/models/t5/generate", request)->body.data);
    assert_int_equal(server->answer.status, 200);
    int sockets[8];
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        sockets[i] = socket_post(server, "/v2/models/t5/generate", request);
        assert_int_equal(http_post(server, LOAD("t5"), "")->status, 200);
    }
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        socket_expect(sockets[i], expected.data);
        close(sockets[i]);
    }
    buffer_free(&expected);
    assert_null(strstr(http_get(server, "/metrics")->body.data, NO_WEIGHTS));
    assert_int_equal(http_post(server, UNLOAD("t5"), "")->status, 200);
    for (int tries = 0; !strstr(http_get(server, "/metrics")->body.data, NO_WEIGHTS);)
        wait_a_little(&tries, "every copy of the weights to be freed");
    server_stop(server);
}

int main(void)
{
    setenv("HF_HUB_OFFLINE", "1", 1);
    setenv("HF_HUB_CACHE", scratch_folder().text, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(is_off_by_default),
        cmocka_unit_test(loads_and_unloads_what_the_repository_gains),
        cmocka_unit_test(a_failed_reload_keeps_the_old_model),
        cmocka_unit_test(a_reload_that_lacks_memory_may_be_tried_again),
        cmocka_unit_test(a_reload_reads_the_labels_again),
        cmocka_unit_test(a_request_names_no_path_hub_id_or_file),
        cmocka_unit_test(a_source_that_has_gone_is_not_sought_on_the_hub),
        cmocka_unit_test(requests_finish_on_the_model_that_they_began_with),
        cmocka_unit_test(reloads_under_running_searches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
