/* infer on tensor models, over HTTP. */
#include <math.h>
#include <stdio.h>
#include <zlib.h>

#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define CLASSIFY "/v2/models/classifier/infer"
#define EMBED "/v2/models/embedding/infer"
#define FEATURES                                                                                   \
    "'inputs':[{'name':'features','datatype':'FP32','shape':[2,4],'data':[[1,2,3,4],[-1,0.5,0,-2]" \
    "]}]"
#define ID_INPUT(rest) "'inputs':[{'name':'ids','datatype':'INT64'," rest "}]"
#define IDS(rest) "{" ID_INPUT(rest) "}"
#define TWO_IDS ID_INPUT("'shape':[2],'data':[4,1]")
#define JSON_SIZE "Inference-Header-Content-Length"

static int start(void **state)
{
    static const char config[] =
        "{\"max_body_size\": \"1MiB\", \"models\": [{\"name\": \"classifier\", "
        "\"max_batch_size\": 8, \"labels\": \"labels.txt\"}]}";
    static const char labels[] = "\uFEFFcat\r\n\r\nred fox\r\n";
    const Path folder = scratch_folder();
    scratch_write(folder.text, "labels.txt", labels, strlen(labels));
    const Path path = scratch_write(folder.text, "beamd.json", config, strlen(config));
    *state = server_start(ARGS("--config", path.text, ONNX_MODELS "/classifier.onnx",
                               ONNX_MODELS "/embedding.onnx", ONNX_MODELS "/identity.onnx"));
    return 0;
}

static void describes_models(void **state)
{
    assert_answer(http_get(*state, "/v2/"), 200, "'binary_tensor_data'");
    assert_answer(http_get(*state, "/v2/models/embedding"), 200,
                  "{'name':'embedding','versions':['1'],'platform':'onnx_onnxv1',"
                  "'inputs':[{'name':'ids','datatype':'INT64','shape':[-1]}],"
                  "'outputs':[{'name':'vectors','datatype':'FP32','shape':[-1,2]}]");
    assert_answer(
        http_get(*state, "/v2/models/classifier/config"), 200,
        "'max_batch_size':8,'input':[{'name':'features','data_type':'TYPE_FP32','dims':[4],");
    assert_answer(http_get(*state, "/v2/models/identity/config"), 200, "'TYPE_STRING'");
    assert_answer(http_get(*state, "/v2/models/embedding/versions/1/ready"), 200, "'ready':true");
}

static void answers_as_onnx_runtime_does(void **state)
{
    Error err;
    cJSON *file = json_read_file(ONNX_MODELS "/classifier.json", &err);
    assert_ok(file, err);
    const Answer *answer =
        http_post(*state, CLASSIFY,
                  "{'id':'7','outputs':[{'name':'probabilities'},{'name':'logits'}]," FEATURES "}");
    assert_answer(answer, 200,
                  "{'id':'7','model_name':'classifier','model_version':'1','outputs':["
                  "{'name':'probabilities','datatype':'FP32','shape':[2,3],'data':[");
    const cJSON *output;
    cJSON_ArrayForEach (output, json_get(answer->json, "outputs")) {
        const cJSON *rows = json_get(file, json_get(output, "name")->valuestring);
        for (int i = 0; i < 6; i++) {
            const cJSON *got = cJSON_GetArrayItem(json_get(output, "data"), i);
            const cJSON *expected = cJSON_GetArrayItem(cJSON_GetArrayItem(rows, i / 3), i % 3);
            assert_true(fabs(got->valuedouble - expected->valuedouble) < 1e-4);
        }
    }
    cJSON_Delete(file);
}

static void carries_every_datatype_exactly(void **state)
{
    static const struct {
        const char *name, *datatype, *shape, *data;
    } tensors[] = {
        {"bool", "BOOL", "[2]", "[true,false]"},
        {"uint8", "UINT8", "[]", "[255]"},
        {"uint16", "UINT16", "[2,0]", "[]"},
        {"uint32", "UINT32", "[1,1,1]", "[4294967295]"},
        {"uint64", "UINT64", "[2]", "[18446744073709551615,9007199254740993]"},
        {"int8", "INT8", "[2]", "[-128,127]"},
        {"int16", "INT16", "[1]", "[-32768]"},
        {"int32", "INT32", "[1]", "[-2147483648]"},
        {"int64", "INT64", "[2]", "[-9223372036854775808,9223372036854775807]"},
        {"fp16", "FP16", "[2]", "[65504.0,-0.5]"},
        {"bf16", "BF16", "[1]", "[1.5]"},
        {"fp32", "FP32", "[5]", "[0.1,-0.0,3.4028235e38,'NaN','-Infinity']"},
        {"fp64", "FP64", "[3]", "[0.30000000000000004,5e-324,'Infinity']"},
        {"bytes", "BYTES", "[2]", "['','a\\u0000\\n\\'é']"},
    };
    Buffer body = {0};
    Buffer expected = {0};
    buffer_append_text(&body, "{'inputs':[");
    for (size_t i = 0; i < COUNT_OF(tensors); i++) {
        buffer_printf(&body, "%s{'data':%s,'shape':%s,'datatype':'%s','name':'in_%s'}",
                      i ? "," : "", tensors[i].data, tensors[i].shape, tensors[i].datatype,
                      tensors[i].name);
        buffer_printf(&expected, "%s{'name':'out_%s','datatype':'%s','shape':%s,'data':%s}",
                      i ? "," : "", tensors[i].name, tensors[i].datatype, tensors[i].shape,
                      tensors[i].data);
    }
    buffer_append_text(&body, "]}");
    assert_answer(http_post(*state, "/v2/models/identity/infer", body.data), 200, expected.data);
    buffer_free(&body);
    buffer_free(&expected);
}

