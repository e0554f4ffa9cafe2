/* beamd run, inspect and pull. The expected text and tokens are those of t5's expected.json. */
#include <stdio.h>

#include "tests/support/mock_hub.h"
#include "tests/support/program.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define GARDEN "Good morning, and welcome to the garden!"
#define GARDEN_OUT "English 你好 stone'donTTTTTTTTTTTTTT\n"
#define EMBEDDING "tests/fixtures/onnx/embedding.onnx"

static void runs_on_a_text(void **state)
{
    (void)state;
    assert_prints(ARGS("run", TINY_T5, GARDEN, "--max-new-tokens", "20"), "", GARDEN_OUT);
    assert_prints(
        ARGS("run", "--num_beams=4", "--max-tokens=20", TINY_T5, "--", "It's 12.5 km from here"),
        "", "! We\n");
    assert_exits_with(ARGS("run", TINY_T5, "a", "--num-beans", "4"), "num_beans");
    assert_exits_with(ARGS("run", TINY_T5, "--num-beans", "4"), "num_beans");
    assert_exits_with(ARGS("run", TINY_T5, "two", "words"), "in quotes");
    assert_exits_with(ARGS("run", TINY_T5, "a", "--bad-words", "caf\xE9"),
                      "'bad_words' is not UTF-8 at byte 4");
    assert_exits_with(ARGS("run", TINY_T5, "a", "--stop", "\xA9"), "'stop' is not UTF-8");
}

static void gives_a_line_for_each_line_in_order(void **state)
{
    (void)state;
    Buffer in = {0};
    Buffer out = {0};
    buffer_append_text(&in, "\xEF\xBB\xBF");
    for (int i = 0; i < 20; i++) {
        buffer_printf(&in, GARDEN "%s%s", i % 2 ? "\r\n" : "\n", i % 3 ? "" : " \n");
        buffer_printf(&out, GARDEN_OUT "%s", i % 3 ? "" : "\n");
    }
    buffer_append_text(&in, GARDEN);
    buffer_append_text(&out, GARDEN_OUT);
    assert_prints(ARGS("run", TINY_T5, "--max-tokens=20", "--max-batch-rows=2"), in.data, out.data);
    buffer_free(&in);
    buffer_free(&out);
}

static void tells_line_ends_from_stray_returns(void **state)
{
    (void)state;
    assert_prints(ARGS("run", TINY_T5, "--max-tokens=20"), GARDEN "\r" GARDEN "\r",
                  GARDEN_OUT GARDEN_OUT);
    Finished finished = program_run(ARGS("run", TINY_T5, "--max-tokens=2"), "a\rb\n");
    assert_true(finished.out.size > 1);
    assert_ptr_equal(strchr(finished.out.data, '\n'), finished.out.data + finished.out.size - 1);
    finished_free(&finished);
}

static void goes_on_after_a_bad_line(void **state)
{
    (void)state;
    Finished finished =
        program_run(ARGS("run", TINY_T5, "--max-tokens=20"), GARDEN "\ncaf\xE9\n" GARDEN);
    assert_string_equal(buffer_text(&finished.out), GARDEN_OUT "\n" GARDEN_OUT);
    assert_contains(buffer_text(&finished.err), "line 2: this is not UTF-8");
    assert_int_equal(finished.status, 1);
    finished_free(&finished);
}

static void refuses_a_line_over_the_limit(void **state)
{
    (void)state;
    Buffer in = {0};
    buffer_printf(&in, "%5000s\n" GARDEN, "long");
    Finished finished =
        program_run(ARGS("run", TINY_T5, "--max-tokens=20", "--max-body-size=4500"), in.data);
    assert_string_equal(buffer_text(&finished.out), "\n" GARDEN_OUT);
    assert_contains(buffer_text(&finished.err), "line 1: it is over the limit of 4500 bytes");
    finished_free(&finished);
    buffer_free(&in);
}

static void keeps_an_answer_on_one_line(void **state)
{
    (void)state;
    assert_prints(ARGS("run", "tests/fixtures/checkpoints/gpt2", "--choices", "\"a\\nb\\rc\""),
                  "one\ntwo\n", "a b c\na b c\n");
}

static void reads_flags_as_their_parameters_need(void **state)
{
    (void)state;
    assert_prints(ARGS("run", "--truncate", TINY_T5, "--early-stopping", GARDEN, "--do-sample",
                       "False", "--max-tokens", "20"),
                  "", GARDEN_OUT);
    assert_prints(ARGS("run", TINY_T5, GARDEN, "--stop", "[\"x\", \"y\"]", "--stop", " stone",
                       "--stop", "1", "--stop", "true", "--stop", "[1]"),
                  "", "English 你好\n");
    assert_prints(ARGS("run", "tests/fixtures/checkpoints/gpt2", "a", "--choices", "12",
                       "--choices", "34", "--bad-words", "12", "--target-prefix", "3"),
                  "", "34\n");
    assert_exits_with(ARGS("run", TINY_T5, "a", "--stop"), "'stop' must be a string");
    assert_exits_with(ARGS("run", TINY_T5, "a", "--seed=1", "--seed=2"), "seed");
}

