/* Language codes, what each kind of checkpoint translates, and the choice among several. */
#include <stdio.h>

#include "engine/jobs/translate/languages/itinerary.h"
#include "engine/kernels/kernels.h"
#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define CHECKPOINTS "tests/fixtures/checkpoints/"
#define MARIAN CHECKPOINTS "marian"

/* Each ' stands for ". */
static cJSON *parse(const char *text)
{
    Error err;
    Buffer json = with_double_quotes(text);
    cJSON *parsed = json_parse(json.data, json.size, &err);
    assert_ok(parsed, err);
    buffer_free(&json);
    return parsed;
}

/* A copy of a checkpoint, with more members in one of its files. */
static Path amend(const char *source, const char *name, const char *members)
{
    Error err;
    const Path folder = scratch_copy(source);
    cJSON *file = json_read_file(path_join(source, name).text, &err), *more = parse(members);
    assert_ok(file, err);
    for (const cJSON *member = more->child; member; member = member->next) {
        cJSON_DeleteItemFromObject(file, member->string);
        cJSON_AddItemToObject(file, member->string, cJSON_Duplicate(member, true));
    }
    char *text = cJSON_Print(file);
    scratch_write(folder.text, name, text, strlen(text));
    free(text);
    cJSON_Delete(file);
    cJSON_Delete(more);
    return folder;
}

/* Its `directions` are NULL when the languages are refused. */
static ServedModel try_serve(const char *name, const char *path, const char *languages, Error *err)
{
    const ModelOptions options = {.kernels = kernels_select("auto", err), .threads = 1};
    ServedModel served = {.name = name, .model = model_load(path, &options, err)};
    assert_ok(served.model, *err);
    cJSON *configured = languages ? parse(languages) : NULL;
    served.directions = directions_read(served.model, configured, err);
    cJSON_Delete(configured);
    return served;
}

static ServedModel serve(const char *name, const char *path, const char *languages)
{
    Error err;
    const ServedModel served = try_serve(name, path, languages, &err);
    assert_ok(served.directions, err);
    return served;
}

/* `expected` has each model's name and what it is told, or else a part of the error. */
static void assert_plan(Translators models, const char *source, const char *target,
                        const char *expected)
{
    Error err;
    Itinerary itinerary;
    if (!itinerary_plan(models, source, target, &itinerary, &err)) {
        assert_contains(err.message, expected);
        assert_int_equal(err.code, ERR_INVALID);
        return;
    }
    Buffer told = {0};
    for (const Stretch *at = itinerary.stretches; at < itinerary.stretches + itinerary.count;
         at++) {
        buffer_printf(&told, "%s[%s", at->served->name,
                      at->target->prefix ? at->target->prefix : "");
        if (at->target->own_code)
            buffer_printf(&told, "%s %s", at->source->own_code, at->target->own_code);
        buffer_append_text(&told, "]");
    }
    assert_string_equal(told.size > 0 ? told.data : "unchanged", expected);
    buffer_free(&told);
}

static LanguageCode code_of(const char *text)
{
    LanguageCode code;
    require(language_code_parse(text, &code), "'%s' is refused", text);
    return code;
}

static void codes_are_read_in_any_spelling(void **state)
{
    (void)state;
    static const char *const labels[][2] = {
        {"DE", "de"},           {"de_de", "de-DE"},      {"deu_Latn", "de-Latn"},
        {"ZH-HANT", "zh-Hant"}, {"arb_Arab", "ar-Arab"}, {"es-419", "es-419"},
        {"no", "nb"},           {"ceb", "ceb"},          {"cmn_hans_cn", "zh-Hans-CN"}};
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        const LanguageCode code = code_of(labels[i][0]);
        assert_string_equal(language_code_label(&code).text, labels[i][1]);
    }
    static const char *const others[] = {"",    "d",      "German",   "de-",
                                         "-de", "de-\"x", "de-DE-DE", "é"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        require(!language_code_parse(others[i], &(LanguageCode){0}), "'%s' is read", others[i]);
    assert_string_equal(language_code_name(&(LanguageCode){.language = "ro"}), "Romanian");
    assert_null(language_code_name(&(LanguageCode){.language = "ceb"}));
}

