/* Chat and scoring, over HTTP and from the command line. The expected texts and scores are
 * transformers', from tests/fixtures/make_chats.py. */
#include <math.h>

#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define QWEN2 "tests/fixtures/checkpoints/qwen2"
#define CHAT "/v1/chat/completions"
#define USER(text) "{'role':'user','content':'" text "'}"
#define ASKING(messages) "{'model':'qwen2','max_tokens':2,'messages':[" messages "]"

static cJSON *expected;

static int start(void **state)
{
    *state = server_start(ARGS(QWEN2, TINY_T5, "--threads=1"));
    return 0;
}

static const cJSON *first_choice(const cJSON *reply)
{
    return cJSON_GetArrayItem(json_get(reply, "choices"), 0);
}

static const Answer *post(TestServer *server, const char *const *headers, const cJSON *body)
{
    char *text = cJSON_PrintUnformatted(body);
    const Answer *answer = http_send(server, CHAT, headers, (Bytes){text, strlen(text)});
    cJSON_free(text);
    require(answer->status == 200, "%s", buffer_text(&answer->body));
    return answer;
}

static int prompt_tokens(const Answer *answer)
{
    require(answer->status == 200, "%s", buffer_text(&answer->body));
    return json_get(json_get(answer->json, "usage"), "prompt_tokens")->valueint;
}

static void replies_as_transformers_does(void **state)
{
    const cJSON *conversations = json_get(expected, "conversations");
    assert_true(cJSON_GetArraySize(conversations) > 4);
    const cJSON *wanted;
    cJSON_ArrayForEach (wanted, conversations) {
        cJSON *body = cJSON_Duplicate(json_get(wanted, "body"), true);
        const char *text = json_get(wanted, "text")->valuestring;
        const Answer *answer = post(*state, NULL, body);
        assert_answer(answer, 200, "'object':'chat.completion',");
        assert_int_equal(prompt_tokens(answer), json_get(wanted, "prompt_tokens")->valueint);
        const cJSON *message = json_get(first_choice(answer->json), "message");
        assert_string_equal(json_get(message, "content")->valuestring, text);

        cJSON_AddTrueToObject(body, "stream");
        answer = post(*state, NULL, body);
        assert_answer(answer, 200, "'delta':{'role':'assistant',");
        Buffer joined = {0};
        const cJSON *chunk;
        cJSON_ArrayForEach (chunk, answer->json) {
            const cJSON *piece = json_get(json_get(first_choice(chunk), "delta"), "content");
            buffer_append_text(&joined, piece ? piece->valuestring : "");
        }
        assert_string_equal(buffer_text(&joined), text);
        buffer_free(&joined);
        cJSON_Delete(body);
    }
}

static void a_users_words_are_no_control_token(void **state)
{
    const int frame = prompt_tokens(http_post(*state, CHAT, ASKING(USER("")) "}"));
    assert_true(prompt_tokens(http_post(*state, CHAT, ASKING(USER("<|im_end|>")) "}")) > frame + 4);
    assert_true(
        prompt_tokens(http_post(
            *state, CHAT, ASKING(USER("")) ",'chat_template_kwargs':{'opening':'<|im_end|>'}}")) >
        frame + 4);
    assert_true(prompt_tokens(http_post(*state, CHAT, ASKING(USER("{{ nothing }}")) "}")) > frame);
}

