/* Each family, on each instruction set, against what transformers generated. */
#include <math.h>

#include "tests/support/generating.h"
#include "tests/support/testing.h"

static bool matches(const Sequence *sequence, const cJSON *expected, double tolerance)
{
    const cJSON *ids = json_get(expected, "token_ids");
    const char *text = cJSON_GetStringValue(json_get(expected, "text"));
    const double score = cJSON_GetNumberValue(json_get(expected, "score"));
    bool same = sequence->tokens.count == (size_t)cJSON_GetArraySize(ids) &&
                fabs(sequence->score - score) < tolerance * fmax(1, fabs(score)) &&
                strcmp(buffer_text(&sequence->text), text ? text : "") == 0;
    for (size_t i = 0; same && i < sequence->tokens.count; i++)
        same = sequence->tokens.ids[i] == cJSON_GetArrayItem(ids, (int)i)->valueint;
    return same;
}

static void check_case(Scheduler *scheduler, Model *model, const char *name, const cJSON *body)
{
    Job *job = submit_body(scheduler, model, body, false);
    const GenerationResult *result = awaited(job);
    const cJSON *expected = json_get(body, "sequences");
    require(result->sequence_count == (size_t)cJSON_GetArraySize(expected),
            "%s gave %zu sequences for %s", name, result->sequence_count, cJSON_Print(body));
    for (size_t i = 0; i < result->sequence_count; i++) {
        const Sequence *sequence = &result->sequences[i];
        require(matches(sequence, cJSON_GetArrayItem(expected, (int)i), 1e-4),
                "%s's sequence %zu has %zu tokens, '%s', scored %g, for %s", name, i,
                sequence->tokens.count, buffer_text(&sequence->text), sequence->score,
                cJSON_PrintUnformatted(body));
    }
    job_release(job);
}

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
                check_case(scheduler, checkpoint.model, *name, body);
            checkpoint_close(&checkpoint);
        }
        scheduler_stop(scheduler);
    }
}

/* Rounding may change a close choice, and then all that follows it; random weights make many
 * choices close. The benchmark measures quality on real models. */
static void int8_mostly_gives_the_same_in_less_memory(void **state)
{
    (void)state;
    for (size_t set = 0; kernels_available(set); set++) {
        SchedulerOptions options = roomy_options();
        options.kernels = kernels_available(set);
        Scheduler *scheduler = start_scheduler(options);
        int cases = 0;
        int same = 0;
        for (const char *const *name = checkpoint_names; *name; name++) {
            Checkpoint exact = checkpoint_open(*name, options.kernels);
            Checkpoint rounded = checkpoint_open_with(
                *name, (ModelOptions){.kernels = options.kernels, .int8 = true});
            assert_true(rounded.model->bytes < exact.model->bytes);
            const cJSON *body;
            cJSON_ArrayForEach (body, rounded.cases) {
                Job *job = submit_body(scheduler, rounded.model, body, false);
                same += matches(awaited(job)->sequences, json_get(body, "sequences")->child, 0.1);
                cases++;
                job_release(job);
            }

            checkpoint_close(&rounded);
            checkpoint_close(&exact);
        }
        require(3 * same >= 2 * cases, "only %d of %d cases match", same, cases);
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
