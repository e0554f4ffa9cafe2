/* generate, generate_stream and a generating model's infer, over HTTP. */
#include <math.h>
#include <stdio.h>

#include "tests/support/client.h"
#include "tests/support/testing.h"

#define MODEL "/v2/models/t5"

static int start(void **state)
{
    *state = server_start(ARGS(TINY_T5, ONNX_MODELS "/classifier.onnx"));
    return 0;
}

static const Answer *post_json(TestServer *server, const char *path, const cJSON *body)
{
    char *text = cJSON_PrintUnformatted(body);
    const Answer *answer = http_send(server, path, NULL, (Bytes){text, strlen(text)});
    free(text);
    require(answer->status == 200, "%s", buffer_text(&answer->body));
    return answer;
}

static void assert_same_member(const cJSON *a, const cJSON *b, const char *key)
{
    require(cJSON_Compare(json_get(a, key), json_get(b, key), true), "'%s' differs", key);
}

static void assert_sequences(const cJSON *reply, const cJSON *sequences)
{
    assert_int_equal(cJSON_GetArraySize(json_get(reply, "sequences")),
                     cJSON_GetArraySize(sequences));
    const cJSON *expected = sequences->child;
    assert_string_equal(json_get(reply, "text_output")->valuestring,
                        json_get(expected, "text")->valuestring);
    for (const cJSON *got = json_get(reply, "sequences")->child; got; got = got->next) {
        assert_same_member(got, expected, "token_ids");
        assert_same_member(got, expected, "text");
        assert_true(fabs(json_get(got, "score")->valuedouble -
                         json_get(expected, "score")->valuedouble) < 1e-3);
        expected = expected->next;
    }
}

static void assert_events_make(const cJSON *events, const cJSON *reply)
{
    Buffer text = {0};
    const cJSON *token = json_get(json_get(reply, "sequences")->child, "token_ids")->child;
    for (const cJSON *event = events->child; event; event = event->next) {
        buffer_append_text(&text, json_get(event, "text_output")->valuestring);
        for (const cJSON *id = json_get(event, "token_ids")->child; id; id = id->next) {
            require(token && token->valueint == id->valueint, "a streamed token differs");
            token = token->next;
        }
        assert_int_equal(json_get(event, "sequences") != NULL, event->next == NULL);
    }
    assert_null(token);
    assert_string_equal(buffer_text(&text), json_get(reply, "text_output")->valuestring);
    const cJSON *last = cJSON_GetArrayItem(events, cJSON_GetArraySize(events) - 1);
    assert_same_member(last, reply, "sequences");
    assert_same_member(last, reply, "usage");
    buffer_free(&text);
}

static void answers_as_transformers_does_streamed_or_not(void **state)
{
    Error err;
    cJSON *file = json_read_file(TINY_T5 "/expected.json", &err);
    assert_ok(file, err);
    assert_true(cJSON_GetArraySize(json_get(file, "cases")) > 5);
    for (cJSON *body = json_get(file, "cases")->child; body; body = body->next) {
        cJSON *expected = cJSON_DetachItemFromObject(body, "sequences");
        cJSON *reply = cJSON_Duplicate(post_json(*state, MODEL "/generate", body)->json, true);
        assert_sequences(reply, expected);
        assert_events_make(post_json(*state, MODEL "/generate_stream", body)->json, reply);
        cJSON_Delete(reply);
        cJSON_Delete(expected);
    }
    cJSON_Delete(file);
}

/* This text and its first tokens are from expected.json. */
#define GARDEN "'Good morning, and welcome to the garden!'"
#define GARDEN_IDS "[28,61,71,3]"

