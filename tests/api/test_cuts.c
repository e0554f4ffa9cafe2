/* Each route tells of an output that a length limit ended, and of an input that was truncated.
 * Which outputs end by themselves is known from the fixtures' expected.json. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/client.h"
#include "tests/support/piping.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define LENGTH "'finish_reason':'length'"
#define ENDS "'It\\u0027s 12.5 km from here'" /* after three tokens, with four beams */
#define GOES_ON "'translate English to German: The house is wonderful.'"

/* Its first search is always cut, and its last has an EOS. */
static Path pipeline_cut_midway(void)
{
    cJSON *pipeline =
        cJSON_Duplicate(json_get(json_get(pipeline_fixtures(), "pipelines"), "chained"), true);
    const cJSON *steps = json_get(pipeline, "steps");
    cJSON *first = cJSON_GetObjectItem(cJSON_GetArrayItem(steps, 1), "parameters");
    cJSON *last = cJSON_GetObjectItem(cJSON_GetArrayItem(steps, 3), "parameters");
    cJSON_AddItemToArray(last, cJSON_DetachItemFromObject(first, "eos_token_id"));
    char *document = cJSON_Print(pipeline);
    const Path folder = pipeline_folder_of_text(document);
    free(document);
    cJSON_Delete(pipeline);
    return folder;
}

static void add_model(const Path *repository, const char *name, Path folder)
{
    const Path model = path_join(repository->text, name);
    assert_int_equal(mkdir(model.text, 0700), 0);
    assert_int_equal(symlink(folder.text, path_join(model.text, "1").text), 0);
}

static int start(void **state)
{
    const Path repository = scratch_folder();
    add_model(&repository, "plain", pipeline_folder("plain"));
    add_model(&repository, "midway", pipeline_cut_midway());
    *state = server_start(
        ARGS(TINY_T5, "tests/fixtures/checkpoints/marian", "--model-repository", repository.text));
    return 0;
}

static void assert_no_cut(const Answer *answer)
{
    const char *body = buffer_text(&answer->body);
    require(answer->status == 200 && !strstr(body, "\"length\"") && !strstr(body, "truncated"),
            "%s", body);
}

/* Posts `before`, a text of over 512 tokens, and `after`. */
static const Answer *post_long_text(TestServer *server, const char *path, const char *before,
                                    const char *after)
{
    Buffer body = {0};
    buffer_printf(&body, "%s'", before);
    for (int i = 0; i < 600; i++)
        buffer_append_text(&body, "house ");
    buffer_printf(&body, "'%s", after);
    const Answer *answer = http_post(server, path, body.data);
    buffer_free(&body);
    return answer;
}

#define TEXT_INPUT(count) "{'inputs':[{'name':'text_input','datatype':'BYTES','shape':[" #count "],"
#define ONLY_SCORES(binary) "'outputs':[{'name':'scores','parameters':{'binary_data':" #binary "}}]"
#define BEAMS "'parameters':{'num_beams':4,'max_tokens':6}"

static void infer_tells_of_any_row_whichever_outputs_are_chosen(void **state)
{
    const char *const paths[] = {"/v2/models/t5/infer", "/v2/models/t5/infer_stream"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_no_cut(http_post(*state, paths[i],
                                TEXT_INPUT(1) "'data':[" ENDS "]}],"
                                              "'parameters':{'num_beams':4,'max_tokens':20}}"));
        assert_answer(http_post(*state, paths[i],
                                TEXT_INPUT(2) "'data':[" ENDS "," GOES_ON "]}]," BEAMS
                                              "," ONLY_SCORES(true) "}"),
                      200, "'parameters':{" LENGTH "}");
        assert_answer(post_long_text(*state, paths[i], TEXT_INPUT(2) "'data':['a',",
                                     "]}],'parameters':{'truncate':true,'min_new_tokens':2,"
                                     "'max_tokens':2}," ONLY_SCORES(false) "}"),
                      200, "'parameters':{'truncated':true," LENGTH "}");
    }
}

#define IDS "{'inputs':[{'name':'ids','datatype':'INT64','shape':[1,3],'data':[1,1,3]}],"
#define GREEDY_TO_EOS "'parameters':{'num_beams':1,'eos_token_id':1"

static void infer_tells_of_each_search_of_a_pipeline(void **state)
{
    const char *const paths[] = {"/v2/models/plain/infer", "/v2/models/plain/infer_stream"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_no_cut(http_post(*state, paths[i], IDS GREEDY_TO_EOS "}}"));
        assert_answer(http_post(*state, paths[i],
                                IDS GREEDY_TO_EOS ",'max_tokens':1}," ONLY_SCORES(true) "}"),
                      200, "'parameters':{" LENGTH "}");
    }
    const char *midway = "/v2/models/midway/infer";
    assert_no_cut(http_post(*state, midway, IDS "'parameters':{'eos_token_id':1}}"));
    assert_answer(http_post(*state, midway, IDS "'parameters':{}}"), 200, LENGTH);
}

