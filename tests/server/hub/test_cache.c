/* When the cache stands in for the hub, and how it is shared with huggingface_hub. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/hub_fixture.h"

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

/* A snapshot with the weights and the configuration, as another program might leave it. */
static void cache_bare_snapshot(const char *weights)
{
    write_cached("refs/main", FIRST);
    write_cached(SNAPSHOT "/config.json", CONFIG);
    write_cached(path_join(SNAPSHOT, weights).text, "cached weights");
}

static void cache_tree(const char *third_file)
{
    char tree[256];
    snprintf(tree, sizeof tree,
             "{\"format_version\": 1, \"files\": {\"config.json\": {\"size\": 20}, "
             "\"pytorch_model.bin\": {\"size\": 14}, \"%s\": {\"size\": 1}}}",
             third_file);
    write_cached("trees/" FIRST ".json", tree);
}

static void a_saved_listing_tells_what_was_never_downloaded(void **state)
{
    (void)state;
    static const char *const needed[] = {"generation_config.json", "tokenizer_config.json",
                                         "tokenizer.json", "added_tokens.json", "pipeline.json"};
    cache_bare_snapshot("pytorch_model.bin");
    setenv("HF_HUB_OFFLINE", "1", 1);
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        cache_tree(needed[i]);
        assert_refused(fetch("org/model"), err, ERR_NOT_FOUND, "incomplete");
        assert_contains(err.message, needed[i]);
    }
    cache_tree("model.safetensors");
    assert_ok(fetch("org/model"), err);
    unsetenv("HF_HUB_OFFLINE");
    assert_ok(fetch("org/model@" FIRST), err);
    assert_int_equal(mock.requests, 0);

    cache_tree("generation_config.json");
    mock.failure = 403;
    assert_refused(fetch("org/model"), err, ERR_NOT_FOUND, "HTTP 403");
}

static void marks_of_absence_tell_what_was_never_asked_for(void **state)
{
    (void)state;
    cache_bare_snapshot("model.safetensors");
    setenv("HF_HUB_OFFLINE", "1", 1);
    write_cached(".no_exist/" FIRST "/adapter_config.json", "");
    assert_refused(fetch("org/model"), err, ERR_NOT_FOUND, "lacks generation_config.json");
    write_cached(".no_exist/" FIRST "/generation_config.json", "");
    assert_refused(fetch("org/model"), err, ERR_NOT_FOUND, "lacks tokenizer_config.json");
    write_cached(".no_exist/" FIRST "/tokenizer_config.json", "");
    assert_ok(fetch("org/model"), err);
}

static void says_so_when_the_cache_cannot_tell(void **state)
{
    (void)state;
    cache_bare_snapshot("model.safetensors");
    write_cached("trees/" FIRST ".json", "{\"format_version\": 2, \"files\": {}}");
    mock.failure = 403;
    for (int offline = 0; offline <= 1; offline++) {
        setenv("HF_HUB_OFFLINE", offline ? "1" : "0", 1);
        Finished pull = program_run(ARGS("pull", "org/model"), "");
        assert_int_equal(pull.status, 0);
        assert_contains(buffer_text(&pull.err), "has no generation_config.json");
        finished_free(&pull);
    }
}

static void cached_weights_stand_in_for_those_that_are_refused(void **state)
{
    (void)state;
    static const MockFile sharded[] = {
        {"config.json", CONFIG, false},
        {"model.safetensors.index.json", "{\"weight_map\": {\"a\": \"1.safetensors\"}}", false},
        {"1.safetensors", WEIGHTS, true},
        {"pytorch_model.bin", "cached weights", true},
        {0}};
    cache_bare_snapshot("pytorch_model.bin");
    mock.store_failure = 401;
    mock.files = sharded;
    assert_ok(fetch("org/model"), err);
    assert_lists(SNAPSHOT, "config.json pytorch_model.bin");

    mock.files = usual_files;
    assert_ok(fetch("org/model"), err);
    assert_string_equal(got.path.text, cached(SNAPSHOT).text);
    assert_lists(SNAPSHOT, "config.json generation_config.json pytorch_model.bin tokenizer.json");
}

static void nothing_stands_in_for_settings_that_are_refused(void **state)
{
    (void)state;
    static const MockFile files[] = {{"config.json", CONFIG, false},
                                     {"generation_config.json", "{}", true},
                                     {"model.safetensors", WEIGHTS, true},
                                     {0}};
    cache_bare_snapshot("model.safetensors");
    mock.files = files;
    mock.store_failure = 401;
    assert_refused(fetch("org/model"), err, ERR_NOT_FOUND, "generation_config.json");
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

static bool pull_with_no_room(void)
{
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, usual.rlim_max});
    const bool pulled = hub_pull("org/model", &got, &err);
    setrlimit(RLIMIT_FSIZE, &usual);
    return pulled;
}

static void a_pull_fails_unless_the_cache_records_it(void **state)
{
    (void)state;
    assert_ok(fetch("org/model@" FIRST), err);
    assert_refused(pull_with_no_room(), err, ERR_SYSTEM, "refs/main");
    assert_ok(fetch("org/model"), err);
    mock.commit = SECOND;
    assert_refused(pull_with_no_room(), err, ERR_SYSTEM, "refs/main");
    assert_holds("refs/main", FIRST);

    write_cached("refs/refs", "a file where a folder must go");
    assert_exits_with(ARGS("pull", "org/model@refs/pr/1"), "cannot write");
    /* A server has all that it needs. */
    assert_ok(fetch("org/model@refs/pr/1"), err);
    assert_string_equal(got.commit, SECOND);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        HUB_TEST(a_warm_cache_needs_no_hub),
        HUB_TEST(follows_a_branch_but_keeps_a_whole_snapshot),
        HUB_TEST(completes_a_snapshot_that_another_program_began),
        HUB_TEST(a_saved_listing_tells_what_was_never_downloaded),
        HUB_TEST(marks_of_absence_tell_what_was_never_asked_for),
        HUB_TEST(says_so_when_the_cache_cannot_tell),
        HUB_TEST(cached_weights_stand_in_for_those_that_are_refused),
        HUB_TEST(nothing_stands_in_for_settings_that_are_refused),
        HUB_TEST(a_full_disk_leaves_the_cache_usable),
        HUB_TEST(a_pull_fails_unless_the_cache_records_it),
        HUB_TEST(two_at_once_download_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
