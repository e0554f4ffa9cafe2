/* One request's data never reaches another's answer, whatever a model is said to allow. */
#include <stdio.h>

#include "engine/models/pipeline/pipeline.h"
#include "tests/support/generating.h"
#include "tests/support/onnx_cases.h"
#include "tests/support/piping.h"
#include "tests/support/scratch.h"
#include "tests/support/tensors.h"
#include "tests/support/testing.h"

enum {
    REQUESTS = 6
};

static Model *open_model(const char *path, size_t max_batch_size)
{
    Error err;
    const ModelOptions options = {.kernels = kernels_available(0),
                                  .max_batch_size = max_batch_size};
    Model *model = model_load(path, &options, &err);
    assert_ok(model, err);
    return model;
}

/* One row, of small ids or of floats whose size grows with the seed. */
static Job *submit_row(Scheduler *scheduler, Model *model, int seed)
{
    Error err;
    const TensorSpec spec =
        graph_spec(model_pipeline(model)->graph, model_pipeline(model)->graph->inputs.ids[0]);
    Tensor row = {.dtype = spec.dtype, .shape = spec.shape};
    for (int axis = 0; axis < row.shape.rank; axis++)
        row.shape.dims[axis] = axis == 0 ? 1 : 4;
    assert_ok(tensor_allocate(&row, &err), err);
    for (size_t i = 0; i < shape_count(&row.shape); i++) {
        const int64_t id = 1 + (seed + (int64_t)(i * i)) % 7;
        if (row.dtype == DTYPE_I64)
            ((int64_t *)row.data)[i] = id;
        else
            ((float *)row.data)[i] = (float)(id << 2 * seed);
    }
    Job *job = inference_create(model, &(InferenceRequest){.inputs = &row}, &err);
    assert_ok(job && scheduler_submit(scheduler, job, NULL, NULL, &err), err);
    return job;
}

/* Requests that reach `model` together get what each gets alone from `reference`. */
static void check_company(Model *model, Model *reference)
{
    const SchedulerOptions options = roomy_options();
    Scheduler *scheduler = start_scheduler(options);
    Checkpoint blocker = checkpoint_open("t5", options.kernels);
    Hold hold;
    hold_lane(&hold, scheduler, blocker.model, 2);
    Job *jobs[REQUESTS];
    for (int i = 0; i < REQUESTS; i++)
        jobs[i] = submit_row(scheduler, model, i);
    release_lane(&hold);
    for (int i = 0; i < REQUESTS; i++)
        awaited_outputs(jobs[i]);
    for (int i = 0; i < REQUESTS; i++) {
        Job *alone = submit_row(scheduler, reference, i);
        for (size_t j = 0; j < model_pipeline(model)->graph->outputs.count; j++)
            assert_tensors_equal(graph_spec(model_pipeline(model)->graph,
                                            model_pipeline(model)->graph->outputs.ids[j])
                                     .name,
                                 &awaited_outputs(jobs[i])[j], &awaited_outputs(alone)[j]);
        job_release(alone);
        job_release(jobs[i]);
    }
    job_release(hold.job);
    scheduler_stop(scheduler);
    checkpoint_close(&blocker);
}

static void max_batch_size_joins_only_rows_that_stay_apart(void **state)
{
    (void)state;
    static const char *const names[] = {"rows_apart", "rows_quantised"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Model *model = open_model(case_path(names[i]).text, 32);
        check_company(model, model);
        assert_int_equal(model_pipeline(model)->steps->network->mixes_rows, i == 1);
        model_release(model);
    }
}

/* Only a joined run can find that a network mixes rows, so this tells too whether one was tried. */
static unsigned steps_found_mixing(const char *name, bool says_independent)
{
    cJSON *document =
        cJSON_Duplicate(json_get(json_get(pipeline_fixtures(), "pipelines"), name), true);
    if (!says_independent)
        cJSON_DeleteItemFromObject(document, "rows_are_independent");
    char *text = cJSON_Print(document);
    Model *model = open_model(pipeline_folder_of_text(text).text, 0);
    check_company(model, model);
    unsigned found = 0;
    for (size_t i = 0; i < model_pipeline(model)->step_count; i++)
        found |= (unsigned)model_pipeline(model)->steps[i].network->mixes_rows << i;
    model_release(model);
    cJSON_Delete(document);
    free(text);
    return found;
}

static void pipelines_join_only_when_they_say_so(void **state)
{
    (void)state;
    assert_int_equal(steps_found_mixing("centred", false), 0);
    assert_int_equal(steps_found_mixing("quantised", false), 0);
}

static void a_step_that_mixes_rows_runs_alone_whatever_is_said(void **state)
{
    (void)state;
    assert_int_equal(steps_found_mixing("centred", true), 1);
    assert_int_equal(steps_found_mixing("quantised", true), 2);
    assert_int_equal(steps_found_mixing("traced", true), 0);
    assert_int_equal(steps_found_mixing("growing_traced", true), 0);
}

static void the_first_release_s_pipeline_gives_the_bundled_answers(void **state)
{
    (void)state;
    Error err;
    const Path folder = scratch_copy("config/pronounce");
    const Path kept = scratch_copy("tests/fixtures/released");
    assert_int_equal(rename(path_join(kept.text, PIPELINE_FILE).text,
                            path_join(folder.text, PIPELINE_FILE).text),
                     0);
    Model *released =
        model_load(folder.text, &(ModelOptions){.kernels = kernels_available(0)}, &err);
    assert_ok(released, err);
    Model *bundled = open_model("config/pronounce", 0);
    check_company(released, bundled);
    check_company(bundled, released);
    for (size_t i = 0; i < model_pipeline(bundled)->step_count; i++) {
        assert_true(step_may_join(&model_pipeline(bundled)->steps[i]));
        assert_false(step_may_join(&model_pipeline(released)->steps[i]));
    }
    model_release(released);
    model_release(bundled);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(max_batch_size_joins_only_rows_that_stay_apart),
        cmocka_unit_test(pipelines_join_only_when_they_say_so),
        cmocka_unit_test(a_step_that_mixes_rows_runs_alone_whatever_is_said),
        cmocka_unit_test(the_first_release_s_pipeline_gives_the_bundled_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
