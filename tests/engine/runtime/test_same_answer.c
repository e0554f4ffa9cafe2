/* A request's tokens and scores do not depend on its company or on the threads. */
#include "tests/support/generating.h"
#include "tests/support/testing.h"

enum {
    CROWD = 33
};

/* The checkpoint's cases in turn, with every third made to sample. */
static cJSON *make_bodies(const Checkpoint *checkpoint)
{
    cJSON *bodies = cJSON_CreateArray();
    const cJSON *source = NULL;
    for (int i = 0; i < CROWD; i++) {
        source = source && source->next ? source->next : checkpoint->cases->child;
        cJSON *body = cJSON_Duplicate(source, true);
        cJSON *parameters = cJSON_GetObjectItem(body, "parameters");
        cJSON_DeleteItemFromObject(parameters, "do_sample");
        cJSON_AddBoolToObject(parameters, "do_sample", i % 3 == 2 && i > 3);
        cJSON_AddNumberToObject(parameters, "seed", i);
        cJSON_AddItemToArray(bodies, body);
    }
    return bodies;
}

/* Submits all the bodies while another request is part way through. */
static void check_crowd(Model *model, const cJSON *bodies, Job *const *alone,
                        SchedulerOptions options)
{
    Scheduler *scheduler = start_scheduler(options);
    Hold hold;
    hold_lane(&hold, scheduler, model, 30);
    Job *crowd[CROWD];
    for (int i = 0; i < CROWD; i++)
        crowd[i] = submit_body(scheduler, model, cJSON_GetArrayItem(bodies, i), i % 2);
    release_lane(&hold);

    for (int i = 0; i < CROWD; i++) {
        assert_same_result(awaited(crowd[i]), awaited(alone[i]));
        job_release(crowd[i]);
    }
    job_release(hold.job);
    scheduler_stop(scheduler);
}

static void check_family(const char *name, bool int8)
{
    Checkpoint checkpoint =
        checkpoint_open_with(name, (ModelOptions){.kernels = kernels_available(0), .int8 = int8});
    cJSON *bodies = make_bodies(&checkpoint);
    Scheduler *scheduler = start_scheduler(roomy_options());
    Job *alone[CROWD];
    for (int i = 0; i < CROWD; i++) {
        alone[i] = submit_body(scheduler, checkpoint.model, cJSON_GetArrayItem(bodies, i), false);
        awaited(alone[i]);
    }
    scheduler_stop(scheduler);

    /* What int8 measures as it loads must not depend on the threads either. */
    Checkpoint again = checkpoint_open_with(
        name, (ModelOptions){.kernels = kernels_available(0), .int8 = int8, .threads = 3});

    /* With few rows, requests join one by one as others leave. */
    static const struct {
        size_t threads;
        size_t lane_threads;
        size_t rows;
    } machines[] = {{1, 8, 256}, {2, 8, 256}, {2, 8, 12}, {16, 4, 256}};
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        SchedulerOptions options = roomy_options();
        options.threads = machines[i].threads;
        options.lane_threads = machines[i].lane_threads;
        options.max_batch_rows = machines[i].rows;
        check_crowd(again.model, bodies, alone, options);
    }

    for (int i = 0; i < CROWD; i++)
        job_release(alone[i]);
    cJSON_Delete(bodies);
    checkpoint_close(&again);
    checkpoint_close(&checkpoint);
}

static void every_family_answers_the_same_under_any_load(void **state)
{
    (void)state;
    for (const char *const *name = checkpoint_names; *name; name++) {
        check_family(*name, false);
        check_family(*name, true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_family_answers_the_same_under_any_load),
    };
    return cmocka_run_group_tests_name("same answer", tests, NULL, NULL);
}
