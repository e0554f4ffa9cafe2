/* Requests to the hub: retries, resumed downloads, hashes, tokens and certificates. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/hub_fixture.h"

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

static void limit_requests(unsigned count, const char *name, const char *value)
{
    mock.limit_name = name;
    mock.limit_value = value;
    mock.limited = count;
}

static void assert_pull_says(const char *source, const char *message)
{
    Finished pull = program_run(ARGS("pull", source), "");
    assert_int_equal(pull.status, 0);
    assert_contains(buffer_text(&pull.err), message);
    finished_free(&pull);
}

static void waits_as_long_as_the_hub_asks(void **state)
{
    (void)state;
    limit_requests(1, "RateLimit", "\"api\";r=0;t=0");
    assert_pull_says("org/model:onnx/other.onnx", "Waiting 1 s");
    mock.limits_store = true;
    limit_requests(1, "Retry-After", "1");
    assert_pull_says("org/model", "Waiting 1 s");
    assert_holds(SNAPSHOT "/model.safetensors", WEIGHTS);
}

static void does_not_wait_for_hours_or_with_a_copy_at_hand(void **state)
{
    (void)state;
    limit_requests(1, "Retry-After", "86400");
    assert_refused(fetch("org/model"), err, ERR_UNAVAILABLE, "429; try again in 86400 s");
    limit_requests(1, "RateLimit", "\"api\"; r=0; t=3599");
    assert_refused(fetch("org/model"), err, ERR_UNAVAILABLE, "429; try again in 3600 s");
    assert_ok(fetch("org/model"), err);
    limit_requests(2, "Retry-After", "300");
    assert_ok(fetch("org/model"), err);
    assert_int_equal(mock.limited, 1);
}

static void can_be_cancelled(void **state)
{
    (void)state;
    const atomic_bool cancel = true;
    assert_refused(hub_fetch("org/model", &cancel, &got, &err), err, ERR_CANCELLED, "cancelled");
}

static void *cancel_once_limited(void *cancel)
{
    while (mock.limited)
        usleep(1000);
    usleep(100000);
    *(atomic_bool *)cancel = true;
    return NULL;
}

static void a_wait_can_be_cancelled(void **state)
{
    (void)state;
    atomic_bool cancel = false;
    pthread_t thread;
    limit_requests(1, "Retry-After", "500");
    assert_int_equal(pthread_create(&thread, NULL, cancel_once_limited, &cancel), 0);
    assert_refused(hub_fetch("org/model", &cancel, &got, &err), err, ERR_CANCELLED, "cancelled");
    pthread_join(thread, NULL);
}

static void leave_partial_weights(const char *content)
{
    mock.store_failure = 403;
    assert_refused(fetch("org/model"), err, ERR_NOT_FOUND, "model.safetensors");
    mock.store_failure = 0;
    scratch_write(cached("blobs").text, WEIGHTS_HASH ".incomplete", content, strlen(content));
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

static void takes_a_mirror_with_tags_of_its_own(void **state)
{
    (void)state;
    static const MockTags kinds[] = {TAGS_PLAIN_SHA1, TAGS_ALL_ALIKE, TAGS_OF_STORE};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        home = scratch_folder();
        setenv("HF_HOME", home.text, 1);
        mock.tags = kinds[i];
        assert_ok(fetch("org/model"), err);
        assert_holds(SNAPSHOT "/config.json", CONFIG);
        assert_holds(SNAPSHOT "/model.safetensors", WEIGHTS);
    }
    mock.tags = TAGS_PLAIN_SHA1;
    mock.corrupts = true;
    assert_refused(fetch("org/model:onnx/other.onnx"), err, ERR_BAD_MODEL, "hash");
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

static void keeps_the_token_when_told_to(void **state)
{
    (void)state;
    setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
    scratch_write(home.text, "token", "secret", 6);
    assert_ok(fetch("org/model"), err);
    setenv("HF_TOKEN", "secret", 1);
    mock.token = "secret";
    assert_refused(fetch("org/model:onnx/other.onnx"), err, ERR_NOT_FOUND,
                   "HF_HUB_DISABLE_IMPLICIT_TOKEN");
    assert_false(mock.hub_saw_token);
    setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "0", 1);
    assert_ok(fetch("org/model:onnx/other.onnx"), err);
}

static void trusts_the_certificates_that_it_is_given(void **state)
{
    (void)state;
    static const MockFile files[] = {
        {"a.onnx", "a", false}, {"b.onnx", "b", false}, {"c.onnx", "c", false}, {0}};
    const Identity identity = make_identity();
    mock_hub_stop(&mock);
    mock = (MockHub){.commit = FIRST, .files = files, .identity = &identity};
    mock_hub_start(&mock);
    assert_refused(fetch("org/model:a.onnx"), err, ERR_UNAVAILABLE, "certificate");

    Path folders = identity.certificate;
    char *end = strrchr(folders.text, '/');
    *end = '\0';
    setenv("SSL_CERT_DIR", folders.text, 1);
    assert_ok(fetch("org/model:a.onnx"), err);
    memcpy(end, ":/x", sizeof ":/x");
    setenv("SSL_CERT_DIR", folders.text, 1);
    assert_ok(fetch("org/model:b.onnx"), err);
    unsetenv("SSL_CERT_DIR");
    setenv("SSL_CERT_FILE", identity.certificate.text, 1);
    assert_ok(fetch("org/model:c.onnx"), err);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HUB_TEST(follows_a_renamed_model),
        HUB_TEST(asks_a_busy_hub_again),
        HUB_TEST(waits_as_long_as_the_hub_asks),
        HUB_TEST(does_not_wait_for_hours_or_with_a_copy_at_hand),
        HUB_TEST(can_be_cancelled),
        HUB_TEST(a_wait_can_be_cancelled),
        HUB_TEST(resumes_after_each_broken_connection),
        HUB_TEST(resumes_an_earlier_run),
        HUB_TEST(resumes_a_download_that_was_killed),
        HUB_TEST(starts_again_when_it_cannot_resume),
        HUB_TEST(refuses_a_wrong_hash),
        HUB_TEST(takes_a_mirror_with_tags_of_its_own),
        HUB_TEST(gives_the_token_only_to_the_hub),
        HUB_TEST(keeps_the_token_when_told_to),
        HUB_TEST(trusts_the_certificates_that_it_is_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
