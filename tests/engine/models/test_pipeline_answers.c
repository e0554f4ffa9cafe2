/* Pipelines against exhaustive search, and against a beam search in numpy over ONNX Runtime. */
#include <math.h>
#include <stdio.h>

#include "engine/models/pipeline/pipeline.h"
#include "engine/tensor/element.h"
#include "tests/support/generating.h"
#include "tests/support/piping.h"
#include "tests/support/tensors.h"
#include "tests/support/testing.h"

static bool is_close(const Tensor *got, const Tensor *expected, size_t index)
{
    const long double a = tensor_element(got, index), b = tensor_element(expected, index);
    return a == b ||
           (dtype_is_float(got->dtype) && isfinite(b) && fabsl(a - b) <= 1e-5 * (1 + fabsl(b)));
}

static void check_case(Scheduler *scheduler, const Kernels *kernels, const cJSON *item,
                       size_t number)
{
    const char *name = json_get(item, "pipeline")->valuestring;
    Model *model = open_pipeline(name, kernels);
    Job *job = submit_case(scheduler, model, item, false);
    const Tensor *outputs = awaited_outputs(job);
    assert_int_equal(model_pipeline(model)->graph->outputs.count,
                     cJSON_GetArraySize(json_get(item, "outputs")));
    for (size_t i = 0; i < model_pipeline(model)->graph->outputs.count; i++) {
        const TensorSpec spec =
            graph_spec(model_pipeline(model)->graph, model_pipeline(model)->graph->outputs.ids[i]);
        const Tensor expected =
            tensor_of_json(cJSON_GetArrayItem(json_get(item, "outputs"), (int)i));
        char what[200];
        snprintf(what, sizeof what, "case %zu (%s): %s", number, name, spec.name);
        assert_tensors_match(what, &outputs[i], &expected, is_close);
        require(spec.dtype == expected.dtype && shape_fits(&expected.shape, &spec.shape),
                "%s is declared as %s", what, shape_text(&spec.shape).text);
        free(expected.data);
    }
    job_release(job);
    model_release(model);
}

static void check_cases(bool exhaustive)
{
    size_t checked = 0;
    for (size_t isa = 0; kernels_available(isa); isa++) {
        SchedulerOptions options = roomy_options();
        options.kernels = kernels_available(isa);
        Scheduler *scheduler = start_scheduler(options);
        size_t number = 0;
        for (const cJSON *item = json_get(pipeline_fixtures(), "cases")->child; item;
             item = item->next, number++) {
            if ((bool)cJSON_IsTrue(json_get(item, "exhaustive")) == exhaustive) {
                check_case(scheduler, options.kernels, item, number);
                checked++;
            }
        }
        scheduler_stop(scheduler);
    }
    assert_true(checked > 0);
}

static void a_beam_that_holds_every_prefix_is_exhaustive_search(void **state)
{
    (void)state;
    check_cases(true);
}

static void ordinary_beams_match_numpy(void **state)
{
    (void)state;
    check_cases(false);
}

/* The ids are the tokenizers library's. */
static void text_is_its_ids(void **state)
{
    (void)state;
    Scheduler *scheduler = start_scheduler(roomy_options());
    Model *model = open_pipeline("text", kernels_available(0));
    const cJSON *item;
    cJSON_ArrayForEach (item, json_get(pipeline_fixtures(), "texts")) {
        cJSON *text = cJSON_CreateObject(), *ids = cJSON_CreateObject();
        cJSON_AddItemToObject(text, "text_input", cJSON_Duplicate(json_get(item, "text"), true));
        cJSON_AddItemToObject(ids, "input_ids", cJSON_Duplicate(json_get(item, "ids"), true));
        Job *of_text = submit_body(scheduler, model, text, true);
        Job *of_ids = submit_body(scheduler, model, ids, false);
        assert_same_result(awaited(of_text), awaited(of_ids));
        assert_events_join(of_text);
        job_release(of_text);
        job_release(of_ids);
        cJSON_Delete(text);
        cJSON_Delete(ids);
    }
    model_release(model);
    scheduler_stop(scheduler);
}

static void text_never_skips_the_steps_after_the_search(void **state)
{
    (void)state;
    Error err;
    cJSON *document =
        cJSON_Duplicate(json_get(json_get(pipeline_fixtures(), "pipelines"), "chained"), true);
    cJSON_DeleteItemFromArray(cJSON_GetObjectItem(document, "steps"), 3);
    cJSON_ReplaceItemInObject(document, "outputs", cJSON_Parse("[\"gist\"]"));
    cJSON_AddStringToObject(document, "tokenizer", "words.json");
    char *text = cJSON_Print(document);
    Model *model = model_load(pipeline_folder_of_text(text).text,
                              &(ModelOptions){.kernels = kernels_available(0)}, &err);
    assert_ok(model, err);
    assert_refused(job_from_json(model, "{\"input_ids\": [2, 3]}", false, &err), err, ERR_INVALID,
                   "step 3 (summary.onnx) comes after the search");
    model_release(model);
    free(text);
    cJSON_Delete(document);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_beam_that_holds_every_prefix_is_exhaustive_search),
        cmocka_unit_test(ordinary_beams_match_numpy),
        cmocka_unit_test(text_is_its_ids),
        cmocka_unit_test(text_never_skips_the_steps_after_the_search),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
