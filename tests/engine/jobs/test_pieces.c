/* `split: "sentences"`: a document gives what its sentences give alone, in its own white space. */
#include "tests/support/generating.h"
#include "tests/support/testing.h"

typedef struct {
    const char *checkpoint;
    const char *prefix;
    const char *tag;
} Setting;

typedef struct {
    const char *before;    /* in the document */
    const char *separator; /* in the output */
    const char *sentence;
} Piece;

static Job *submit_text(Scheduler *scheduler, Model *model, const char *text, const char *prefix,
                        bool split)
{
    cJSON *body = cJSON_Parse("{\"parameters\": {\"num_beams\": 2, \"max_new_tokens\": 6}}");
    cJSON_AddStringToObject(body, "text_input", text);
    if (split) {
        cJSON_AddStringToObject(cJSON_GetObjectItem(body, "parameters"), "split", "sentences");
        cJSON_AddStringToObject(cJSON_GetObjectItem(body, "parameters"), "prefix", prefix);
    }
    Job *job = submit_body(scheduler, model, body, split);
    cJSON_Delete(body);
    return job;
}

/* The pieces, `copies` times over, and then `ending`. */
static void check_document(Setting setting, const Piece *pieces, size_t count, size_t copies,
                           const char *ending)
{
    SchedulerOptions options = roomy_options();
    options.threads = 2;
    options.lane_threads = 1;
    options.memory_budget = MEBIBYTE;
    Scheduler *scheduler = start_scheduler(options);
    Checkpoint checkpoint = checkpoint_open(setting.checkpoint, options.kernels);

    Buffer once = {0};
    Buffer expected_once = {0};
    size_t tokens = 0;
    for (size_t i = 0; i < count; i++) {
        Buffer alone = {0};
        buffer_printf(&alone, "%s%s%s", setting.tag, setting.prefix, pieces[i].sentence);
        Job *job = submit_text(scheduler, checkpoint.model, alone.data, NULL, false);
        const Sequence *best = &awaited(job)->sequences[0];
        buffer_printf(&once, "%s%s", pieces[i].before, pieces[i].sentence);
        buffer_printf(&expected_once, "%s%s", pieces[i].separator, buffer_text(&best->text));
        tokens += best->tokens.count;
        job_release(job);
        buffer_free(&alone);
    }

    Buffer document = {0};
    Buffer expected = {0};
    buffer_append_text(&document, setting.tag);
    for (size_t copy = 0; copy < copies; copy++) {
        buffer_append_text(&document, buffer_text(&once));
        buffer_append_text(&expected, buffer_text(&expected_once));
    }
    buffer_append_text(&document, ending);
    buffer_append_text(&expected, ending);

    Job *job = submit_text(scheduler, checkpoint.model, document.data, setting.prefix, true);
    assert_events_join(job);
    assert_string_equal(buffer_text(&awaited(job)->sequences[0].text), buffer_text(&expected));
    assert_int_equal(awaited(job)->output_tokens, copies * tokens);

    job_release(job);
    Buffer *buffers[] = {&once, &expected_once, &document, &expected};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    checkpoint_close(&checkpoint);
    scheduler_stop(scheduler);
}

static const Setting t5 = {"t5", "translate English to German: ", ""};

static const Piece mixed[] = {
    {"\n\n", "\n\n", "Dr. Stone paid 3.50 for it."},
    {"  ", "  ", "Is the river fine?"},
    {"\r\n\r\n", "\r\n\r\n", "你好。"},
    {"", " ", "世界！"},
    {" ", " ", "The dog is here, e.g. on the stone."},
};

static void sentences_get_the_prefix_and_keep_their_breaks(void **state)
{
    (void)state;
    check_document(t5, mixed, COUNT_OF(mixed), 1, "\n");
}

static void each_sentence_gets_the_language_tag(void **state)
{
    (void)state;
    const Piece two[] = {{"", "", "The house is fine."}, {" ", " ", "We sing!"}};
    check_document((Setting){"marian", "", ">>fr<< "}, two, COUNT_OF(two), 1, "");
}

static void two_thousand_sentences_pass_through_a_small_budget(void **state)
{
    (void)state;
    check_document(t5, mixed, COUNT_OF(mixed), 400, "");
}

static void a_blank_document_stays_blank(void **state)
{
    (void)state;
    check_document(t5, mixed, 0, 0, " \n");
}

static void a_sentence_over_the_limit_is_divided(void **state)
{
    (void)state;
    enum {
        WORDS = 3000
    };
    Buffer text = {0};
    for (int i = 0; i < WORDS; i++)
        buffer_append_text(&text, "the ");
    Scheduler *scheduler = start_scheduler(roomy_options());
    Checkpoint checkpoint = checkpoint_open("t5", kernels_available(0));
    Job *job = submit_text(scheduler, checkpoint.model, text.data, "", true);
    /* Each word is one token, and each of eight parts ends in EOS. */
    assert_int_equal(awaited(job)->input_tokens, WORDS + 8);
    assert_false(awaited(job)->truncated);
    job_release(job);
    checkpoint_close(&checkpoint);
    scheduler_stop(scheduler);
    buffer_free(&text);
}

/* White space has no tokens here, so a start of the text says little about the whole. */
static void a_long_sentence_is_halved_only_as_far_as_it_must(void **state)
{
    (void)state;
    Buffer text = {0};
    for (int i = 0; i < 2000; i++)
        buffer_printf(&text, "the%*s", i < 1000 ? 1 : 97, "");
    Scheduler *scheduler = start_scheduler(roomy_options());
    Checkpoint checkpoint = checkpoint_open("t5", kernels_available(0));
    Job *job = submit_text(scheduler, checkpoint.model, text.data, "", true);
    /* Halving by bytes gives parts of 406, 406, 213, 65, 130, 260, 260, 260 words. */
    assert_int_equal(awaited(job)->input_tokens, 2000 + 8);
    job_release(job);
    checkpoint_close(&checkpoint);
    scheduler_stop(scheduler);
    buffer_free(&text);
}

static void wrapped_lines_read_as_one(void **state)
{
    (void)state;
    Scheduler *scheduler = start_scheduler(roomy_options());
    Checkpoint bart = checkpoint_open("bart", kernels_available(0));
    Job *wrapped =
        submit_text(scheduler, bart.model, "The house by\r\n  the river is \nfine.", "", true);
    Job *plain = submit_text(scheduler, bart.model, "The house by the river is fine.", NULL, false);
    assert_same_result(awaited(wrapped), awaited(plain));
    job_release(wrapped);
    job_release(plain);
    checkpoint_close(&bart);
    scheduler_stop(scheduler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sentences_get_the_prefix_and_keep_their_breaks),
        cmocka_unit_test(each_sentence_gets_the_language_tag),
        cmocka_unit_test(two_thousand_sentences_pass_through_a_small_budget),
        cmocka_unit_test(a_blank_document_stays_blank),
        cmocka_unit_test(wrapped_lines_read_as_one),
        cmocka_unit_test(a_long_sentence_is_halved_only_as_far_as_it_must),
        cmocka_unit_test(a_sentence_over_the_limit_is_divided),
    };
    return cmocka_run_group_tests_name("documents", tests, NULL, NULL);
}