static void takes_lists_ids_and_top_level_parameters(void **state)
{
    const Answer *answer = http_post(*state, MODEL "/versions/1/generate",
                                     "\xEF\xBB\xBF{'id':'a\\n1',\r\n'text_input':['x'," GARDEN
                                     "],'max_tokens':4}\r\n");
    assert_answer(answer, 200, "{'id':'a\\n1','model_name':'t5','model_version':'1','results':[{");
    assert_int_equal(cJSON_GetArraySize(json_get(answer->json, "results")), 2);
    const char *second = strstr(answer->body.data, "}},{");
    require(second, "no second result");
    assert_contains(second, GARDEN_IDS);
    assert_contains(second, "\"finish_reason\":\"length\"");

    answer = http_post(*state, MODEL "/generate", "{'input_ids':[[5,6,1],[7,1]],'max_tokens':1}");
    assert_answer(answer, 200, "'usage':{'input_tokens':2,'output_tokens':1}}]}");
    answer =
        http_post(*state, MODEL "/generate_stream",
                  "{'text_input':'x','parameters':{'num_beams':3,'draft':true,'max_tokens':4}}");
    assert_int_equal(cJSON_GetArraySize(json_get(answer->json->child, "beams")), 3);
}

static void answers_a_long_list(void **state)
{
    Buffer body = {0};
    buffer_append_text(&body, "{'max_tokens':4,'text_input':[" GARDEN);
    for (int i = 1; i < 500; i++)
        buffer_append_text(&body, "," GARDEN);
    buffer_append_text(&body, "]}");
    const cJSON *results =
        json_get(http_post(*state, MODEL "/generate", body.data)->json, "results");
    assert_int_equal(cJSON_GetArraySize(results), 500);
    assert_true(cJSON_Compare(results->child, results->child->prev, true));
    buffer_free(&body);
}

static void refuses_or_cuts_a_long_input(void **state)
{
    Buffer body = {0};
    buffer_append_text(&body, "{'max_tokens':1,'input_ids':[5");
    for (int i = 1; i < 600; i++)
        buffer_append_text(&body, ",5");
    const size_t size = body.size;
    buffer_append_text(&body, "]}");
    const Answer *answer = http_post(*state, MODEL "/generate", body.data);
    assert_error(answer, 400, "600");
    assert_error(answer, 400, "512");
    buffer_resize(&body, size);
    buffer_append_text(&body, "],'truncate':true}");
    assert_answer(http_post(*state, MODEL "/generate", body.data), 200, "'truncated':true");
    buffer_free(&body);
}

