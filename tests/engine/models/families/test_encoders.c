/* Each family of encoders, on ids, against transformers and sentence-transformers. */
#include <stdio.h>

#include "tests/support/generating.h"
#include "tests/support/lone_work.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define ENCODERS "tests/fixtures/encoders"

enum {
    CASES = 4,
    MOST_TOKENS = 150,
    MOST_FLOATS = 5 * MOST_TOKENS,
};

static const char *const names[] = {
    "bert-embed",  "bert-rerank", "bert-entities", "distilbert", "roberta",
    "xlm-roberta", "camembert",   "mpnet",         "modernbert", "modernbert-entities",
};

typedef struct {
    Model *model;
    cJSON *expected;
    Token ids[CASES][MOST_TOKENS];
    Token types[CASES][MOST_TOKENS];
    float out[CASES][MOST_FLOATS];
    EncoderInput inputs[CASES];
    Work works[CASES];
} Fixture;

static size_t read_ids(const cJSON *list, Token *out)
{
    size_t count = 0;
    for (const cJSON *id = list ? list->child : NULL; id; id = id->next)
        out[count++] = id->valueint;
    return count;
}

static const cJSON *case_of(const Fixture *fixture, int index)
{
    return cJSON_GetArrayItem(json_get(fixture->expected, "cases"), index);
}

static Fixture *open_fixture(const char *name, ModelOptions options)
{
    Error err;
    const Path folder = path_join(ENCODERS, name);
    Fixture *fixture = test_calloc(1, sizeof *fixture);
    assert_ok(fixture->model = model_load(folder.text, &options, &err), err);
    fixture->expected = json_read_file(path_join(folder.text, "expected.json").text, &err);
    assert_ok(fixture->expected, err);
    for (int i = 0; i < CASES; i++) {
        const cJSON *body = case_of(fixture, i);
        const cJSON *skipped = json_get(body, "prompt_tokens");
        const bool has_types = read_ids(json_get(body, "token_type_ids"), fixture->types[i]) > 0;
        fixture->inputs[i] =
            (EncoderInput){.ids = fixture->ids[i],
                           .types = has_types ? fixture->types[i] : NULL,
                           .count = read_ids(json_get(body, "input_ids"), fixture->ids[i]),
                           .prompt_tokens = skipped ? (size_t)skipped->valueint : 0,
                           .out = fixture->out[i]};
        fixture->works[i].inputs = &fixture->inputs[i];
    }
    return fixture;
}

static void close_fixture(Fixture *fixture)
{
    model_release(fixture->model);
    cJSON_Delete(fixture->expected);
    test_free(fixture);
}

/* The texts run together, and then each alone, with the same bits. */
static void check_family(Scheduler *scheduler, const char *name, ModelOptions options,
                         double tolerance)
{
    Error err;
    Fixture *fixture = open_fixture(name, options);
    assert_ok(run_works(scheduler, fixture->model, fixture->works, CASES, NULL, &err), err);
    for (int i = 0; i < CASES; i++) {
        assert_floats_near(fixture->out[i], 1, json_get(case_of(fixture, i), "output"), tolerance,
                           name);
        float alone[MOST_FLOATS] = {0};
        fixture->inputs[i].out = alone;
        assert_ok(run_works(scheduler, fixture->model, &fixture->works[i], 1, NULL, &err), err);
        assert_memory_equal(alone, fixture->out[i], sizeof alone);
    }
    close_fixture(fixture);
}

static void every_family_gives_the_reference_numbers_in_any_company(void **state)
{
    (void)state;
    for (size_t set = 0; kernels_available(set); set++) {
        SchedulerOptions options = roomy_options();
        options.kernels = kernels_available(set);
        Scheduler *scheduler = start_scheduler(options);
        for (size_t i = 0; i < COUNT_OF(names); i++)
            check_family(scheduler, names[i], (ModelOptions){.kernels = options.kernels}, 1e-4);
        scheduler_stop(scheduler);
    }
}

