/* The tiny checkpoints write noise, so what holds here holds whatever a model writes. */
#include "engine/documents/formats.h"
#include "engine/jobs/translate/translate.h"
#include "tests/support/generating.h"
#include "tests/support/testing.h"

static struct {
    const char *name;
    const char *direction;
    Checkpoint checkpoint;
    TranslationLeg leg;
} models[] = {
    {.name = "t5", .direction = "{\"prefix\": \"to German: \"}"},
    {.name = "marian"},
    {.name = "bart"},
    {.name = "m2m100", .direction = "{\"source_lang\": \"en\", \"target_lang\": \"fr\"}"},
    {.name = "nllb", .direction = "{\"source_lang\": \"fra_Latn\", \"target_lang\": \"deu_Latn\"}"},
};

static Scheduler *scheduler;
static cJSON *glossary;

/* Left alone, these models only loop. This has them write varied text of any length. */
static const char varied_json[] = "{\"do_sample\": true, \"seed\": 1, \"temperature\": 50, "
                                  "\"top_k\": 0, \"eos_token_id\": [0, 1, 2, 10, 20, 30, 40, 50, "
                                  "60, 70, 80, 90, 100, 110, 120, 130]}";
static cJSON *varied;

static int set_up(void **state)
{
    (void)state;
    varied = cJSON_Parse(varied_json);
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        models[i].checkpoint = checkpoint_open(models[i].name, kernels_available(0));
        models[i].leg = (TranslationLeg){.model = models[i].checkpoint.model,
                                         .defaults = varied,
                                         .direction = cJSON_Parse(models[i].direction)};
    }
    scheduler = start_scheduler(roomy_options());
    glossary = cJSON_Parse("{\"zebra crossing\": \"Zebrastreifen\"}");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    scheduler_stop(scheduler);
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        cJSON_Delete((cJSON *)models[i].leg.direction);
        checkpoint_close(&models[i].checkpoint);
    }
    cJSON_Delete(glossary);
    cJSON_Delete(varied);
    return 0;
}

static TranslationRequest request_for(const Span *text)
{
    return (TranslationRequest){.legs = {models[0].leg},
                                .leg_count = 1,
                                .language = "de",
                                .format = &format_text,
                                .texts = text,
                                .text_count = 1,
                                .glossary = glossary};
}

static Job *run_on(Scheduler *on, const TranslationRequest *request, TranslationResult *result)
{
    Error err;
    Job *job = translation_create(request, &err);
    assert_ok(job, err);
    assert_ok(scheduler_submit(on, job, NULL, NULL, &err) && job_wait(job, &err), err);
    assert_ok(translation_write(job, 0, result, &err), err);
    const TranslationProgress progress = translation_progress(job);
    assert_int_equal(progress.done, progress.total);
    return job;
}

/* How each format writes a passage, a pair and a piece of code. */
static const struct {
    const char *name;
    const char *head;
    const char *before;
    const char *after;
    const char *pair[2];
    const char *code;
} layouts[] = {
    {"text", "", "", "\n\n", {"(", ")"}, "`a b`"},
    {"html",
     "<!DOCTYPE html>\n",
     "<p id=x>",
     "</p>\n",
     {"<a href='/y'>", "</a>"},
     "<code>a b</code>"},
    {"markdown", "---\na: b\n---\n\n", "> ", "\n\n", {"[", "](/y)"}, "`a b`"},
    {"srt", "", "1\n00:00:01,000 --> 00:00:02,000\n", "\n\n", {"<i>", "</i>"}, "`a+b`"},
    {"vtt", "WEBVTT\n\n", "00:01.000 --> 00:02.000\n", "\n\n", {"<b>", "</b>"}, "`a+b`"},
    {"po", "", "msgid \"", "\"\nmsgstr \"\"\n\n", {"<b>", "</b>"}, "`a b`"},
};

static const char *const words[] = {"the",   "garden", "is",      "good",  "morning,",
                                    "this",  "stone",  "Welcome", "that.", "and",
                                    "here;", "HOME",   "12"};

/* Each is used once at most. The first three keep their order. */
static const char *const spans[] = {"%s", "%5d",      "%lu",           "{name}",  "$VAR",
                                    "☃",  "Łódź²",    "/etc/fstab",    "--force", "https://a.org/b",
                                    "⅞",  "eng_Latn", "Zebra Crossing"};

