/* The job, on the tiny Whisper, beside what tests/fixtures/make_transcripts.py had transformers
 * make of the same sound. */
#include <math.h>
#include <stdio.h>

#include "engine/base/utf8.h"
#include "engine/jobs/inference.h"
#include "engine/jobs/transcribe/mel.h"
#include "engine/jobs/transcribe/transcribe.h"
#include "tests/support/generating.h"
#include "tests/support/speech.h"
#include "tests/support/testing.h"

enum {
    SHORT = 52345,
    LONG = 700001,
    WINDOW_FRAMES = 3000,
};

static Error err;
static Model *model;
static Scheduler *scheduler;
static cJSON *expected;
static float sound[LONG];

static int set_up(void **state)
{
    (void)state;
    const ModelOptions options = {.kernels = kernels_available(0), .threads = 1};
    assert_ok(model = model_load("tests/fixtures/whisper", &options, &err), err);
    assert_ok(expected = json_read_file("tests/fixtures/transcripts.json", &err), err);
    scheduler = start_scheduler(roomy_options());
    for (int64_t at = 0; at < LONG; at++)
        sound[at] = (float)buzz_at(at) / 32768;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    scheduler_stop(scheduler);
    model_release(model);
    cJSON_Delete(expected);
    return 0;
}

static Job *create_from(const float *samples, size_t count, const cJSON *parameters)
{
    const TranscriptionRequest request = {
        .audio = audio_open_samples(samples, count, &(AudioOptions){0}, &err),
        .parameters = parameters,
        .stream = true};
    assert_ok(request.audio, err);
    return transcription_create(model, &request, &err);
}

static Job *create(const float *samples, size_t count, const char *json)
{
    cJSON *parameters = cJSON_Parse(json);
    require(parameters, "%s is not JSON", json);
    Job *job = create_from(samples, count, parameters);
    cJSON_Delete(parameters);
    return job;
}

static Job *submit(Scheduler *to, Job *job)
{
    assert_ok(job && scheduler_submit(to, job, NULL, NULL, &err), err);
    return job;
}

static void append(Buffer *buffer, Span text)
{
    assert_int_equal(utf8_valid_prefix(text.data, text.size), text.size);
    buffer_append(buffer, text.data, text.size);
}

static void assert_parts_join(const Transcript *transcript)
{
    Buffer all = {0};
    for (size_t i = 0; i < transcript->segment_count; i++) {
        const TranscriptSegment *segment = &transcript->segments[i];
        const size_t start = all.size;
        for (size_t word = 0; word < segment->word_count; word++)
            append(&all, segment->words[word].text);
        if (segment->word_count == 0)
            append(&all, segment->text);
        assert_string_equal(buffer_text(&all) + start, segment->text.data);
    }
    const Span joined = {buffer_text(&all), all.size};
    assert_string_equal(joined.data + spaces_end(joined, 0), transcript->text.data);
    buffer_free(&all);
}

/* Checks that its events, segments and words each join to its text. */
static const Transcript *finish(Job *job, size_t *event_count)
{
    assert_ok(job_wait(job, &err), err);
    const Transcript *transcript = transcription_result(job);
    assert_parts_join(transcript);
    bool has_more;
    JobEvent *events = job_take_events(job, SIZE_MAX, &has_more);
    Buffer text = {0};
    size_t segments = 0, count = 0;
    for (const JobEvent *at = events; at; at = at->next, count++) {
        const TranscriptionEvent *event = (const TranscriptionEvent *)at;
        append(&text, event->text);
        segments += event->segment_count;
    }
    assert_string_equal(buffer_text(&text), transcript->text.data);
    assert_int_equal(segments, transcript->segment_count);
    const TranscriptionProgress progress = transcription_progress(job);
    assert_true(progress.done == progress.total && progress.total == transcript->duration);
    buffer_free(&text);
    job_events_free(events);
    if (event_count)
        *event_count = count;
    return transcript;
}

static void features_are_those_of_transformers(void **state)
{
    (void)state;
    static float features[WINDOW_FRAMES * 128];
    const Excerpt excerpt = {.count = SHORT, .samples = sound};
    const Signal signal = {&excerpt, 0, (size_t)WINDOW_FRAMES * FRAME_SAMPLES};
    const cJSON *values, *frame;
    cJSON_ArrayForEach (values, json_get(expected, "features")) {
        const size_t bins = strtoul(values->string, NULL, 10);
        float peak = -INFINITY;
        assert_ok(mel_spectrogram(&signal, (Frames){0, WINDOW_FRAMES}, bins, kernels_available(0),
                                  NULL, features, &peak, &err),
                  err);
        mel_normalize(features, WINDOW_FRAMES * bins, peak);
        const cJSON *value = values->child;
        cJSON_ArrayForEach (frame, json_get(expected, "frames")) {
            for (size_t bin = 0; bin < bins; bin++, value = value->next)
                assert_float_equal(features[frame->valueint * bins + bin], value->valuedouble,
                                   1e-4);
        }
    }
}

