#include "server/hub.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/base/buffer.h"
#include "server/hub_progress.h"
#include "tests/support/mock_hub.h"
#include "tests/support/program.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define FIRST "1111111111111111111111111111111111111111"
#define SECOND "2222222222222222222222222222222222222222"
#define CONFIG "{\"model_type\": \"t5\"}"
#define WEIGHTS "the weights of the model, which are large"
/* From sha256sum of the weights, and from git hash-object of the configuration. */
#define WEIGHTS_HASH "b6ce27f796cc33f1ced9eadfcf94a3386fde3782a074fb7386e612d76c484f16"
#define CONFIG_HASH "d83c89006dd40c57abad393ea15cb4a18cdef566"

static const MockFile usual_files[] = {
    {"README.md", "Read me", false},
    {"config.json", CONFIG, false},
    {"generation_config.json", "{ }", false},
    {"tokenizer.json", "tokens", false},
    {"spiece.model", "pieces", true},
    {"model.safetensors", WEIGHTS, true},
    {"pytorch_model.bin", "pickled", true},
    {"onnx/model.onnx", "graph \x0A\x08location\x12\x09part.data end", true},
    {"onnx/part.data", "tensors", true},
    {"onnx/other.onnx", "other", true},
    {0},
};

static MockHub mock;
static Path home;
static HubFiles got;
static Error err;

static int start(void **state)
{
    (void)state;
    static const char *const settings[] = {
        "HF_HUB_CACHE",          "HUGGINGFACE_HUB_CACHE", "HF_TOKEN",
        "HF_TOKEN_PATH",         "HF_HUB_OFFLINE",        "TRANSFORMERS_OFFLINE",
        "HUGGING_FACE_HUB_TOKEN"};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        unsetenv(settings[i]);
    home = scratch_folder();
    setenv("HF_HOME", home.text, 1);
    mock = (MockHub){.commit = FIRST, .files = usual_files};
    mock_hub_start(&mock);
    return 0;
}

static int stop(void **state)
{
    (void)state;
    mock_hub_stop(&mock);
    return 0;
}

static bool fetch(const char *source)
{
    return hub_fetch(source, NULL, &got, &err);
}

static Path cached(const char *name)
{
    return path_join(path_join(home.text, "hub/models--org--model").text, name);
}

static void assert_holds(const char *name, const char *content)
{
    MappedFile file;
    assert_ok(file_map(cached(name).text, &file, &err), err);
    assert_int_equal(file.size, strlen(content));
    assert_memory_equal(file.data, content, file.size);
    file_unmap(&file);
}

