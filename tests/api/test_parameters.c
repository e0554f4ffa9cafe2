/* What other servers' clients usually send, through every route that takes parameters. Expected
 * texts are transformers', from the fixtures' expected.json. */
#include <stdio.h>

#include "tests/support/client.h"
#include "tests/support/generating.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define GARDEN "'Good morning, and welcome to the garden!'"
#define DISTANCE "'It\\u0027s 12.5 km from here'"

typedef enum {
    BODY_GENERATE,
    BODY_INFER,
    BODY_COMPLETIONS,
    BODY_STREAMED_COMPLETIONS,
} BodyKind;

static const struct {
    const char *action;
    BodyKind kind;
} routes[] = {
    {"generate", BODY_GENERATE}, {"generate_stream", BODY_GENERATE},
    {"infer", BODY_INFER},       {"infer_stream", BODY_INFER},
    {NULL, BODY_COMPLETIONS},    {NULL, BODY_STREAMED_COMPLETIONS},
};

static int start(void **state)
{
    const char *product = ONNX_MODELS "/product.onnx";
    *state = server_start(ARGS(TINY_T5, CHECKPOINTS "/gpt2", CHECKPOINTS "/llama", product,
                               "--max-loop-turns=1000000000000"));
    return 0;
}

/* `parameters` are the members of an object. */
static const Answer *ask(TestServer *server, size_t route, const char *model, const char *text,
                         const char *parameters)
{
    const BodyKind kind = routes[route].kind;
    char path[100] = "/v1/completions";
    if (routes[route].action)
        snprintf(path, sizeof path, "/v2/models/%s/%s", model, routes[route].action);
    Buffer body = {0};
    if (kind == BODY_GENERATE)
        buffer_printf(&body, "{'text_input':%s,%s}", text, parameters);
    else if (kind == BODY_INFER)
        buffer_printf(&body,
                      "{'inputs':[{'name':'text_input','datatype':'BYTES','shape':[1],'data':[%s]}]"
                      ",'parameters':{%s}}",
                      text, parameters);
    else
        buffer_printf(&body, "{'model':'%s','prompt':%s,%s%s}", model, text, parameters,
                      kind == BODY_COMPLETIONS
                          ? ""
                          : ",'stream':true,'stream_options':{'include_usage':true,"
                            "'continuous_usage_stats':true}");
    const Answer *answer = http_post(server, path, body.data);
    buffer_free(&body);
    return answer;
}

/* The best sequence's text, whatever the route. */
static Buffer text_of(size_t route, const Answer *answer)
{
    require(answer->status == 200, "%s", buffer_text(&answer->body));
    const bool is_stream = cJSON_IsArray(answer->json);
    Buffer text = {0};
    for (const cJSON *part = is_stream ? answer->json->child : answer->json; part;
         part = part->next) {
        require(!json_get(part, "error"), "%s", buffer_text(&answer->body));
        const cJSON *piece = json_get(cJSON_GetArrayItem(json_get(part, "choices"), 0), "text");
        if (routes[route].kind == BODY_GENERATE)
            piece = json_get(part, "text_output");
        if (json_get(part, "outputs"))
            piece = json_get(cJSON_GetArrayItem(json_get(part, "outputs"), 3), "data")->child;
        buffer_append_text(&text, piece ? piece->valuestring : "");
    }
    return text;
}

static void assert_each_route_writes(TestServer *server, const char *model, const char *text,
                                     const char *parameters, const char *expected)
{
    for (size_t route = 0; route < COUNT_OF(routes); route++) {
        Buffer got = text_of(route, ask(server, route, model, text, parameters));
        require(strcmp(buffer_text(&got), expected) == 0, "route %zu wrote '%s' under %s", route,
                buffer_text(&got), parameters);
        buffer_free(&got);
    }
}

static void values_that_ask_for_nothing_change_nothing(void **state)
{
    const char *const usual[] = {
        "'max_tokens':3,'sequence_id':0,'sequence_start':false,'sequence_end':null,'priority':2",
        "'max_tokens':3,'timeout':0,'sequence_id':''",
        "'max_tokens':3,'timeout':600000000",
        "'max_tokens':3,'temperature':0.0,'top_p':1.0,'top_k':-1,'repetition_penalty':1.0,"
        "'presence_penalty':0,'frequency_penalty':0.0,'logit_bias':{},'stop':null",
        "'max_tokens':3,'exclude_input_in_output':true,'skip_special_tokens':true,"
        "'include_stop_str_in_output':false,'pad_id':0,'end_id':1,'min_tokens':null",
    };
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        assert_each_route_writes(*state, "t5", GARDEN, usual[i], "English 你好 stone");
}

