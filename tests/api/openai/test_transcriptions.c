/* OpenAI's audio routes and beamd transcribe. transcripts.json has what transformers hears. */
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/client.h"
#include "tests/support/scratch.h"
#include "tests/support/speech.h"
#include "tests/support/testing.h"

#define TRANSCRIPTIONS "/v1/audio/transcriptions"
#define PLAIN "safeguards=false", "num_beams=1"
#define PLAIN_FLAGS "--safeguards=false", "--num-beams=1", "--threads=1"

enum {
    TRANSLATED_CASE = 2,
    LONG_CASE = 4,
};

static cJSON *reference;
static Buffer clip;
static char letters[4096]; /* the field that both cases suppress other tokens with */

static const cJSON *case_member(int index, const char *key)
{
    return json_get(cJSON_GetArrayItem(json_get(reference, "cases"), index), key);
}

static int start(void **state)
{
    Error err;
    assert_ok(reference = json_read_file("tests/fixtures/transcripts.json", &err), err);
    clip = buzz_wav((size_t)case_member(TRANSLATED_CASE, "samples")->valueint);
    char *ids =
        cJSON_PrintUnformatted(json_get(case_member(LONG_CASE, "parameters"), "suppress_tokens"));
    snprintf(letters, sizeof letters, "suppress_tokens=%s", ids);
    free(ids);
    *state = server_start(ARGS(TINY_WHISPER, TINY_T5, "--threads=1", "--max-audio-seconds=50"));
    return 0;
}

static int stop(void **state)
{
    (void)state;
    cJSON_Delete(reference);
    buffer_free(&clip);
    return 0;
}

static const Answer *upload(TestServer *server, const char *path, const Buffer *file,
                            const char *const *fields)
{
    Buffer form = form_of(file, fields);
    const Answer *answer =
        http_send(server, path, ARGS("Content-Type: " FORM_TYPE), (Bytes){form.data, form.size});
    buffer_free(&form);
    return answer;
}

static double number_at(const cJSON *object, const char *key)
{
    return cJSON_GetNumberValue(json_get(object, key));
}

/* The reference also keeps the timestamps of segments with no text, so only text is compared. */
static void assert_tokens(const cJSON *reply, int index)
{
    enum {
        FIRST_SPECIAL = 383
    };
    Buffer got = {0}, wanted = {0};
    const cJSON *segment, *token;
    cJSON_ArrayForEach (segment, json_get(reply, "segments")) {
        cJSON_ArrayForEach (token, json_get(segment, "tokens")) {
            if (token->valueint < FIRST_SPECIAL)
                buffer_printf(&got, "%d ", token->valueint);
        }
    }
    cJSON_ArrayForEach (token, case_member(index, "tokens")) {
        if (token->valueint < FIRST_SPECIAL)
            buffer_printf(&wanted, "%d ", token->valueint);
    }
    assert_string_equal(buffer_text(&got), wanted.data);
    buffer_free(&got);
    buffer_free(&wanted);
}

static void a_long_recording_has_the_references_tokens_and_times(void **state)
{
    Buffer file = buzz_wav((size_t)case_member(LONG_CASE, "samples")->valueint);
    const Answer *answer =
        upload(*state, TRANSCRIPTIONS, &file,
               ARGS(PLAIN, letters, "model=whisper-1", "language=EN", "temperature=0",
                    "prompt=", "response_format=verbose_json", "timestamp_granularities[]=word",
                    "timestamp_granularities[]=segment"));
    assert_answer(answer, 200, "'task':'transcribe','language':'english','duration':43.75");
    assert_answer(answer, 200, "'words':[{'word':'");
    assert_tokens(answer->json, LONG_CASE);
    const cJSON *times = case_member(LONG_CASE, "segments")->child;
    const cJSON *first = json_get(answer->json, "segments")->child;
    assert_true(fabs(number_at(first, "start") - times->child->valuedouble) < 1e-6);
    assert_true(fabs(number_at(first, "end") - times->child->next->valuedouble) < 1e-6);
    buffer_free(&file);
}

static void every_way_in_gives_the_references_translation(void **state)
{
#define TRANSLATE(...)                                                                             \
    upload(*state, "/v1/audio/translations", &clip, ARGS(PLAIN, letters, __VA_ARGS__))
    const Answer *answer = TRANSLATE("response_format=verbose_json");
    assert_tokens(answer->json, TRANSLATED_CASE);
    Buffer text = {0}, streamed = {0};
    buffer_append_text(&text, json_get(answer->json, "text")->valuestring);

    answer = TRANSLATE("include[]=logprobs");
    assert_string_equal(json_get(answer->json, "text")->valuestring, text.data);
    assert_answer(answer, 200, "'logprobs':[{'token':'m','logprob':-");
    assert_answer(answer, 200, "'usage':{'type':'duration','seconds':4}");

    const cJSON *event = TRANSLATE("stream=true")->json->child;
    for (; json_is_text(json_get(event, "type"), "transcript.text.delta"); event = event->next)
        buffer_append_text(&streamed, json_get(event, "delta")->valuestring);
    assert_string_equal(buffer_text(&streamed), text.data);
    assert_true(json_is_text(json_get(event, "type"), "transcript.text.done"));
    assert_true(json_is_text(json_get(event, "text"), text.data));

    buffer_append_text(&text, "\n");
    assert_string_equal(TRANSLATE("response_format=text")->body.data, text.data);
    assert_string_equal(http_header(*state, "Content-Type"), "text/plain; charset=utf-8");
    const Path path = scratch_write(scratch_folder().text, "a.wav", clip.data, clip.size);
#define COMMAND(...)                                                                               \
    ARGS("transcribe", TINY_WHISPER, path.text, "--task=translate", "--suppress-tokens",           \
         strchr(letters, '['), PLAIN_FLAGS, __VA_ARGS__)
    assert_prints(COMMAND("--format", "text"), "", text.data);

    assert_answer(TRANSLATE("response_format=vtt"), 200, "WEBVTT\n\n00:00:0");
    answer = TRANSLATE("response_format=SRT");
    assert_answer(answer, 200, "1\n00:00:0");
    assert_prints(COMMAND("--format=srt", "--return-timestamps", "word"), "", answer->body.data);
    buffer_free(&text);
    buffer_free(&streamed);
}

