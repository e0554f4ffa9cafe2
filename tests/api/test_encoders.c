/* The routes of encoders. cases.json has what sentence-transformers and transformers answer. */
#include <gnutls/gnutls.h>
#include <math.h>

#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define JOBS "tests/fixtures/encoder_jobs"
#define EMBEDDINGS "/v1/embeddings"
#define PREDICT(model) "/v2/models/" model "/predict"
#define TEN_WORDS "a a a a a a a a a a "
#define LONG_TEXT "'" TEN_WORDS TEN_WORDS TEN_WORDS "'"
#define IDS(name, data) "{'name':'" name "','datatype':'INT64','shape':[1,2],'data':" data "}"

static int start(void **state)
{
    *state = server_start(ARGS(JOBS "/embedder", JOBS "/ranker", JOBS "/classifier",
                               JOBS "/multi-label", JOBS "/tagger", TINY_T5));
    return 0;
}

/* An object may have more members than were expected. */
static bool matches(const cJSON *got, const cJSON *expected)
{
    if (cJSON_IsNumber(expected))
        return fabs(cJSON_GetNumberValue(got) - expected->valuedouble) < 1e-4;
    if (!cJSON_IsArray(expected) && !cJSON_IsObject(expected))
        return cJSON_Compare(got, expected, true);
    if (cJSON_IsArray(expected) &&
        !(cJSON_IsArray(got) && cJSON_GetArraySize(got) == cJSON_GetArraySize(expected)))
        return false;
    int index = 0;
    for (const cJSON *item = expected->child; item; item = item->next, index++) {
        if (!matches(item->string ? json_get(got, item->string) : cJSON_GetArrayItem(got, index),
                     item))
            return false;
    }
    return true;
}

static void answers_as_the_references_do(void **state)
{
    Error err;
    cJSON *file = json_read_file(JOBS "/cases.json", &err);
    const cJSON *cases = json_get(file, "cases"), *item;
    assert_true(cJSON_GetArraySize(cases) > 30);
    cJSON_ArrayForEach (item, cases) {
        char *body = cJSON_PrintUnformatted(json_get(item, "body"));
        const Answer *answer = http_send(*state, json_get(item, "path")->valuestring, NULL,
                                         (Bytes){body, strlen(body)});
        require(answer->status == 200 && matches(answer->json, json_get(item, "reply")),
                "%s gave %s", body, buffer_text(&answer->body));
        free(body);
    }
    cJSON_Delete(file);
}

static const cJSON *embedding_at(const Answer *answer, int index)
{
    return json_get(cJSON_GetArrayItem(json_get(answer->json, "data"), index), "embedding");
}

static void base64_holds_the_same_floats_in_any_company(void **state)
{
    const Answer *answer = http_post(
        *state, EMBEDDINGS, "{'model':'embedder','input':'the dog','encoding_format':'base64'}");
    assert_answer(answer, 200, "'usage':{'prompt_tokens':4,'total_tokens':4}");
    char *text = cJSON_GetStringValue(embedding_at(answer, 0));
    gnutls_datum_t bytes;
    assert_int_equal(
        gnutls_base64_decode2(&(gnutls_datum_t){(void *)text, (unsigned)strlen(text)}, &bytes), 0);

    answer = http_post(*state, EMBEDDINGS, "{'model':'embedder','input':['a fox','the dog','']}");
    float floats[8];
    for (int i = 0; i < 8; i++)
        floats[i] = (float)cJSON_GetNumberValue(cJSON_GetArrayItem(embedding_at(answer, 1), i));
    assert_int_equal(bytes.size, sizeof floats);
    assert_memory_equal(bytes.data, floats, sizeof floats);
    gnutls_free(bytes.data);
}