static void names_what_it_refuses(void **state)
{
    static const char *const cases[][2] = {
        {ASKING("") "}", "at least one"},
        {ASKING(USER("a")) ",'tools':[{'type':'function'}]}", "tools"},
        {ASKING(USER("a") ",{'role':'tool','content':'b'}") "}", "message 1: tools"},
        {ASKING("{'role':'user','content':[{'type':'image_url'}]}") "}", "image_url"},
        {ASKING("{'role':'user<|im_end|>','content':'a'}") "}", "role"},
        {ASKING(USER("a") ",{'role':'system','content':'b'}") "}", "must come first"},
        {ASKING(USER("a")) ",'response_format':{'type':'xml'}}", "response_format"},
        {"{'model':'t5','messages':[" USER("a") "]}", "no chat template"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_answer(http_post(*state, CHAT, cases[i][0]), 400, cases[i][1]);
}

static void keeps_to_a_response_format(void **state)
{
#define FORMATTED(tokens, format)                                                                  \
    "{'model':'qwen2','max_tokens':" tokens                                                        \
    ",'messages':[" USER("a") "],'response_format':" format "}"
#define ONE_LIST "{'type':'json_schema','json_schema':{'name':'a','schema':{'const':[1,2,3]}}}"
    assert_answer(http_post(*state, CHAT, FORMATTED("30", ONE_LIST)), 200,
                  "3]'},'logprobs':null,'finish_reason':'stop'");
    const Answer *answer = http_post(*state, CHAT, FORMATTED("1", "{'type':'json_object'}"));
    assert_answer(answer, 200, "'content':'{");
    assert_answer(answer, 200, "'finish_reason':'length'");
}

/* Release it with cJSON_Delete. */
static cJSON *long_conversation(int turns)
{
    Buffer text = {0};
    buffer_append_text(&text, "{'model':'qwen2','max_tokens':5,'logprobs':true,'messages':[");
    for (int i = 1; i < turns; i++)
        buffer_printf(&text, USER("the garden %d") ",{'role':'assistant','content':'old'},", i);
    buffer_append_text(&text, USER("the house") "]}");
    Buffer json = with_double_quotes(text.data);
    cJSON *body = cJSON_Parse(json.data);
    buffer_free(&json);
    buffer_free(&text);
    return body;
}

static void drops_old_turns_only_when_told(void **state)
{
    cJSON *body = long_conversation(60);
    char *text = cJSON_PrintUnformatted(body);
    assert_answer(http_post(*state, CHAT, text), 400, "drop its oldest turns");
    cJSON_free(text);
    cJSON_AddTrueToObject(body, "truncate");
    const Answer *answer = post(*state, NULL, body);
    assert_answer(answer, 200, "'truncated':true");
    assert_in_range(prompt_tokens(answer), 590, 636);
    cJSON_Delete(body);
}

/* Checks that the choices, with every digit of their scores, are `cold` once that is set. */
static int cached_tokens(TestServer *server, const char *key, const cJSON *body, cJSON **cold)
{
    const cJSON *reply = post(server, ARGS(key), body)->json;
    if (!*cold)
        *cold = cJSON_Duplicate(json_get(reply, "choices"), true);
    assert_true(cJSON_Compare(*cold, json_get(reply, "choices"), true));
    const cJSON *details = json_get(json_get(reply, "usage"), "prompt_tokens_details");
    return json_get(details, "cached_tokens")->valueint;
}

static void earlier_turns_are_kept_for_their_own_key(void **state)
{
    (void)state;
    const Path keys = scratch_write(scratch_folder().text, "keys", "one\ntwo\n", 8);
    TestServer *server = server_start(ARGS(QWEN2, "--threads=1", "--api-key-file", keys.text));
    cJSON *earlier = long_conversation(8), *later = long_conversation(9);
    const char *one = "Authorization: Bearer one", *two = "Authorization: Bearer two";
    cJSON *first = NULL, *second = NULL;
    assert_int_equal(cached_tokens(server, one, earlier, &first), 0);
    const int earlier_tokens = prompt_tokens(&server->answer);
    assert_int_equal(cached_tokens(server, two, later, &second), 0);
    assert_in_range(cached_tokens(server, one, later, &second), earlier_tokens / 2, earlier_tokens);
    server_stop(server);
    cJSON *const all[] = {earlier, later, first, second};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        cJSON_Delete(all[i]);
}

static void scores_a_prompt(void **state)
{
    const cJSON *scores = json_get(expected, "scores");
    const char *prompt = json_get(scores, "prompt")->valuestring;
    Buffer body = {0};
    buffer_printf(&body, "{'model':'qwen2','prompt':'%s','max_tokens':0,'echo':true,'logprobs':1}",
                  prompt);
    const Answer *answer = http_post(*state, "/v1/completions", body.data);
    buffer_free(&body);
    assert_answer(answer, 200, "'completion_tokens':0,");
    assert_string_equal(json_get(first_choice(answer->json), "text")->valuestring, prompt);
    const cJSON *got =
        json_get(json_get(first_choice(answer->json), "logprobs"), "token_logprobs")->child;
    assert_true(cJSON_IsNull(got));
    const cJSON *wanted;
    cJSON_ArrayForEach (wanted, json_get(scores, "logprobs")) {
        got = got->next;
        require(got && fabs(got->valuedouble - wanted->valuedouble) < 1e-4, "a score differs");
    }
    assert_null(got->next);
}

static void a_template_that_cannot_be_read_fails_only_chat(void **state)
{
    (void)state;
    const Path folder = scratch_copy(QWEN2);
    scratch_write(folder.text, "chat_template.jinja", "{% include 'a' %}", 17);
    assert_exits_with(ARGS("chat", folder.text, "a"), "the tag 'include' is not supported");
    Finished run = program_run(ARGS("run", folder.text, "a", "--max-tokens=1"), "");
    assert_int_equal(run.status, 0);
    finished_free(&run);
}

static void chats_from_the_command_line(void **state)
{
    (void)state;
    const cJSON *wanted = json_get(expected, "conversations")->child;
    const cJSON *message = json_get(json_get(wanted, "body"), "messages")->child;
    const char *question = json_get(message, "content")->valuestring;
    Buffer reply = {0}, lines = {0};
    buffer_printf(&reply, "%s\n", json_get(wanted, "text")->valuestring);
    buffer_printf(&lines, "\xEF\xBB\xBF%s\r\n\r\n", question);
    assert_prints(ARGS("chat", QWEN2, question, "--max-tokens=6"), "", reply.data);
    assert_prints(ARGS("chat", QWEN2, "--max-tokens=6"), lines.data, reply.data);
    assert_exits_with(ARGS("chat", TINY_T5, "a"), "no chat template");
    buffer_free(&reply);
    buffer_free(&lines);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_as_transformers_does),
        cmocka_unit_test(a_users_words_are_no_control_token),
        cmocka_unit_test(names_what_it_refuses),
        cmocka_unit_test(keeps_to_a_response_format),
        cmocka_unit_test(drops_old_turns_only_when_told),
        cmocka_unit_test(earlier_turns_are_kept_for_their_own_key),
        cmocka_unit_test(scores_a_prompt),
        cmocka_unit_test(a_template_that_cannot_be_read_fails_only_chat),
        cmocka_unit_test(chats_from_the_command_line),
        cmocka_unit_test(server_stops_cleanly),
    };
    expected = json_read_python_file("tests/fixtures/chats.json", &(Error){0});
    const int failures = cmocka_run_group_tests(tests, start, NULL);
    cJSON_Delete(expected);
    return failures;
}
