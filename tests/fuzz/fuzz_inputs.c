/* What the commands read, besides models. An input's first byte picks the reader. */
#include <ctype.h>
#include <unistd.h>

#include "api/codec/tensor_json.h"
#include "api/http/api_keys.h"
#include "api/http/cors.h"
#include "config/model_list.h"
#include "engine/base/memory.h"
#include "engine/documents/glossary_file.h"
#include "engine/tensor/npy.h"
#include "engine/tensor/print.h"
#include "server/hub/fetch.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutate.h"

#define COMMIT "0123456789012345678901234567890123456789"
#define CACHED "hub/models--a--b"
#define SNAPSHOT CACHED "/snapshots/" COMMIT

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return mutate_json(data, size, capacity, seed);
}

/* Settings name files to read, and those must be the scratch folder's. */
static bool may_name_other_files(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        const bool goes_on = i > 0 && (isalnum((unsigned char)text[i - 1]) || text[i - 1] == ':' ||
                                       text[i - 1] == '/');
        if (text[i] == '/' && !goes_on)
            return true;
    }
    return memmem(text, size, "..", 2) || memmem(text, size, "\\", 1);
}

static void read_command_line(char *text)
{
    char *words[32] = {strsep(&text, "\n")};
    int count = 1;
    while (text && count < (int)COUNT_OF(words))
        words[count++] = strsep(&text, "\n");
    Arguments arguments = {0};
    Settings settings = {0};
    ModelList models = {0};
    ApiKeys keys = {0};
    Cors cors = {0};
    Error err;
    bool ok = arguments_parse(count, words, (const char *[]){"full", NULL}, &arguments, &err) &&
              settings_load(&arguments, &settings, &err) &&
              arguments_check_taken(&arguments, &err) && api_keys_load(&settings, &keys, &err) &&
              cors_load(&settings, &cors, &err);
    for (size_t i = 0; ok && i < arguments.word_count; i++)
        ok = model_list_add_source(&models, arguments.words[i], &err);
    if (!ok || !model_list_add_configured(&models, &settings, &err))
        promise(utf8_valid_prefix(err.message, strlen(err.message)) == strlen(err.message),
                "a message is UTF-8");
    api_keys_accept(&keys, "Bearer", words[count - 1]);
    api_keys_free(&keys);
    cors_free(&cors);
    model_list_free(&models);
    settings_free(&settings);
    arguments_free(&arguments);
}

static void print_and_free(bool was_read, Tensor *tensor)
{
    Buffer out = {0};
    if (was_read) {
        tensor_print(tensor, (PrintOptions){0}, &out);
        free(tensor->data);
    }
    buffer_free(&out);
}

static void read_cached(const char *source, const char *name, const char *text, size_t size)
{
    write_file(CACHED "/refs/main", COMMIT, strlen(COMMIT));
    write_file(name, text, size);
    HubFiles files;
    Error err;
    if (hub_fetch(source, NULL, &files, &err))
        promise(strstr(files.path.text, "/snapshots/") && !strstr(files.path.text, "/../"),
                "a model's files are in the cache");
}

static void read_as(char kind, char *text, size_t size)
{
    static const char labelled[] = "{\"models\": [{\"source\": \"a\", \"labels\": \"input\"}]}";
    Tensor tensor = {.dtype = (DType)(1 + size % (DTYPE_COUNT - 1))};
    const Bytes json = {text, size};
    Error err;
    write_file("input", text, size);
    if (kind == 'a' && !may_name_other_files(text, size)) {
        read_command_line(text);
    } else if (kind == 'c' && !may_name_other_files(text, size)) {
        read_command_line((char[]){"--config=input"});
    } else if (kind == 'l') {
        write_file("labelled", labelled, strlen(labelled));
        read_command_line((char[]){"--config=labelled"});
    } else if (kind == 'b') {
        write_file("models/a/config.pbtxt", text, size);
        read_command_line((char[]){"--model-repository=models"});
        unlink("models/a/config.pbtxt");
    } else if (kind == 'k') {
        read_command_line((char[]){"--api-key-file=input"});
    } else if (kind == 'g') {
        cJSON *glossary;
        if (glossary_file_read((Span){text, size}, &glossary, &err))
            cJSON_Delete(glossary);
    } else if (kind == 'n') {
        print_and_free(npy_read("input", &tensor, &err), &tensor);
    } else if (kind == 't' && utf8_valid_prefix(text, strlen(text)) == size) {
        print_and_free(tensor_json_shape(json, &tensor.shape, &err) &&
                           tensor_read_json(json, &tensor, &err),
                       &tensor);
    } else if (kind == 'i') {
        read_cached(text, "input", text, size);
    } else if (kind == 'o') {
        read_cached("a/b:model.onnx", SNAPSHOT "/model.onnx", text, size);
    } else if (kind == 's') {
        read_cached("a/b", SNAPSHOT "/model.safetensors.index.json", text, size);
    } else if (kind == 'p') {
        read_cached("a/b", SNAPSHOT "/pipeline.json", text, size);
        unlink(SNAPSHOT "/pipeline.json");
    } else if (kind == 'r') {
        read_cached("a/b", CACHED "/refs/main", text, size);
    }
}

static void prepare_folder(void)
{
    promise(chdir(scratch_path("").text) == 0, "the scratch folder can be entered");
    setenv("HF_HUB_OFFLINE", "1", true);
    setenv("HF_HUB_CACHE", "hub", true);
    make_folders(CACHED "/refs");
    make_folders(SNAPSHOT);
    make_folders("models/a/1");
    make_folders("models/a/2");
    write_file("models/a/labels.txt", "a\nb", 3);
    write_file(SNAPSHOT "/config.json", "{}", 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!path_is_folder(SNAPSHOT))
        prepare_folder();
    limit_time();
    Error err;
    char *text = size > 0 ? mem_copy(data + 1, size - 1, &err) : NULL;
    if (text)
        read_as((char)data[0], text, size - 1);
    free(text);
    return 0;
}