static void other_servers_names_have_their_effect(void **state)
{
    assert_each_route_writes(*state, "t5", DISTANCE, "'max_tokens':20,'beam_width':4", "! We");
    assert_each_route_writes(*state, "t5", GARDEN, "'max_tokens':20,'end_id':61", "English 你好");
    assert_each_route_writes(*state, "gpt2", DISTANCE, "'max_tokens':4,'min_tokens':3",
                             "\x1E\xEF\xBF\xBD\x1E");
}

static void takes_the_requests_of_litellm_and_of_tritons_examples(void **state)
{
    const char *const usual[] = {
        "'max_tokens':3,'bad_words':'','stop_words':''",
        "'max_tokens':3,'bad_words':[''],'stop_words':['']",
        "'max_tokens':2000,'max_completion_tokens':3,'bad_words':[''],'stop_words':['']",
        "'max_completion_tokens':3,'seed':-1",
        "'max_completion_tokens':3,'seed':18446744073709551615",
    };
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        assert_each_route_writes(*state, "t5", GARDEN, usual[i], "English 你好 stone");
    assert_each_route_writes(*state, "t5", GARDEN, "'stop_words':[' stone']", "English 你好");
    assert_answer(http_post(*state, "/v2/models/t5/generate",
                            "{'text_input':" GARDEN ",'stream':false,'parameters':{'max_tokens':3,"
                            "'bad_words':[''],'stop_words':['']}}"),
                  200, "'text_output':'English 你好 stone'");
}

static Buffer sample(TestServer *server, size_t route, const char *seed)
{
    char parameters[128];
    snprintf(parameters, sizeof parameters, "'max_tokens':12,'do_sample':true,'temperature':9,%s",
             seed);
    return text_of(route, ask(server, route, "t5", GARDEN, parameters));
}

static void each_seed_has_its_own_text(void **state)
{
    const char *const seeds[] = {"'seed':7", "'seed':-7", "'seed':9223372036854775807"};
    Buffer last = {0};
    for (size_t i = 0; i < COUNT_OF(seeds); i++) {
        Buffer first = sample(*state, 0, i == 0 ? "'random_seed':7" : seeds[i]);
        assert_string_not_equal(buffer_text(&first), buffer_text(&last));
        for (size_t route = 0; route < COUNT_OF(routes); route++) {
            Buffer again = sample(*state, route, seeds[i]);
            assert_string_equal(buffer_text(&again), buffer_text(&first));
            buffer_free(&again);
        }
        buffer_free(&last);
        last = first;
    }
    buffer_free(&last);
}

/* Left alone, the tiny GPT-2 ends this text at once. It has 320 positions. */
static void load_generators_get_the_length_that_they_ask_for(void **state)
{
    static const char *const counts[] = {
        [BODY_GENERATE] = "'output_tokens':%d}",
        [BODY_INFER] = "'shape':[1,1,%d]",
        [BODY_COMPLETIONS] = "'completion_tokens':%d,",
        [BODY_STREAMED_COMPLETIONS] = "'completion_tokens':%d,",
    };
    const cJSON *usage = json_get(ask(*state, 0, "gpt2", GARDEN, "'max_tokens':1")->json, "usage");
    const int room = 320 + 1 - json_get(usage, "input_tokens")->valueint;
    const int asked[] = {30, 2000};
    for (size_t i = 0; i < COUNT_OF(asked); i++) {
        char text[64];
        for (size_t route = 0; route < COUNT_OF(routes); route++) {
            snprintf(text, sizeof text, "'ignore_eos':true,'max_tokens':%d", asked[i]);
            const Answer *answer = ask(*state, route, "gpt2", GARDEN, text);
            assert_answer(answer, 200, "'finish_reason':'length'");
            snprintf(text, sizeof text, counts[routes[route].kind],
                     asked[i] < room ? asked[i] : room);
            assert_answer(answer, 200, text);
        }
    }
}

static void a_continuation_keeps_its_first_space(void **state)
{
    const char *parameters = "'max_tokens':1,'target_prefix':' the',"
                             "'forced_eos_token_id':2";
    assert_each_route_writes(*state, "llama", "'The house is'", parameters, " the");
    for (size_t route = 0; route < COUNT_OF(routes); route++) {
        if (routes[route].action)
            continue;
        Buffer echoed = text_of(route, ask(*state, route, "llama", "'The house is'",
                                           "'echo':true,'choices':[' small']"));
        assert_string_equal(buffer_text(&echoed), "The house is small");
        buffer_free(&echoed);
    }
}