static bool has_time(const cJSON *times, double time)
{
    const cJSON *other;
    cJSON_ArrayForEach (other, times) {
        if (fabs(other->valuedouble - time) < 1e-3)
            return true;
    }
    return false;
}

static void assert_times_match(const Transcript *transcript, const cJSON *test)
{
    const cJSON *times = json_get(test, "segments")->child, *edges = json_get(test, "word_edges");
    for (size_t i = 0; i < transcript->segment_count; i++) {
        const TranscriptSegment *segment = &transcript->segments[i];
        while (times && !(has_time(times, segment->start) && has_time(times, segment->end)))
            times = times->next;
        require(times, "no segment is from %g to %g", segment->start, segment->end);
        assert_true(segment->word_count > 0);
        for (const TranscriptWord *word = segment->words;
             word < segment->words + segment->word_count; word++)
            require(has_time(edges, word->start) && has_time(edges, word->end),
                    "no word is from %g to %g", word->start, word->end);
    }
}

/* Gives a job with each row's tokens, as a job has no other way to give those of blank segments. */
static Job *infer(const float *const *rows, size_t count, size_t length, const cJSON *parameters)
{
    Tensor audio;
    const Shape shape = shape_matrix(count, length);
    tensor_describe(&audio, DTYPE_F32, &shape);
    audio.data = malloc(tensor_bytes(&audio));
    require(audio.data, "no memory");
    for (size_t row = 0; row < count; row++)
        memcpy((float *)audio.data + row * length, rows[row], length * sizeof(float));
    InferenceRequest request = {.inputs = &audio, .parameters = parameters};
    Job *job = submit(scheduler, inference_create(model, &request, &err));
    assert_ok(job_wait(job, &err), err);
    return job;
}

static void without_safeguards_it_follows_transformers(void **state)
{
    (void)state;
    const cJSON *test, *token;
    cJSON_ArrayForEach (test, json_get(expected, "cases")) {
        const size_t length = (size_t)json_get(test, "samples")->valueint;
        const cJSON *parameters = json_get(test, "parameters"), *tokens = json_get(test, "tokens");
        Job *job = infer((const float *[]){sound}, 1, length, parameters);
        const Tensor *sequences = inference_outputs(job, &err);
        assert_ok(sequences, err);
        assert_int_equal(sequences->shape.dims[2], cJSON_GetArraySize(tokens));
        const int64_t *found = sequences->data;
        cJSON_ArrayForEach (token, tokens)
            assert_int_equal(*found++, token->valueint);
        job_release(job);

        job = submit(scheduler, create_from(sound, length, parameters));
        const Transcript *transcript = finish(job, NULL);
        assert_true(transcript->segment_count > 0);
        if (cJSON_IsString(json_get(parameters, "return_timestamps")))
            assert_times_match(transcript, test);
        job_release(job);
    }
}

static void text_streams_before_its_window_ends(void **state)
{
    (void)state;
    Job *job = create(sound, SHORT, "{\"safeguards\": false, \"num_beams\": 1}");
    size_t events;
    const Transcript *transcript = finish(submit(scheduler, job), &events);
    assert_true(events > transcript->segment_count + 1);
    job_release(job);
}

static void assert_same(const Transcript *a, const Transcript *b)
{
    assert_string_equal(a->text.data, b->text.data);
    assert_int_equal(a->segment_count, b->segment_count);
    for (size_t i = 0; i < a->segment_count; i++) {
        const TranscriptSegment *one = &a->segments[i], *other = &b->segments[i];
        assert_true(one->start == other->start && one->end == other->end);
        assert_int_equal(one->token_count, other->token_count);
        assert_memory_equal(one->log_probabilities, other->log_probabilities,
                            one->token_count * sizeof(float));
    }
}

static bool keeps_a_retry(const Transcript *transcript)
{
    bool was_retried = false;
    for (size_t i = 0; i < transcript->segment_count; i++) {
        const TranscriptSegment *segment = &transcript->segments[i];
        was_retried |= segment->temperature > 0;
        assert_true(segment->start <= segment->end && segment->end <= transcript->duration);
        assert_true(i == 0 || segment[-1].start <= segment->start);
    }
    return was_retried;
}

