/* Tensors from a request's JSON. */
#include "api/codec/request_json.h"
#include "api/codec/tensor_json.h"
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "tests/support/tensors.h"
#include "tests/support/testing.h"

static bool read_text(const char *text, Tensor *tensor, Error *err)
{
    return tensor_read_json((Bytes){text, strlen(text)}, tensor, err);
}

static void assert_reads(const char *text, Tensor expected)
{
    Tensor got = {expected.dtype, expected.shape, NULL};
    Error err;
    assert_ok(read_text(text, &got, &err), err);
    assert_tensors_equal(text, &got, &expected);
    free(got.data);
}

static void reads_flat_and_nested_lists(void **state)
{
    (void)state;
    int16_t values[] = {1, -2, 3, 4, 5, -32768};
    const Tensor expected = {DTYPE_I16, {3, {2, 1, 3}}, values};
    assert_reads("[1,-2,3,4,5,-32768]", expected);
    assert_reads("[\r\n [[1.0, -2, 3]] ,\t[ [4,5e0,-32768 ] ] ]", expected);
    assert_reads("[1]", (Tensor){DTYPE_I16, {0}, values});
    assert_reads("1", (Tensor){DTYPE_I16, {0}, values});
    assert_reads("[ ]", (Tensor){DTYPE_I16, {2, {2, 0}}, values});
    assert_reads("[[],[]]", (Tensor){DTYPE_I16, {2, {2, 0}}, values});
}

static void rounds_halves_once(void **state)
{
    (void)state;
    /* The second lies just over the midpoint of 1 and the next FP16, by less than FP32 can tell. */
    uint16_t halves[] = {0x3C00, 0x3C01, 0x7BFF, 0xFC00};
    assert_reads("[1.00048828125,1.00048828126,65519,-Infinity]",
                 (Tensor){DTYPE_F16, {1, {4}}, halves});
    uint16_t brains[] = {0x3F80, 0xC049};
    assert_reads("[1,-3.14]", (Tensor){DTYPE_BF16, {1, {2}}, brains});
}

static void reads_every_escape(void **state)
{
    (void)state;
    Bytes strings[] = {{"", 0}, {"a\0\"\\/\b\f\n\r\t]", 11}, {"é😀", 6}};
    assert_reads("[\"\",\"a\\u0000\\\"\\\\\\/\\b\\f\\n\\r\\t]\",\"\\u00E9\\ud83d\\ude00\"]",
                 (Tensor){DTYPE_BYTES, {1, {3}}, strings});
}

