/* OpenAI's routes, over HTTP. The expected texts and scores are those of t5's expected.json. */
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define COMPLETIONS "/v1/completions"
#define GARDEN "'Good morning, and welcome to the garden!'"
#define ON_GARDEN "{'model':'t5','prompt':" GARDEN
#define ON_DISTANCE "{'model':'t5','prompt':'It\\u0027s 12.5 km from here'"
#define ON_STATION                                                                                 \
    "{'model':'t5','prompt':'Où est la gare ? Ça n\\u0027est pas très loin.','max_tokens':5"

enum {
    MOST_CHOICES = 6
};

static int start(void **state)
{
    *state = server_start(ARGS(TINY_T5, ONNX_MODELS "/classifier.onnx"));
    return 0;
}

static const cJSON *choices_of(const Answer *answer)
{
    require(answer->status == 200, "%s", buffer_text(&answer->body));
    return json_get(answer->json, "choices");
}

static const char *text_of(const cJSON *choices, int index)
{
    const cJSON *choice = cJSON_GetArrayItem(choices, index);
    require(choice, "there is no choice %d", index);
    assert_int_equal(json_get(choice, "index")->valueint, index);
    return json_get(choice, "text")->valuestring;
}

static void lists_the_models_that_generate(void **state)
{
    const Answer *answer = http_get(*state, "/v1/models");
    assert_answer(answer, 200, "{'object':'list','data':[{'id':'t5','object':'model',");
    assert_int_equal(cJSON_GetArraySize(json_get(answer->json, "data")), 1);
    assert_answer(http_get(*state, "/v1/models/t5"), 200, "{'id':'t5','object':'model',");
}

static void completes_a_prompt(void **state)
{
    const Answer *answer = http_post(
        *state, COMPLETIONS,
        ON_GARDEN ",'max_tokens':3,'temperature':0,'top_p':1,'n':1,'best_of':1,'logit_bias':{},"
                  "'presence_penalty':0,'logprobs':null,'stop':null,'suffix':'','user':'me'}");
    assert_answer(answer, 200,
                  "'model':'t5','choices':[{'index':0,'text':'English 你好 stone','logprobs':null,"
                  "'finish_reason':'length'}],'usage':{'prompt_tokens':");
    const cJSON *usage = json_get(answer->json, "usage");
    assert_int_equal(json_get(usage, "total_tokens")->valueint,
                     json_get(usage, "prompt_tokens")->valueint + 3);
    assert_answer(http_post(*state, COMPLETIONS, ON_GARDEN ",'stop':' sto','echo':true}"), 200,
                  "garden!English 你好','logprobs':null,'finish_reason':'stop'");
    assert_answer(
        http_post(*state, COMPLETIONS, "{'model':'t5','prompt':[[5,6,1],[7,1]],'max_tokens':1}"),
        200, "'usage':{'prompt_tokens':5,'completion_tokens':2,'total_tokens':7,");
}

static void takes_beams_by_each_name(void **state)
{
    const char *const bodies[] = {
        ON_DISTANCE ",'max_tokens':20,'num_beams':4}",
        ON_DISTANCE ",'max_tokens':20,'num_beams':4,'temperature':50}",
        ON_DISTANCE ",'max_tokens':20,'use_beam_search':true,'best_of':4}",
        ON_DISTANCE ",'max_tokens':20,'use_beam_search':true,'n':4}",
        ON_DISTANCE ",'max_tokens':20,'temperature':0,'best_of':4}",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        const cJSON *choices = choices_of(http_post(*state, COMPLETIONS, bodies[i]));
        assert_string_equal(text_of(choices, 0), "! We");
        assert_int_equal(cJSON_GetArraySize(choices), strstr(bodies[i], "'n'") ? 4 : 1);
    }
    const cJSON *choices = choices_of(http_post(
        *state, COMPLETIONS, ON_STATION ",'num_beams':8,'n':6,'early_stopping':'never'}"));
    assert_string_equal(text_of(choices, 0), "English 你好 d here");
    assert_string_equal(text_of(choices, 1), "English English quick I a");
}

static void samples_as_generate_does(void **state)
{
    const Answer *answer =
        http_post(*state, "/v2/models/t5/generate",
                  "{'text_input':" GARDEN ",'max_tokens':8,'do_sample':true,'temperature':3,"
                  "'seed':7,'num_return_sequences':5}");
    cJSON *samples = cJSON_Duplicate(json_get(answer->json, "sequences"), true);
    const cJSON *choices = choices_of(
        http_post(*state, COMPLETIONS,
                  ON_GARDEN ",'max_tokens':8,'temperature':3,'seed':7,'n':2,'best_of':5}"));
    assert_int_equal(cJSON_GetArraySize(choices), 2);
    for (int i = 0; i < 2; i++)
        assert_string_equal(text_of(choices, i),
                            json_get(cJSON_GetArrayItem(samples, i), "text")->valuestring);
    cJSON_Delete(samples);
}