static void runs_a_configured_model_by_name(void **state)
{
    (void)state;
    static const char config[] = "{\"models\": [{\"name\": \"short\", \"source\": \"" TINY_T5
                                 "\", \"parameters\": {\"max_new_tokens\": 20}}]}";
    const Path path = scratch_write(scratch_folder().text, "beamd.json", config, strlen(config));
    assert_prints(ARGS("run", "short", GARDEN, "--config", path.text), "", GARDEN_OUT);
}

static void gives_a_source_the_settings_of_its_name(void **state)
{
    (void)state;
    static const char config[] = "{\"models\": [{\"name\": \"t5\", \"parameters\": "
                                 "{\"max_new_tokens\": 20}}, {\"name\": \"t5\", \"labels\": []}]}";
    const Path path = scratch_write(scratch_folder().text, "beamd.json", config, strlen(config));
    assert_prints(ARGS("run", TINY_T5, GARDEN, "--config", path.text), "", GARDEN_OUT);
}

static void assert_warns(const char *const *arguments, const char *input, const char *expected)
{
    Finished finished = program_run(arguments, input);
    assert_string_equal(buffer_text(&finished.err), expected);
    assert_int_equal(finished.status, 0);
    finished_free(&finished);
}

static void tells_of_a_length_limit_that_it_was_not_given(void **state)
{
    (void)state;
#define AT_LIMIT "the answer stopped at a length limit before its end (see --max-new-tokens)\n"
#define LIMITED(...) ARGS("run", "--max-output-tokens=3", "--min-new-tokens=3", __VA_ARGS__)
    assert_warns(LIMITED(TINY_T5, GARDEN), "", "beamd: " AT_LIMIT);
    assert_warns(LIMITED(TINY_T5), "\n" GARDEN, "beamd: line 2: " AT_LIMIT);
    assert_warns(LIMITED(TINY_T5, "--input=input_ids=[[5,1]]"), "", "beamd: row 1: " AT_LIMIT);
    assert_warns(LIMITED(TINY_T5, GARDEN, "--max-tokens=3"), "", "");
    assert_warns(LIMITED(TINY_T5, GARDEN, "--max-length=3"), "", "");
    assert_warns(ARGS("run", "config/pronounce", "house"), "", "");
    assert_warns(LIMITED("config/pronounce", "--input=letters=[[5,6,7,8,9]]"), "",
                 "beamd: " AT_LIMIT);

    /* The first forces EOS at the limit, and the second has fewer positions than are asked for. */
    const char *marian = "tests/fixtures/checkpoints/marian";
    assert_warns(LIMITED(marian, GARDEN), "", "beamd: " AT_LIMIT);
    assert_warns(LIMITED(marian, GARDEN, "--max-new-tokens=3"), "", "");
    assert_warns(
        ARGS("run", "tests/fixtures/checkpoints/gpt2", "a", "--ignore-eos", "--max-tokens=9000"),
        "", "beamd: " AT_LIMIT);
}

static void tells_when_truncate_cuts(void **state)
{
    (void)state;
#define TRUNCATED "--truncate cut the input to fit\n"
#define SHORTENED(...) ARGS("run", TINY_T5, "--max-input-tokens=4", "--max-tokens=2", __VA_ARGS__)
    assert_warns(SHORTENED("--truncate", GARDEN), "", "beamd: " TRUNCATED);
    assert_warns(SHORTENED("--truncate"), "a\n" GARDEN, "beamd: line 2: " TRUNCATED);
    assert_warns(SHORTENED("--truncate", "--input=input_ids=[[5,6,7,8,9]]"), "",
                 "beamd: row 1: " TRUNCATED);
}

