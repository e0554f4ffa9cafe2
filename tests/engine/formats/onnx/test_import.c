#include <sys/stat.h>
#include <unistd.h>

#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/formats/onnx/import.h"
#include "engine/graph/compile.h"
#include "engine/graph/executor.h"
#include "engine/graph/trial.h"
#include "tests/support/onnx_cases.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

static const float external_data[] = {0, 1.5F, -2};

static void test_models_match_the_reference(void **state)
{
    (void)state;
    case_check("functions");
    case_check("fields");
    case_check("unsorted");
}

static void assert_spec(const Graph *graph, ValueId id, const char *name, DType dtype,
                        const char *shape)
{
    const TensorSpec spec = graph_spec(graph, id);
    assert_string_equal(spec.name, name);
    assert_int_equal(spec.dtype, dtype);
    assert_string_equal(shape_text(&spec.shape).text, shape);
}

static void test_inputs_and_outputs_are_as_declared(void **state)
{
    (void)state;
    Graph *graph = case_import("signature");
    assert_int_equal(graph->inputs.count, 2);
    assert_spec(graph, graph->inputs.ids[0], "x", DTYPE_I32, "[-1, 2]");
    assert_spec(graph, graph->inputs.ids[1], "s", DTYPE_BYTES, "[...]");
    assert_spec(graph, graph->outputs.ids[0], "y", DTYPE_I32, "[-1, 2]");
    assert_spec(graph, graph->outputs.ids[1], "w", DTYPE_F32, "[]");
    graph_free(graph);
}

static void test_wrong_models_are_refused(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        ErrorCode code;
        const char *message;
    } models[] = {
        {"lacking", ERR_UNSUPPORTED,
         "unsupported operators: Fourier, com.vendor.Fused, Cast of strings, ImageDecoder; "
         "unsupported features: type FLOAT8E5M2, sequences as inputs or outputs"},
        {"future", ERR_UNSUPPORTED, "opset 99 (export with opset 26 or lower)"},
        {"cycle", ERR_BAD_MODEL, "'y' is used before anything defines it"},
        {"twice", ERR_BAD_MODEL, "'y' is defined twice"},
        {"too_few_inputs", ERR_BAD_MODEL, "node 'y' (Add) lacks its input 2"},
        {"wrong_size", ERR_BAD_MODEL, "tensor 'w' of FP32 [3]: it needs 3 elements, but has 2"},
        {"wrong_body", ERR_BAD_MODEL, "its body must have 3 inputs and 2 outputs"},
        {"deep", ERR_BAD_MODEL, "nested more than 32 deep"},
        {"recursive", ERR_BAD_MODEL, "nested more than 32 deep"},
        {"unfolding", ERR_BAD_MODEL, "unfolds to far more memory"},
        {"absent", ERR_NOT_FOUND, "cannot open"},
    };
    Error err;
    for (size_t i = 0; i < COUNT_OF(models); i++)
        assert_refused(onnx_import(case_path(models[i].name).text, &err), err, models[i].code,
                       models[i].message);
}

static void test_a_model_that_could_never_run_is_refused(void **state)
{
    (void)state;
    static const char *const models[][2] = {
        {"never_runs", "node 'y' (Softmax): input 1 must be FP32, not INT64"},
        {"sliced_sequence", "(Gather): each input must be a tensor, not a sequence"},
        {"escaping_sequence", "output 'y': it must be a tensor, not a sequence"},
        {"endless", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        Error err;
        Graph *graph = case_import(models[i][0]);
        assert_ok(graph_compile(graph, kernels_available(0), NULL, &err), err);
        if (models[i][1])
            assert_refused(graph_try(graph, kernels_available(0), &err), err, ERR_UNSUPPORTED,
                           models[i][1]);
        else
            assert_ok(graph_try(graph, kernels_available(0), &err), err);
        graph_free(graph);
    }
}

static void test_other_files_are_named_for_what_they_are(void **state)
{
    (void)state;
    static const char *const files[][2] = {
        {"", "not an ONNX model"},
        {"<!DOCTYPE html>", "not an ONNX model"},
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
    };
    Error err;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const Path path =
            scratch_write(scratch_folder().text, "model.onnx", files[i][0], strlen(files[i][0]));
        assert_refused(onnx_import(path.text, &err), err, ERR_BAD_MODEL, files[i][1]);
    }
}

