/* Passes of a tiny Whisper's decoder over one window, against transformers' model. */
#include <math.h>

#include "engine/base/file.h"
#include "tests/support/generating.h"
#include "tests/support/lone_work.h"
#include "tests/support/testing.h"

#define FOLDER "tests/fixtures/whisper"

enum {
    FRAMES = 3000,
    BINS = 80,
    PROMPT = 6,
    SHOWN_LOGITS = 24,
    NEW_TOKENS = 12,
    ALIGNED = 2 * PROMPT * FRAMES / 2,
};

/* The first pass scores and aligns the prompt, the second searches, and the third is the first. */
typedef struct {
    SpeechInput input; /* first, so that the work's inputs lead back here */
    SearchSpec reading;
    SearchSpec searching;
    int encodings;
    int passes;
    float logits[3][PROMPT][SHOWN_LOGITS];
    float alignment[3][ALIGNED];
    Token searched[NEW_TOKENS];
} Window;

static bool write_features(Work *work, Workspace *workspace, float *out, Error *err)
{
    (void)workspace, (void)err;
    ((Window *)work->inputs)->encodings++;
    for (int frame = 0; frame < FRAMES; frame++) {
        for (int bin = 0; bin < BINS; bin++)
            *out++ = (float)((frame * 7 + bin * 13) % 31 - 15) / 16;
    }
    return true;
}

static void take_logits(Work *work, const Kernels *kernels, size_t position, float *logits)
{
    (void)kernels;
    Window *window = (Window *)work->inputs;
    memcpy(window->logits[window->passes][position], logits, SHOWN_LOGITS * sizeof *logits);
}

static bool next_pass(Task *task, bool *again, Error *err)
{
    (void)err;
    Work *work = &task->work;
    Window *window = (Window *)work->inputs;
    if (work->search) {
        const Hypothesis best = search_result(work->search, 0);
        memcpy(window->searched, best.tokens, best.length * sizeof *best.tokens);
    } else {
        memcpy(window->alignment[window->passes], work->alignment, ALIGNED * sizeof(float));
    }
    *again = ++window->passes < 3;
    work->spec = window->passes == 1 ? window->searching : window->reading;
    work->scored.count = window->passes == 1 ? PROMPT - 1 : 0;
    return true;
}

static void check_passes(Scheduler *scheduler, Model *model, const cJSON *expected)
{
    Error err;
    const Generator *generator = model_transcriber(model)->generator;
    Token prompt[PROMPT];
    for (int i = 0; i < PROMPT; i++)
        prompt[i] = cJSON_GetArrayItem(json_get(expected, "prompt"), i)->valueint;
    GenerationOptions options;
    assert_ok(generator->read_options(generator->context, &options, &err), err);
    options.num_beams = 3;

    Window *window = test_calloc(1, sizeof *window);
    window->input = (SpeechInput){.frames = FRAMES, .write_features = write_features};
    window->reading = window->searching = (SearchSpec){.prompt = prompt, .prompt_length = PROMPT};
    window->searching.options = &options;
    window->searching.constraints = &(Constraints){0};
    window->searching.vocabulary = generator->vocabulary;
    window->searching.max_new_tokens = NEW_TOKENS;
    const Work work = {.spec = window->reading,
                       .scored = {.count = PROMPT, .take = take_logits},
                       .wants = WANT_ALIGNMENT,
                       .inputs = window,
                       .largest_pass = &window->searching};
    assert_ok(run_works(scheduler, model, &work, 1, next_pass, &err), err);

    assert_int_equal(window->encodings, 1);
    assert_floats_near(window->logits[0][0], 1, json_get(expected, "logits"), 2e-3, "logits");
    assert_floats_near(window->alignment[0], 100, json_get(expected, "alignment"), 1e-5, "heads");
    assert_memory_equal(window->logits[0], window->logits[1],
                        (PROMPT - 1) * sizeof window->logits[0][0]);
    assert_memory_equal(window->alignment[0], window->alignment[2], sizeof window->alignment[0]);
    for (int i = 0; i < NEW_TOKENS; i++)
        assert_int_equal(window->searched[i],
                         cJSON_GetArrayItem(json_get(expected, "searched"), i)->valueint);
    options_free(&options);
    test_free(window);
}

static void a_window_is_encoded_once_for_all_its_passes(void **state)
{
    (void)state;
    Error err;
    cJSON *expected = json_read_file(FOLDER "/expected.json", &err);
    assert_ok(expected, err);
    const SchedulerOptions options = roomy_options();
    Scheduler *scheduler = start_scheduler(options);
    Model *model = model_load(FOLDER, &(ModelOptions){.kernels = options.kernels}, &err);
    assert_ok(model, err);
    assert_refused(model_generator(model, &err), err, ERR_UNSUPPORTED, "takes speech");
    check_passes(scheduler, model, expected);
    scheduler_stop(scheduler);
    model_release(model);
    cJSON_Delete(expected);
}

typedef struct {
    SpeechInput input;
    float logits[SHOWN_LOGITS];
} Silence;

static bool write_silence(Work *work, Workspace *workspace, float *out, Error *err)
{
    (void)workspace, (void)err;
    memset(out, 0, ((Silence *)work->inputs)->input.frames * BINS * sizeof *out);
    return true;
}

static void take_first_logits(Work *work, const Kernels *kernels, size_t position, float *logits)
{
    (void)kernels, (void)position;
    memcpy(((Silence *)work->inputs)->logits, logits, SHOWN_LOGITS * sizeof *logits);
}

static float largest_difference(const Silence *a, const Silence *b)
{
    float largest = 0;
    for (int i = 0; i < SHOWN_LOGITS; i++)
        largest = fmaxf(largest, fabsf(a->logits[i] - b->logits[i]));
    return largest;
}

static void a_position_can_count_as_several(void **state)
{
    (void)state;
    Error err;
    static const Token repeated[] = {0, 7, 7, 7, 900}, once[] = {0, 7, 900}, prompt[] = {384};
    const float bias[] = {0, logf(3), 0};
    Silence inputs[] = {{.input = {2 * COUNT_OF(repeated), write_silence, repeated, NULL}},
                        {.input = {2 * COUNT_OF(once), write_silence, once, bias}},
                        {.input = {2 * COUNT_OF(once), write_silence, once, NULL}}};
    Work works[COUNT_OF(inputs)];
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        works[i] = (Work){.spec = {.prompt = prompt, .prompt_length = 1},
                          .scored = {.count = 1, .take = take_first_logits},
                          .inputs = &inputs[i]};
    const SchedulerOptions options = roomy_options();
    Scheduler *scheduler = start_scheduler(options);
    Model *model = model_load(FOLDER, &(ModelOptions){.kernels = options.kernels}, &err);
    assert_ok(model && run_works(scheduler, model, works, COUNT_OF(works), NULL, &err), err);
    assert_true(largest_difference(&inputs[0], &inputs[1]) < 1e-3F);
    assert_true(largest_difference(&inputs[0], &inputs[2]) > 1e-2F);
    scheduler_stop(scheduler);
    model_release(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_is_encoded_once_for_all_its_passes),
        cmocka_unit_test(a_position_can_count_as_several),
    };
    return cmocka_run_group_tests_name("whisper", tests, NULL, NULL);
}
