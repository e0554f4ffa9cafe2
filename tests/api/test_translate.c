/* LibreTranslate's and DeepL's routes, and beamd translate. The job has its own tests, and
 * check_translation_clients.py runs the real clients. */
#include <stdio.h>

#include "tests/support/client.h"
#include "tests/support/local_api.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define KEY "se/same+"
#define BEARER ARGS("Authorization: Bearer " KEY)
#define DEEPL ARGS("Authorization: DeepL-Auth-Key " KEY)
#define PAIR "'source':'en','target':'de'"

static Path config;

static int find_token(const cJSON *tokenizer, const char *piece)
{
    int id = 0;
    const cJSON *entry = json_get(json_get(tokenizer, "model"), "vocab")->child;
    for (; entry && !json_is_text(entry->child, piece); entry = entry->next)
        id++;
    require(entry, "the vocabulary lacks '%s'", piece);
    return id;
}

/* A model that can write only one word, which so shows that it was the last on the way. */
static void put_model(Buffer *out, const char *name, const char *piece, const char *pair)
{
    Error err;
    char source[PATH_MAX];
    cJSON *tokenizer = json_read_file(TINY_T5 "/tokenizer.json", &err);
    cJSON *settings = json_read_file(TINY_T5 "/config.json", &err);
    require(tokenizer && settings && realpath(TINY_T5, source), "cannot read " TINY_T5);
    const int word = find_token(tokenizer, piece), eos = find_token(tokenizer, "</s>");
    buffer_printf(out,
                  "{'name':'%s','source':'%s','languages':[{%s}],'parameters':{"
                  "'no_repeat_ngram_size':1,'begin_suppress_tokens':[%d],'suppress_tokens':[0",
                  name, source, pair, eos);
    for (int id = 1; id < json_get(settings, "vocab_size")->valueint; id++) {
        if (id != word && id != eos)
            buffer_printf(out, ",%d", id);
    }
    buffer_append_text(out, "]}}");
    cJSON_Delete(tokenizer);
    cJSON_Delete(settings);
}

static int start(void **state)
{
    Buffer text = {0};
    buffer_append_text(&text, "{'models':[");
    put_model(&text, "out", "▁dog", PAIR ",'prefix':'a '");
    buffer_append_text(&text, ",");
    put_model(&text, "in", "▁stone", "'source':'fr','target':'en'");
    buffer_append_text(&text, "]}");
    Buffer json = with_double_quotes(text.data);
    config = scratch_write(scratch_folder().text, "beamd.json", json.data, json.size);
    buffer_free(&json);
    buffer_free(&text);
    *state = server_start(ARGS("--config", config.text, "--api-key", KEY, "--log-requests=all"));
    return 0;
}

/* Each ' in the body stands for ". */
static const Answer *post(TestServer *server, const char *path, const char *const *headers,
                          const char *text)
{
    Buffer body = with_double_quotes(text);
    const Answer *answer = http_send(server, path, headers, (Bytes){body.data, body.size});
    buffer_free(&body);
    return answer;
}

static void assert_translates(TestServer *server, const char *body, long status, const char *part)
{
    assert_answer(post(server, "/translate", BEARER, body), status, part);
}

static void answers_as_libretranslate(void **state)
{
    assert_translates(*state, "{'q':'house'," PAIR "}", 200, "{'translatedText':'dog'}");
    assert_translates(*state, "q=house%0A&source=EN&target=de-AT&format=&glossary={}", 200,
                      "{'translatedText':'dog\\n'}");
    assert_translates(*state, "{'q':['<p>house</p>',''],'format':'HTML'," PAIR "}", 200,
                      "{'translatedText':['<p>dog</p>','']}");
    assert_translates(*state, "{'q':['house'],'source':'auto','target':'en','alternatives':3}", 200,
                      "{'translatedText':['stone'],'detectedLanguage':[{'confidence':0,"
                      "'language':'fr'}],'alternatives':[[]]}");
    assert_translates(*state, "{'q':'house','source':'fr','target':'de'}", 200, "'dog'}");
    assert_translates(*state, "{'q':'house','source':'de','target':'de'}", 200, "'house'}");
    assert_translates(*state, "{'q':'house','model':'out','target':'de'}", 200, "'dog'");
    assert_translates(
        *state, "q=house&source=en&target=de&parameters={'num_beams':2}&glossary={'house':'Haus'}",
        200, "'Haus'}");
    assert_answer(http_ask(*state, "GET", "/languages", BEARER), 200,
                  "[{'code':'de','name':'German','targets':[]},"
                  "{'code':'en','name':'English','targets':['de']},"
                  "{'code':'fr','name':'French','targets':['de','en']}]");
}

