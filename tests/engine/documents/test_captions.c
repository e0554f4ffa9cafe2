#include "engine/documents/subtitles/captions.h"
#include "tests/support/testing.h"

static void assert_captions(bool is_vtt, const TimedText *pieces, size_t count, double duration,
                            const char *expected)
{
    Error err;
    Buffer out = {0};
    Captions captions = {.is_vtt = is_vtt};
    captions_begin(&captions, NULL, &out);
    assert_ok(captions_add(&captions, pieces, count, &out, &err), err);
    captions_end(&captions, duration, &out);
    assert_string_equal(buffer_text(&out), expected);
    captions_free(&captions);
    buffer_free(&out);
}

static void cues_end_at_pauses_and_stay_long_enough(void **state)
{
    (void)state;
    const TimedText words[] = {{span_of(" Yes."), 1, 1.25},
                               {span_of(" Go"), 3661, 3661.25},
                               {span_of(" on."), 3661.25, 3661.5}};
    assert_captions(false, words, COUNT_OF(words), 3661.75,
                    "1\n00:00:01,000 --> 00:00:02,000\nYes.\n\n"
                    "2\n01:01:01,000 --> 01:01:01,750\nGo on.\n\n");
}

static void a_long_line_breaks_after_a_clause(void **state)
{
    (void)state;
    const TimedText text = {span_of(" When the rain had stopped, we all walked back home."), 0, 4};
    assert_captions(true, &text, 1, 9,
                    "WEBVTT\n\n00:00:00.000 --> 00:00:04.000\n"
                    "When the rain had stopped,\nwe all walked back home.\n\n");
}

static void speech_stays_text(void **state)
{
    (void)state;
    const TimedText text = {span_of("<b> &\n\n--> a"), 0, 2};
    assert_captions(true, &text, 1, 2,
                    "WEBVTT\n\n00:00:00.000 --> 00:00:02.000\n&lt;b&gt; &amp; --&gt; a\n\n");
    assert_captions(false, &text, 1, 2, "1\n00:00:00,000 --> 00:00:02,000\n‹b› & --› a\n\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cues_end_at_pauses_and_stay_long_enough),
        cmocka_unit_test(a_long_line_breaks_after_a_clause),
        cmocka_unit_test(speech_stays_text),
    };
    return cmocka_run_group_tests_name("captions", tests, NULL, NULL);
}