static void write_passage(size_t layout, Random *random, size_t *next_span, Buffer *out)
{
    buffer_printf(out, "%sThe", layouts[layout].before);
    for (size_t left = random_below(random, 12); left > 0; left--) {
        const char *word = words[random_below(random, COUNT_OF(words))];
        const uint64_t kind = random_below(random, 8);
        if (kind < 3 && *next_span < COUNT_OF(spans))
            word = spans[(*next_span)++];
        else if (kind == 3)
            word = layouts[layout].code;
        const bool is_paired = random_below(random, 5) == 0;
        buffer_printf(out, " %s%s%s%s", is_paired ? layouts[layout].pair[0] : "", word,
                      is_paired && random_below(random, 2) ? " and this" : "",
                      is_paired ? layouts[layout].pair[1] : "");
    }
    buffer_printf(out, " %zu.%s", out->size, layouts[layout].after);
}

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;
    for (; *part && (text = strstr(text, part)); text += strlen(part))
        count++;
    return count;
}

static void assert_as_often(const char *source, const char *written, const char *part)
{
    require(count_of(written, part) == count_of(source, part), "'%s' in\n%s\nand\n%s", part, source,
            written);
}

static void assert_spans_kept(size_t layout, const char *source, const char *written)
{
    assert_as_often(source, written, layouts[layout].code);
    if (layout > 0) /* plain text's brackets are text */
        assert_as_often(source, written, layouts[layout].pair[1]);
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        const bool is_term = i + 1 == COUNT_OF(spans);
        const size_t count =
            count_of(written, spans[i]) + (is_term ? count_of(written, "Zebrastreifen") : 0);
        require(count == count_of(source, spans[i]), "'%s' in\n%s\nand\n%s", spans[i], source,
                written);
        if (count > 0 && i > 0 && i < 3 && strstr(written, spans[i - 1]))
            assert_true(strstr(written, spans[i - 1]) < strstr(written, spans[i]));
    }
}

/* The string that follows a keyword, without its line wrapping. */
static Buffer catalogue_string(const char *keyword)
{
    Buffer out = {0};
    for (const char *at = strchr(keyword, '"'); *at && (*at != '\n' || at[1] == '"'); at++)
        buffer_append(&out, at, *at != '"' && *at != '\n');
    return out;
}

/* A message that could not be translated has no translation. */
static void assert_messages_kept(size_t layout, const char *source, const char *written)
{
    const char *start = "msgid \"The";
    assert_as_often(source, written, start);
    for (const char *at = written; (at = strstr(at, start)); at++) {
        Buffer id = catalogue_string(at), message = catalogue_string(strstr(at, "\nmsgstr"));
        if (message.size > 0)
            assert_spans_kept(layout, buffer_text(&id), message.data);
        buffer_free(&id);
        buffer_free(&message);
    }
}

static void assert_kept(size_t layout, const char *source, const char *written)
{
    if (strcmp(layouts[layout].name, "po") == 0) {
        assert_messages_kept(layout, source, written);
        return;
    }
    assert_as_often(source, written, layouts[layout].head);
    assert_as_often(source, written, layouts[layout].before);
    assert_as_often(source, written, layouts[layout].after);
    assert_spans_kept(layout, source, written);
}

static void any_text_keeps_its_structure_and_spans(void **state)
{
    (void)state;
    size_t changed = 0, warned = 0;
    for (uint64_t seed = 0; seed < 48; seed++) {
        Random random = {seed};
        const size_t layout = seed % COUNT_OF(layouts);
        Buffer source = {0};
        buffer_append_text(&source, layouts[layout].head);
        for (size_t i = 0, next_span = 0; i < 4; i++)
            write_passage(layout, &random, &next_span, &source);

        Error err;
        const Span text = {source.data, source.size};
        TranslationRequest request = request_for(&text);
        assert_ok(request.format = format_named(layouts[layout].name, &err), err);
        request.leg_count = 1 + (random_below(&random, 3) == 0);
        for (size_t i = 0; i < request.leg_count; i++)
            request.legs[i] = models[random_below(&random, COUNT_OF(models))].leg;
        TranslationResult result;
        Job *job = run_on(scheduler, &request, &result);
        assert_kept(layout, source.data, result.text.data);
        changed += !span_equals(result.text, text);
        warned += result.warning_count > 0;
        job_release(job);
        buffer_free(&source);
    }
    assert_true(changed > 24 && warned > 0);
}