static void says_what_was_expected(void **state)
{
    (void)state;
    static const struct {
        DType dtype;
        Shape shape;
        const char *text;
        const char *message;
    } cases[] = {
        {DTYPE_U8,
         {1, {2}},
         "[1,256]",
         "element 1 is 256, but UINT8 takes an integer from 0 to 255"},
        {DTYPE_U64, {1, {1}}, "[-1]", "from 0 to 18446744073709551615"},
        {DTYPE_I8, {1, {1}}, "[-129]", "from -128 to 127"},
        {DTYPE_I64, {1, {1}}, "[9223372036854775808]", "to 9223372036854775807"},
        {DTYPE_I32, {1, {1}}, "[1.5]", "element 0 is 1.5"},
        {DTYPE_F32, {1, {1}}, "[1e39]", "FP32 takes a number within its range"},
        {DTYPE_F16, {1, {1}}, "[65520]", "FP16 takes"},
        {DTYPE_F32, {1, {1}}, "[null]", "element 0 is null"},
        {DTYPE_F32, {1, {1}}, "[\"1\"]", "element 0 is \"1\""},
        {DTYPE_F32, {1, {1}}, "[1x]", "element 0 is 1x"},
        {DTYPE_BOOL, {1, {1}}, "[2]", "true or false"},
        {DTYPE_BYTES, {1, {1}}, "[1]", "takes a string"},
        {DTYPE_BYTES, {1, {1}}, "[\"\\ud83d\"]", "takes a string"},
        {DTYPE_BYTES, {1, {1}}, "[\"\xFF\"]", "takes a string"},
        {DTYPE_F32, {2, {2, 2}}, "[1,2,3]", "shape [2, 2] needs 4 elements, but 'data' has 3"},
        {DTYPE_F32, {2, {2, 2}}, "[1,2,3,4,5]", "'data' has 5"},
        {DTYPE_F32, {2, {2, 2}}, "[[1,2,3],[4]]", "has one of 3"},
        {DTYPE_F32, {2, {2, 2}}, "[[1,2],3,4]", "nested as shape [2, 2]"},
        {DTYPE_F32, {1, {2}}, "[[1,2]]", "element 0 is [1,2]"},
        {DTYPE_F32, {1, {2}}, "[1,2,]", "comma"},
        {DTYPE_F32, {1, {2}}, "[1 2]", "comma"},
        {DTYPE_F32, {1, {3}}, "[1,,2]", "element 1 is missing"},
        {DTYPE_F32, {1, {1}}, "1", "must be a list"},
        {DTYPE_F64, {2, {1 << 20, 1 << 20}}, "[1]", "'data' has 1"},
        {DTYPE_F64, {2, {1LL << 40, 1LL << 40}}, "[1]", "too large"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Tensor tensor = {cases[i].dtype, cases[i].shape, NULL};
        Error err;
        assert_refused(read_text(cases[i].text, &tensor, &err), err, ERR_INVALID, cases[i].message);
    }
}

static void lifts_only_the_data_of_inputs(void **state)
{
    (void)state;
    char text[] = "{\"id\":\"inputs\",\"outputs\":[{\"data\":[7]}],\"inputs\":[{\"name\":\"data\"},"
                  "{\"parameters\":{\"data\":[8]},\"shape\":[1,2],\"data\" : [\"]\\\"\"]}]}";
    RequestJson request = {0};
    Error err;
    assert_ok(request_json_parse(text, strlen(text), 64, &request, &err), err);
    assert_int_equal(request.lifted_count, 1);
    const Bytes *data = request_json_data(&request, 1);
    require(data && data->size == 7, "the wrong text was lifted");
    assert_memory_equal(data->data, "[\"]\\\"\"]", 7);
    request_json_free(&request);

    char broken[] = "{\"inputs\":[{\"data\":[1,\n2,\n3]}] x}";
    assert_refused(request_json_parse(broken, strlen(broken), 64, &request, &err), err, ERR_INVALID,
                   "line 3, column 6");
    request_json_free(&request);
}

/* What is accepted must be JSON to cJSON too, and the sanitizers watch the rest. */
static void accepts_no_damaged_request(void **state)
{
    (void)state;
    static const char sound[] = "{\"inputs\":[{\"data\":[[1.5,-2e3],[0,77]],\"name\":\"a\"},"
                                "{\"data\":[\"\\u00e9\",\"b\",\"\",\"\\\\\"]}]}";
    static const char bytes[] = "[]{}\",:\\ 0-.e";
    Random random = {4};
    size_t accepted = 0;
    for (size_t trial = 0; trial < 20000; trial++) {
        Error err;
        const size_t size = trial % 4 ? sizeof sound - 1 : random_below(&random, sizeof sound);
        char *text = mem_copy(sound, size, &err);
        for (size_t i = trial % 3; size > 0 && i > 0; i--)
            text[random_below(&random, size)] = bytes[random_below(&random, sizeof bytes)];
        RequestJson request = {0};
        bool ok = request_json_parse(text, size, 64, &request, &err);
        for (size_t i = 0; ok && i < request.lifted_count; i++) {
            Tensor tensor = {i ? DTYPE_BYTES : DTYPE_F32, {2, {2, 2}}, NULL};
            ok = tensor_read_json(request.lifted[i].text, &tensor, &err);
            free(tensor.data);
        }
        if (ok) {
            cJSON *whole = cJSON_ParseWithLength(text, size);
            require(whole, "accepted %s", text);
            cJSON_Delete(whole);
            accepted++;
        }
        request_json_free(&request);
        free(text);
    }
    assert_in_range(accepted, 1000, 19000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_flat_and_nested_lists),
        cmocka_unit_test(rounds_halves_once),
        cmocka_unit_test(reads_every_escape),
        cmocka_unit_test(says_what_was_expected),
        cmocka_unit_test(lifts_only_the_data_of_inputs),
        cmocka_unit_test(accepts_no_damaged_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