static void gives_log_probabilities(void **state)
{
    const Answer *answer =
        http_post(*state, COMPLETIONS, ON_GARDEN ",'max_tokens':20,'logprobs':1}");
    assert_answer(answer, 200, "'tokens':['English',' 你好',' stone',");
    assert_answer(answer, 200, "'text_offset':[0,7,10,16,");
    assert_answer(answer, 200, "'top_logprobs':[{'English':-");
    const cJSON *logprobs = json_get(choices_of(answer)->child, "logprobs");
    double sum = 0;
    for (const cJSON *item = json_get(logprobs, "token_logprobs")->child; item; item = item->next)
        sum += item->valuedouble;
    assert_true(fabs(sum / 20 - -1.709889) < 1e-3);
}

/* Appends a choice's text, its token offsets and why it finished, each to its own part. */
static void append_choice(const cJSON *choice, Buffer parts[MOST_CHOICES][3])
{
    const int index = json_get(choice, "index")->valueint;
    require(index < MOST_CHOICES && parts[index][2].size == 0, "choice %d has ended", index);
    buffer_append_text(&parts[index][0], json_get(choice, "text")->valuestring);
    const cJSON *offset;
    cJSON_ArrayForEach (offset, json_get(json_get(choice, "logprobs"), "text_offset"))
        buffer_printf(&parts[index][1], "%d ", offset->valueint);
    const cJSON *reason = json_get(choice, "finish_reason");
    buffer_append_text(&parts[index][2], reason ? reason->valuestring : "");
}

static void assert_stream_makes_reply(TestServer *server, const char *more)
{
    static const char start[] = "{'model':'t5','prompt':[" GARDEN ",'It is far.'],'max_tokens':9";
    Buffer whole[MOST_CHOICES][3] = {0};
    Buffer joined[MOST_CHOICES][3] = {0};
    char body[512];
    snprintf(body, sizeof body, "%s,%s}", start, more);
    const Answer *answer = http_post(server, COMPLETIONS, body);
    for (const cJSON *choice = choices_of(answer)->child; choice; choice = choice->next)
        append_choice(choice, whole);
    cJSON *usage = cJSON_Duplicate(json_get(answer->json, "usage"), true);

    snprintf(body, sizeof body, "%s,%s,'stream':true,'stream_options':{'include_usage':true}}",
             start, more);
    const cJSON *chunk = http_post(server, COMPLETIONS, body)->json->child;
    for (; !json_get(chunk, "usage"); chunk = chunk->next)
        append_choice(json_get(chunk, "choices")->child, joined);
    assert_true(cJSON_Compare(json_get(chunk, "usage"), usage, true));
    assert_string_equal(chunk->next->valuestring, "[DONE]");
    for (size_t i = 0; i < MOST_CHOICES; i++) {
        for (size_t part = 0; part < 3; part++) {
            assert_string_equal(buffer_text(&joined[i][part]), buffer_text(&whole[i][part]));
            buffer_free(&joined[i][part]);
            buffer_free(&whole[i][part]);
        }
    }
    cJSON_Delete(usage);
}

static void streams_what_it_would_answer(void **state)
{
    assert_stream_makes_reply(*state, "'logprobs':0");
    assert_stream_makes_reply(*state, "'num_beams':4,'n':3,'logprobs':1");
    assert_stream_makes_reply(*state, "'num_beams':3,'n':2,'echo':true,'stop':['TT']");
    assert_stream_makes_reply(*state, "'temperature':2,'seed':3,'n':2,'best_of':4");
}

static void assert_openai_error(const Answer *answer, long status, const char *part)
{
    assert_answer(answer, status, part);
    const cJSON *error = json_get(answer->json, "error");
    assert_true(cJSON_IsString(json_get(error, "message")));
    assert_true(cJSON_IsString(json_get(error, "type")));
    assert_true(cJSON_HasObjectItem(error, "param") && cJSON_HasObjectItem(error, "code"));
}