static char *read_case(const char *name, size_t *size)
{
    Error err;
    FileBytes file;
    assert_ok(file_read(case_path(name).text, &file, &err), err);
    char *bytes = mem_copy(file.data, file.size, &err);
    assert_ok(bytes, err);
    *size = file.size;
    file_bytes_free(&file);
    return bytes;
}

/* `location` is as long as the fixture's own. */
static Path write_external_model(const char *folder, const char *location)
{
    static const char original[] = "external.data";
    size_t size;
    char *bytes = read_case("external", &size);
    assert_int_equal(strlen(location), strlen(original));
    memmove(memmem(bytes, size, original, strlen(original)), location, sizeof original - 1);
    const Path path = scratch_write(folder, "model.onnx", bytes, size);
    free(bytes);
    return path;
}

static void assert_reads_external(const char *path)
{
    Error err;
    Graph *graph = onnx_import(path, &err);
    assert_ok(graph, err);
    assert_memory_equal(graph->values[graph->outputs.ids[0]].tensor.data, external_data + 1,
                        2 * sizeof(float));
    graph_free(graph);
}

static void test_external_data_is_read_and_measured(void **state)
{
    (void)state;
    Error err;
    const Path folder = scratch_folder();
    const Path model = write_external_model(folder.text, "external.data");
    assert_refused(onnx_import(model.text, &err), err, ERR_BAD_MODEL,
                   "cannot open the external data 'external.data'");
    scratch_write(folder.text, "external.data", external_data, sizeof external_data - 1);
    assert_refused(onnx_import(model.text, &err), err, ERR_BAD_MODEL,
                   "it needs 8 bytes from byte 4, but 'external.data' has 11");
    scratch_write(folder.text, "external.data", external_data, sizeof external_data);
    assert_reads_external(model.text);
}

static void test_external_data_stays_in_the_folder(void **state)
{
    (void)state;
    Error err;
    const Path top = scratch_folder();
    const Path folder = path_join(top.text, "m");
    const Path secret = scratch_write(top.text, "m_secret.f", external_data, sizeof external_data);
    assert_int_equal(mkdir(folder.text, 0700), 0);
    assert_int_equal(symlink(secret.text, path_join(folder.text, "external.data").text), 0);
    static const char *const locations[] = {"../m_secret.f", "/external.dat", "external.data"};
    for (size_t i = 0; i < COUNT_OF(locations); i++)
        assert_refused(onnx_import(write_external_model(folder.text, locations[i]).text, &err), err,
                       ERR_BAD_MODEL, "is outside the model's folder");
}

static void test_links_into_one_store_are_followed(void **state)
{
    (void)state;
    const Path blobs = scratch_folder();
    const Path snapshot = scratch_folder();
    const Path data = scratch_write(blobs.text, "1234", external_data, sizeof external_data);
    const Path model = path_join(snapshot.text, "model.onnx");
    assert_int_equal(symlink(write_external_model(blobs.text, "external.data").text, model.text),
                     0);
    assert_int_equal(symlink(data.text, path_join(snapshot.text, "external.data").text), 0);
    assert_reads_external(model.text);
}

static Path make_folder(const char *parent, const char *name)
{
    const Path folder = path_join(parent, name);
    assert_int_equal(mkdir(folder.text, 0700), 0);
    return folder;
}

static void link_as(const char *target, const char *folder, const char *name)
{
    unlink(path_join(folder, name).text);
    assert_int_equal(symlink(target, path_join(folder, name).text), 0);
}