static const Answer *post_binary(TestServer *server, const char *json, const void *data,
                                 size_t size)
{
    Buffer body = with_double_quotes(json);
    char header[64];
    snprintf(header, sizeof header, JSON_SIZE ": %zu", body.size);
    buffer_append(&body, data, size);
    const Answer *answer = http_send(server, EMBED, ARGS(header), (Bytes){body.data, body.size});
    buffer_free(&body);
    return answer;
}

static void assert_binary_rows(TestServer *server, const Answer *answer)
{
    static const float rows[] = {8, 9, 2, 3};
    assert_answer(answer, 200, "'shape':[2,2],'parameters':{'binary_data_size':16}}]}");
    const size_t json_size = strtoul(http_header(server, JSON_SIZE), NULL, 10);
    assert_int_equal(answer->body.size, json_size + sizeof rows);
    assert_memory_equal(answer->body.data + json_size, rows, sizeof rows);
}

#define BINARY_IDS(size) IDS("'shape':[2],'parameters':{'binary_data_size':" #size "}")

static void speaks_binary_tensors(void **state)
{
    static const int64_t ids[] = {4, 1, 0};
    assert_answer(post_binary(*state, BINARY_IDS(16), ids, 16), 200, "'data':[8.0,9.0,2.0,3.0]");
    assert_binary_rows(*state, post_binary(*state, "", ids, 16));
    assert_binary_rows(
        *state, http_post(*state, EMBED, "{'parameters':{'binary_data_output':true}," TWO_IDS "}"));

    assert_error(post_binary(*state, BINARY_IDS(16), ids, 15), 400, "only 15 bytes");
    assert_error(post_binary(*state, BINARY_IDS(16), ids, 24), 400, "8 bytes more");
    assert_error(post_binary(*state, BINARY_IDS(24), ids, 24), 400,
                 "input 'ids': INT64 of shape [2] needs 16 bytes");
    assert_error(post_binary(*state, BINARY_IDS(-1), ids, 0), 400, "binary_data_size");
    assert_error(post_binary(*state, "", ids, 12), 400, "needs 16 bytes");
    const Bytes empty = {"{}", 2};
    assert_error(http_send(*state, EMBED, ARGS(JSON_SIZE ": 3"), empty), 400, "has 2 bytes");
    assert_error(http_send(*state, EMBED, ARGS(JSON_SIZE ": -1"), empty), 400, "number of bytes");
}

static const Answer *post_deflated(TestServer *server, const Buffer *body, size_t cut)
{
    uLongf size = compressBound(body->size);
    Bytef *packed = malloc(size);
    assert_int_equal(compress(packed, &size, (const Bytef *)body->data, body->size), Z_OK);
    const Answer *answer =
        http_send(server, EMBED, ARGS("Content-Encoding: Deflate", "Accept-Encoding: deflate"),
                  (Bytes){(char *)packed, size - cut});
    free(packed);
    return answer;
}

static void compresses_within_the_limit(void **state)
{
    Buffer body = with_double_quotes(
        "{'inputs':[{'name':'ids','datatype':'INT64','shape':[100000],'data':[3");
    for (int i = 1; i < 100000; i++)
        buffer_printf(&body, ", %d", i % 5);
    buffer_append_text(&body, "]}]}");
    Buffer plain = {0};
    const Answer *answer = http_send(*state, EMBED, ARGS("Accept-Encoding: gzip, deflate"),
                                     (Bytes){body.data, body.size});
    assert_answer(answer, 200, "'shape':[100000,2],'data':[6.0,7.0,2.0,3.0,4.0,5.0,");
    buffer_append(&plain, answer->body.data, answer->body.size);

    answer = post_deflated(*state, &body, 0);
    assert_string_equal(http_header(*state, "Content-Encoding"), "deflate");
    uLongf size = plain.size;
    Bytef *unpacked = malloc(size);
    assert_int_equal(
        uncompress(unpacked, &size, (const Bytef *)answer->body.data, answer->body.size), Z_OK);
    assert_memory_equal(unpacked, plain.data, plain.size);
    free(unpacked);

    assert_error(post_deflated(*state, &body, 5), 400, "ends too soon");
    buffer_printf(&body, "%*s", MEBIBYTE, "");
    assert_error(post_deflated(*state, &body, 0), 413, "decompresses to more than");
    assert_error(http_send(*state, EMBED, ARGS("Content-Encoding: br"), (Bytes){"{}", 2}), 400,
                 "'br'");
    buffer_free(&plain);
    buffer_free(&body);
}