static void prefixes_name_the_languages_of_t5(void **state)
{
    (void)state;
    const Path folder = amend(TINY_T5, "config.json",
                              "{'task_specific_params':{'translation_en_to_de':{'prefix':'G: '},"
                              "'translation_en_to_fr':{'prefix':'F: '}}}");
    const ServedModel t5 = serve("t5", folder.text, NULL);
    const Translators models = {&t5, 1};
    assert_plan(models, "en", "de", "t5[G: ]");
    assert_plan(models, "EN-us", "fr_CA", "t5[F: ]");
    assert_plan(models, NULL, "fra", "t5[F: ]");
    assert_plan(models, "Auto", "de", "t5[G: ]");
    assert_plan(models, "de", "DE", "unchanged");
    assert_plan(models, "es", "es", "cannot translate to 'es'; the targets are de, fr");
    assert_plan(models, "en", "German", "the targets are de, fr");
    assert_plan(models, "en", NULL, "the choices are de, fr");
    assert_plan(models, "fr", "de", "from 'fr' to 'de'; the sources for it are en");
    assert_plan(models, "English", "de", "the sources for it are en");
    model_release(t5.model);
}

static void marian_has_a_source_and_tags(void **state)
{
    (void)state;
    const Path folder =
        amend(MARIAN, "tokenizer_config.json", "{'source_lang':'eng','target_lang':'mul'}");
    const ServedModel tagged = serve("m", folder.text, NULL);
    assert_plan((Translators){&tagged, 1}, "en", "fr", "m[>>fr<< ]");
    assert_plan((Translators){&tagged, 1}, "en", "mul", "the targets are de, fr");
    model_release(tagged.model);

    Buffer vocabulary = read_whole_file(MARIAN "/vocab.json");
    for (char *tag; (tag = strstr(vocabulary.data, ">>"));)
        *tag = '~';
    scratch_write(folder.text, "vocab.json", vocabulary.data, vocabulary.size);
    buffer_free(&vocabulary);
    const ServedModel pair =
        serve("m", amend(folder.text, "tokenizer_config.json", "{'target_lang':'nl'}").text, NULL);
    assert_plan((Translators){&pair, 1}, NULL, "nl", "m[]");
    model_release(pair.model);
}

static void codes_are_the_checkpoints_own(void **state)
{
    (void)state;
    const ServedModel models[] = {serve("nllb", CHECKPOINTS "nllb", NULL),
                                  serve("mbart", CHECKPOINTS "mbart50", NULL),
                                  serve("m2m", CHECKPOINTS "m2m100", NULL)};
    const Translators nllb = {models, 1}, mbart = {models + 1, 1}, m2m = {models + 2, 1};
    assert_plan(nllb, "fr", "DE", "nllb[fra_Latn deu_Latn]");
    assert_plan(nllb, "ENG_LATN", "deu_Latn", "nllb[eng_Latn deu_Latn]");
    assert_plan(nllb, "de", "deu_Latn", "unchanged");
    assert_plan(nllb, NULL, "de", "name the source language");
    assert_plan(mbart, "en-GB", "zh", "mbart[en_XX zh_CN]");
    assert_plan(m2m, "nb", "zh-Hans", "m2m[no zh]");
    /* Simplified characters are no answer to one who reads traditional ones. */
    assert_plan(mbart, "en", "zh-TW", "cannot translate to 'zh-TW'");
    assert_plan(m2m, "en", "zh-Hant", "cannot translate to 'zh-Hant'");
    for (size_t i = 0; i < COUNT_OF(models); i++)
        model_release(models[i].model);
}

