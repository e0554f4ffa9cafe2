/* Each family, on each instruction set, against what transformers generated. */
#include "tests/support/generating.h"
#include "tests/support/testing.h"

static void every_family_gives_the_reference_sequences(void **state)
{
    (void)state;
    for (size_t set = 0; kernels_available(set); set++) {
        SchedulerOptions options = roomy_options();
        options.kernels = kernels_available(set);
        Scheduler *scheduler = start_scheduler(options);
        for (const char *const *name = checkpoint_names; *name; name++) {
            Checkpoint checkpoint = checkpoint_open(*name, options.kernels);
            const cJSON *body;
            cJSON_ArrayForEach (body, checkpoint.cases)
                assert_reference_answer(scheduler, checkpoint.model, *name, body);
            checkpoint_close(&checkpoint);
        }
        scheduler_stop(scheduler);
    }
}

/* Rounding may change a close choice, and then all that follows it; random weights make many
 * choices close. tests/conformance/check_int8.py measures quality on real models. */
static void int8_mostly_gives_the_same_in_less_memory(void **state)
{
    (void)state;
    for (size_t set = 0; kernels_available(set); set++) {
        SchedulerOptions options = roomy_options();
        options.kernels = kernels_available(set);
        Scheduler *scheduler = start_scheduler(options);
        int all_cases = 0;
        int all_same = 0;
        for (const char *const *name = checkpoint_names; *name; name++) {
            Checkpoint exact = checkpoint_open(*name, options.kernels);
            Checkpoint rounded = checkpoint_open_with(
                *name, (ModelOptions){.kernels = options.kernels, .int8 = true});
            assert_true(rounded.model->bytes < exact.model->bytes);
            int cases = 0;
            int same = 0;
            const cJSON *body;
            cJSON_ArrayForEach (body, rounded.cases) {
                Job *job = submit_body(scheduler, rounded.model, body, false);
                same += sequence_matches(awaited(job)->sequences,
                                         json_get(body, "sequences")->child, 0.1);
                cases++;
                job_release(job);
            }
            require(5 * same >= 2 * cases, "%s: only %d of %d cases match", *name, same, cases);
            all_cases += cases;
            all_same += same;

            checkpoint_close(&rounded);
            checkpoint_close(&exact);
        }
        require(3 * all_same >= 2 * all_cases, "only %d of %d cases match", all_same, all_cases);
        scheduler_stop(scheduler);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_family_gives_the_reference_sequences),
        cmocka_unit_test(int8_mostly_gives_the_same_in_less_memory),
    };
    return cmocka_run_group_tests_name("families", tests, NULL, NULL);
}
