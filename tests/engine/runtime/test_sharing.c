/* How a thread's time is shared, on a clock that counts work. */
#include "engine/base/clock.h"
#include "engine/jobs/inference.h"
#include "tests/support/generating.h"
#include "tests/support/program.h"
#include "tests/support/simulated_time.h"
#include "tests/support/testing.h"

enum {
    MOST_INPUTS = 30,
    MOST_TOKENS = 600,
};

static Model *t5, *flan, *llama, *blocker, *pronounce, *square;

/* For `square`, `tokens` is the size of its input. */
typedef struct {
    Model **model;
    size_t inputs;
    size_t tokens;
    int steps;
    int beams;
    bool streams;
} Request;

static int load(void **state)
{
    (void)state;
    Error err;
    const ModelOptions options = {.kernels = kernels_available(0)};
    t5 = model_load(CHECKPOINTS "/t5", &options, &err);
    flan = model_load(CHECKPOINTS "/flan-t5", &options, &err);
    llama = model_load(CHECKPOINTS "/llama", &options, &err);
    blocker = model_load(CHECKPOINTS "/t5", &options, &err);
    pronounce = model_load("config/pronounce", &options, &err);
    square = model_load(ONNX_MODELS "/square.onnx", &options, &err);
    return t5 && flan && llama && blocker && pronounce && square ? 0 : -1;
}

static int unload(void **state)
{
    (void)state;
    Model *const models[] = {t5, flan, llama, blocker, pronounce, square};
    for (size_t i = 0; i < COUNT_OF(models); i++)
        model_release(models[i]);
    return 0;
}

static Job *create_search(Request request, Error *err)
{
    int64_t ids[MOST_TOKENS];
    GenerationInput inputs[MOST_INPUTS];
    for (size_t i = 0; i < request.tokens; i++)
        ids[i] = 9;
    for (size_t i = 0; i < request.inputs; i++)
        inputs[i] = (GenerationInput){.ids = ids, .id_count = request.tokens};
    cJSON *parameters = cJSON_CreateObject();
    cJSON_AddNumberToObject(parameters, "num_beams", request.beams);
    cJSON_AddNumberToObject(parameters, "min_new_tokens", request.steps);
    cJSON_AddNumberToObject(parameters, "max_new_tokens", request.steps);
    Job *job = generation_create(*request.model,
                                 &(GenerationRequest){.inputs = inputs,
                                                      .input_count = request.inputs,
                                                      .parameters = parameters,
                                                      .stream = request.streams},
                                 err);
    cJSON_Delete(parameters);
    return job;
}

static void note_time(void *context)
{
    *(_Atomic double *)context = clock_seconds();
}

/* `ended` gets the time of each event, and last that of the end. */
static Job *submit(Scheduler *scheduler, Request request, _Atomic double *ended)
{
    Error err;
    Job *job;
    if (request.model == &square) {
        Tensor input = {DTYPE_U8, shape_vector(request.tokens), calloc(request.tokens, 1)};
        job = inference_create(square, &(InferenceRequest){.inputs = &input}, &err);
    } else {
        job = create_search(request, &err);
    }
    assert_ok(job && scheduler_submit(scheduler, job, note_time, (void *)ended, &err), err);
    return job;
}

/* The request arrives when the neighbour, unless it is NULL, is under way. */
static double seconds_beside(Request request, const Request *neighbour)
{
    Error err;
    _Atomic double ended = 0, neighbour_ended = 0;
    Scheduler *scheduler = start_scheduler(simulated_options());
    Hold hold;
    hold_lane(&hold, scheduler, blocker, 4);
    Job *busy = neighbour ? submit(scheduler, *neighbour, &neighbour_ended) : NULL;
    step_lane(&hold, 3);
    const double began = clock_seconds();
    Job *job = submit(scheduler, request, &ended);
    release_lane(&hold);
    assert_ok(job_wait(job, &err), err);
    if (busy && job_is_done(busy, &err))
        require(neighbour_ended > ended, "the neighbour ended first");

    job_release(busy);
    job_release(job);
    job_release(hold.job);
    scheduler_stop(scheduler);
    return ended - began;
}

static void assert_gets_its_share(Request request, Request neighbour)
{
    const double ratio = seconds_beside(request, &neighbour) / seconds_beside(request, NULL);
    require(ratio <= 3, "%zu inputs of %zu tokens took %.1f times as long beside %zu of %zu",
            request.inputs, request.tokens, ratio, neighbour.inputs, neighbour.tokens);
}

