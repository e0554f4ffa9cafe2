/* Each family, on each instruction set, against what transformers generated. */
#include <math.h>

#include "tests/support/generating.h"
#include "tests/support/testing.h"

static bool matches(const Sequence *sequence, const cJSON *expected)
{
    const cJSON *ids = json_get(expected, "token_ids");
    const char *text = cJSON_GetStringValue(json_get(expected, "text"));
    const double score = cJSON_GetNumberValue(json_get(expected, "score"));
    bool same = sequence->tokens.count == (size_t)cJSON_GetArraySize(ids) &&
                fabs(sequence->score - score) < 1e-4 * fmax(1, fabs(score)) &&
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
        require(matches(sequence, cJSON_GetArrayItem(expected, (int)i)),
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_family_gives_the_reference_sequences),
    };
    return cmocka_run_group_tests_name("families", tests, NULL, NULL);
}