/* tests/conformance measures int8 on real models. These two give numbers of about 1. */
static void int8_stays_near(void **state)
{
    (void)state;
    const SchedulerOptions options = roomy_options();
    Scheduler *scheduler = start_scheduler(options);
    const ModelOptions int8 = {.kernels = options.kernels, .int8 = true};
    check_family(scheduler, "bert-embed", int8, 0.03);
    check_family(scheduler, "modernbert", int8, 0.2);
    scheduler_stop(scheduler);
}

static void a_folder_says_what_it_does(void **state)
{
    (void)state;
    const ModelOptions options = {.kernels = kernels_available(0)};
    Fixture *embedder = open_fixture("bert-embed", options);
    const TextEncoder *encoder = model_text_encoder(embedder->model);
    assert_int_equal(encoder->task, ENCODER_EMBEDS);
    assert_int_equal(encoder->width, 12);
    assert_int_equal(encoder->max_tokens, 150);
    Error err;
    assert_refused(model_generator(embedder->model, &err), err, ERR_UNSUPPORTED, "embeds");
    close_fixture(embedder);

    Fixture *classifier = open_fixture("roberta", options);
    encoder = model_text_encoder(classifier->model);
    assert_int_equal(encoder->task, ENCODER_CLASSIFIES);
    assert_string_equal(encoder->labels[2], "weather");
    assert_int_equal(encoder->max_tokens, 160); /* two positions come before the first token's */
    close_fixture(classifier);
}

#define MODULE(type, path) "{\"type\": \"" type "\", \"path\": \"" path "\"}"
#define OURS(type, path) MODULE("sentence_transformers.models." type, path)
#define AFTER_ENCODER(modules) "[" OURS("Transformer", "") ", " modules "]"

static void a_module_that_we_lack_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"xlm-roberta", AFTER_ENCODER(OURS("LSTM", "1_LSTM")), "models.LSTM"},
        {"xlm-roberta", AFTER_ENCODER(MODULE("custom.Pooling", "1_Pooling")), "custom.Pooling"},
        {"xlm-roberta", AFTER_ENCODER(OURS("Normalize", "1_Normalize")), "models.Normalize"},
        {"xlm-roberta", AFTER_ENCODER(OURS("Pooling", "../1_Pooling")), "'../1_Pooling'"},
        {"xlm-roberta", AFTER_ENCODER(OURS("Pooling", "1_Pooling")), "1_Pooling/config.json"},
        {"xlm-roberta", "[" OURS("Transformer", "") "]", "no Pooling"},
        {"bert-rerank", AFTER_ENCODER(OURS("Pooling", "1_Pooling")), "models.Pooling"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const Path folder = scratch_copy(path_join(ENCODERS, cases[i][0]).text);
        scratch_write(folder.text, "modules.json", cases[i][1], strlen(cases[i][1]));
        Error err;
        assert_null(
            model_load(folder.text, &(ModelOptions){.kernels = kernels_available(0)}, &err));
        assert_contains(err.message, cases[i][2]);
    }
}

static void a_folder_that_has_lost_its_list_of_modules_is_refused(void **state)
{
    (void)state;
    const Path folder = scratch_copy(path_join(ENCODERS, "bert-embed").text);
    assert_int_equal(remove(path_join(folder.text, "modules.json").text), 0);
    Error err;
    assert_null(model_load(folder.text, &(ModelOptions){.kernels = kernels_available(0)}, &err));
    assert_contains(err.message, "but no modules.json");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_family_gives_the_reference_numbers_in_any_company),
        cmocka_unit_test(int8_stays_near),
        cmocka_unit_test(a_folder_says_what_it_does),
        cmocka_unit_test(a_module_that_we_lack_is_refused_by_name),
        cmocka_unit_test(a_folder_that_has_lost_its_list_of_modules_is_refused),
    };
    return cmocka_run_group_tests_name("encoders", tests, NULL, NULL);
}
