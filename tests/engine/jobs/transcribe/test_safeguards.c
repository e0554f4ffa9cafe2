/* Where a recording is divided, and which outputs are trusted, on made-up sounds and outputs. */
#include <math.h>

#include "engine/audio/audio.h"
#include "engine/jobs/transcribe/review.h"
#include "engine/jobs/transcribe/thinning.h"
#include "tests/support/testing.h"

enum {
    WINDOW = 30 * SECOND,
    FIRST_TIMESTAMP = 1000,
    END = 999,
    MOST_TOKENS = 100,
};

#define AT(seconds) (FIRST_TIMESTAMP + (Token)((seconds)*50))
#define TOKENS(...) (const Token[]){__VA_ARGS__}, COUNT_OF(((const Token[]){__VA_ARGS__}))
#define TEN(token) token, token, token, token, token, token, token, token, token, token
#define SENTENCE 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12

static Error err;

/* A character for each second: '.' is noise alone, 'v' adds a voice of five syllables, 'q' one that
 * is 30 dB quieter, and 'h' a steady hum. */
static Activity hear(const char *seconds, float noise)
{
    static float voice[AUDIO_RATE], hum[AUDIO_RATE], samples[AUDIO_RATE];
    for (size_t i = 0; i < AUDIO_RATE; i++) {
        hum[i] = 0.3F * sinf(2 * (float)M_PI * (float)(i % 32) / 32);
        voice[i] = hum[i] * fabsf(sinf(5 * (float)M_PI * (float)i / AUDIO_RATE));
    }
    Activity activity = {0};
    Random random = {1};
    for (const char *kind = seconds; *kind; kind++) {
        const float loudness = *kind == 'q' ? 0.03F : (float)(*kind == 'v');
        for (size_t i = 0; i < AUDIO_RATE; i++)
            samples[i] = noise * (float)(random_unit(&random) - 0.5) +
                         (*kind == 'h' ? hum[i] : loudness * voice[i]);
        assert_ok(activity_add(&activity, samples, AUDIO_RATE, &err), err);
    }
    assert_ok(activity_finish(&activity, &err), err);
    return activity;
}

static void assert_near(Frames frames, double start, double end)
{
    require(fabs((double)frames.start / SECOND - start) < 0.3 &&
                fabs((double)frames.end / SECOND - end) < 0.3,
            "frames %zu to %zu are not %g to %g s", frames.start, frames.end, start, end);
}

static void steady_sounds_have_no_window(void **state)
{
    (void)state;
    const struct {
        const char *seconds;
        float noise;
    } cases[] = {{"", 0}, {".....", 0}, {"......", 0.5F}, {"...hhhhh...", 0.001F}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Activity activity = hear(cases[i].seconds, cases[i].noise);
        const Frames window = activity_next_window(&activity, 0, WINDOW);
        assert_int_equal(window.start, window.end);
        activity_free(&activity);
    }
}

static void windows_end_in_pauses_and_skip_long_ones(void **state)
{
    (void)state;
    Activity activity = hear("...vvvvvvvvvvvvvvvvvvvvv.vvvvvvvvvvvv..vv.......qq", 0.001F);
    Frames window = activity_next_window(&activity, 0, WINDOW);
    assert_near(window, 2.5, 24.5);
    window = activity_next_window(&activity, window.end, WINDOW);
    assert_near(window, 24.5, 41.5);
    window = activity_next_window(&activity, window.end, WINDOW);
    assert_near(window, 47.5, 50);
    window = activity_next_window(&activity, window.end, WINDOW);
    assert_int_equal(window.start, window.end);
    activity_free(&activity);
}

static void speech_with_no_pause_is_all_in_windows(void **state)
{
    (void)state;
    Activity activity = hear("vvvvvvvvvvvv", 0.1F);
    for (size_t from = 0; from < activity.frames;) {
        const Frames window = activity_next_window(&activity, from, (size_t)3 * SECOND);
        assert_int_equal(window.start, from);
        assert_in_range(window.end - from, 1, 3 * SECOND);
        from = window.end;
    }
    activity_free(&activity);
}

typedef struct {
    Review review;
    size_t passages;
    size_t tokens;
} Outcome;