static void assert_lists(const char *folder, const char *expected)
{
    struct dirent **entries;
    const int count = scandir(cached(folder).text, &entries, NULL, alphasort);
    require(count >= 0, "cannot list %s", folder);
    Buffer names = {0};
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            buffer_printf(&names, "%s%s", names.size ? " " : "", entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    assert_string_equal(buffer_text(&names), expected);
    buffer_free(&names);
}

static void leave_partial_weights(const char *content)
{
    mock.store_failure = 403;
    assert_refused(fetch("org/model"), err, ERR_NOT_FOUND, "model.safetensors");
    mock.store_failure = 0;
    scratch_write(cached("blobs").text, WEIGHTS_HASH ".incomplete", content, strlen(content));
}

static void tells_ids_from_paths(void **state)
{
    (void)state;
    static const char *const ids[] = {"gpt2",          "google-t5/t5-small",  "a/b_c.d@v1.0",
                                      "a/b@refs/pr/1", "a/b:onnx/model.onnx", "a@main:x@y.onnx"};
    static const char *const others[] = {
        "",   "/a", "./a", "../a",   "a/b/c",  "a/",   "a b", "a--b",
        "a@", "a:", "~/a", "a@../b", "a:../b", "a:/b", "a/-b"};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        require(hub_is_id(ids[i]), "'%s' is an id", ids[i]);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        require(!hub_is_id(others[i]), "'%s' is no id", others[i]);
}

static void fills_the_standard_cache_with_only_what_is_needed(void **state)
{
    (void)state;
    assert_ok(fetch("org/model"), err);
    assert_string_equal(got.path.text, cached("snapshots/" FIRST).text);
    assert_string_equal(got.commit, FIRST);
    assert_lists("snapshots/" FIRST,
                 "config.json generation_config.json model.safetensors tokenizer.json");
    assert_holds("snapshots/" FIRST "/model.safetensors", WEIGHTS);
    assert_holds("blobs/" WEIGHTS_HASH, WEIGHTS);
    assert_holds("blobs/" CONFIG_HASH, CONFIG);
    assert_holds("refs/main", FIRST);
    assert_holds(".no_exist/" FIRST "/added_tokens.json", "");
    assert_ok(fetch("org/model@refs/pr/1"), err);
    assert_holds("refs/refs/pr/1", FIRST);
}

static void takes_shards_and_older_files(void **state)
{
    (void)state;
    static const MockFile files[] = {
        {"config.json", "{\"model_type\": \"marian\"}", false},
        {"pytorch_model.bin.index.json",
         "{\"weight_map\": {\"a\": \"1.bin\", \"b\": \"2 b.bin\", \"c\": \"1.bin\"}}", false},
        {"1.bin", "one", true},
        {"2 b.bin", "two", false},
        {"tf_model.h5", "other", true},
        {"source.spm", "source", false},
        {"tokenizer.json", "unused", false},
        {"vocab.json", "", false},
        {0},
    };
    mock.files = files;
    assert_ok(fetch("org/model"), err);
    assert_lists("snapshots/" FIRST, "1.bin 2 b.bin config.json pytorch_model.bin.index.json "
                                     "source.spm tokenizer.json vocab.json");
}

static void picks_a_file_with_its_external_data(void **state)
{
    (void)state;
    assert_ok(fetch("org/model:onnx/model.onnx"), err);
    assert_string_equal(got.path.text, cached("snapshots/" FIRST "/onnx/model.onnx").text);
    assert_lists("snapshots/" FIRST, "onnx");
    assert_lists("snapshots/" FIRST "/onnx", "model.onnx part.data");
    assert_holds("snapshots/" FIRST "/onnx/part.data", "tensors");
}

static void takes_what_a_pipeline_names(void **state)
{
    (void)state;
    static const MockFile files[] = {
        {"pipeline.json",
         "{\"steps\": [{\"run\": \"./a.onnx\"}, {\"unroll\": \"b/b.onnx\"}],"
         " \"tokenizer\": \"in.json\", \"output_tokenizer\": \"out.json\"}",
         false},
        {"a.onnx", "graph", true},
        {"b/b.onnx", "graph \x0A\x08location\x12\x09part.data end", true},
        {"b/part.data", "tensors", true},
        {"in.json", "in", false},
        {"out.json", "out", false},
        {"unused.onnx", "unused", true},
        {0},
    };
    mock.files = files;
    assert_ok(fetch("org/model"), err);
    assert_string_equal(got.path.text, cached("snapshots/" FIRST).text);
    assert_lists("snapshots/" FIRST, "a.onnx b in.json out.json pipeline.json");
    assert_lists("snapshots/" FIRST "/b", "b.onnx part.data");
    setenv("TRANSFORMERS_OFFLINE", "1", 1);
    mock.requests = 0;
    assert_ok(fetch("org/model"), err);
    assert_int_equal(mock.requests, 0);
}

static void follows_a_renamed_model(void **state)
{
    (void)state;
    assert_ok(fetch("old"), err);
    assert_true(path_is_file(path_join(home.text, "hub/models--old/blobs/" WEIGHTS_HASH).text));
}

static void asks_a_busy_hub_again(void **state)
{
    (void)state;
    mock.busy_period = 2;
    assert_ok(fetch("org/model:onnx/other.onnx"), err);
    assert_holds("snapshots/" FIRST "/onnx/other.onnx", "other");
}

static void a_warm_cache_needs_no_hub(void **state)
{
    (void)state;
    assert_ok(fetch("org/model"), err);
    mock.requests = 0;
    assert_ok(fetch("org/model"), err);
    assert_ok(fetch("org/model@" FIRST), err);
    setenv("HF_HUB_OFFLINE", "True", 1);
    assert_ok(fetch("org/model"), err);
    assert_refused(fetch("org/other"), err, ERR_NOT_FOUND, "HF_HUB_OFFLINE");
    assert_int_equal(mock.requests, 1);

    unsetenv("HF_HUB_OFFLINE");
    mock.failure = 503;
    got = (HubFiles){0};
    assert_ok(fetch("org/model"), err);
    assert_string_equal(got.commit, FIRST);
}

static void follows_a_branch_but_keeps_a_whole_snapshot(void **state)
{
    (void)state;
    static const MockFile newer[] = {
        {"config.json", CONFIG, false}, {"model.safetensors", "better weights", true}, {0}};
    assert_ok(fetch("org/model"), err);
    mock.commit = SECOND;
    mock.files = newer;
    mock.corrupts = true;
    assert_ok(fetch("org/model"), err);
    assert_string_equal(got.commit, FIRST);
    assert_holds("refs/main", FIRST);

    mock.corrupts = false;
    assert_ok(fetch("org/model"), err);
    assert_string_equal(got.commit, SECOND);
    assert_holds("refs/main", SECOND);
    assert_ok(fetch("org/model@" FIRST), err);
    assert_string_equal(got.commit, FIRST);
}

static void completes_a_snapshot_that_another_program_began(void **state)
{
    (void)state;
    assert_ok(fetch("org/model"), err);
    unlink(cached("snapshots/" FIRST "/generation_config.json").text);
    unlink(cached("blobs/" WEIGHTS_HASH).text);
    assert_ok(fetch("org/model@" FIRST), err);
    assert_holds("snapshots/" FIRST "/generation_config.json", "{ }");
    assert_holds("snapshots/" FIRST "/model.safetensors", WEIGHTS);
}

static void resumes_after_each_broken_connection(void **state)
{
    (void)state;
    mock.cut_after = 7;
    assert_ok(fetch("org/model"), err);
    assert_holds("blobs/" WEIGHTS_HASH, WEIGHTS);
    assert_int_equal(mock.store_bytes, strlen(WEIGHTS));
}

static void resumes_an_earlier_run(void **state)
{
    (void)state;
    leave_partial_weights("the weights");
    assert_ok(fetch("org/model"), err);
    assert_holds("blobs/" WEIGHTS_HASH, WEIGHTS);
    assert_int_equal(mock.store_bytes, strlen(WEIGHTS) - strlen("the weights"));
}

static void resumes_a_download_that_was_killed(void **state)
{
    (void)state;
    mock.stall_after = strlen("the weights");
    const Program pull = program_start(ARGS("pull", "org/model"), "");
    const Path partial = cached("blobs/" WEIGHTS_HASH ".incomplete");
    struct stat status;
    for (int tries = 0; stat(partial.text, &status) != 0 || status.st_size == 0;)
        wait_a_little(&tries, "some of the weights");
    kill(pull.pid, SIGKILL);
    waitpid(pull.pid, NULL, 0);
    mock.stall_after = 0;

    setenv("HF_HUB_OFFLINE", "1", 1);
    assert_refused(fetch("org/model@" FIRST), err, ERR_NOT_FOUND, "the cache lacks");
    unsetenv("HF_HUB_OFFLINE");
    assert_ok(fetch("org/model"), err);
    assert_holds("snapshots/" FIRST "/model.safetensors", WEIGHTS);
}

static void a_full_disk_leaves_the_cache_usable(void **state)
{
    (void)state;
    static const MockFile older[] = {
        {"config.json", CONFIG, false}, {"model.safetensors", "older weights", true}, {0}};
    mock.files = older;
    assert_ok(fetch("org/model"), err);
    mock.commit = SECOND;
    mock.files = usual_files;
    const Path partial = cached("blobs/" WEIGHTS_HASH ".incomplete");
    assert_int_equal(symlink("/dev/full", partial.text), 0);
    assert_refused(fetch("org/model@" SECOND), err, ERR_SYSTEM, "No space left");

    /* This can be linked again only if the part that was written has gone. */
    assert_int_equal(symlink("/dev/full", partial.text), 0);
    assert_ok(fetch("org/model"), err);
    assert_string_equal(got.commit, FIRST);
    assert_holds("snapshots/" FIRST "/model.safetensors", "older weights");
    assert_ok(fetch("org/model"), err);
    assert_holds("snapshots/" SECOND "/model.safetensors", WEIGHTS);
}

static void starts_again_when_it_cannot_resume(void **state)
{
    (void)state;
    static const char *const leftovers[] = {"the wrong", WEIGHTS " and more", "the weights"};
    for (size_t i = 0; i < COUNT_OF(leftovers); i++) {
        mock.ignores_ranges = i == 2;
        leave_partial_weights(leftovers[i]);
        assert_ok(fetch("org/model"), err);
        assert_holds("blobs/" WEIGHTS_HASH, WEIGHTS);
        unlink(cached("blobs/" WEIGHTS_HASH).text);
    }
}

static void refuses_a_wrong_hash(void **state)
{
    (void)state;
    mock.corrupts = true;
    assert_refused(fetch("org/model"), err, ERR_BAD_MODEL, "hash");
    assert_false(path_is_file(cached("blobs/" WEIGHTS_HASH).text));
    assert_false(path_is_file(cached("refs/main").text));
}

static void gives_the_token_only_to_the_hub(void **state)
{
    (void)state;
    mock.token = "secret";
    assert_refused(fetch("org/model"), err, ERR_NOT_FOUND, "HF_TOKEN");
    scratch_write(home.text, "token", "secret\r\n", 8);
    assert_ok(fetch("org/model"), err);
    mock.token = "newer";
    assert_refused(fetch("org/model:onnx/other.onnx"), err, ERR_NOT_FOUND, "HTTP 401");
    setenv("HUGGING_FACE_HUB_TOKEN", "newer", 1);
    assert_ok(fetch("org/model:onnx/model.onnx"), err);
    mock.token = "newest";
    setenv("HF_TOKEN", "newest", 1);
    assert_ok(fetch("org/model:onnx/other.onnx"), err);
    assert_false(mock.store_saw_token);
}

static void names_what_is_wrong(void **state)
{
    (void)state;
    static const MockFile only_onnx[] = {
        {"config.json", CONFIG, false}, {"a/b.onnx", "", false}, {0}};
    static const MockFile escaping[] = {
        {"config.json", CONFIG, false},
        {"model.safetensors.index.json", "{\"weight_map\": {\"a\": \"../../x\"}}", false},
        {"../../x", "outside", false},
        {0}};
    assert_refused(fetch("./here"), err, ERR_INVALID, "not a hub id");
    assert_refused(fetch("org/other"), err, ERR_NOT_FOUND, "org/other: the hub has no such");
    assert_refused(fetch("org/model@v9"), err, ERR_NOT_FOUND, "revision");
    assert_refused(fetch("org/model:x.onnx"), err, ERR_NOT_FOUND, "org/model:onnx/other.onnx");
    mock.files = only_onnx;
    assert_refused(fetch("org/model"), err, ERR_NOT_FOUND, "org/model:a/b.onnx");
    mock.files = escaping;
    assert_refused(fetch("org/model"), err, ERR_BAD_MODEL, "outside");
    setenv("HF_HOME", scratch_write(home.text, "file", "", 0).text, 1);
    assert_refused(fetch("org/model"), err, ERR_SYSTEM, "HF_HOME");
    mock.failure = 429;
    assert_refused(fetch("org/model"), err, ERR_UNAVAILABLE, "429");
}

static void refuses_another_family_before_its_weights(void **state)
{
    (void)state;
    static const MockFile files[] = {{"config.json", "{\"model_type\": \"bert\"}", false},
                                     {"model.safetensors", WEIGHTS, true},
                                     {"model.onnx", "graph", true},
                                     {0}};
    mock.files = files;
    assert_refused(fetch("org/model"), err, ERR_UNSUPPORTED, "'bert'");
    assert_contains(err.message, "org/model:model.onnx");
    assert_int_equal(mock.store_bytes, 0);
}

static void can_be_cancelled(void **state)
{
    (void)state;
    const atomic_bool cancel = true;
    assert_refused(hub_fetch("org/model", &cancel, &got, &err), err, ERR_CANCELLED, "cancelled");
}

static void *fetch_aside(void *fetched)
{
    HubFiles files;
    Error own;
    *(bool *)fetched = hub_fetch("org/model", NULL, &files, &own);
    return NULL;
}

static void two_at_once_download_once(void **state)
{
    (void)state;
    pthread_t thread;
    bool fetched = false;
    assert_int_equal(pthread_create(&thread, NULL, fetch_aside, &fetched), 0);
    assert_ok(fetch("org/model"), err);
    pthread_join(thread, NULL);
    assert_true(fetched);
    assert_int_equal(mock.store_bytes, strlen(WEIGHTS));
}

static void show_download(FILE *stream)
{
    require(stream, "cannot open a stream");
    Progress progress = progress_start(stream, "weights", 0, 200000000);
    for (int64_t done = 0; done <= 200000000; done += 1000000)
        progress_update(&progress, done);
    progress_end(&progress);
    fflush(stream);
}

static void shows_progress(void **state)
{
    (void)state;
    char text[4096] = "";
    FILE *stream = fmemopen(text, sizeof text, "w");
    show_download(stream);
    fclose(stream);
    assert_string_equal(text, "Downloading weights (200.0 MB)\n  25% of weights\n  50% of weights\n"
                              "  75% of weights\n  100% of weights\n");

    const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    require(terminal >= 0 && unlockpt(terminal) == 0, "cannot open a terminal");
    stream = fdopen(open(ptsname(terminal), O_WRONLY | O_NOCTTY), "w");
    show_download(stream);
    memset(text, 0, sizeof text);
    for (size_t size = 0; !strchr(text, '\n'); size = strlen(text))
        assert_true(read(terminal, text + size, sizeof text - 1 - size) > 0);
    assert_contains(text, "[####################] 100% of 200.0 MB");
    fclose(stream);
    close(terminal);
}

#define HUB_TEST(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tells_ids_from_paths),
        cmocka_unit_test(shows_progress),
        HUB_TEST(fills_the_standard_cache_with_only_what_is_needed),
        HUB_TEST(takes_shards_and_older_files),
        HUB_TEST(picks_a_file_with_its_external_data),
        HUB_TEST(takes_what_a_pipeline_names),
        HUB_TEST(follows_a_renamed_model),
        HUB_TEST(asks_a_busy_hub_again),
        HUB_TEST(resumes_a_download_that_was_killed),
        HUB_TEST(a_full_disk_leaves_the_cache_usable),
        HUB_TEST(a_warm_cache_needs_no_hub),
        HUB_TEST(follows_a_branch_but_keeps_a_whole_snapshot),
        HUB_TEST(completes_a_snapshot_that_another_program_began),
        HUB_TEST(resumes_after_each_broken_connection),
        HUB_TEST(resumes_an_earlier_run),
        HUB_TEST(starts_again_when_it_cannot_resume),
        HUB_TEST(refuses_a_wrong_hash),
        HUB_TEST(gives_the_token_only_to_the_hub),
        HUB_TEST(names_what_is_wrong),
        HUB_TEST(refuses_another_family_before_its_weights),
        HUB_TEST(can_be_cancelled),
        HUB_TEST(two_at_once_download_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