static void names_what_is_wrong(void **state)
{
    static const char *const cases[][2] = {
        {"{", "line 1"},
        {"{'prompt':'a'}", "is missing; GET /v1/models"},
        {"{'model':'t5'}", "is missing"},
        {"{'model':'classifier','prompt':'a'}", "does not generate"},
        {"{'model':'t5','prompt':[]}", "empty list"},
        {"{'model':'t5','prompt':['a',1]}", "must be a string or a list"},
        {"{'model':'t5','prompt':[1],'echo':true,'logprobs':1}", "does not predict its input"},
        {ON_GARDEN ",'n':3,'num_beams':2}", "must be at least that"},
        {ON_GARDEN ",'temperature':-1}", "temperature"},
        {ON_GARDEN ",'frequency_penalty':2.5}", "from -2 to 2"},
        {ON_GARDEN ",'logit_bias':{'the':1}}", "not a token id"},
        {ON_GARDEN ",'logit_bias':{'99999':1}}", "ids run from"},
        {ON_GARDEN ",'logit_bias':{'5':101}}", "from -100 to 100"},
        {ON_GARDEN ",'stream':true,'num_beans':2}", "num_beans"},
        {ON_GARDEN ",'stream':'yes'}", "stream"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_openai_error(http_post(*state, COMPLETIONS, cases[i][0]), 400, cases[i][1]);
    assert_openai_error(http_post(*state, COMPLETIONS, "{'model':'x','prompt':'a'}"), 404,
                        "has: t5");
    assert_openai_error(http_get(*state, "/v1/models/org%2Ft5"), 404, "has: t5");
    assert_openai_error(http_post(*state, "/v1/responses", "{}"), 404, COMPLETIONS);
    assert_openai_error(http_get(*state, COMPLETIONS), 405, "POST");
}

static void refuses_a_model_that_has_no_text_to_give(void **state)
{
    (void)state;
    const Path repository = scratch_folder();
    const Path bare = scratch_copy(TINY_T5);
    assert_int_equal(unlink(path_join(bare.text, "tokenizer.json").text), 0);
    assert_int_equal(unlink(path_join(bare.text, "tokenizer_config.json").text), 0);
    const Path named = path_join(repository.text, "bare");
    assert_int_equal(mkdir(named.text, 0700), 0);
    assert_int_equal(symlink(bare.text, path_join(named.text, "1").text), 0);
    TestServer *server = server_start(ARGS("--model-repository", repository.text));
    assert_openai_error(http_post(server, COMPLETIONS, "{'model':'bare','prompt':[5,1]}"), 400,
                        "no tokenizer");
    assert_answer(http_get(server, "/v1/models"), 200, "'data':[]");
    server_stop(server);
}

static void refusals_have_the_same_shape(void **state)
{
    (void)state;
    TestServer *server = server_start(ARGS(TINY_T5, "--api-key=sesame"));
    assert_openai_error(http_get(server, "/v1/models"), 401, "invalid_api_key");
    server_stop(server);

    server = server_start(ARGS(TINY_T5, "--max-queue=0", "--max-batch-rows=1", "--threads=1",
                               "--max-body-size=100000"));
    Buffer body = {0};
    buffer_append_text(&body, "{'model':'t5','split':'sentences','min_new_tokens':200,'prompt':'");
    for (int i = 0; i < 5000; i++)
        buffer_append_text(&body, "The house is old. ");
    buffer_append_text(&body, "'}");
    const int socket = socket_post(server, COMPLETIONS, body.data);
    await_load(server, 1, 0);
    assert_openai_error(http_post(server, COMPLETIONS, ON_GARDEN ",'stream':true}"), 429,
                        "rate_limit_exceeded");
    close(socket);
    buffer_printf(&body, "%20000s", "");
    assert_openai_error(http_post(server, COMPLETIONS, body.data), 413, "request_too_large");
    server_stop(server);

    server = server_start(ARGS(TINY_T5, "--max-batch-rows=1", "--threads=1", "--run-timeout=1"));
    assert_openai_error(http_post(server, COMPLETIONS, body.data), 504, "server_error");
    assert_string_equal(http_header(server, "X-Should-Retry"), "false");
    buffer_free(&body);
    server_stop(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_the_models_that_generate),
        cmocka_unit_test(completes_a_prompt),
        cmocka_unit_test(takes_beams_by_each_name),
        cmocka_unit_test(samples_as_generate_does),
        cmocka_unit_test(gives_log_probabilities),
        cmocka_unit_test(streams_what_it_would_answer),
        cmocka_unit_test(names_what_is_wrong),
        cmocka_unit_test(refuses_a_model_that_has_no_text_to_give),
        cmocka_unit_test(refusals_have_the_same_shape),
        cmocka_unit_test(server_stops_cleanly),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