/* Also checks that what each start of the output would have streamed is kept. */
static Outcome review(const char *seconds, float no_speech, float score, const Token *tokens,
                      size_t count)
{
    StepDetail details[MOST_TOKENS];
    Passage items[MOST_TOKENS];
    for (size_t i = 0; i < count; i++)
        details[i] = (StepDetail){.log_probability = score};
    Activity activity = hear(seconds, 0.001F);
    const Evidence evidence = {.activity = &activity,
                               .frames = {0, activity.frames},
                               .first_timestamp = FIRST_TIMESTAMP,
                               .has_timestamps = true,
                               .probe = {.no_speech = no_speech, .language = 1}};
    Passages kept = {.items = items};
    const Output output = {tokens, details, count, tokens[count - 1] == END};
    Outcome outcome = {.review = review_output(&evidence, &output, &kept)};
    outcome.passages = kept.count;
    outcome.tokens = kept.count > 0 ? items[kept.count - 1].end : 0;
    for (size_t length = 0; length < count; length++) {
        review_start(&evidence, &(Output){tokens, details, length, false}, &kept);
        assert_in_range(kept.count, 0, outcome.review.ruling == RULING_KEEP ? outcome.passages : 0);
    }
    activity_free(&activity);
    return outcome;
}

static void assert_kept(Outcome outcome, size_t passages, double unheard_start, double unheard_end)
{
    assert_int_equal(outcome.review.ruling, RULING_KEEP);
    assert_int_equal(outcome.passages, passages);
    assert_near(outcome.review.unheard, unheard_start, unheard_end);
}

static void a_sound_output_is_kept_whole(void **state)
{
    (void)state;
    assert_kept(review("vv.vv", 0, -0.2F, TOKENS(AT(0), 1, AT(2), AT(3), 2, AT(5), END)), 2, 0, 0);
    assert_kept(review("vv.vv", 0, -0.2F, TOKENS(AT(0), 1, AT(2), AT(3), 2, END)), 2, 0, 0);
    assert_kept(review("vv.vv", 0.9F, -0.1F, TOKENS(AT(0), 1, AT(5), END)), 1, 0, 0);
    assert_kept(
        review("vv.vv", 0, -0.2F, TOKENS(AT(0), SENTENCE, AT(2), AT(3), SENTENCE, AT(5), END)), 2,
        0, 0);
}

static void skipped_speech_is_heard_again(void **state)
{
    (void)state;
    assert_kept(review("vv..vv", 0, -0.2F, TOKENS(AT(0), 1, AT(2), END)), 1, 3.5, 6);
    assert_kept(review("vvvvvv", 0, -0.2F, TOKENS(AT(0), 1, AT(2), AT(5), 2, AT(6), END)), 1, 2, 6);
    assert_kept(review("vvvvvv", 0, -0.2F, TOKENS(AT(0), 1, AT(2), AT(2), 2, 3)), 1, 2, 6);
}

static void text_with_no_speech_under_it_is_dropped(void **state)
{
    (void)state;
    assert_kept(review("vv..", 0, -0.2F, TOKENS(AT(0), 1, AT(2), AT(3), 2, AT(9), END)), 1, 0, 0);
    assert_kept(review("vvvv", 0.8F, -1.5F, TOKENS(AT(0), 1, AT(2), END)), 0, 0, 0);
}

static void an_early_timestamp_repeats_no_word(void **state)
{
    (void)state;
    assert_kept(review("vvv.", 0, -0.2F, TOKENS(AT(0), 1, AT(2.4), AT(2.4), END)), 1, 0, 0);
}

