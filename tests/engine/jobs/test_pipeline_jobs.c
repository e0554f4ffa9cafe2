/* Pipelines in the scheduler: company, streams, failures and cancellation. */
#include "engine/models/pipeline/pipeline.h"
#include "tests/support/client.h"
#include "tests/support/generating.h"
#include "tests/support/piping.h"
#include "tests/support/tensors.h"
#include "tests/support/testing.h"

enum {
    REQUESTS = 24
};

/* Two rows of ids that depend on `seed`, and a temperature if it is not NULL. Each ' stands for ".
 */
static cJSON *make_request(int seed, int first_id, const char *temperature, const char *parameters)
{
    Buffer text = {0};
    const int length = 2 + seed % 2;
    buffer_printf(&text, "{'inputs': [{'datatype': 'INT64', 'shape': [2, %d], 'data': [%d", length,
                  first_id);
    for (int i = 1; i < 2 * length; i++)
        buffer_printf(&text, ", %d", (seed * i + seed / 8) % 8);
    if (temperature)
        buffer_printf(&text, "]}, {'datatype': 'FP32', 'shape': [], 'data': [%s", temperature);
    buffer_printf(&text, "]}], 'parameters': {%s}}", parameters);
    Buffer json = with_double_quotes(buffer_text(&text));
    Error err;
    cJSON *request = json_parse(json.data, json.size, &err);
    assert_ok(request, err);
    buffer_free(&text);
    buffer_free(&json);
    return request;
}

static cJSON *varied_request(const Model *model, int seed, int first_id)
{
    static const char *const settings[] = {
        "'num_beams': 1",
        "'num_beams': 4, 'eos_token_id': 1, 'num_return_sequences': 2",
        ("'num_beams': 2, 'no_repeat_ngram_size': 3, 'encoder_no_repeat_ngram_size': 2, "
         "'max_new_tokens': 4"),
        "'do_sample': true, 'seed': 7, 'num_beams': 1, 'num_return_sequences': 3",
        "'eos_token_id': 2, 'min_new_tokens': 3, 'length_penalty': 1",
    };
    const char *temperature = model_pipeline(model)->graph->inputs.count == 1 ? NULL
                              : seed % 3                                      ? "0.5"
                                                                              : "2";
    return make_request(seed, first_id, temperature, settings[seed % (int)COUNT_OF(settings)]);
}

static Job *submit_request(Scheduler *scheduler, Model *model, cJSON *request, bool stream)
{
    Job *job = submit_case(scheduler, model, request, stream);
    cJSON_Delete(request);
    return job;
}

/* The lane is held while they queue, so that they all arrive together, among requests that fail
 * and requests that are cancelled. */
static void check_in_company(Model *model, Job *const *alone, SchedulerOptions options)
{
    Scheduler *scheduler = start_scheduler(options);
    Checkpoint blocker = checkpoint_open("t5", options.kernels);
    Hold hold;
    hold_lane(&hold, scheduler, blocker.model, 2);
    Job *good[REQUESTS], *bad[REQUESTS], *unwanted[REQUESTS];
    for (int i = 0; i < REQUESTS; i++) {
        good[i] = submit_request(scheduler, model, varied_request(model, i, 1), i % 2);
        bad[i] =
            i % 6 ? NULL : submit_request(scheduler, model, varied_request(model, i, 99), false);
        unwanted[i] = submit_request(scheduler, model, varied_request(model, i, 2), false);
    }
    release_lane(&hold);
    for (int i = 0; i < REQUESTS; i++) {
        job_release(unwanted[REQUESTS - 1 - i]);
        const Tensor *outputs = awaited_outputs(good[i]);
        for (size_t j = 0; j < model_pipeline(model)->graph->outputs.count; j++)
            assert_tensors_equal("in company", &outputs[j], &awaited_outputs(alone[i])[j]);
        Error err;
        if (bad[i])
            assert_refused(job_wait(bad[i], &err), err, ERR_INVALID, "step 1 (encoder.onnx): ");
        job_release(good[i]);
        job_release(bad[i]);
    }
    job_release(hold.job);
    scheduler_stop(scheduler);
    checkpoint_close(&blocker);
}

static void answers_are_the_same_under_load(void **state)
{
    (void)state;
    static const char *const names[] = {"traced",       "growing_traced", "chained",
                                        "scalar_input", "quantised",      "run_only"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        SchedulerOptions options = roomy_options();
        Model *model = open_pipeline(names[i], options.kernels);
        Scheduler *scheduler = start_scheduler(options);
        Job *alone[REQUESTS];
        for (int j = 0; j < REQUESTS; j++) {
            alone[j] = submit_request(scheduler, model, varied_request(model, j, 1), false);
            awaited_outputs(alone[j]);
        }
        check_in_company(model, alone, options);
        options.threads = 3;
        check_in_company(model, alone, options);
        options.lane_threads = 1;
        options.max_batch_rows = 5;
        check_in_company(model, alone, options);
        for (int j = 0; j < REQUESTS; j++)
            job_release(alone[j]);
        scheduler_stop(scheduler);
        model_release(model);
    }
}

typedef struct {
    sem_t reached;
    sem_t released;
    bool has_paused;
} Pause;

static void pause_once(void *context)
{
    Pause *pause = context;
    if (pause->has_paused)
        return;
    pause->has_paused = true;
    sem_post(&pause->reached);
    sem_wait(&pause->released);
}

