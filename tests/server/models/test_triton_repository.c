#include <sys/stat.h>

#include "engine/base/sizes.h"
#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define PEOPLE(shape)                                                                              \
    "{'inputs':[{'name':'Age__years_','datatype':'FP32','shape':[2,1],'data':[1,3]},"              \
    "{'name':'children','datatype':'INT64','shape':[2,1],'data':[0,0]},"                           \
    "{'name':'city','datatype':'BYTES','shape':" shape ",'data':['Oslo','Oslo']}]"
#define PERSON PEOPLE("[2,1]") ",'outputs':[{'name':'chance','parameters':{'classification':1}}]}"

static void write_text(const char *folder, const char *name, const char *text)
{
    scratch_write(folder, name, text, strlen(text));
}

/* With versions 1, 2 and 10. */
static Path add_model(const Path *root, const char *name, const char *file, const char *config)
{
    const char *const versions[] = {"1", "2", "10"};
    const Path model = path_join(root->text, name);
    Buffer bytes = read_whole_file(ONNX_MODELS "/cases/table_people.onnx");
    mkdir(model.text, 0700);
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        const Path folder = path_join(model.text, versions[i]);
        mkdir(folder.text, 0700);
        scratch_write(folder.text, file, bytes.data, bytes.size);
    }
    write_text(model.text, "config.pbtxt", config);
    buffer_free(&bytes);
    return model;
}

static void serves_as_config_pbtxt_says(void **state)
{
    (void)state;
    const Path root = scratch_folder();
    const Path model = add_model(
        &root, "a", "net.onnx",
        "\xEF\xBB\xBF# a comment\r\nplatform: \"onnxruntime_onnx\" max_batch_size : 8\r\n"
        "default_model_filename: 'net' '.onnx'; dynamic_batching { preferred_batch_size: [4, 8] "
        "}\r\n"
        "output [{ name: \"label\" dims: [-1] label_filename: \"other.txt\" },\r\n"
        "  { name: \"chance\", label_filename: \"n\\141mes.txt\" is_shape_tensor: false }]\r\n"
        "version_policy: { latest: { num_versions: 2 }}\r\n");
    write_text(model.text, "names.txt", "young\r\nold\r\n");
    write_text(model.text, "other.txt", "x\ny\n");
    add_model(&root, "b", "model.onnx",
              "max_batch_size: 8 version_policy { specific { versions: [2, 1] } }");
    add_model(&root, "c", "model.onnx", "");
    write_text(root.text, "beamd.json", "{\"models\": [{\"name\": \"b\", \"max_batch_size\": 0}]}");
    TestServer *server = server_start(
        ARGS("--model-repository", root.text, "--config", path_join(root.text, "beamd.json").text));

    assert_answer(http_get(server, "/v2/models/a"), 200, "'versions':['2','10']");
    assert_answer(http_get(server, "/v2/models/b"), 200, "'versions':['1','2']");
    assert_answer(http_get(server, "/v2/models/c"), 200, "'versions':['1','2','10']");
    assert_answer(http_get(server, "/v2/models/c"), 200, "'shape':[-1,2],'classes':['007','=yes']");
    assert_answer(http_get(server, "/v2/models/a/config"), 200, "'max_batch_size':8");
    assert_answer(http_get(server, "/v2/models/b/config"), 200, "'max_batch_size':0");
    assert_answer(http_get(server, "/v2/models/a/stats"), 200,
                  "'last_inference':0,'inference_count':0");
    assert_answer(http_post(server, "/v2/models/a/infer", PERSON), 200,
                  "['0.750000:0:young','0.750000:1:old']");
    assert_answer(http_post(server, "/v2/models/c/infer", PERSON), 200,
                  "['0.750000:0:007','0.750000:1:=yes']");

    assert_error(http_post(server, "/v2/models/a/infer", "{}"), 400, "is missing");
    const Answer *stats = http_get(server, "/v2/models/a/stats");
    assert_answer(stats, 200, "'inference_count':2,'execution_count':1");
    assert_answer(stats, 200, "'success':{'count':1,");
    assert_answer(stats, 200, "'fail':{'count':1,");
    server_stop(server);
}

static void reshapes_inputs_and_outputs(void **state)
{
    (void)state;
    const Path root = scratch_folder();
    add_model(&root, "a", "model.onnx",
              "input { name: 'city' dims: [-1] reshape { shape: [-1, 1] } }"
              "output { name: 'chance' dims: [-1] reshape { shape: [-1] } }");
    add_model(&root, "b", "model.onnx",
              "output { name: 'label' dims: [1] reshape { shape: [] } } max_batch_size: 4");
    TestServer *server = server_start(ARGS("--model-repository", root.text));
    assert_answer(http_get(server, "/v2/models/a"), 200, "'city','datatype':'BYTES','shape':[-1]");
    assert_answer(http_post(server, "/v2/models/a/infer", PEOPLE("[2]") "}"), 200,
                  "'shape':[4],'data':[0.75,0.25,0.25,0.75]");
    assert_answer(http_post(server, "/v2/models/b/infer", PEOPLE("[2,1]") "}"), 200,
                  "'shape':[2,1],'data':['007','=yes']");
    server_stop(server);
}

static void refuses_by_name_what_would_change_results(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"sequence_batching { }", "'sequence_batching' is unsupported"},
        {"platform: \"ensemble\"", "platform 'ensemble' is unsupported"},
        {"input [{ name: \"x\" is_shape_tensor: true }]", "'is_shape_tensor' of input 'x'"},
        {"input { name: 'x' dims: 2 reshape { shape: 3 } }", "as many elements as 'dims'"},
        {"input { name: 'x' dims: 1 reshape {} }", "the network has none of that name"},
        {"input { name: 'city' dims: 1 reshape {} }", "but the network takes [-1, 1]"},
        {"max_batchsize: 4", "no field 'max_batchsize'"},
        {"max_batch_size: -1", "'max_batch_size' must be"},
        {"output { label_filename: \"../a/x\" }", "in the model's folder"},
        {"name: \"a\"\ninput [ {\n", "config.pbtxt: line 3: expected"},
    };
    const Path root = scratch_folder();
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        add_model(&root, (char[]){(char)('a' + i), 0}, "model.onnx", cases[i][0]);
    add_model(&root, "z", "model.onnx", "backend: \"onnxruntime\"");
    TestServer *server = server_start(ARGS("--model-repository", root.text));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char path[] = "/v2/models/a";
        path[strlen(path) - 1] += (char)i;
        assert_error(http_get(server, path), 503, cases[i][1]);
    }
    assert_answer(http_get(server, "/v2/models/z/ready"), 200, "true");
    server_stop(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(serves_as_config_pbtxt_says),
        cmocka_unit_test(reshapes_inputs_and_outputs),
        cmocka_unit_test(refuses_by_name_what_would_change_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
