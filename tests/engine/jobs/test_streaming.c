#include "tests/support/generating.h"
#include "tests/support/testing.h"

static void pieces_join_to_the_unstreamed_answer(void **state)
{
    (void)state;
    Scheduler *scheduler = start_scheduler(roomy_options());
    size_t beam_searches = 0;
    size_t streamed_early = 0;
    for (const char *const *name = checkpoint_names; *name; name++) {
        Checkpoint checkpoint = checkpoint_open(*name, kernels_available(0));
        const cJSON *body;
        cJSON_ArrayForEach (body, checkpoint.cases) {
            Job *plain = submit_body(scheduler, checkpoint.model, body, false);
            Job *stream = submit_body(scheduler, checkpoint.model, body, true);
            const size_t events = assert_events_join(stream);
            assert_same_result(awaited(stream), awaited(plain));
            assert_null(take_events(plain));
            if (json_get(json_get(body, "parameters"), "num_beams")->valueint > 1) {
                beam_searches++;
                streamed_early += events > 1;
            }
            job_release(plain);
            job_release(stream);
        }
        checkpoint_close(&checkpoint);
    }
    assert_true(streamed_early > beam_searches / 4);
    scheduler_stop(scheduler);
}

static void a_draft_shows_the_live_beams_of_each_step(void **state)
{
    (void)state;
    Scheduler *scheduler = start_scheduler(roomy_options());
    Checkpoint t5 = checkpoint_open("t5", kernels_available(0));
    Job *job = submit_json(scheduler, t5.model,
                           "{\"text_input\": \"good day\", \"parameters\": {\"draft\": true,"
                           "\"num_beams\": 3, \"min_new_tokens\": 6, \"max_new_tokens\": 6}}",
                           true);
    awaited(job);
    GenerationEvent *events = take_events(job);
    size_t step = 0;
    for (const GenerationEvent *event = events; event && event->beams; event = next_event(event)) {
        step++;
        assert_int_equal(event->beam_count, 3);
        assert_int_equal(event->beams[2].tokens.count, step);
        assert_true(event->beams[0].score >= event->beams[2].score);
    }
    assert_int_equal(step, 5);
    free_events(events);
    job_release(job);
    checkpoint_close(&t5);
    scheduler_stop(scheduler);
}

static void drafts_that_nobody_reads_do_not_pile_up(void **state)
{
    (void)state;
    Scheduler *scheduler = start_scheduler(roomy_options());
    Checkpoint model = checkpoint_open("flan-t5", kernels_available(0));
    Job *job =
        submit_json(scheduler, model.model,
                    "{\"input_ids\": [5], \"parameters\": {\"draft\": true, \"num_beams\": 32,"
                    "\"min_new_tokens\": 300, \"max_new_tokens\": 300}}",
                    true);
    awaited(job);
    GenerationEvent *events = take_events(job);
    size_t drafts = 0;
    size_t tokens = 0;
    for (const GenerationEvent *event = events; event; event = next_event(event)) {
        drafts += event->beams != NULL;
        tokens += event->piece.tokens.count;
    }
    assert_int_equal(drafts, 256); /* by when 32 beams have shown a million tokens */
    assert_int_equal(tokens, 300);
    free_events(events);
    job_release(job);
    checkpoint_close(&model);
    scheduler_stop(scheduler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_join_to_the_unstreamed_answer),
        cmocka_unit_test(a_draft_shows_the_live_beams_of_each_step),
        cmocka_unit_test(drafts_that_nobody_reads_do_not_pile_up),
    };
    return cmocka_run_group_tests_name("streaming", tests, NULL, NULL);
}