static void ids_stream_before_the_end_and_join_to_the_answer(void **state)
{
    (void)state;
    enum {
        STEPS = 200
    };
    Scheduler *scheduler = start_scheduler(roomy_options());
    Model *model = open_pipeline("plain", kernels_available(0));
    cJSON *request = make_request(3, 1, NULL, "'max_new_tokens': 200");
    Job *whole = submit_case(scheduler, model, request, false);
    const int64_t *expected = awaited_outputs(whole)[0].data;
    assert_null(take_events(whole));

    Error err;
    Pause pause = {0};
    sem_init(&pause.reached, 0, 0);
    sem_init(&pause.released, 0, 0);
    Job *job = job_of_case(model, request, true, &err);
    assert_ok(job && scheduler_submit(scheduler, job, pause_once, &pause, &err), err);
    sem_wait(&pause.reached);
    assert_int_equal(scheduler_load(scheduler).running, 1);
    sem_post(&pause.released);
    awaited_outputs(job);

    size_t sent[2] = {0};
    GenerationEvent *events = take_events(job);
    require(events && events->piece.tokens.count < STEPS / 2, "the first event came late");
    for (const GenerationEvent *event = events; event; event = next_event(event)) {
        for (size_t i = 0; i < event->piece.tokens.count; i++)
            assert_int_equal(event->piece.tokens.ids[i],
                             expected[event->input * STEPS + sent[event->input]++]);
    }
    assert_int_equal(sent[0], STEPS);
    assert_int_equal(sent[1], STEPS);
    free_events(events);
    job_release(job);
    job_release(whole);
    cJSON_Delete(request);
    model_release(model);
    scheduler_stop(scheduler);
}

static void assert_fails(Model *model, size_t budget, cJSON *request, const char *message)
{
    SchedulerOptions options = roomy_options();
    options.memory_budget = budget;
    Scheduler *scheduler = start_scheduler(options);
    Error err;
    Job *job = job_of_case(model, request, false, &err);
    require(!(job && scheduler_submit(scheduler, job, NULL, NULL, &err) && job_wait(job, &err)),
            "it succeeded, without '%s'", message);
    assert_contains(err.message, message);
    job_release(job);
    cJSON_Delete(request);
    scheduler_stop(scheduler);
}

static void bad_requests_and_bad_scores_are_errors(void **state)
{
    (void)state;
    static const struct {
        const char *pipeline;
        const char *temperature;
        const char *parameters;
        const char *message;
    } cases[] = {
        {"scalar_input", "'NaN'", "", "scores are NaN"},
        {"scalar_input", NULL, "", "input 'temperature' is missing"},
        {"sparse", NULL, "'suppress_tokens': [0, 1, 3]",
         "ban every token that has any probability"},
        {"plain", NULL, "'beams': 2", "unknown parameter 'beams'"},
        {"plain", NULL, "'prefix': 'x'", "'prefix' needs text"},
        {"plain", NULL, "'decoder_start_token_id': null", "needs a 'decoder_start_token_id'"},
        {"chained", NULL, "'eos_token_id': 9", "step 2 (decoder.onnx): 'eos_token_id'"},
        {"plain", NULL, "'max_new_tokens': 60000, 'num_beams': 9", "(--memory-budget)"},
        {"growing", NULL, "'max_new_tokens': 1000, 'num_beams': 30", "past the memory limit"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Model *model = open_pipeline(cases[i].pipeline, kernels_available(0));
        assert_fails(model, MEBIBYTE, make_request(0, 1, cases[i].temperature, cases[i].parameters),
                     cases[i].message);
        model_release(model);
    }
}

static void logits_that_are_called_probabilities_are_an_error(void **state)
{
    (void)state;
    cJSON *document =
        cJSON_Duplicate(json_get(json_get(pipeline_fixtures(), "pipelines"), "plain"), true);
    cJSON *step = cJSON_GetArrayItem(json_get(document, "steps"), 1);
    cJSON_ReplaceItemInObject(step, "scores", cJSON_CreateString("logits"));
    char *text = cJSON_Print(document);
    Error err;
    Model *model = model_load(pipeline_folder_of_text(text).text,
                              &(ModelOptions){.kernels = kernels_available(0)}, &err);
    assert_ok(model, err);
    assert_fails(model, MEBIBYTE, make_request(0, 1, NULL, ""), "not probabilities");
    model_release(model);
    cJSON_Delete(document);
    free(text);
}

static void a_later_step_never_reads_padding_that_nobody_chose(void **state)
{
    (void)state;
    cJSON *document =
        cJSON_Duplicate(json_get(json_get(pipeline_fixtures(), "pipelines"), "chained"), true);
    cJSON *parameters =
        cJSON_GetObjectItem(cJSON_GetArrayItem(json_get(document, "steps"), 1), "parameters");
    cJSON_DeleteItemFromObject(parameters, "eos_token_id");
    cJSON_DeleteItemFromObject(parameters, "pad_token_id");
    char *text = cJSON_Print(document);
    Error err;
    Model *model = model_load(pipeline_folder_of_text(text).text,
                              &(ModelOptions){.kernels = kernels_available(0)}, &err);
    assert_ok(model, err);
    assert_fails(model, MEBIBYTE,
                 make_request(0, 1, NULL, "'eos_token_id': 1, 'num_return_sequences': 3"),
                 "set 'pad_token_id'");
    model_release(model);
    cJSON_Delete(document);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_are_the_same_under_load),
        cmocka_unit_test(ids_stream_before_the_end_and_join_to_the_answer),
        cmocka_unit_test(bad_requests_and_bad_scores_are_errors),
        cmocka_unit_test(logits_that_are_called_probabilities_are_an_error),
        cmocka_unit_test(a_later_step_never_reads_padding_that_nobody_chose),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