static void a_temperature_of_zero_stops_a_model_from_sampling(void **state)
{
    (void)state;
    char text[PATH_MAX + 200];
    char source[PATH_MAX];
    require(realpath(TINY_T5, source), "no " TINY_T5);
    snprintf(
        text, sizeof text,
        "{\"models\":[{\"name\":\"t5\",\"source\":\"%s\",\"parameters\":{\"do_sample\":true}}]}",
        source);
    const Path configuration =
        scratch_write(scratch_folder().text, "beamd.json", text, strlen(text));
    TestServer *server = server_start(ARGS("--config", configuration.text));
    assert_each_route_writes(server, "t5", GARDEN, "'max_tokens':3,'temperature':0",
                             "English 你好 stone");
    server_stop(server);
}

#define PRODUCT(count, more)                                                                       \
    "{'inputs':[{'name':'a','datatype':'INT64','shape':[],'data':[" #count "]},"                   \
    "{'name':'b','datatype':'INT64','shape':[],'data':[" #count "]}]," more "}"
#define MULTIPLY "/v2/models/product/infer"

static void what_would_change_the_answer_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"'sequence_id':7", "sequence_id"},
        {"'sequence_id':'abc'", "sequence_id"},
        {"'sequence_start':true", "sequence_start"},
        {"'sequence_end':true", "sequence_end"},
        {"'suffix':'.'", "suffix"},
        {"'exclude_input_in_output':false", "exclude_input_in_output"},
        {"'skip_special_tokens':false", "skip_special_tokens"},
        {"'beam_width':2,'num_beams':3", "beam_width"},
        {"'timeout':-1", "timeout"},
        {"'timeout':0.5", "microseconds"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t route = 0; route < COUNT_OF(routes); route++)
            assert_answer(ask(*state, route, "t5", GARDEN, cases[i][0]), 400, cases[i][1]);
    }
    assert_error(http_post(*state, MULTIPLY, PRODUCT(2, "'parameters':{'sequence_id':7}")), 400,
                 "'sequence_id' is not supported");
    assert_error(http_post(*state, MULTIPLY, PRODUCT(2, "'parameters':{'seed':7}")), 400,
                 "'seed' is for a search");
    assert_error(http_post(*state, MULTIPLY, PRODUCT(2, "'model_version':'2'")), 400,
                 "'model_version'");
    assert_answer(http_post(*state, MULTIPLY,
                            PRODUCT(2, "'model_version':'1','parameters':{'content_type':'np'}")),
                  200, "'data':[4]");
    assert_answer(http_post(*state, "/v1/completions",
                            "{'model':'t5','prompt':'a','n':1,'num_return_sequences':2}"),
                  400, "differ");
}

static void a_timeout_ends_the_work(void **state)
{
    Buffer document = {0};
    buffer_append_text(&document, "'");
    for (int i = 0; i < 2000; i++)
        buffer_append_text(&document, "The house is old. ");
    buffer_append_text(&document, "'");
    for (size_t route = 0; route < COUNT_OF(routes); route++) {
        assert_answer(ask(*state, route, "t5", GARDEN, "'timeout':1"), 504, "of 1 microseconds");
        /* A stream that has begun has status 200. */
        const Answer *answer =
            ask(*state, route, "t5", document.data,
                "'timeout':100000,'split':'sentences','min_tokens':4000,'max_tokens':4000");
        assert_answer(answer, cJSON_IsArray(answer->json) ? 200 : 504, "of 100000 microseconds");
    }
    buffer_free(&document);
    assert_error(http_post(*state, MULTIPLY, PRODUCT(900000, "'parameters':{'timeout':50000}")),
                 504, "'timeout' of 50000 microseconds");
    await_load(*state, 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_that_ask_for_nothing_change_nothing),
        cmocka_unit_test(other_servers_names_have_their_effect),
        cmocka_unit_test(takes_the_requests_of_litellm_and_of_tritons_examples),
        cmocka_unit_test(each_seed_has_its_own_text),
        cmocka_unit_test(load_generators_get_the_length_that_they_ask_for),
        cmocka_unit_test(a_continuation_keeps_its_first_space),
        cmocka_unit_test(a_temperature_of_zero_stops_a_model_from_sampling),
        cmocka_unit_test(what_would_change_the_answer_is_refused_by_name),
        cmocka_unit_test(a_timeout_ends_the_work),
        cmocka_unit_test(server_stops_cleanly),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