/* huggingface_hub keeps some files with their model, and others in a store for the whole cache. */
static void test_links_into_the_hub_cache_are_followed(void **state)
{
    (void)state;
    const Path cache = scratch_folder(), repository = make_folder(cache.text, "models--a--b");
    const Path blobs = make_folder(repository.text, "blobs");
    const Path shared = make_folder(cache.text, "blobs");
    const Path stores[] = {blobs, make_folder(shared.text, "0a"), make_folder(shared.text, "1b")};
    const Path snapshots = make_folder(repository.text, "snapshots");
    const Path folder = make_folder(make_folder(snapshots.text, "commit").text, "onnx");
    const Path model = path_join(folder.text, "model.onnx");
    link_as("../../../blobs/first", folder.text, "model.onnx");
    link_as("../../../blobs/second", folder.text, "external.data");
    for (size_t i = 0; i < COUNT_OF(stores) * COUNT_OF(stores); i++) {
        const Path *of_model = &stores[i / COUNT_OF(stores)],
                   *of_data = &stores[i % COUNT_OF(stores)];
        const Path data = scratch_write(of_data->text, "data", external_data, sizeof external_data);
        link_as(write_external_model(of_model->text, "external.data").text, blobs.text, "first");
        link_as(data.text, blobs.text, "second");
        assert_reads_external(model.text);
    }

    Error err;
    const Path token = scratch_write(cache.text, "token", external_data, sizeof external_data);
    link_as(token.text, blobs.text, "second");
    assert_refused(onnx_import(model.text, &err), err, ERR_BAD_MODEL, "is outside");
}

/* Whether the file loads. What loads is run for a while, and may fail. */
static bool try_model(const char *path)
{
    Error err = {0};
    Workspace workspace = {.kernels = kernels_available(0), .pool.limit = MEBIBYTE};
    Graph *graph = onnx_import(path, &err);
    unlink(path); /* overwriting it would wait for the disk */
    const bool loads = graph && graph_compile(graph, workspace.kernels, NULL, &err);
    assert_true(loads || (err.code != ERR_NONE && err.message[0]));
    if (loads && graph->inputs.count == 0) {
        Execution *execution = execution_create(graph, &workspace, &err);
        assert_ok(execution, err);
        execution_start(execution, NULL, NULL);
        for (size_t step = 0; step < 500 && !execution_is_done(execution); step++) {
            if (!execution_step(execution, &err))
                break;
        }
        execution_free(execution);
    }
    assert_int_equal(workspace.pool.in_use, 0);
    pool_trim(&workspace.pool);
    graph_free(graph);
    return loads;
}

static void test_damaged_files_give_errors(void **state)
{
    (void)state;
    static const char *const names[] = {"if",     "loop",    "scan",     "functions",
                                        "fields", "opset10", "sequences"};
    const Path folder = scratch_folder();
    Random random = {1};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        size_t loaded = 0;
        size_t size;
        char *bytes = read_case(names[i], &size);
        for (size_t round = 0; round < 300; round++) {
            char *byte = &bytes[random_below(&random, size)];
            const char flip = (char)(1 << random_below(&random, 8));
            *byte ^= flip;
            loaded += try_model(scratch_write(folder.text, "model.onnx", bytes, size).text);
            *byte ^= flip;
        }
        assert_in_range(loaded, 1, 299);
        assert_false(try_model(scratch_write(folder.text, "model.onnx", bytes, size / 2).text));
        free(bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_models_match_the_reference),
        cmocka_unit_test(test_inputs_and_outputs_are_as_declared),
        cmocka_unit_test(test_wrong_models_are_refused),
        cmocka_unit_test(test_a_model_that_could_never_run_is_refused),
        cmocka_unit_test(test_other_files_are_named_for_what_they_are),
        cmocka_unit_test(test_external_data_is_read_and_measured),
        cmocka_unit_test(test_external_data_stays_in_the_folder),
        cmocka_unit_test(test_links_into_one_store_are_followed),
        cmocka_unit_test(test_links_into_the_hub_cache_are_followed),
        cmocka_unit_test(test_damaged_files_give_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