static void logprobs_keep_a_character_of_several_tokens(void **state)
{
    const Answer *answer =
        upload(*state, TRANSCRIPTIONS, &clip, ARGS(PLAIN, "choices=龘", "include[]=logprobs"));
    assert_answer(answer, 200, "'bytes':[233,190,152]}]");
    assert_answer(answer, 200, "{'token':'','logprob':");
}

static void refuses_bad_requests_with_their_cause(void **state)
{
    static const struct {
        const char *fields[3];
        long status;
        const char *cause;
    } cases[] = {
        {{"model=t5"}, 400, "does not transcribe"},
        {{"model=gpt-4o-transcribe"}, 404, "this server has"},
        {{"response_format=diarized_json"}, 400, "choose json"},
        {{"response_format=srt", "stream=true"}, 400, "cannot be streamed"},
        {{"timestamp_granularities[]=word"}, 400, "verbose_json"},
        {{"timestamp_granularities[]=letter"}, 400, "letter"},
        {{"language=en", "language=de"}, 400, "twice"},
        {{"language=Klingon"}, 400, "Klingon"},
        {{"prompt=\xFF"}, 400, "UTF-8"},
        {{"num_beems=2"}, 400, "num_beems"},
        {{"file=again"}, 400, "two files"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_answer(upload(*state, TRANSCRIPTIONS, &clip, cases[i].fields), cases[i].status,
                      cases[i].cause);
    assert_answer(upload(*state, TRANSCRIPTIONS, NULL, ARGS(PLAIN)), 400, "is missing");
    assert_answer(http_post(*state, TRANSCRIPTIONS, "{}"), 400, "multipart/form-data");
    Buffer file = buzz_wav((size_t)51 * 16000);
    assert_answer(upload(*state, TRANSCRIPTIONS, &file, ARGS(PLAIN)), 413, "--max-audio-seconds");
    buffer_free(&file);
}

static void a_cut_file_is_never_taken_without_a_word(void **state)
{
    const Buffer cut = {.data = clip.data, .size = clip.size / 2};
    assert_answer(upload(*state, TRANSCRIPTIONS, &cut, ARGS(PLAIN)), 400, "is cut short");
#define ALLOWED(field)                                                                             \
    upload(*state, TRANSCRIPTIONS, &cut, ARGS(PLAIN, "allow_damaged=True", field))
    assert_answer(ALLOWED("stream=false"), 200, "'warnings':['the WAV file is cut short");
    assert_answer(ALLOWED("stream=true"), 200, "'warnings':['the WAV file is cut short");
    assert_answer(ALLOWED("response_format=vtt"), 200, "NOTE the WAV file is cut short");
    assert_contains(http_header(*state, "X-Warning"), "is cut short");

    const Path path = scratch_write(scratch_folder().text, "cut.wav", cut.data, cut.size);
    Finished run = program_run(ARGS("transcribe", TINY_WHISPER, path.text, (AUDIO "/chirp.mp3"),
                                    "--format=json", PLAIN_FLAGS),
                               "");
    assert_int_equal(run.status, 1);
    assert_contains(run.err.data, "cut.wav: the WAV file is cut short");
    assert_contains(run.out.data, "\n{\"file\":\"" AUDIO "/chirp.mp3\",\"text\":");
    finished_free(&run);
}

/* An hour at 320 kbit/s, which any other route refuses. */
static void an_hour_of_mp3_is_let_in(void **state)
{
#define HEAD                                                                                       \
    " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 144000000\r\nExpect: 100-continue\r\n\r\n"
    const char *const cases[][2] = {{"POST " TRANSCRIPTIONS HEAD, "100 Continue"},
                                    {"POST /v1/completions" HEAD, "413"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const int socket = socket_open(*state);
        socket_send(socket, cases[i][0]);
        socket_expect(socket, cases[i][1]);
        close(socket);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_recording_has_the_references_tokens_and_times),
        cmocka_unit_test(every_way_in_gives_the_references_translation),
        cmocka_unit_test(logprobs_keep_a_character_of_several_tokens),
        cmocka_unit_test(refuses_bad_requests_with_their_cause),
        cmocka_unit_test(a_cut_file_is_never_taken_without_a_word),
        cmocka_unit_test(an_hour_of_mp3_is_let_in),
        cmocka_unit_test(server_stops_cleanly),
    };
    return cmocka_run_group_tests_name("transcriptions", tests, start, stop);
}
