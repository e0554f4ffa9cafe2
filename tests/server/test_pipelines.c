/* Pipelines as users meet them: over HTTP and in the commands. The pronunciations are CMUdict's. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/client.h"
#include "tests/support/piping.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define BUNDLED "config/pronounce"
#define IDS "'inputs': [{'name': 'ids', 'datatype': 'INT64', 'shape': [1, 2], 'data': [3, 5]}]"

static int start(void **state)
{
    const Path repository = scratch_folder();
    const Path model = path_join(repository.text, "plain");
    assert_int_equal(mkdir(model.text, 0700), 0);
    assert_int_equal(symlink(pipeline_folder("plain").text, path_join(model.text, "1").text), 0);
    *state = server_start(ARGS(BUNDLED, "--model-repository", repository.text));
    return 0;
}

static void metadata_lists_the_pipelines_tensors(void **state)
{
    const Answer *answer = http_get(*state, "/v2/models/plain");
    assert_answer(answer, 200, "'platform':'pipeline','inputs':[{'name':'ids','datatype':'INT64'");
    assert_answer(answer, 200, "{'name':'sequences','datatype':'INT64','shape':[-1,-1,-1]}");
}

static void parameters_override_the_steps(void **state)
{
    const char *path = "/v2/models/plain/infer";
    assert_answer(http_post(*state, path, "{" IDS "}"), 200, "'shape':[1,1,12]");
    assert_answer(http_post(*state, path,
                            "{" IDS
                            ", 'parameters': {'max_new_tokens': 3, 'num_return_sequences': 2}}"),
                  200, "'shape':[1,2,3]");
    assert_error(http_post(*state, path, "{" IDS ", 'parameters': {'beams': 3}}"), 400, "'beams'");
    assert_error(http_post(*state, "/v2/models/plain/generate", "{'text_input': 'a'}"), 400,
                 "does not generate");
}

static void events_join_to_the_unstreamed_answer(void **state)
{
    const char *body = "{" IDS ", 'parameters': {'max_new_tokens': 100}}";
    cJSON *whole = cJSON_Duplicate(http_post(*state, "/v2/models/plain/infer", body)->json, true);
    const cJSON *expected = json_get(json_get(whole, "outputs")->child, "data")->child;
    const cJSON *event = http_post(*state, "/v2/models/plain/infer_stream", body)->json->child;
    assert_true(cJSON_GetArraySize(json_get(event, "token_ids")) < 50);
    for (; event->next; event = event->next) {
        for (const cJSON *id = json_get(event, "token_ids")->child; id; id = id->next) {
            require(expected, "too many ids were sent");
            assert_int_equal(id->valueint, expected->valueint);
            expected = expected->next;
        }
    }
    assert_null(expected);
    assert_true(cJSON_Compare(event, whole, true));
    cJSON_Delete(whole);
}

static void the_bundled_model_pronounces_words(void **state)
{
    const char *path = "/v2/models/pronounce/generate";
    assert_answer(http_post(*state, path, "{'text_input': 'beam'}"), 200,
                  "'text_output':'B IY1 M'");
    assert_answer(http_post(*state, path, "{'text_input': ' SEARCH\\r\\n'}"), 200,
                  "'text_output':'S ER1 CH'");
    assert_error(http_post(*state, path, "{'text_input': 'R2D2'}"), 400, "has no '2'");
    assert_error(http_post(*state, path, "{'text_input': ' '}"), 400, "no tokens");
    assert_error(http_post(*state, path, "{'input_ids': [30]}"), 400, "out of range");
    assert_answer(http_post(*state, "/v2/models/pronounce/infer",
                            "{'inputs': [{'name': 'letters', 'datatype': 'INT64', 'shape': [1, 6], "
                            "'data': [2, 5, 1, 13, 0, 0]}]}"),
                  200, "'name':'lengths','datatype':'INT64','shape':[1,1],'data':[4]");
}

#define EITHER                                                                                     \
    "{'inputs': [{'name': 'letters', 'datatype': 'INT64', 'shape': [1, 6], 'data': [5, 9, 20, 8, " \
    "5, 18]}],"

static void constraints_apply_to_tensors_if_there_is_a_tokenizer(void **state)
{
    assert_answer(http_post(*state, "/v2/models/pronounce/infer",
                            EITHER "'parameters': {'choices': 'AA1 AE0'}}"),
                  200, "'data':[3,5,1]");
    assert_error(
        http_post(*state, "/v2/models/plain/infer", "{" IDS ", 'parameters': {'stop': '.'}}"), 400,
        "'stop' needs a tokenizer");
}

static void details_come_with_their_text_streamed_or_not(void **state)
{
    const char *body = "{'text_input': 'cat', 'details': true, 'stop': 'E1 T'}";
    const Answer *answer = http_post(*state, "/v2/models/pronounce/generate", body);
    assert_answer(answer, 200, "'text_output':'K A'");
    assert_answer(answer, 200, "'details':{'finish_reason':'stop_sequence','logprobs':[{'id':");
    assert_answer(answer, 200, "{'id':6,'text':' A','logprob':");
    cJSON *whole = cJSON_Duplicate(json_get(answer->json, "details"), true);
    assert_true(cJSON_Compare(json_get(whole, "logprobs"),
                              json_get(json_get(answer->json, "sequences")->child, "logprobs"),
                              true));

    const cJSON *expected = json_get(whole, "logprobs")->child;
    answer = http_post(*state, "/v2/models/pronounce/generate_stream", body);
    for (const cJSON *event = answer->json->child; event; event = event->next) {
        for (const cJSON *token = json_get(json_get(event, "details"), "logprobs")->child; token;
             token = token->next) {
            require(expected && cJSON_Compare(token, expected, true), "a streamed token differs");
            expected = expected->next;
        }
    }
    assert_null(expected);
    cJSON_Delete(whole);
}

static void run_and_inspect_take_a_pipeline(void **state)
{
    (void)state;
    assert_prints(ARGS("run", BUNDLED), "Beam\nsearch\n", "B IY1 M\nS ER1 CH\n");
    const Path folder = pipeline_folder("plain");
    Finished ran = program_run(
        ARGS("run", folder.text, "--input", "ids=[[1, 2]]", "--max-new-tokens", "3"), "");
    assert_contains(buffer_text(&ran.out), "sequences: INT64 [1, 1, 3]");
    finished_free(&ran);
    assert_exits_with(ARGS("run", folder.text, "text"), "takes no text");

    Finished inspected = program_run(ARGS("inspect", folder.text), "");
    assert_contains(buffer_text(&inspected.out),
                    "step 2 (decoder.onnx): unrolled, with probabilities for 4 tokens");
    assert_contains(buffer_text(&inspected.out), "h_in <- h0, then h_out");
    finished_free(&inspected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(metadata_lists_the_pipelines_tensors),
        cmocka_unit_test(parameters_override_the_steps),
        cmocka_unit_test(events_join_to_the_unstreamed_answer),
        cmocka_unit_test(the_bundled_model_pronounces_words),
        cmocka_unit_test(constraints_apply_to_tensors_if_there_is_a_tokenizer),
        cmocka_unit_test(details_come_with_their_text_streamed_or_not),
        cmocka_unit_test(run_and_inspect_take_a_pipeline),
        cmocka_unit_test(server_stops_cleanly),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