static void models_get_equal_time_however_long_their_turns(void **state)
{
    (void)state;
    const Request requests[] = {
        {.model = &square, .tokens = 20},
        {&pronounce, 1, 6, 12, 4, false},
        {&t5, 1, 5, 400, 1, true}, /* longer than one item of a product, with any panel width */
        {&llama, 1, 300, 1, 1, false},
    };
    const Request neighbours[] = {
        {&flan, 1, 5, 4000, 32, true},
        {&flan, MOST_INPUTS, 200, 1, 1, false},
        {.model = &square, .tokens = 1 << 20},
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        for (size_t j = 0; j < COUNT_OF(neighbours); j++) {
            if (requests[i].model != neighbours[j].model)
                assert_gets_its_share(requests[i], neighbours[j]);
        }
    }
}

static void a_request_that_is_shorter_than_a_step_does_not_wait_for_its_end(void **state)
{
    (void)state;
    const Request wide = {&flan, 1, 5, 4000, 64, true};
    const Request quick = {.model = &square, .tokens = 40};
    const double step = seconds_beside((Request){&flan, 1, 1, 2, 64, false}, NULL) / 2;
    assert_true(seconds_beside(quick, &wide) < step);
}

static void an_input_of_any_length_is_read_beside_a_stream(void **state)
{
    (void)state;
    static const size_t lengths[] = {20, 128, 130, 256, 258, 500};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        assert_gets_its_share((Request){&t5, 1, lengths[i], 1, 1, false},
                              (Request){&t5, 1, 5, 4000, 1, true});
        assert_gets_its_share((Request){&llama, 1, lengths[i], 1, 1, false},
                              (Request){&llama, 1, 5, 630, 8, true});
    }
    assert_gets_its_share((Request){&t5, 8, 140, 1, 1, false}, (Request){&t5, 1, 5, 4000, 1, true});
}

static void steps_go_on_while_long_inputs_are_read(void **state)
{
    (void)state;
    for (int streams = 0; streams < 2; streams++) {
        assert_gets_its_share((Request){&t5, 1, 5, 2000, 1, streams},
                              (Request){&t5, MOST_INPUTS, 200, 1, 1, false});
        assert_gets_its_share((Request){&llama, 1, 5, 300, 1, streams},
                              (Request){&llama, MOST_INPUTS, 300, 1, 1, false});
    }
}

static void an_input_does_not_wait_for_all_of_another_requests(void **state)
{
    (void)state;
    static const size_t lengths[] = {100, 130, 150, 200};
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        assert_gets_its_share((Request){&t5, 1, lengths[i], 1, 1, false},
                              (Request){&t5, MOST_INPUTS, 200, 1, 1, false});
}

static void a_narrow_request_is_not_held_to_the_pace_of_a_wide_one(void **state)
{
    (void)state;
    for (int beams = 1; beams <= 8; beams *= 2) {
        const Request request = {&t5, 1, 5, 100, beams, false};
        assert_gets_its_share(request, (Request){&t5, 1, 5, 4000, 32, true});
        assert_gets_its_share(request, (Request){&t5, 10, 5, 4000, 4, false});
    }
}

/* The lane is held as each one arrives, so a newcomer is always waiting to be read. */
static void a_second_input_is_read_though_new_requests_keep_coming(void **state)
{
    (void)state;
    enum {
        NEWCOMERS = 12
    };
    Error err;
    _Atomic double ended = 0;
    const Request single = {&t5, 1, 150, 1, 1, false};
    Scheduler *scheduler = start_scheduler(simulated_options());
    Hold hold;
    hold_lane(&hold, scheduler, blocker, 4000);
    Job *pair = submit(scheduler, (Request){&t5, 2, 150, 1, 1, false}, &ended);
    Job *jobs[NEWCOMERS];
    size_t count = 0;
    for (; count < NEWCOMERS && !job_is_done(pair, &err); count++) {
        jobs[count] = submit(scheduler, single, &ended);
        while (count >= 2 && !job_is_done(jobs[count - 2], &err))
            step_lane(&hold, 1);
    }
    assert_in_range(count, 1, NEWCOMERS / 2);
    job_release(pair);
    while (count > 0)
        job_release(jobs[--count]);
    release_lane(&hold);
    job_release(hold.job);
    scheduler_stop(scheduler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_get_equal_time_however_long_their_turns),
        cmocka_unit_test(a_request_that_is_shorter_than_a_step_does_not_wait_for_its_end),
        cmocka_unit_test(an_input_of_any_length_is_read_beside_a_stream),
        cmocka_unit_test(steps_go_on_while_long_inputs_are_read),
        cmocka_unit_test(an_input_does_not_wait_for_all_of_another_requests),
        cmocka_unit_test(a_second_input_is_read_though_new_requests_keep_coming),
        cmocka_unit_test(a_narrow_request_is_not_held_to_the_pace_of_a_wide_one),
    };
    return cmocka_run_group_tests_name("sharing", tests, load, unload);
}