static void a_guess_at_music_is_dropped_or_doubted(void **state)
{
    (void)state;
    const Token tokens[] = {AT(0), 1, 2, 3, 4, 5, AT(5), END};
    StepDetail details[COUNT_OF(tokens)] = {[1].log_probability = -5};
    const Output output = {tokens, details, COUNT_OF(tokens), true};
    Passage items[COUNT_OF(tokens)];
    const struct {
        const char *seconds;
        Probe probe;
        Ruling ruling;
        size_t passages;
        bool is_constrained;
    } cases[] = {
        {"vvvvv", {.no_speech = 0.1F, .language = 0.6F, .caption = 0.8F}, RULING_KEEP, 0, false},
        {"vvvvv", {.no_speech = 0.2F, .language = 0.4F, .caption = 0.3F}, RULING_KEEP, 0, false},
        {"vvvvv", {.no_speech = 0.2F, .language = 0.9F, .caption = 0.3F}, RULING_KEEP, 1, false},
        {"vvvvv", {.no_speech = 0.1F, .language = 0.3F, .caption = 0.1F}, RULING_DOUBT, 0, false},
        {"vvvvv", {.no_speech = 0.1F, .language = 0.3F, .caption = 0.1F}, RULING_KEEP, 0, true},
        {"vvvvv", {.no_speech = 0.1F, .language = 0.9F, .caption = 0.1F}, RULING_KEEP, 1, true},
        {"vvvvv", {.no_speech = 0.1F, .language = 0.9F, .caption = 0.1F}, RULING_KEEP, 1, false},
        {"v", {.no_speech = 0.1F, .language = 0.2F, .caption = 0.1F}, RULING_KEEP, 1, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Activity activity = hear(cases[i].seconds, 0.001F);
        const Evidence evidence = {&activity,
                                   {0, activity.frames},
                                   FIRST_TIMESTAMP,
                                   .has_timestamps = true,
                                   .is_constrained = cases[i].is_constrained,
                                   .probe = cases[i].probe};
        Passages kept = {.items = items};
        assert_int_equal(review_output(&evidence, &output, &kept).ruling, cases[i].ruling);
        assert_int_equal(kept.count, cases[i].passages);
        activity_free(&activity);
    }
}

static void a_loop_is_cut_or_tried_again(void **state)
{
    (void)state;
    assert_kept(review("vvvvvv", 0, -0.2F,
                       TOKENS(AT(0), SENTENCE, AT(2), AT(2), SENTENCE, AT(4), AT(4), SENTENCE)),
                1, 2, 6);
    const Outcome outcome = review("vv", 0, -0.2F, TOKENS(AT(0), 1, 2, TEN(3), TEN(3), TEN(3)));
    assert_int_equal(outcome.review.ruling, RULING_LOOPS);
    assert_int_equal(outcome.tokens, 4);
}

static void a_badly_scored_output_is_tried_again(void **state)
{
    (void)state;
    const Outcome outcome = review("vv", 0, -1.2F, TOKENS(AT(0), SENTENCE, AT(2), END));
    assert_int_equal(outcome.review.ruling, RULING_RETRY);
    assert_int_equal(outcome.passages, 1);
}

static void thinning_keeps_the_sound_and_the_weight_of_the_silence(void **state)
{
    (void)state;
    const size_t all = WINDOW / 2;
    for (size_t sounding = 1; sounding <= all; sounding += 37) {
        Thinning thinning = {0};
        assert_ok(thinning_choose(&thinning, sounding, all, &err), err);
        double weight = 0;
        for (size_t i = 0; i < thinning.count; i++) {
            weight += expf(thinning.key_bias[i]);
            assert_true(i == 0 || thinning.positions[i] > thinning.positions[i - 1]);
            assert_true(i >= sounding ||
                        (thinning.positions[i] == (Token)i && thinning.key_bias[i] == 0));
        }
        if (thinning.count > 0) {
            assert_float_equal(weight, all, 0.01);
            assert_int_equal(thinning.positions[thinning.count - 1], all - 1);
        }
        assert_true(sounding > all / 6 || (thinning.count > 0 && thinning.count < all / 3));
        thinning_free(&thinning);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steady_sounds_have_no_window),
        cmocka_unit_test(windows_end_in_pauses_and_skip_long_ones),
        cmocka_unit_test(speech_with_no_pause_is_all_in_windows),
        cmocka_unit_test(a_sound_output_is_kept_whole),
        cmocka_unit_test(skipped_speech_is_heard_again),
        cmocka_unit_test(text_with_no_speech_under_it_is_dropped),
        cmocka_unit_test(an_early_timestamp_repeats_no_word),
        cmocka_unit_test(a_guess_at_music_is_dropped_or_doubted),
        cmocka_unit_test(a_loop_is_cut_or_tried_again),
        cmocka_unit_test(a_badly_scored_output_is_tried_again),
        cmocka_unit_test(thinning_keeps_the_sound_and_the_weight_of_the_silence),
    };
    return cmocka_run_group_tests_name("safeguards", tests, NULL, NULL);
}
