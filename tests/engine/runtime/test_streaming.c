#include "engine/models/generator.h"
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
            assert_null(generation_take_events(plain));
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
    GenerationEvent *events = generation_take_events(job);
    size_t step = 0;
    for (const GenerationEvent *event = events; event && event->beams; event = event->next) {
        step++;
        assert_int_equal(event->beam_count, 3);
        assert_int_equal(event->beams[2].tokens.count, step);
        assert_true(event->beams[0].score >= event->beams[2].score);
    }
    assert_int_equal(step, 5);
    generation_events_free(events);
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
    GenerationEvent *events = generation_take_events(job);
    size_t drafts = 0;
    size_t tokens = 0;
    for (const GenerationEvent *event = events; event; event = event->next) {
        drafts += event->beams != NULL;
        tokens += event->tokens.count;
    }
    assert_int_equal(drafts, 256); /* by when 32 beams have shown a million tokens */
    assert_int_equal(tokens, 300);
    generation_events_free(events);
    job_release(job);
    checkpoint_close(&model);
    scheduler_stop(scheduler);
}

/* The steps that a running stream takes while an input of `length` is read and takes one step. */
static int steps_during(Model *model, int length)
{
    Buffer body = {0};
    buffer_append_text(&body, "{\"parameters\": {\"max_new_tokens\": 1}, \"input_ids\": [");
    for (int i = 1; i <= length; i++)
        buffer_append_text(&body, i < length ? "9," : "9]}");

    Scheduler *scheduler = start_scheduler(roomy_options());
    Hold hold;
    hold_lane(&hold, scheduler, model, 200);
    Job *job = submit_marked(scheduler, model, body.data, &hold);
    release_lane(&hold);
    awaited(job);

    job_release(job);
    job_release(hold.job);
    scheduler_stop(scheduler);
    buffer_free(&body);
    return atomic_load(&hold.events_at_mark) - 1;
}

static void a_stream_steps_after_every_node_of_a_long_input(void **state)
{
    (void)state;
    Checkpoint t5 = checkpoint_open("t5", kernels_available(0));
    assert_int_equal(steps_during(t5.model, 400),
                     t5.model->generator->transformer.reader->node_count);
    assert_int_equal(steps_during(t5.model, 20), 1);
    checkpoint_close(&t5);

    /* A prompt of 600 tokens is three chunks. */
    Checkpoint llama = checkpoint_open("llama", kernels_available(0));
    assert_int_equal(steps_during(llama.model, 600),
                     3 * llama.model->generator->transformer.reader->node_count);
    checkpoint_close(&llama);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_join_to_the_unstreamed_answer),
        cmocka_unit_test(a_draft_shows_the_live_beams_of_each_step),
        cmocka_unit_test(drafts_that_nobody_reads_do_not_pile_up),
        cmocka_unit_test(a_stream_steps_after_every_node_of_a_long_input),
    };
    return cmocka_run_group_tests_name("streaming", tests, NULL, NULL);
}