/* One word is too short a translation of this. */
#define LONG_SENTENCE "the old house is near the large garden and the quick dog reads the day"

static void lists_what_stays_untranslated(void **state)
{
    assert_translates(*state, "{'q':['house','house\\n\\n" LONG_SENTENCE "']," PAIR "}", 200,
                      "'warnings':[{'index':1,'line':3,'text':'" LONG_SENTENCE "',");
    assert_answer(post(*state, "/v2/translate", DEEPL,
                       "text=" LONG_SENTENCE "&source_lang=EN&target_lang=DE"),
                  200, "'warnings':[{'line':1,");
    /* "% ho" is a directive, which the model's one word cannot hold. */
    assert_translates(
        *state, "{'q':'#, c-format\\nmsgid \\'a% house\\'\\nmsgstr \\'\\'','format':'po'," PAIR "}",
        200, "'line':2,'text':'a% house','reason':'its translation would fail");
}

static void names_what_is_wrong(void **state)
{
    static const char *const cases[][2] = {
        {"{" PAIR "}", "'q' is missing"},
        {"{'q':[1]," PAIR "}", "'q' must be a string or a list of strings"},
        {"{'q':'a','source':'en'}", "'target' is missing: name the target language; the choices"},
        {"{'q':'a','target':'de'}", "those for 'de' are en, fr"},
        {"{'q':'a','model':'in'," PAIR "}", "the targets are en"},
        {"{'q':'a','format':'docx'," PAIR "}", "docx"},
        {"{'q':'a','glosary':{}," PAIR "}", "unknown key 'glosary'"},
        {"{'q':'a','glossary':[]," PAIR "}", "'glossary' must be an object"},
        {"q=a&source=en&target=de&parameters={", "'parameters': "},
        {"{'q':'a','parameters':{'num_beams':0}," PAIR "}", "num_beams"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_error(post(*state, "/translate", BEARER, cases[i][0]), 400, cases[i][1]);
    assert_error(post(*state, "/translate", BEARER, "{'q':'a','model':'x'," PAIR "}"), 404,
                 "this server has: out, in");
    assert_error(
        post(*state, "/translate", BEARER, "{'q':'a','parameters':{'timeout':1}," PAIR "}"), 504,
        "timeout");
}

static void answers_as_deepl(void **state)
{
    assert_answer(post(*state, "/v2/translate", DEEPL,
                       "text=house&text=%C2%A0&target_lang=EN-GB&preserve_formatting=1"),
                  200,
                  "{'translations':[{'detected_source_language':'FR','text':'stone',"
                  "'billed_characters':5},{'detected_source_language':'FR','text':'\xC2\xA0',"
                  "'billed_characters':1}]}");
    assert_answer(
        post(*state, "/v2/translate", DEEPL,
             "{'text':['<p>house</p>'],'target_lang':'EN','tag_handling':'html',"
             "'split_sentences':'nonewlines','formality':'prefer_more','ignore_tags':[]}"),
        200, "'<p>stone</p>'");
    static const char *const lacking[][2] = {{"tag_handling", "xml"},  {"formality", "more"},
                                             {"split_sentences", "0"}, {"context", "a"},
                                             {"glossary_id", "a"},     {"style_id", "a"}};
    for (size_t i = 0; i < COUNT_OF(lacking); i++) {
        char body[100];
        snprintf(body, sizeof body, "text=a&target_lang=EN&%s=%s", lacking[i][0], lacking[i][1]);
        const Answer *answer = post(*state, "/v2/translate", DEEPL, body);
        assert_answer(answer, 400, "{'message':");
        assert_contains(answer->body.data, lacking[i][0]);
    }
    assert_answer(http_ask(*state, "GET", "/v2/languages", DEEPL), 200,
                  "[{'language':'EN','name':'English'},{'language':'FR','name':'French'}]");
    assert_answer(http_ask(*state, "GET", "/v2/languages?type=target", DEEPL), 200,
                  "[{'language':'DE','name':'German','supports_formality':false},"
                  "{'language':'EN-US',");
}

static void takes_the_key_where_each_dialect_has_it(void **state)
{
    assert_answer(http_post(*state, "/translate", "{'q':''," PAIR ",'api_key':'" KEY "'}"), 200,
                  "translatedText");
    assert_answer(http_post(*state, "/translate", "q=&target=en&api_key=se%2Fsame%2B"), 200,
                  "translatedText");
    assert_answer(http_get(*state, "/languages?api_key=se/same%2B"), 200, "German");

    /* Nothing else about the request is told, or even looked at. */
    static const char *const keyless[] = {
        "{'q':'a'," PAIR "}",          "{'api_key':'se'}", "{'q':", "q=%FF",
        "{'q':{'api_key':'" KEY "'}}", "api_key="};
    for (size_t i = 0; i < COUNT_OF(keyless); i++)
        assert_error(http_post(*state, "/translate", keyless[i]), 403, "API key is missing");
    assert_error(http_get(*state, "/languages"), 403, "API key is missing");
    assert_error(post(*state, "/translate", ARGS("Content-Encoding: gzip"), "api_key=x"), 403,
                 "uncompressed");
    assert_answer(post(*state, "/v2/translate", BEARER, "api_key=se%2Fsame%2B"), 403,
                  "DeepL-Auth-Key KEY");
    assert_answer(http_get(*state, "/v2/languages"), 403, "{'message':");
}

static void bodies_without_a_key_take_little_room(void **state)
{
    (void)state;
    Error err;
    LocalApi local;
    assert_ok(local_api_start(&local,
                              ARGS("--config", config.text, "--api-key", KEY, "--max-body-size=4M",
                                   "--max-bytes-in-flight=32M"),
                              &err) &&
                  api_keys_load(&local.settings, &local.api.keys, &err),
              err);
    char *spaces = memset(malloc(MEBIBYTE), ' ', MEBIBYTE);
    Exchange waiting[4], keyed;
    for (size_t i = 0; i < COUNT_OF(waiting); i++) {
        local_open(&local, &waiting[i], "/translate", ARGS("Content-Length", "4000000"), "");
        assert_int_equal(waiting[i].meter.bytes, 0);
        exchange_receive(&waiting[i], spaces, MEBIBYTE);
    }
    local_open(&local, &keyed, "/translate", ARGS("Authorization", "Bearer " KEY), "");
    exchange_receive(&keyed, spaces, MEBIBYTE);
    exchange_receive(&keyed, "q=&target=en", 12);
    local_expect(&keyed, 200, "translatedText");

    local_expect(&waiting[3], 429, "searched for a key");
    exchange_receive(&waiting[2], " ", 1);
    local_expect(&waiting[2], 403, "up to 1 MiB");
    local_expect(&waiting[1], 403, "API key");
    exchange_close(&waiting[0]);
    assert_int_equal(local.api.keyless.used, 0);
    free(spaces);
    api_keys_free(&local.api.keys);
    local_api_stop(&local);
}

static void no_document_is_read_or_written_on_the_loop(void **state)
{
    (void)state;
    Error err;
    LocalApi local;
    assert_ok(local_api_start(&local, ARGS("--config", config.text), &err), err);
    Exchange exchange;
    local_open(&local, &exchange, "/translate", NULL, "q=house&target=en");
    local_advance(&exchange, STAGE_DECODE);
    assert_true(exchange_cost(&exchange) > MOST_COST_ON_LOOP);
    local_advance(&exchange, STAGE_ENCODE);
    assert_true(exchange_cost(&exchange) > MOST_COST_ON_LOOP);
    local_expect(&exchange, 200, "stone");

    /* A language that is missing may be on its way. */
    assert_ok(registry_add(local.api.registry, &(ServedModel){.name = "next"}, &err), err);
    local_open(&local, &exchange, "/translate", NULL, "q=a&target=es");
    local_expect(&exchange, 503, "'next' is still loading");
    local_api_stop(&local);
}

static void counts_and_logs_a_request_for_its_model(void **state)
{
    TestServer *server = *state;
    assert_answer(http_ask(server, "GET", "/metrics", BEARER), 200, "route='/v2/translate'");
    Buffer log = {0};
    for (int tries = 0; !strstr(buffer_text(&log), "route=/metrics");
         wait_a_little(&tries, "log")) {
        buffer_free(&log);
        log = read_whole_file(server->program.err_path.text);
    }
    char *line = strstr(buffer_text(&log), "route=/translate status=200");
    require(line, "the log is '%s'", log.data);
    assert_contains(strtok(line, "\n"), " model=out");
    buffer_free(&log);
}

#define COMMAND(...) ARGS("translate", "out", "--config", config.text, __VA_ARGS__)

static Path write_text(const char *name, const char *text)
{
    return scratch_write(scratch_folder().text, name, text, strlen(text));
}

static void the_command_translates_a_file_or_stdin(void **state)
{
    (void)state;
    assert_prints(COMMAND("--to", "DE"), "house\r\n\r\n", "dog\r\n\r\n");
    assert_prints(COMMAND("--to=de", "--format", "html", "--num-beams", "2", "-"), "<p>house</p>",
                  "<p>dog</p>");
    assert_prints(COMMAND("--to", "de", write_text("a.HTML", "<i>house</i>").text), "",
                  "<i>dog</i>");

    assert_prints(COMMAND("--to", "de", "--glossary", write_text("a.csv", "house;Haus\r\n").text),
                  "house", "Haus");

    Finished finished = program_run(COMMAND("--to", "de"), "house\n\n" LONG_SENTENCE "\n");
    assert_int_equal(finished.status, 0);
    assert_string_equal(finished.out.data, "dog\n\n" LONG_SENTENCE "\n");
    assert_contains(finished.err.data, "beamd: stdin:3: ");
    finished_free(&finished);
}

static void the_command_names_what_is_wrong(void **state)
{
    (void)state;
    assert_exits_with(COMMAND("--from", "en"), "--to CODE");
    assert_exits_with(COMMAND("--to", "de", "--to", "fr"), "--to is given twice");
    assert_exits_with(COMMAND("--to", "fr"), "the targets are de");
    assert_exits_with(COMMAND("--to", "de", "absent.md"), "absent.md");
    assert_exits_with(COMMAND("--to", "de", "--glossary", "absent.csv"), "absent.csv");
    assert_exits_with(COMMAND("--to", "de", write_text("a.json", "{}").text), "--format text");
    assert_exits_with(COMMAND("--to", "de", write_text("a.txt", "a\ncaf\xE9").text),
                      "a.txt: line 2 is not UTF-8");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_as_libretranslate),
        cmocka_unit_test(lists_what_stays_untranslated),
        cmocka_unit_test(names_what_is_wrong),
        cmocka_unit_test(answers_as_deepl),
        cmocka_unit_test(takes_the_key_where_each_dialect_has_it),
        cmocka_unit_test(bodies_without_a_key_take_little_room),
        cmocka_unit_test(no_document_is_read_or_written_on_the_loop),
        cmocka_unit_test(counts_and_logs_a_request_for_its_model),
        cmocka_unit_test(the_command_translates_a_file_or_stdin),
        cmocka_unit_test(the_command_names_what_is_wrong),
        cmocka_unit_test(server_stops_cleanly),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