/* The checkpoint forces EOS at the limit, where "Morgen" would follow. */
#define GARE "'Où est la gare ? Ça n\\u0027est pas très loin.'"

static void a_forced_end_is_a_cut_on_every_route(void **state)
{
    static const char *const cases[][2] = {
        {"/v2/models/marian/generate", "{'text_input':" GARE ",'max_tokens':3}"},
        {"/v2/models/marian/generate_stream", "{'text_input':" GARE ",'max_tokens':3}"},
        {"/v2/models/marian/generate",
         "{'text_input':" GARE ",'max_tokens':3,'split':'sentences'}"},
        {"/v2/models/marian/infer",
         TEXT_INPUT(1) "'data':[" GARE "]}],'parameters':{'max_tokens':3}}"},
        {"/v1/completions", "{'model':'marian','prompt':" GARE ",'max_tokens':3}"},
        {"/v1/completions", "{'model':'marian','prompt':" GARE ",'max_tokens':3,'stream':true}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_answer(http_post(*state, cases[i][0], cases[i][1]), 200, LENGTH);
}

static void a_translation_that_is_kept_whole_is_told_on_every_route(void **state)
{
    static const char *const cases[][2] = {
        {"/v2/models/marian/generate", "{'text_input':" GARE ",'max_tokens':3,'stop':'x'}"},
        {"/v2/models/marian/generate_stream", "{'text_input':" GARE ",'max_tokens':3,'stop':'x'}"},
        {"/v2/models/marian/infer",
         TEXT_INPUT(1) "'data':[" GARE "]}],'parameters':{'max_tokens':3,'stop':'x'}}"},
        {"/v1/completions", "{'model':'marian','prompt':" GARE ",'max_tokens':3,'n':2}"},
        {"/v1/completions",
         "{'model':'marian','prompt':" GARE ",'max_tokens':3,'stop':'x','stream':true}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const Answer *answer = http_post(*state, cases[i][0], cases[i][1]);
        assert_answer(answer, 200, "'warnings':");
        assert_answer(answer, 200, "several sentences were translated as one");
    }
}

static void generate_tells_of_a_truncated_input(void **state)
{
    const char *const paths[] = {"/v2/models/t5/generate", "/v2/models/t5/generate_stream"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_answer(
            post_long_text(*state, paths[i], "{'truncate':true,'max_tokens':1,'text_input':", "}"),
            200, "'truncated':true");
}

#define COMPLETIONS "/v1/completions"
#define TWO_PROMPTS "{'model':'t5','truncate':true,'max_tokens':2,'prompt':['a',"

static void completions_tell_which_prompt_was_truncated(void **state)
{
    const cJSON *reply = post_long_text(*state, COMPLETIONS, TWO_PROMPTS, "]}")->json;
    assert_true(cJSON_IsTrue(json_get(reply, "truncated")));
    assert_null(json_get(json_get(reply, "choices")->child, "truncated"));
    assert_true(cJSON_IsTrue(json_get(json_get(reply, "choices")->child->next, "truncated")));

    const cJSON *chunk =
        post_long_text(*state, COMPLETIONS, TWO_PROMPTS, "],'stream':true}")->json->child;
    size_t told = 0;
    for (; cJSON_IsObject(chunk); chunk = chunk->next) {
        const cJSON *choice = json_get(chunk, "choices")->child;
        const bool is_due =
            json_get(choice, "index")->valueint == 1 && json_get(choice, "finish_reason") != NULL;
        assert_int_equal(cJSON_IsTrue(json_get(chunk, "truncated")), is_due);
        assert_int_equal(cJSON_IsTrue(json_get(choice, "truncated")), is_due);
        told += is_due;
    }
    assert_int_equal(told, 1);
    assert_no_cut(http_post(*state, COMPLETIONS,
                            "{'model':'t5','truncate':true,'num_beams':4,'max_tokens':20,"
                            "'prompt':" ENDS "}"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(infer_tells_of_any_row_whichever_outputs_are_chosen),
        cmocka_unit_test(infer_tells_of_each_search_of_a_pipeline),
        cmocka_unit_test(a_forced_end_is_a_cut_on_every_route),
        cmocka_unit_test(a_translation_that_is_kept_whole_is_told_on_every_route),
        cmocka_unit_test(generate_tells_of_a_truncated_input),
        cmocka_unit_test(completions_tell_which_prompt_was_truncated),
        cmocka_unit_test(server_stops_cleanly),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