static void names_what_is_wrong(void **state)
{
    static const char *const cases[][2] = {
        {"", "no body"},
        {"{'text_input':'a'", "invalid JSON at line 1"},
        {"{'text_input':'a'} x", "text follows"},
        {"{'text_input':'\xFF'}", "UTF-8"},
        {"['a']", "must be a JSON object"},
        {"{}", "exactly one of 'text_input' and 'input_ids'"},
        {"{'text_input':'a','input_ids':[1]}", "exactly one"},
        {"{'text_input':5}", "'text_input' must be a string"},
        {"{'text_input':['a',null]}", "'text_input'"},
        {"{'input_ids':[1,2.5]}", "element 1"},
        {"{'input_ids':[-1]}", "-1"},
        {"{'input_ids':[142]}", "142"},
        {"{'text_input':'a','id':7}", "'id' must be a string"},
        {"{'text_input':'a','parameters':[]}", "'parameters' must be an object"},
        {"{'text_input':'a','parameters':{'num_beams':'four'}}", "num_beams"},
        {"{'text_input':'a','parameters':{'num_beans':4}}", "num_beans"},
        {"{'text_input':'a','num_beans':4}", "num_beans"},
        {"{'text_input':'a','text_input':'b'}", "'text_input' appears twice"},
        {"{'text_input':'a','seed':2,'parameters':{'seed':4}}", "'seed' appears twice"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_error(http_post(*state, MODEL "/generate", cases[i][0]), 400, cases[i][1]);
        assert_error(http_post(*state, MODEL "/generate_stream", cases[i][0]), 400, cases[i][1]);
    }
    assert_error(http_post(*state, MODEL "/generate", "{'text_input':[]}"), 400, "empty");
    assert_error(http_post(*state, MODEL "/generate_stream", "{'text_input':['a','b']}"), 400,
                 "takes one");
    assert_error(http_post(*state, "/v2/models/t6/generate", "{}"), 404,
                 "'t6'; this server has: t5");
    assert_error(http_post(*state, MODEL "/versions/2/generate", "{}"), 404, "no version 2");
    assert_error(http_post(*state, "/v2/models/classifier/generate", "{}"), 400, "/infer");
    assert_error(http_post(*state, MODEL "/generat", "{}"), 404, "no route");
    assert_error(http_get(*state, MODEL "/generate"), 405, "POST");
    assert_string_equal(http_header(*state, "Allow"), "POST");
}

#define TEXTS                                                                                      \
    "'inputs':[{'name':'text_input','datatype':'BYTES','shape':[2],'data':['x'," GARDEN "]}]"

static void generates_through_infer(void **state)
{
    const Answer *answer =
        http_post(*state, MODEL "/infer", "{" TEXTS ",'parameters':{'max_tokens':4,'priority':1}}");
    assert_answer(answer, 200, "'name':'sequences','datatype':'INT64','shape':[2,1,4]");
    assert_answer(answer, 200, ",28,61,71,3]}");
    assert_answer(answer, 200, "'name':'text_output','datatype':'BYTES','shape':[2,1]");
    cJSON *whole = cJSON_Duplicate(answer->json, true);

    answer = http_post(*state, MODEL "/infer_stream", "{" TEXTS ",'parameters':{'max_tokens':4}}");
    assert_true(cJSON_Compare(answer->json->child->prev, whole, true));
    Buffer ids = {0};
    for (const cJSON *event = answer->json->child; event->next; event = event->next) {
        for (const cJSON *id = json_get(event, "token_ids")->child; id; id = id->next) {
            if (json_get(event, "row")->valueint == 1)
                buffer_printf(&ids, "%d ", id->valueint);
        }
    }
    assert_string_equal(buffer_text(&ids), "28 61 71 3 ");
    buffer_free(&ids);
    cJSON_Delete(whole);
    assert_error(http_post(*state, MODEL "/infer", "{'inputs':[]}"), 400, "exactly one");
    assert_error(http_post(*state, MODEL "/infer", "{" TEXTS ",'parameters':{'beans':1}}"), 400,
                 "beans");
}

static void leaves_out_what_the_mask_hides(void **state)
{
    static const char plain[] =
        "{'parameters':{'max_tokens':5},'inputs':["
        "{'name':'input_ids','datatype':'INT64','shape':[1,2],'data':[9,1]}]}";
    static const char padded[] =
        "{'parameters':{'max_tokens':5},'inputs':["
        "{'name':'input_ids','datatype':'INT64','shape':[1,4],'data':[-1,9,1,77]},"
        "{'name':'attention_mask','datatype':'INT64','shape':[1,4],'data':[0,1,1,0]}]}";
    cJSON *expected = cJSON_Duplicate(http_post(*state, MODEL "/infer", plain)->json, true);
    assert_same_member(http_post(*state, MODEL "/infer", padded)->json, expected, "outputs");
    cJSON_Delete(expected);
}

static void pads_shorter_sequences(void **state)
{
    /* The second text's best sequence, in expected.json, has three tokens. */
    static const char body[] =
        "{'parameters':{'num_beams':4,'max_tokens':20},'inputs':["
        "{'name':'text_input','datatype':'BYTES','shape':[2,1],'data':["
        "'translate English to German: The house is wonderful.','It\\u0027s 12.5 km from here']}]}";
    const Answer *answer = http_post(*state, MODEL "/infer", body);
    assert_answer(answer, 200, ",104,32,1,-1,-1,");
    assert_answer(answer, 200, ",3]},{'name':'scores'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_as_transformers_does_streamed_or_not),
        cmocka_unit_test(takes_lists_ids_and_top_level_parameters),
        cmocka_unit_test(answers_a_long_list),
        cmocka_unit_test(refuses_or_cuts_a_long_input),
        cmocka_unit_test(names_what_is_wrong),
        cmocka_unit_test(generates_through_infer),
        cmocka_unit_test(leaves_out_what_the_mask_hides),
        cmocka_unit_test(pads_shorter_sequences),
        cmocka_unit_test(server_stops_cleanly),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