static void runs_on_tensors(void **state)
{
    (void)state;
    static const char rows[] = "vectors: FP32 [2, 2]\n[[8. 9.]\n [2. 3.]]\n";
    assert_prints(ARGS("run", EMBEDDING, "--input", "ids=[4, 1]"), "", rows);
    static const char json[] = "\xEF\xBB\xBF[4,\r\n1]\r\n";
    char input[PATH_MAX + 8];
    snprintf(input, sizeof input, "ids=%s",
             scratch_write(scratch_folder().text, "ids.json", json, strlen(json)).text);
    assert_prints(ARGS("run", EMBEDDING, "--input", input), "", rows);
    assert_prints(ARGS("run", "--indices", EMBEDDING, "--input=ids=[2]"), "",
                  "vectors: FP32 [1, 2]\n[0, 0] = 4.\n[0, 1] = 5.\n");

    Finished finished = program_run(ARGS("run", "tests/fixtures/onnx/classifier.onnx", "--input",
                                         "features=tests/fixtures/tensors/features.npy"),
                                    "");
    assert_contains(buffer_text(&finished.out), "logits: FP32 [1, 3]\n[[  1.9149");
    finished_free(&finished);
    assert_exits_with(ARGS("run", EMBEDDING), "input 'ids' is missing");
    assert_exits_with(ARGS("run", EMBEDDING, "--input", "ids=[1.5]"),
                      "input 'ids': element 0 is 1.5");
    assert_exits_with(ARGS("run", EMBEDDING, "--input", "ids="), "input 'ids'");
    assert_exits_with(ARGS("run", EMBEDDING, "text"), "takes no text");
}

static void inspects_models(void **state)
{
    (void)state;
    Finished finished = program_run(ARGS("inspect", EMBEDDING), "");
    assert_contains(buffer_text(&finished.out), "Inputs:\n  ids: INT64 [-1]\nOutputs:\n  vectors: "
                                                "FP32 [-1, 2]\nOperators:\n      1 Gather\nSize");
    assert_int_equal(finished.status, 0);
    finished_free(&finished);

    finished = program_run(ARGS("inspect", "tests/fixtures/onnx/cases/lacking.onnx"), "");
    assert_contains(buffer_text(&finished.out), "Inputs:\n");
    assert_contains(buffer_text(&finished.out), "unsupported operators: ");
    assert_int_equal(finished.status, 1);
    finished_free(&finished);

    finished = program_run(ARGS("inspect", TINY_T5), "");
    assert_contains(buffer_text(&finished.out), "Family: t5\n");
    finished_free(&finished);
    assert_prints(ARGS("inspect", EMBEDDING, "--tensor", "table"), "",
                  "table: FP32 [5, 2]\n[[0. 1.]\n [2. 3.]\n [4. 5.]\n [6. 7.]\n [8. 9.]]\n");
}

static void pulls_into_the_cache(void **state)
{
    (void)state;
    static const MockFile files[] = {{"net.onnx", "weights", true}, {0}};
    MockHub mock = {.commit = "0123456789012345678901234567890123456789", .files = files};
    mock_hub_start(&mock);
    setenv("HF_HUB_CACHE", scratch_folder().text, 1);
    setenv("HF_HUB_OFFLINE", "0", 1);
    Finished finished = program_run(ARGS("pull", "org/model:net.onnx"), "");
    mock_hub_stop(&mock);
    require(finished.status == 0, "%s", buffer_text(&finished.err));
    buffer_resize(&finished.out, finished.out.size - 1);
    Buffer pulled = read_whole_file(finished.out.data);
    assert_string_equal(buffer_text(&pulled), "weights");
    buffer_free(&pulled);
    finished_free(&finished);
}

/* tests/api/test_encoders.c checks the numbers. */
static void runs_encoders(void **state)
{
    (void)state;
    const char *tagger = "tests/fixtures/encoder_jobs/tagger";
    const char *ranker = "tests/fixtures/encoder_jobs/ranker";
    assert_prints(ARGS("run", tagger, "--truncation", " "), "", "[]\n");
    Finished lines = program_run(ARGS("run", ranker, "--query", "the fox"),
                                 "a\r\n\na a a a a a a a a a a a a a a a a a a a a a\n");
    assert_int_equal(lines.status, 1);
    assert_contains(buffer_text(&lines.out), "[{\"label\":\"LABEL_0\",\"score\":0.");
    assert_contains(buffer_text(&lines.out), "}]\n\n\n");
    assert_contains(buffer_text(&lines.err), "line 3: it has 27 tokens");
    finished_free(&lines);
    assert_exits_with(ARGS("run", tagger, "a", "--num-beams=2"), "num_beams");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_on_a_text),
        cmocka_unit_test(gives_a_line_for_each_line_in_order),
        cmocka_unit_test(tells_line_ends_from_stray_returns),
        cmocka_unit_test(goes_on_after_a_bad_line),
        cmocka_unit_test(refuses_a_line_over_the_limit),
        cmocka_unit_test(keeps_an_answer_on_one_line),
        cmocka_unit_test(reads_flags_as_their_parameters_need),
        cmocka_unit_test(runs_a_configured_model_by_name),
        cmocka_unit_test(gives_a_source_the_settings_of_its_name),
        cmocka_unit_test(tells_of_a_length_limit_that_it_was_not_given),
        cmocka_unit_test(tells_when_truncate_cuts),
        cmocka_unit_test(runs_on_tensors),
        cmocka_unit_test(inspects_models),
        cmocka_unit_test(pulls_into_the_cache),
        cmocka_unit_test(runs_encoders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
