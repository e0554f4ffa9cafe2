#include "tests/support/hub_fixture.h"

#include <dirent.h>
#include <unistd.h>

#include "server/hub/cache.h"

const MockFile usual_files[] = {
    {"README.md", "Read me", false},
    {"config.json", CONFIG, false},
    {"generation_config.json", "{ }", false},
    {"tokenizer.json", TOKENS, false},
    {"spiece.model", "pieces", true},
    {"model.safetensors", WEIGHTS, true},
    {"pytorch_model.bin", "pickled", true},
    {"onnx/model.onnx", "graph \x0A\x08location\x12\x09part.data end", true},
    {"onnx/part.data", "tensors", true},
    {"onnx/other.onnx", "other", true},
    {0},
};

MockHub mock;
Path home;
HubFiles got;
Error err;

int hub_test_start(void **state)
{
    (void)state;
    static const char *const settings[] = {"HF_HUB_CACHE",
                                           "HUGGINGFACE_HUB_CACHE",
                                           "HF_TOKEN",
                                           "HF_TOKEN_PATH",
                                           "HF_HUB_OFFLINE",
                                           "TRANSFORMERS_OFFLINE",
                                           "HUGGING_FACE_HUB_TOKEN",
                                           "HF_HUB_DISABLE_IMPLICIT_TOKEN",
                                           "SSL_CERT_FILE",
                                           "SSL_CERT_DIR"};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        unsetenv(settings[i]);
    home = scratch_folder();
    setenv("HF_HOME", home.text, 1);
    mock = (MockHub){.commit = FIRST, .files = usual_files};
    mock_hub_start(&mock);
    return 0;
}

int hub_test_stop(void **state)
{
    (void)state;
    mock_hub_stop(&mock);
    return 0;
}

bool fetch(const char *source)
{
    return hub_fetch(source, NULL, &got, &err);
}

Path cached(const char *name)
{
    return path_join(path_join(home.text, "hub/models--org--model").text, name);
}

void write_cached(const char *name, const char *content)
{
    const Path path = cached(name);
    close(hub_cache_open(path.text, &err)); /* makes its folders */
    scratch_write("", path.text, content, strlen(content));
}

void assert_holds(const char *name, const char *content)
{
    FileBytes file;
    assert_ok(file_read(cached(name).text, &file, &err), err);
    assert_int_equal(file.size, strlen(content));
    assert_memory_equal(file.data, content, file.size);
    file_bytes_free(&file);
}

void assert_lists(const char *folder, const char *expected)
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
