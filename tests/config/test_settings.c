#include <math.h>
#include <sys/stat.h>

#include "config/machine.h"
#include "config/model_list.h"
#include "engine/jobs/inference.h"
#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

typedef struct {
    Settings settings;
    ModelList list;
    Error err;
} Loaded;

/* In `file`, which may be NULL, each ' stands for ". */
static bool load(Loaded *loaded, const char *const *words, const char *file)
{
    unsetenv("BEAMD_CONFIG");
    if (file) {
        Buffer text = with_double_quotes(file);
        setenv("BEAMD_CONFIG",
               scratch_write(scratch_folder().text, "beamd.json", text.data, text.size).text, 1);
        buffer_free(&text);
    }
    int count = 0;
    while (words[count])
        count++;
    *loaded = (Loaded){0};
    Error *err = &loaded->err;
    Arguments arguments;
    assert_ok(arguments_parse(count, (char *const *)words, ARGS("help"), &arguments, err), *err);
    bool ok =
        settings_load(&arguments, &loaded->settings, err) && arguments_check_taken(&arguments, err);
    for (size_t i = 0; ok && i < arguments.word_count; i++)
        ok = model_list_add_source(&loaded->list, arguments.words[i], err);
    arguments_free(&arguments);
    return ok && model_list_add_configured(&loaded->list, &loaded->settings, err);
}

static void unload(Loaded *loaded)
{
    model_list_free(&loaded->list);
    settings_free(&loaded->settings);
}

static void flags_beat_variables_which_beat_the_file(void **state)
{
    (void)state;
    setenv("BEAMD_MAX_QUEUE", "2", 1);
    setenv("BEAMD_THREADS", " 5\r", 1);
    setenv("BEAMD_PORT", "tcp://10.0.0.1:80", 1);
    Loaded loaded;
    assert_ok(load(&loaded, ARGS("--max-queue", "1", "--memory-budget=1.5 GB"),
                   "\xEF\xBB\xBF{'version':1,\r\n'max_queue':3,'threads':3,'lane_threads':3,'max_"
                   "body_size':'2Mi'}"),
              loaded.err);
    unsetenv("BEAMD_MAX_QUEUE");
    unsetenv("BEAMD_THREADS");
    unsetenv("BEAMD_PORT");
    const Settings *settings = &loaded.settings;
    assert_int_equal(settings->max_queue, 1);
    assert_int_equal(settings->threads, 5);
    assert_int_equal(settings->lane_threads, 3);
    assert_int_equal(settings->memory_budget, 1536 * MEBIBYTE);
    assert_int_equal(settings->max_body_size, 2 * MEBIBYTE);
    assert_int_equal(settings->port, 8000);
    assert_string_equal(settings->host, "127.0.0.1");
    assert_int_equal(settings->api_key.count, 0);
    unload(&loaded);
}

static void names_a_bad_setting(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"--port=65536", NULL, "--port: expected an integer from 0 to 65535, not '65536'"},
        {"--threads=2x", NULL, "--threads"},
        {"--threads=-1", NULL, "--threads"},
        {"--threads", NULL, "--threads: expected a value"},
        {"--api-key=", NULL, "--api-key: expected a value"},
        {"--max-body-size=3 apples", NULL, "expected a size"},
        {"--precision=int4", NULL, "fp32 or int8"},
        {"a", "{'port':-1}", "beamd.json: 'port' must be an integer"},
        {"a", "{'api_key':5}", "'api_key' must be a string"},
        {"a", "{'max-queue':1}", "unknown key 'max-queue'; the keys are version, models, host"},
        {"a", "{'port':1,'port':2}", "'port' appears twice"},
        {"a", "// mine\n{}", "line 1, column 1: JSON has no comments"},
        {"a", "{'port':NaN}", "the only bare words"},
        {"a", "{'version':2}", "'version' is 1"},
        {"a", "{'models':[{'name':'b'}]}", "models[0]: it needs a 'source'"},
        {"a", "{'models':[{'name':'a','lables':[]}]}", "unknown key 'lables'"},
        {"a", "{'models':[{'name':'a','labels':[1]}]}", "'labels'"},
        {"a", "{'models':[{'name':'a','precision':'int4'}]}", "fp32 or int8"},
        {"a", "{'models':[{'source':'b/a'}]}", "both named 'a'"},
        {"x/y=a", NULL, "without '/'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Loaded loaded;
        assert_false(load(&loaded, ARGS(cases[i][0]), cases[i][1]));
        assert_contains(loaded.err.message, cases[i][2]);
        unload(&loaded);
    }
}