static void retries_give_the_same_text_under_load(void **state)
{
    (void)state;
    char json[160];
    Job *alone = NULL;
    const Transcript *transcript = NULL;
    /* A retry is kept only if it beats the first try, which is a matter of chance. */
    for (int seed = 0; !transcript || !keeps_a_retry(transcript); seed++) {
        require(seed < 20, "no retry was kept");
        snprintf(json, sizeof json,
                 "{\"return_timestamps\": \"word\", \"language\": \"de\", \"num_beams\": 1, "
                 "\"no_repeat_ngram_size\": 1, \"max_new_tokens\": 20, \"seed\": %d}",
                 seed);
        job_release(alone);
        alone = submit(scheduler, create(sound, LONG, json));
        transcript = finish(alone, NULL);
    }

    SchedulerOptions options = roomy_options();
    options.threads = 3;
    options.lane_threads = 2;
    Scheduler *busy = start_scheduler(options);
    Job *cancelled = submit(busy, create(sound, LONG, json));
    Job *jobs[] = {submit(busy, create(sound, LONG, json)),
                   submit(busy, create(sound, LONG, json))};
    job_release(cancelled);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        assert_same(finish(jobs[i], NULL), transcript);
        job_release(jobs[i]);
    }
    scheduler_stop(busy);
    job_release(alone);
}

static void silence_has_no_text_and_no_language(void **state)
{
    (void)state;
    static const float silence[SHORT];
    for (size_t length = 0; length <= SHORT; length += SHORT) {
        Job *job = submit(scheduler, create(silence, length, "{}"));
        const Transcript *transcript = finish(job, NULL);
        assert_string_equal(transcript->text.data, "");
        assert_null(transcript->language);
        job_release(job);
    }
}

static void each_row_of_a_tensor_is_a_recording(void **state)
{
    (void)state;
    static const float silence[SHORT];
    const float *const rows[] = {sound, silence, sound + SHORT};
    cJSON *parameters = cJSON_Parse("{\"safeguards\": false, \"num_beams\": 2}");
    Job *batch = infer(rows, COUNT_OF(rows), SHORT, parameters);
    size_t index;
    assert_ok(signature_find(model, SIDE_OUTPUT, "text_output", &index, &err), err);
    const Tensor *outputs = inference_outputs(batch, &err);
    assert_ok(outputs, err);
    const Bytes *texts = outputs[index].data;
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        Job *job = submit(scheduler, create_from(rows[row], SHORT, parameters));
        assert_true(span_equals((Span){texts[row].data, texts[row].size}, finish(job, NULL)->text));
        job_release(job);
    }
    job_release(batch);
    cJSON_Delete(parameters);
}

static void constraints_hold(void **state)
{
    (void)state;
    Job *job =
        submit(scheduler, create(sound, SHORT, "{\"choices\": [\"lights on\", \" (off) \"]}"));
    const char *text = finish(job, NULL)->text.data;
    require(strcmp(text, "lights on") == 0 || strcmp(text, "(off)") == 0, "it wrote '%s'", text);
    job_release(job);

    job = create(sound, SHORT, "{\"force_words\": \"zebra\", \"return_timestamps\": \"word\"}");
    assert_contains(finish(submit(scheduler, job), NULL)->text.data, "zebra");
    job_release(job);
}

static void a_language_has_many_spellings(void **state)
{
    (void)state;
    static const char *const spellings[] = {"de", "DE", "de-AT", "deu", " German ", "<|de|>"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        char json[64];
        snprintf(json, sizeof json, "{\"language\": \"%s\"}", spellings[i]);
        Job *job = submit(scheduler, create(sound, 0, json));
        assert_string_equal(finish(job, NULL)->language_name, "german");
        job_release(job);
    }
}

static void bad_parameters_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"language\": \"klingon\"}", "this model knows "},
        {"{\"language\": 5}", "'language'"},
        {"{\"task\": \"sing\"}", "'task' must be"},
        {"{\"return_timestamps\": \"letter\"}", "\"word\""},
        {"{\"prompt\": \"a <|en|>\"}", "own tokens"},
        {"{\"stop\": \"a\"}", "'stop' does not apply to speech"},
        {"{\"num_return_sequences\": 2}", "'num_return_sequences' does not apply"},
        {"{\"beams\": 2}", "unknown parameter 'beams'"},
        {"{\"force_words\": \"a\"}", "up to 30 seconds"},
        {"[]", "must be an object"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(create(sound, LONG, cases[i][0]), err, ERR_INVALID, cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(features_are_those_of_transformers),
        cmocka_unit_test(without_safeguards_it_follows_transformers),
        cmocka_unit_test(text_streams_before_its_window_ends),
        cmocka_unit_test(retries_give_the_same_text_under_load),
        cmocka_unit_test(silence_has_no_text_and_no_language),
        cmocka_unit_test(each_row_of_a_tensor_is_a_recording),
        cmocka_unit_test(constraints_hold),
        cmocka_unit_test(a_language_has_many_spellings),
        cmocka_unit_test(bad_parameters_are_refused),
    };
    return cmocka_run_group_tests_name("transcribe", tests, set_up, tear_down);
}
