/* The likeliest tokens at each step, over HTTP. They are transformers', from constraints.json. */
#include <math.h>
#include <stdio.h>

#include "tests/support/client.h"
#include "tests/support/generating.h"
#include "tests/support/testing.h"

static const char *const models[] = {"t5", "marian", "gpt2", "llama"};

static int start(void **state)
{
    *state = server_start(
        ARGS(TINY_T5, CHECKPOINTS "/marian", CHECKPOINTS "/gpt2", CHECKPOINTS "/llama"));
    return 0;
}

static const cJSON *post(TestServer *server, const char *path, cJSON *body)
{
    char *text = cJSON_PrintUnformatted(body);
    const Answer *answer = http_send(server, path, NULL, (Bytes){text, strlen(text)});
    free(text);
    cJSON_Delete(body);
    require(answer->status == 200, "%s", buffer_text(&answer->body));
    Error err;
    assert_ok(json_check_unique_keys(answer->json, &err), err);
    return answer->json;
}

/* `expected` is an id and its log-probability. */
static void assert_close(const cJSON *got, const cJSON *expected)
{
    require(got && fabs(got->valuedouble - expected->child->next->valuedouble) < 1e-3,
            "token %d is missing, or has another log-probability", expected->child->valueint);
}

static void check_generate(TestServer *server, const char *model, const cJSON *item)
{
    char path[64];
    snprintf(path, sizeof path, "/v2/models/%s/generate", model);
    cJSON *body = cJSON_Duplicate(item, true);
    cJSON_DeleteItemFromObject(body, "sequences");
    const cJSON *token = json_get(json_get(post(server, path, body), "details"), "logprobs")->child;
    const cJSON *step = json_get(json_get(item, "sequences")->child, "top")->child;
    for (; step; step = step->next, token = token->next) {
        const cJSON *top = json_get(token, "top_logprobs")->child;
        for (const cJSON *expected = step->child; expected; expected = expected->next) {
            assert_int_equal(json_get(top, "id")->valueint, expected->child->valueint);
            assert_close(json_get(top, "logprob"), expected);
            top = top->next;
        }
        assert_null(top);
    }
}

/* Checks the steps that one reply or chunk has, and gives the first of those that are left. */
static const cJSON *check_choice(const cJSON *choice, const cJSON *step)
{
    const cJSON *logprobs = json_get(choice, "logprobs");
    const cJSON *text = json_get(logprobs, "tokens")->child;
    const cJSON *chosen = json_get(logprobs, "token_logprobs")->child;
    for (const cJSON *map = json_get(logprobs, "top_logprobs")->child; map; map = map->next) {
        const cJSON *entry = map->child;
        for (const cJSON *expected = step->child; expected; expected = expected->next) {
            assert_close(entry, expected);
            entry = entry->next;
        }
        const cJSON *own = json_get(map, text->valuestring);
        require(own && own->valuedouble == chosen->valuedouble, "the chosen token is missing");
        assert_true(!entry || (entry == own && !entry->next));
        step = step->next, text = text->next, chosen = chosen->next;
    }
    return step;
}

static void check_completions(TestServer *server, const char *model, const cJSON *item, bool stream)
{
    cJSON *body = cJSON_Duplicate(json_get(item, "parameters"), true);
    cJSON_AddItemToObject(body, "logprobs", cJSON_DetachItemFromObject(body, "top_logprobs"));
    cJSON_AddStringToObject(body, "model", model);
    cJSON_AddStringToObject(body, "prompt", json_get(item, "text_input")->valuestring);
    cJSON_AddBoolToObject(body, "stream", stream);
    const cJSON *reply = post(server, "/v1/completions", body);
    const cJSON *step = json_get(json_get(item, "sequences")->child, "top")->child;
    for (reply = stream ? reply->child : reply; cJSON_IsObject(reply); reply = reply->next) {
        const cJSON *choice = json_get(reply, "choices")->child;
        if (json_get(choice, "index")->valueint == 0)
            step = check_choice(choice, step);
    }
    assert_null(step);
}

static void every_route_gives_the_likeliest_tokens(void **state)
{
    Error err;
    cJSON *file = json_read_file("tests/fixtures/constraints.json", &err);
    assert_ok(file, err);
    size_t checked = 0;
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        const cJSON *item;
        cJSON_ArrayForEach (item, json_get(json_get(file, "checkpoints"), models[i])) {
            if (!json_get(json_get(item, "parameters"), "top_logprobs"))
                continue;
            check_generate(*state, models[i], item);
            check_completions(*state, models[i], item, false);
            check_completions(*state, models[i], item, true);
            checked++;
        }
    }
    assert_true(checked >= COUNT_OF(models));
    cJSON_Delete(file);
}

/* GPT-2's bytes that are parts of characters all lack a text. */
static void tokens_with_the_same_text_keep_their_entries(void **state)
{
    const Answer *answer = http_post(*state, "/v1/completions",
                                     "{'model':'gpt2','prompt':'It is','max_tokens':8,"
                                     "'ignore_eos':true,'logprobs':20}");
    assert_answer(answer, 200, "'token_id:");
    Error err;
    assert_ok(json_check_unique_keys(answer->json, &err), err);
    const cJSON *logprobs = json_get(json_get(answer->json, "choices")->child, "logprobs");
    assert_int_equal(cJSON_GetArraySize(json_get(logprobs, "top_logprobs")), 8);
    for (const cJSON *map = json_get(logprobs, "top_logprobs")->child; map; map = map->next)
        assert_int_equal(cJSON_GetArraySize(map), 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_route_gives_the_likeliest_tokens),
        cmocka_unit_test(tokens_with_the_same_text_keep_their_entries),
        cmocka_unit_test(server_stops_cleanly),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