static void says_what_it_cut(void **state)
{
    static const char *const cases[][3] = {
        {EMBEDDINGS, "{'model':'embedder','truncate':true,'input':[" LONG_TEXT ",'a']}",
         "],'truncated':true},{'object':'embedding','index':1"},
        {EMBEDDINGS, "{'model':'embedder','truncate':true,'input':" LONG_TEXT "}",
         "'truncated':true,'usage':{'prompt_tokens':24,"},
        {"/v2/rerank",
         "{'model':'ranker','query':'a','documents':['a a a'],'max_tokens_per_doc':2}",
         "'truncated':true}],'truncated':true,'usage':{'total_tokens':6}"},
        {"/v2/models/embedder/infer",
         "{'parameters':{'truncate':true},'inputs':[{'name':'text_input','datatype':'BYTES',"
         "'shape':[1],'data':[" LONG_TEXT "]}]}",
         "'parameters':{'truncated':true}"},
        {PREDICT("classifier"), "{'truncate':true,'inputs':" LONG_TEXT "}", "'truncated':true}]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_answer(http_post(*state, cases[i][0], cases[i][1]), 200, cases[i][2]);
    assert_string_equal(http_header(*state, "X-Truncated"), "true");
    const Answer *whole =
        http_post(*state, PREDICT("classifier"), "{'truncate':true,'inputs':'a'}");
    assert_null(strstr(buffer_text(&whole->body), "truncated"));
    assert_string_equal(http_header(*state, "X-Truncated"), "");
}

static void refuses_with_the_cause(void **state)
{
    static const char *const cases[][3] = {
        {EMBEDDINGS, "{'model':'embedder','input':['a'," LONG_TEXT "]}",
         "input 1: it has 32 tokens, and the model reads at most 24"},
        {"/v1/rerank", "{'model':'ranker','query':'a','documents':[" LONG_TEXT "]}",
         "document 0: it has 34 tokens"},
        {EMBEDDINGS, "{'model':'embedder','input':[[1,2]]}", "check_embedding_ctx_length=False"},
        {EMBEDDINGS, "{'model':'embedder','input':[1,2]}", "check_embedding_ctx_length=False"},
        {EMBEDDINGS, "{'model':'embedder','input':[]}", "empty"},
        {EMBEDDINGS, "{'model':'embedder'}", "is missing"},
        {EMBEDDINGS, "{'model':'embedder','input':'a','dimensions':9}", "dimensions"},
        {EMBEDDINGS, "{'model':'embedder','input':'a','prompt_name':'passage'}", "query"},
        {EMBEDDINGS, "{'model':'embedder','input':'a','encoding_format':'int8'}", "base64"},
        {EMBEDDINGS, "{'model':'embedder','input':'a','stride':1}", "stride"},
        {EMBEDDINGS, "{'model':'ranker','input':'a'}", "it answers at /v1/rerank"},
        {EMBEDDINGS, "{'model':'t5','input':'a'}", "does not embed"},
        {"/v2/rerank", "{'model':'classifier','query':'a','documents':[]}", "classifier/predict"},
        {"/v2/rerank", "{'model':'ranker','query':'a','documents':[{'title':'a'}]}", "needs a"},
        {"/v1/completions", "{'model':'embedder','prompt':'a'}", "it answers at /v1/embeddings"},
        {PREDICT("t5"), "{'inputs':'a'}", "does not embed or label"},
        {PREDICT("embedder"), "{'inputs':[['a','b']]}", "takes pairs"},
        {PREDICT("tagger"), "{'inputs':'a','aggregation_strategy':'all'}", "none, simple, first"},
        {PREDICT("tagger"), "{'inputs':'a','stride':22}", "stride"},
        {"/v2/models/ranker/infer", "{'inputs':[" IDS("input_ids", "[2,9999]") "]}", "has 9999"},
        {"/v2/models/ranker/infer", "{'inputs':[" IDS("input_ids", "[2,-1]") "]}", "not an id"},
        {"/v2/models/ranker/infer",
         "{'inputs':[" IDS("input_ids", "[2,3]") "," IDS("token_type_ids", "[0,2]") "]}",
         "type ids go from 0 to 1"},
        {"/v2/models/ranker/infer",
         "{'inputs':[" IDS("input_ids", "[2,3]") "," IDS("attention_mask", "[0,0]") "]}",
         "no tokens"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_answer(http_post(*state, cases[i][0], cases[i][1]), 400, cases[i][2]);
}

static void returns_documents_and_ranks_none(void **state)
{
    assert_answer(http_post(*state, "/v1/rerank",
                            "{'model':'ranker','query':'a','documents':[{'text':'the dog'}],"
                            "'return_documents':true}"),
                  200, "'document':{'text':'the dog'}");
    assert_answer(http_post(*state, "/v2/rerank", "{'model':'ranker','query':'a','documents':[]}"),
                  200, "'results':[]");
    assert_answer(http_post(*state, PREDICT("tagger"), "{'inputs':['',' ']}"), 200, "[[],[]]");
}

static void nests_labels_for_huggingface_hub(void **state)
{
    static const char body[] = "{\"inputs\":\"a\",\"parameters\":{}}";
    const Answer *answer =
        http_send(*state, PREDICT("classifier"), ARGS("User-Agent: unknown/None; hf_hub/1.32.0"),
                  (Bytes){body, strlen(body)});
    assert_int_equal(cJSON_GetArraySize(answer->json), 1);
    assert_true(cJSON_IsArray(answer->json->child));
    assert_int_equal(cJSON_GetArraySize(answer->json->child), 3);
}

static double token_score(TestServer *server, const char *text, int token)
{
    Buffer body = {0};
    buffer_printf(&body, "{'inputs':'%s','aggregation_strategy':'none','ignore_labels':[]}", text);
    const Answer *answer = http_post(server, PREDICT("tagger"), body.data);
    buffer_free(&body);
    const cJSON *entity = cJSON_GetArrayItem(answer->json, token);
    assert_int_equal(cJSON_GetNumberValue(json_get(entity, "start")), 2 * token);
    return cJSON_GetNumberValue(json_get(entity, "score"));
}

/* Windows have 22 tokens and share 6, so the second starts at token 16 and takes over at 19. */
static void labels_each_token_in_the_window_that_surrounds_it(void **state)
{
    const char *text = "a b c d e f g h i j k l m n o p q r s t u v w a b c d e f g";
    const char *first = "a b c d e f g h i j k l m n o p q r s t u v";
    const char *second = text + strlen("a b c d e f g h i j k l m n o p ");
    assert_true(token_score(*state, text, 18) == token_score(*state, first, 18));
    assert_true(token_score(*state, text, 19) == token_score(*state, second, 3));
    assert_true(token_score(*state, text, 19) != token_score(*state, first, 19));
    assert_true(token_score(*state, text, 29) == token_score(*state, second, 13));
}

static void describes_its_models(void **state)
{
    assert_answer(http_get(*state, "/v2/models/ranker"), 200,
                  "'task':'text-ranking','vocabulary_size'");
    assert_answer(http_get(*state, "/v2/models/classifier"), 200, "'labels':'[\\'red\\',");
    assert_answer(http_get(*state, "/v2/models/embedder"), 200,
                  "{'name':'embedding','datatype':'FP32','shape':[-1,8]}");
    assert_answer(http_get(*state, "/v1/models"), 200, "'id':'embedder'");
    assert_answer(http_get(*state, "/v1/models/ranker"), 200, "'id':'ranker'");
}

static void takes_defaults_from_the_configuration(void **state)
{
    (void)state;
    const Path folder = scratch_folder();
    Path model;
    assert_non_null(realpath(JOBS "/embedder", model.text));
    Buffer config = {0};
    buffer_printf(&config,
                  "{\"models\": [{\"name\": \"m\", \"source\": \"%s\", "
                  "\"parameters\": {\"truncate\": true}}]}",
                  model.text);
    scratch_write(folder.text, "config.json", config.data, config.size);
    buffer_free(&config);
    TestServer *server = server_start(ARGS("--config", path_join(folder.text, "config.json").text));
    assert_answer(http_post(server, EMBEDDINGS, "{'model':'m','input':" LONG_TEXT "}"), 200,
                  "'truncated':true");
    assert_answer(
        http_post(server, EMBEDDINGS, "{'model':'m','truncate':false,'input':" LONG_TEXT "}"), 400,
        "at most 24");
    server_stop(server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_as_the_references_do),
        cmocka_unit_test(base64_holds_the_same_floats_in_any_company),
        cmocka_unit_test(says_what_it_cut),
        cmocka_unit_test(refuses_with_the_cause),
        cmocka_unit_test(returns_documents_and_ranks_none),
        cmocka_unit_test(nests_labels_for_huggingface_hub),
        cmocka_unit_test(labels_each_token_in_the_window_that_surrounds_it),
        cmocka_unit_test(describes_its_models),
        cmocka_unit_test(takes_defaults_from_the_configuration),
        cmocka_unit_test(server_stops_cleanly),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
