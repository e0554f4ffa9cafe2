/* A request, a configuration file and a pipeline read the same however an editor saved them. */
#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define BOM "\xEF\xBB\xBF"

typedef struct {
    const char *start;
    const char *line_end;
} Form;

static const Form forms[] = {
    {BOM, "\n"}, {"", "\r\n"}, {"", "\r"}, {"\n\n", "\n\n"}, {BOM "\r\n", " \t\r\n  \r\n"},
    {"", ""},
};

static Buffer saved_as(Form form, const char *text)
{
    Buffer out = {0};
    buffer_append_text(&out, form.start);
    for (; *text; text++) {
        if (*text == '\n')
            buffer_append_text(&out, form.line_end);
        else
            buffer_append(&out, *text == '\'' ? "\"" : text, 1);
    }
    return out;
}

static Path save(Form form, const char *folder, const char *name, const char *text)
{
    Buffer saved = saved_as(form, text);
    const Path path = scratch_write(folder, name, saved.data, saved.size);
    buffer_free(&saved);
    return path;
}

static void configuration_and_pipeline(void **state)
{
    (void)state;
    static const char config[] = "{\n'threads': 1,\n'models': [\n{'name': 'short', 'source': '.',\n"
                                 "'parameters': {'max_new_tokens': 2}}\n]\n}\n";
    Buffer pipeline = read_whole_file("config/pronounce/pipeline.json");
    const Path folder = scratch_copy("config/pronounce");
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        save(forms[i], folder.text, "pipeline.json", pipeline.data);
        const Path path = save(forms[i], folder.text, "beamd.json", config);
        /* The dictionary has HH AW1 S. */
        assert_prints(ARGS("run", "--config", path.text, "short", "house"), "", "HH AW1\n");
    }
    buffer_free(&pipeline);
}

static void requests(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"/v2/models/pronounce/generate", "{\n'text_input': 'house',\n'num_beams': 2\n}\n"},
        {"/v2/models/classifier/infer",
         "{\n'inputs': [{'name': 'features', 'datatype': 'FP32', 'shape': [1,\n4],\n"
         "'data':\n[\n[\n1.5,\n2\n,3,\n4e0\n]\n]\n}]\n}\n"},
    };
    TestServer *server = server_start(ARGS("config/pronounce", ONNX_MODELS "/classifier.onnx"));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const Answer *answer = http_post(server, cases[i][0], cases[i][1]);
        assert_int_equal(answer->status, 200);
        Buffer clean = {0};
        buffer_append_text(&clean, answer->body.data);
        for (size_t j = 0; j < COUNT_OF(forms); j++) {
            Buffer body = saved_as(forms[j], cases[i][1]);
            answer = http_send(server, cases[i][0], NULL, (Bytes){body.data, body.size});
            assert_string_equal(answer->body.data, clean.data);
            buffer_free(&body);
        }
        buffer_free(&clean);
    }
    server_stop(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(configuration_and_pipeline),
        cmocka_unit_test(requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
