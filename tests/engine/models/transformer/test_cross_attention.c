/* The cross-attention of a search's best result, for work that wants it. */
#include <math.h>

#include "engine/base/memory.h"
#include "engine/jobs/searches.h"
#include "tests/support/generating.h"
#include "tests/support/testing.h"

#define TOLERANCE 2e-4F

enum {
    COMPANY = 3
};

/* A generating job's plan, but for asking for the attention and keeping it. */
typedef struct {
    Plan plan; /* first, so that the job leads back here */
    const Plan *original;
    Job *job;
    CrossAttention attention;
} Watched;

static void describe(const Job *job, size_t index, Work *work)
{
    ((const Watched *)job->plan)->original->describe(job, index, work);
    work->wants = WANT_CROSS_ATTENTION;
}

static size_t bytes_of(CrossAttention attention)
{
    return attention.output_tokens * attention.source_tokens * sizeof(float);
}

static bool progress(Task *task, Error *err)
{
    Watched *watched = (Watched *)task->job->plan;
    const CrossAttention found = task->work.attention;
    watched->attention = found;
    if (found.weights)
        watched->attention.weights = mem_copy(found.weights, bytes_of(found), err);
    return watched->original->progress(task, err);
}

static void watch(Watched *watched, Model *model, const cJSON *body)
{
    Error err;
    Job *job = job_from_body(model, body, false, &err);
    assert_ok(job, err);
    *watched = (Watched){.plan = *job->plan, .original = job->plan, .job = job};
    watched->plan.describe = describe;
    watched->plan.progress = progress;
    job->plan = &watched->plan;
}

static void submit_watched(Watched *watched, Scheduler *scheduler, Model *model, const cJSON *body)
{
    Error err;
    watch(watched, model, body);
    assert_ok(scheduler_submit(scheduler, watched->job, NULL, NULL, &err), err);
}

/* Once no scheduler runs, which might still read the plan. */
static void release(Watched *watched)
{
    job_release(watched->job);
    free((void *)watched->attention.weights);
}

static void assert_weights(CrossAttention found, const cJSON *rows, size_t given_tokens)
{
    assert_int_equal(found.output_tokens, cJSON_GetArraySize(rows));
    assert_int_equal(found.source_tokens, cJSON_GetArraySize(rows->child));
    size_t at = 0;
    for (const cJSON *row = rows->child; row; row = row->next) {
        for (const cJSON *weight = row->child; weight; weight = weight->next, at++) {
            const bool is_given = at / found.source_tokens < given_tokens;
            const float expected = is_given ? 0 : (float)weight->valuedouble;
            require(fabsf(found.weights[at] - expected) < TOLERANCE, "weight %zu is %g, not %g", at,
                    found.weights[at], expected);
        }
    }
}

static void check_case(const cJSON *expected)
{
    SchedulerOptions options = roomy_options();
    Checkpoint checkpoint =
        checkpoint_open(cJSON_GetObjectItem(expected, "checkpoint")->valuestring, options.kernels);
    const cJSON *body =
        cJSON_GetArrayItem(checkpoint.cases, cJSON_GetObjectItem(expected, "case")->valueint);
    Scheduler *scheduler = start_scheduler(options);
    Watched alone;
    submit_watched(&alone, scheduler, checkpoint.model, body);
    awaited(alone.job);
    assert_weights(alone.attention, cJSON_GetObjectItem(expected, "weights"),
                   generation_searches(alone.job)->parts[0].lengths.given_tokens);
    scheduler_stop(scheduler);

    options.threads = options.lane_threads = 2;
    scheduler = start_scheduler(options);
    Hold hold;
    Watched together[COMPANY];
    hold_lane(&hold, scheduler, checkpoint.model, 2);
    Job *plain = submit_body(scheduler, checkpoint.model, body, false);
    for (size_t i = 0; i < COMPANY; i++)
        submit_watched(&together[i], scheduler, checkpoint.model, body);
    release_lane(&hold);
    for (size_t i = 0; i < COMPANY; i++) {
        assert_same_result(awaited(together[i].job), awaited(plain));
        assert_memory_equal(together[i].attention.weights, alone.attention.weights,
                            bytes_of(alone.attention));
    }
    scheduler_stop(scheduler);

    for (size_t i = 0; i < COMPANY; i++)
        release(&together[i]);
    release(&alone);
    job_release(plain);
    job_release(hold.job);
    checkpoint_close(&checkpoint);
}

static void it_is_that_of_transformers_in_any_company_and_changes_no_result(void **state)
{
    (void)state;
    Error err;
    cJSON *expected = json_read_file("tests/fixtures/cross_attention.json", &err);
    assert_ok(expected, err);
    const cJSON *cases = cJSON_GetObjectItem(expected, "cases");
    assert_non_null(cases->child);
    for (const cJSON *item = cases->child; item; item = item->next)
        check_case(item);
    cJSON_Delete(expected);
}

static void its_memory_is_reserved(void **state)
{
    (void)state;
    Checkpoint checkpoint = checkpoint_open("t5", roomy_options().kernels);
    Watched watched;
    watch(&watched, checkpoint.model, cJSON_GetArrayItem(checkpoint.cases, 3));
    const Task task = job_task(watched.job, 0);
    watched.job->plan = watched.original;
    const SearchSpec *spec = &task.work.spec;
    const size_t weights = spec->options->num_beams * spec->max_new_tokens * spec->source_length;
    assert_true(task.needs.bytes >= job_task(watched.job, 0).needs.bytes + weights * sizeof(float));
    release(&watched);
    checkpoint_close(&checkpoint);
}

static void a_model_with_no_encoder_gives_none(void **state)
{
    (void)state;
    Checkpoint checkpoint = checkpoint_open("gpt2", roomy_options().kernels);
    Scheduler *scheduler = start_scheduler(roomy_options());
    Watched watched;
    submit_watched(&watched, scheduler, checkpoint.model, checkpoint.cases->child);
    awaited(watched.job);
    assert_null(watched.attention.weights);
    scheduler_stop(scheduler);
    release(&watched);
    checkpoint_close(&checkpoint);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_that_of_transformers_in_any_company_and_changes_no_result),
        cmocka_unit_test(its_memory_is_reserved),
        cmocka_unit_test(a_model_with_no_encoder_gives_none),
    };
    return cmocka_run_group_tests_name("cross attention", tests, NULL, NULL);
}
