/* Who waits for whom, and for how long a client's work outlives it, counted in steps. */

#include "engine/jobs/inference.h"
#include "tests/support/generating.h"
#include "tests/support/piping.h"
#include "tests/support/program.h"
#include "tests/support/simulated_time.h"
#include "tests/support/testing.h"

#define SHORT "{\"input_ids\": [5, 6], \"parameters\": {\"max_new_tokens\": 3}}"
#define LONG                                                                                       \
    "{\"input_ids\": [5], \"parameters\": {\"min_new_tokens\": 4000, \"max_new_tokens\": 4000}}"

enum {
    ENDLESS_SIZE = 1 << 20
};

static Checkpoint t5, other;
static Model *square;

static int load(void **state)
{
    (void)state;
    Error err;
    t5 = checkpoint_open("t5", kernels_available(0));
    other = checkpoint_open("flan-t5", kernels_available(0));
    square = model_load(ONNX_MODELS "/square.onnx",
                        &(ModelOptions){.kernels = kernels_available(0)}, &err);
    return square ? 0 : -1;
}

static int unload(void **state)
{
    (void)state;
    checkpoint_close(&t5);
    checkpoint_close(&other);
    model_release(square);
    return 0;
}

static bool is_done(Job *job)
{
    Error outcome;
    const bool done = job_is_done(job, &outcome);
    require(!done || outcome.code == ERR_NONE, "%s", outcome.message);
    return done;
}

static void finish(Scheduler *scheduler, Hold *hold, Job **jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        job_release(jobs[i]);
    release_lane(hold);
    job_release(hold->job);
    scheduler_stop(scheduler);
}

static void short_requests_pass_ten_batches_of_long_ones(void **state)
{
    (void)state;
    enum {
        LONG_ONES = 80,
        SHORT_ONES = 6,
    };
    SchedulerOptions options = simulated_options();
    options.max_batch_rows = 8;
    Scheduler *scheduler = start_scheduler(options);
    Hold hold;
    hold_lane(&hold, scheduler, t5.model, 4000);
    Job *jobs[LONG_ONES + SHORT_ONES];
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        jobs[i] = submit_json(scheduler, t5.model, i < LONG_ONES ? LONG : SHORT, false);
    assert_int_equal(scheduler_load(scheduler).running, 8 + 2);

    step_lane(&hold, 3 * SHORT_ONES / 2 + 1);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        assert_int_equal(is_done(jobs[i]), i >= LONG_ONES);
    finish(scheduler, &hold, jobs, COUNT_OF(jobs));
}

static void a_sentence_passes_a_document_of_its_like(void **state)
{
    (void)state;
    SchedulerOptions options = simulated_options();
    options.max_batch_rows = 8;
    Scheduler *scheduler = start_scheduler(options);
    Hold hold;
    hold_lane(&hold, scheduler, other.model, 4000);
    Job *jobs[] = {
        submit_json(
            scheduler, t5.model,
            "{\"text_input\": \"Go on. Go on. Go on. Go on. Go on. Go on. Go on. Go on. Go on.\","
            "\"parameters\": {\"split\": \"sentences\"}}",
            false),
        submit_json(scheduler, t5.model, "{\"text_input\": \"Go on.\"}", false),
    };
    assert_true(scheduler_has_started(scheduler, jobs[1]));
    finish(scheduler, &hold, jobs, COUNT_OF(jobs));
}

static void short_requests_do_not_take_a_long_ones_place(void **state)
{
    (void)state;
    SchedulerOptions options = simulated_options();
    options.max_batch_rows = 4;
    Scheduler *scheduler = start_scheduler(options);
    Hold hold;
    hold_lane(&hold, scheduler, t5.model, 4000);
    Job *jobs[50];
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        jobs[i] = submit_json(scheduler, t5.model, i < 4 ? LONG : SHORT, false);
    assert_false(scheduler_has_started(scheduler, jobs[3]));
    job_release(jobs[0]);
    step_lane(&hold, 1);
    assert_true(scheduler_has_started(scheduler, jobs[3]));
    finish(scheduler, &hold, jobs + 1, COUNT_OF(jobs) - 1);
}

static void a_wait_for_memory_holds_up_neither_short_requests_nor_other_models(void **state)
{
    (void)state;
    SchedulerOptions options = simulated_options();
    options.memory_budget = 3 * MEBIBYTE;
    Scheduler *scheduler = start_scheduler(options);
    Hold hold;
    hold_lane(&hold, scheduler, t5.model, 4000);
    Job *jobs[3];
    jobs[0] = submit_json(scheduler, t5.model, LONG, false);
    jobs[1] = submit_json(scheduler, t5.model, SHORT, false);
    jobs[2] = submit_json(scheduler, other.model, SHORT, false);
    step_lane(&hold, 8);
    assert_false(scheduler_has_started(scheduler, jobs[0]));
    assert_true(is_done(jobs[1]));
    assert_true(is_done(jobs[2]));
    finish(scheduler, &hold, jobs, COUNT_OF(jobs));
}

/* It takes the square of `size` turns of a loop. */
static Job *submit_run(Scheduler *scheduler, size_t size)
{
    Error err;
    Tensor input = {DTYPE_U8, shape_vector(size), calloc(size, 1)};
    Job *job = inference_create(square, &(InferenceRequest){.inputs = &input}, &err);
    assert_ok(job && scheduler_submit(scheduler, job, NULL, NULL, &err), err);
    return job;
}