#define TOP(name, count)                                                                           \
    "'outputs':[{'name':'" name "','parameters':{'classification':" #count "}}]"

static void classifies_each_row(void **state)
{
    /* In classifier.json, the first row's logits are about 1.91, -15.27 and 0.54. */
    const Answer *answer = http_post(*state, CLASSIFY, "{" TOP("logits", 9) "," FEATURES "}");
    assert_answer(answer, 200, "'datatype':'BYTES','shape':[2,3],'data':['1.9149");
    assert_answer(answer, 200, ":0:cat','0.5434");
    assert_answer(answer, 200, ":2:red fox','-15.2684");
    answer = http_post(*state, EMBED, "{" TOP("vectors", 1) "," TWO_IDS "}");
    assert_answer(answer, 200, "'shape':[2,1],'data':['9.000000:1','3.000000:1']");
}

static void streams_a_tensor_model_as_one_event(void **state)
{
    const Answer *answer = http_post(*state, EMBED "_stream", IDS("'shape':[1],'data':[1]"));
    assert_answer(answer, 200, "'data':[2.0,3.0]}]}\n\n");
    assert_int_equal(cJSON_GetArraySize(answer->json), 1);
    assert_error(http_post(*state, EMBED "_stream", IDS("'shape':[1],'data':[9]")), 400, "9");
}

static void names_the_tensor_and_what_was_expected(void **state)
{
    static const char *const cases[][2] = {
        {"{}", "input 'ids' is missing"},
        {"{'inputs':{}}", "'inputs' must be a list"},
        {"{'inputs':[5]}", "an object with a string 'name'"},
        {"{'input':[]}", "unknown key 'input'"},
        {"{'inputs':[{'name':'idz'}]}", "no input 'idz'; it has 'ids'"},
        {"{'outputs':[{'name':'v'}]}", "no output 'v'; it has 'vectors'"},
        {"{'outputs':[{'name':'vectors'},{'name':'vectors'}]}", "'vectors' is asked for twice"},
        {"{" TOP("vectors", -1) "}", "output 'vectors': 'classification' must be an integer"},
        {"{'inputs':[{'name':'ids','datatype':'FP32'}]}",
         "input 'ids': 'datatype' must be INT64, not FP32"},
        {IDS("'shape':[1,1],'data':[1]"),
         "input 'ids' has shape [1, 1], but the model expects [-1]"},
        {IDS("'shape':[-1],'data':[1]"), "input 'ids': 'shape' must fit [-1]"},
        {IDS("'shape':[1e30],'data':[1]"), "input 'ids': 'shape' must fit [-1]"},
        {IDS("'shape':[4294967296,4294967296],'data':[]"),
         "input 'ids': shape [4294967296, 4294967296] is too large"},
        {IDS("'shape':[1,1,1,1,1,1,1,1,1],'data':[1]"), "input 'ids': 'shape' has more than 8"},
        {IDS("'data':[1]"), "input 'ids': 'shape' must be a list"},
        {IDS("'shape':[1]"), "input 'ids': it needs either 'data'"},
        {IDS("'shape':[2],'data':[1]"),
         "input 'ids': shape [2] needs 2 elements, but 'data' has 1"},
        {IDS("'shape':[1],'data':[0.5]"),
         "input 'ids': element 0 is 0.5, but INT64 takes an integer"},
        {IDS("'shape':[1],'data':[1],'data':[2]"), "'data' appears twice"},
        {IDS("'shape':[1],'data':[1]},{'name':'ids'"), "input 'ids' is given twice"},
        {IDS("'shape':[1],'data':[77]"), "77"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_error(http_post(*state, EMBED, cases[i][0]), 400, cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_models),
        cmocka_unit_test(answers_as_onnx_runtime_does),
        cmocka_unit_test(carries_every_datatype_exactly),
        cmocka_unit_test(speaks_binary_tensors),
        cmocka_unit_test(compresses_within_the_limit),
        cmocka_unit_test(classifies_each_row),
        cmocka_unit_test(streams_a_tensor_model_as_one_event),
        cmocka_unit_test(names_the_tensor_and_what_was_expected),
        cmocka_unit_test(server_stops_cleanly),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