static void a_checkpoint_that_was_tuned_for_one_pair_offers_no_other(void **state)
{
    (void)state;
    Error err;
    Token romanian;
    const ServedModel general = serve("m", CHECKPOINTS "mbart50", NULL);
    assert_ok(tokenizer_language(model_generator(general.model, NULL)->tokenizer, "", "ro_RO",
                                 &romanian, &err),
              err);
    char forced[64];
    snprintf(forced, sizeof forced, "{'forced_bos_token_id':%d}", romanian);
    const Path folder = amend(CHECKPOINTS "mbart50", "generation_config.json", forced);
    const ServedModel tuned =
        serve("m", amend(folder.text, "tokenizer_config.json", "{'src_lang':'en_XX'}").text, NULL);
    assert_plan((Translators){&tuned, 1}, NULL, "ro", "m[en_XX ro_RO]");
    assert_plan((Translators){&tuned, 1}, "en", "de", "the targets are ro");
    model_release(general.model);
    model_release(tuned.model);
}

static void models_chain_through_english(void **state)
{
    (void)state;
    const ServedModel models[] = {
        serve("a", TINY_T5,
              "[{'source':'en','target':'de','prefix':'G'},{'source':'en','target':'pt-PT'}]"),
        serve("b", TINY_T5, "[{'source':'fr','target':'en'},{'source':'de','target':'en'}]"),
        serve("c", MARIAN,
              "[{'source':'en','target':'de'},{'source':'it','target':'fr'},"
              "{'source':'en','target':'pt-BR','prefix':'B'}]")};
    const Translators all = {models, COUNT_OF(models)};
    assert_plan(all, "en", "de", "a[G]");
    assert_plan(all, "fr", "de", "b[]a[G]");
    assert_plan(all, "de", "de", "unchanged");
    assert_plan(all, "fr", "pt-BR", "b[]c[B]");
    assert_plan(all, "en", "pt", "a[]");
    assert_plan(all, NULL, "fr", "c[>>fr<< ]");
    assert_plan(all, NULL, "de", "those for 'de' are en, fr");
    assert_plan(all, "it", "en", "the sources for it are de, fr");
    for (size_t i = 0; i < COUNT_OF(models); i++)
        model_release(models[i].model);
}

static void wrong_languages_are_refused_at_load(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {TINY_T5, "['en-de']", "languages[0]: expected an object"},
        {TINY_T5, "[{'from':'en','to':'de'}]", "unknown key 'from'"},
        {TINY_T5, "[{'source':'en'}]", "'target' must be a language code"},
        {TINY_T5, "[{'source':'English','target':'de'}]", "'source' must be a language code"},
        {TINY_T5, "[{'source':'en','target':'ENG'}]", "the same language"},
        {MARIAN, "[{'source':'en','target':'es'}]", "no prefix or tag for en to es"},
        {CHECKPOINTS "mbart50", "[{'source':'en','target':'eu'}]", "no code for 'eu'"},
        {CHECKPOINTS "gpt2", "[]", "an encoder"},
        {ONNX_MODELS "/identity.onnx", "[]", "an encoder and a tokenizer"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error err;
        const ServedModel served = try_serve("m", cases[i][0], cases[i][1], &err);
        assert_refused(served.directions, err, ERR_INVALID, cases[i][2]);
        model_release(served.model);
    }
    const ServedModel plain = serve("m", TINY_T5, NULL);
    assert_plan((Translators){&plain, 1}, "en", "de", "'languages' in the configuration file");
    model_release(plain.model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(codes_are_read_in_any_spelling),
        cmocka_unit_test(prefixes_name_the_languages_of_t5),
        cmocka_unit_test(marian_has_a_source_and_tags),
        cmocka_unit_test(codes_are_the_checkpoints_own),
        cmocka_unit_test(a_checkpoint_that_was_tuned_for_one_pair_offers_no_other),
        cmocka_unit_test(models_chain_through_english),
        cmocka_unit_test(wrong_languages_are_refused_at_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