static void names_models_after_their_sources(void **state)
{
    (void)state;
    static const char *const names[] = {"t5",    "config",         "b",         "d", "f",
                                        "given", "english-german", "embeddings"};
    Loaded loaded;
    assert_ok(load(&loaded,
                   ARGS("tests/fixtures/checkpoints/t5//", "config/.", "a/b.ONNX", "c/d@refs/pr/1",
                        "c/e@v1:onnx/f.onnx", "given=a/b", "--config", "config/example.json"),
                   NULL),
              loaded.err);
    assert_int_equal(loaded.list.count, COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(loaded.list.models[i].name, names[i]);
    assert_string_equal(loaded.list.models[5].source, "a/b");
    assert_int_equal(loaded.list.models[7].max_batch_size, 32);
    unload(&loaded);
}

/* The file is config/example.json of release 0.1.0, and must never be edited. */
static void opens_the_configuration_of_the_first_release(void **state)
{
    (void)state;
    Loaded loaded;
    assert_ok(load(&loaded, ARGS("--config=tests/fixtures/released/config-0.1.0.json"), NULL),
              loaded.err);
    assert_string_equal(loaded.settings.host, "127.0.0.1");
    assert_int_equal(loaded.settings.port, 8000);
    assert_int_equal(loaded.settings.max_queue, 256);
    assert_int_equal(loaded.settings.memory_budget, (size_t)2 << 30);
    assert_int_equal(loaded.list.count, 2);
    const ModelSettings *models = loaded.list.models;
    assert_string_equal(models[0].name, "english-german");
    assert_string_equal(models[0].source, "google-t5/t5-small");
    assert_string_equal(models[1].source, "Xenova/all-MiniLM-L6-v2:onnx/model.onnx");
    assert_int_equal(models[1].max_batch_size, 32);

    /* Its parameters still suit a T5. */
    assert_int_equal(json_get(models[0].parameters, "num_beams")->valueint, 4);
    Error err;
    Model *t5 = model_load(
        TINY_T5, &(ModelOptions){.kernels = kernels_select("auto", &err), .threads = 1}, &err);
    assert_ok(t5 && inference_check_defaults(t5, models[0].parameters, &err), err);
    model_release(t5);
    unload(&loaded);
}

static Path write_text(const Path *folder, const char *name, const char *text)
{
    return scratch_write(folder->text, name, text, strlen(text));
}

static void trims_the_lines_of_a_file_of_labels(void **state)
{
    (void)state;
    static const char *const labels[] = {"tabby cat", "dog", "", "owl"};
    const Path folder = scratch_folder();
    write_text(&folder, "labels.txt", "\xEF\xBB\xBFtabby cat  \r\n\tdog\t\r\n \r\nowl ");
    const Path file = write_text(&folder, "c.json",
                                 "{\"models\":[{\"source\":\"a\",\"labels\":\"labels.txt\"}]}");
    Loaded loaded;
    assert_ok(load(&loaded, ARGS("--config", file.text), NULL), loaded.err);
    assert_int_equal(loaded.list.models[0].labels->count, COUNT_OF(labels));
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        assert_string_equal(loaded.list.models[0].labels->names[i], labels[i]);
    unload(&loaded);
}

static void follows_the_tightest_cgroup(void **state)
{
    (void)state;
    const Path mount = scratch_folder();
    const char *const folders[] = {"pod", "pod/box", "cpu,cpuacct", "memory"};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        assert_int_equal(mkdir(path_join(mount.text, folders[i]).text, 0700), 0);
    write_text(&mount, "pod/cpu.max", "250000 100000\n");
    write_text(&mount, "pod/memory.max", "max\n");
    write_text(&mount, "pod/box/cpu.max", "max 100000\n");
    write_text(&mount, "pod/box/memory.max", "4096\n");
    CgroupLimits limits =
        cgroup_limits(write_text(&mount, "self", "0::/pod/box\n").text, mount.text);
    assert_true(limits.cpus == 2.5 && limits.bytes == 4096);
    write_text(&mount, "pod/memory.high", "2048\n");
    assert_true(cgroup_limits(path_join(mount.text, "self").text, mount.text).bytes == 2048);

    /* In a container, version 1 names a path of the host's, and its files are at the top. */
    write_text(&mount, "cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
    write_text(&mount, "cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    write_text(&mount, "memory/memory.limit_in_bytes", "8192\n");
    const Path self = write_text(&mount, "self", "4:memory:/docker/1\n1:cpu,cpuacct:/docker/1\n");
    limits = cgroup_limits(self.text, mount.text);
    assert_true(limits.cpus == 3 && limits.bytes == 8192);
    const Path reversed = write_text(&mount, "reversed", "1:cpuacct,cpu:/docker/1\n");
    assert_true(cgroup_limits(reversed.text, mount.text).cpus == 3);
    write_text(&mount, "cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_true(isinf(cgroup_limits(self.text, mount.text).cpus));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_beat_variables_which_beat_the_file),
        cmocka_unit_test(names_a_bad_setting),
        cmocka_unit_test(names_models_after_their_sources),
        cmocka_unit_test(opens_the_configuration_of_the_first_release),
        cmocka_unit_test(trims_the_lines_of_a_file_of_labels),
        cmocka_unit_test(follows_the_tightest_cgroup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