static void text_with_no_words_stays(void **state)
{
    (void)state;
    static const char *const texts[] = {"",
                                        " \r\n\t",
                                        "\u00A0",
                                        "\u3000",
                                        "\u200B",
                                        "\uFEFF",
                                        "12.5",
                                        "☃ -- %s",
                                        "</s>",
                                        "C:\\Users",
                                        "https://example.org/?lang=en"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const Span text = span_of(texts[i]);
        const TranslationRequest request = request_for(&text);
        TranslationResult result;
        Job *job = run_on(scheduler, &request, &result);
        assert_string_equal(result.text.data, texts[i]);
        assert_int_equal(result.warning_count, 0);
        job_release(job);
    }
}

static void what_fails_stays_and_is_a_warning_in_each_place(void **state)
{
    (void)state;
    const Span text = span_of("Good morning.\r\n\r\n  Zebra crossing\r\n\r\nGood morning.\n");
    TranslationRequest request = request_for(&text);
    cJSON *parameters = cJSON_Parse("{\"max_new_tokens\": 1}");
    request.parameters = parameters;
    TranslationResult result;
    Job *job = run_on(scheduler, &request, &result);
    assert_string_equal(result.text.data,
                        "Good morning.\r\n\r\n  Zebrastreifen\r\n\r\nGood morning.\n");
    assert_int_equal(translation_progress(job).total, 2);
    assert_int_equal(result.warning_count, 2);
    assert_string_equal(result.warnings[1].text, "Good morning.");
    assert_int_equal(result.warnings[0].line, 1);
    assert_int_equal(result.warnings[1].line, 5);
    job_release(job);
    cJSON_Delete(parameters);
}

static void the_answer_does_not_depend_on_the_lanes(void **state)
{
    (void)state;
    Random random = {1};
    Buffer source = {0};
    for (size_t i = 0, next_span = 0; i < 16; i++)
        write_passage(0, &random, &next_span, &source);
    const Span text = {source.data, source.size};
    TranslationRequest request = request_for(&text);
    request.legs[request.leg_count++] = models[3].leg;

    SchedulerOptions options = roomy_options();
    options.threads = 2;
    options.lane_threads = 1;
    options.max_batch_rows = 8;
    Scheduler *narrow = start_scheduler(options);
    TranslationResult first, second;
    Job *jobs[] = {run_on(scheduler, &request, &first), run_on(narrow, &request, &second)};
    assert_string_equal(first.text.data, second.text.data);
    assert_string_not_equal(first.text.data, source.data);
    job_release(jobs[0]);
    job_release(jobs[1]);
    scheduler_stop(narrow);
    buffer_free(&source);
}

static void bad_requests_are_refused_by_name(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        const char *parameters;
        const char *glossary;
        const char *message;
    } cases[] = {
        {"a", "{\"num_return_sequences\": 2}", NULL, "'num_return_sequences' does not apply"},
        {"a", "{\"force_words\": [\"a\"]}", NULL, "use 'glossary'"},
        {"a", "{\"prefix\": \"a\"}", NULL, "'prefix' does not apply"},
        {"a", "{\"beams\": 2}", NULL, "unknown parameter 'beams'"},
        {"a", NULL, "[]", "'glossary' must be an object"},
        {"a", NULL, "{\"cat\": 1}", "\"cat\" must have a string"},
        {"a", NULL, "{\"cat\": \" \"}", "blank term"},
        {"a\xFF", NULL, NULL, "not UTF-8, from byte 1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error err;
        const Span text = span_of(cases[i].text);
        TranslationRequest request = request_for(&text);
        cJSON *parameters = cJSON_Parse(cases[i].parameters);
        cJSON *terms = cJSON_Parse(cases[i].glossary);
        request.parameters = parameters;
        request.glossary = terms;
        assert_refused(translation_create(&request, &err), err, ERR_INVALID, cases[i].message);
        cJSON_Delete(parameters);
        cJSON_Delete(terms);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_text_keeps_its_structure_and_spans),
        cmocka_unit_test(text_with_no_words_stays),
        cmocka_unit_test(what_fails_stays_and_is_a_warning_in_each_place),
        cmocka_unit_test(the_answer_does_not_depend_on_the_lanes),
        cmocka_unit_test(bad_requests_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