static void a_small_tensor_passes_large_ones(void **state)
{
    (void)state;
    for (size_t large = 2; large <= 20; large *= 10) {
        Scheduler *scheduler = start_scheduler(simulated_options());
        Job *jobs[21];
        for (size_t i = 0; i <= large; i++)
            jobs[i] = submit_run(scheduler, i < large ? ENDLESS_SIZE : 3);
        assert_int_equal(*(int64_t *)awaited_outputs(jobs[large])->data, 9);
        for (size_t i = 0; i <= large; i++) {
            assert_int_equal(is_done(jobs[i]), i == large);
            job_release(jobs[i]);
        }
        scheduler_stop(scheduler);
    }
}

static Job *submit_long_input(Scheduler *scheduler)
{
    Buffer json = {0};
    buffer_append_text(&json, "{\"input_ids\": [5");
    for (int i = 0; i < 500; i++)
        buffer_append_text(&json, ", 6");
    buffer_append_text(&json, "], \"parameters\": {\"draft\": true}}");
    Job *job = submit_json(scheduler, t5.model, json.data, true);
    buffer_free(&json);
    return job;
}

/* Releases a job that is running, and checks that the hold is alone after its next step. */
static void assert_leaves(Scheduler *scheduler, Hold *hold, Job *job, size_t promised_alone)
{
    assert_false(is_done(job));
    assert_int_equal(scheduler_load(scheduler).running, 2);
    job_release(job);
    step_lane(hold, 1);
    const SchedulerLoad load = scheduler_load(scheduler);
    assert_int_equal(load.running, 1);
    assert_int_equal(load.memory.promised, promised_alone);
}

static void a_client_that_leaves_frees_its_work_within_a_step(void **state)
{
    (void)state;
    SchedulerOptions options = simulated_options();
    options.max_batch_rows = 2;
    Scheduler *scheduler = start_scheduler(options);
    Hold hold;
    hold_lane(&hold, scheduler, t5.model, 4000);
    const size_t alone = scheduler_load(scheduler).memory.promised;

    /* Queued, and then admitted but not begun. */
    Job *job = submit_json(scheduler, t5.model, LONG, false);
    Job *queued = submit_json(scheduler, t5.model, LONG, false);
    assert_int_equal(scheduler_load(scheduler).queued, 1);
    job_release(queued);
    assert_int_equal(scheduler_load(scheduler).queued, 0);
    assert_leaves(scheduler, &hold, job, alone);

    /* Encoding: beside a stream, a long input takes many of its steps. */
    job = submit_long_input(scheduler);
    step_lane(&hold, 3);
    assert_null(take_events(job));
    assert_leaves(scheduler, &hold, job, alone);

    /* Streaming, and waiting for a whole answer. */
    for (int streams = 0; streams < 2; streams++) {
        job = submit_json(scheduler, other.model, LONG, streams);
        step_lane(&hold, 5);
        assert_leaves(scheduler, &hold, job, alone);
    }

    job = submit_run(scheduler, ENDLESS_SIZE);
    step_lane(&hold, 3);
    assert_leaves(scheduler, &hold, job, alone);
    finish(scheduler, &hold, NULL, 0);
}

/* Inputs of ever new sizes would leave spare blocks of each. */
static void all_models_together_keep_to_the_budget(void **state)
{
    (void)state;
    SchedulerOptions options = simulated_options();
    options.memory_budget = 2 * MEBIBYTE;
    Scheduler *scheduler = start_scheduler(options);
    Hold hold;
    hold_lane(&hold, scheduler, t5.model, 400);
    Job *jobs[64];
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        Buffer json = {0};
        buffer_printf(&json, "{\"parameters\": {\"max_new_tokens\": 2}, \"input_ids\": [5");
        for (size_t token = 0; token < 8 * i; token++)
            buffer_append_text(&json, ", 6");
        buffer_append_text(&json, "]}");
        jobs[i] = submit_json(scheduler, i % 2 ? t5.model : other.model, json.data, false);
        buffer_free(&json);
    }
    size_t most = 0;
    for (int step = 0; step < 300; step++) {
        step_lane(&hold, 1);
        most = size_max(most, scheduler_load(scheduler).memory.allocated);
    }
    assert_in_range(most, options.memory_budget / 2, options.memory_budget);
    release_lane(&hold);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        awaited(jobs[i]);
    finish(scheduler, &hold, jobs, COUNT_OF(jobs));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_requests_pass_ten_batches_of_long_ones),
        cmocka_unit_test(a_sentence_passes_a_document_of_its_like),
        cmocka_unit_test(short_requests_do_not_take_a_long_ones_place),
        cmocka_unit_test(a_wait_for_memory_holds_up_neither_short_requests_nor_other_models),
        cmocka_unit_test(a_small_tensor_passes_large_ones),
        cmocka_unit_test(a_client_that_leaves_frees_its_work_within_a_step),
        cmocka_unit_test(all_models_together_keep_to_the_budget),
    };
    return cmocka_run_group_tests_name("fairness", tests, load, unload);
}
