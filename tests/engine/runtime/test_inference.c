/* Tensor jobs, on a graph of one embedding look-up in a table whose row i is (i, -i). */
#include "engine/base/memory.h"
#include "engine/jobs/inference.h"
#include "engine/models/kinds/kinds.h"
#include "engine/ops/transformer/embedding.h"
#include "tests/support/generating.h"
#include "tests/support/onnx_cases.h"
#include "tests/support/testing.h"

enum {
    TABLE_ROWS = 50,
    JOBS = 40,
};

static atomic_int runs;

static bool configure_counted(OpPlan *plan, Error *err)
{
    atomic_fetch_add(&runs, 1);
    return op_embedding.configure(plan, err);
}

static Model *make_model(size_t max_batch_size)
{
    static float table[TABLE_ROWS][2];
    static EmbeddingParams params;
    static OpDef counted;
    for (int i = 0; i < TABLE_ROWS; i++)
        memcpy(table[i], (float[]){(float)i, (float)-i}, sizeof table[i]);
    params = (EmbeddingParams){.table = packed_describe(DTYPE_F32, 2, TABLE_ROWS, 1), .scale = 1};
    params.table.data = table;
    counted = op_embedding;
    counted.configure = configure_counted;

    Error err;
    Model *model = mem_alloc(1, sizeof *model, &err);
    Graph *graph = graph_create(&err);
    assert_ok(model && graph, err);
    ValueId ids = graph_add_value(graph, "ids", &err);
    ValueId vectors = graph_add_value(graph, "vectors", &err);
    graph->values[ids].tensor = (Tensor){.dtype = DTYPE_I32, .shape = {1, {UNKNOWN_DIM}}};
    const Node node = {.op = &counted,
                       .name = "look-up",
                       .inputs = &ids,
                       .input_count = 1,
                       .outputs = &vectors,
                       .output_count = 1,
                       .params = &params};
    assert_ok(graph_add_node(graph, &node, &err) && value_list_add(&graph->inputs, ids, &err) &&
                  value_list_add(&graph->outputs, vectors, &err),
              err);
    graph_plan(graph);
    model->kind = &onnx_kind;
    model->max_batch_size = max_batch_size;
    model->references = 1;
    assert_ok(onnx_model_adopt(model, graph, &err), err);
    return model;
}

/* Looks up `count` ids from `first` on. */
static Job *submit_ids(Scheduler *scheduler, Model *model, int first, size_t count)
{
    Error err;
    Tensor ids = {.dtype = DTYPE_I32, .shape = shape_vector(count)};
    assert_ok(tensor_allocate(&ids, &err), err);
    for (size_t i = 0; i < count; i++)
        ((int32_t *)ids.data)[i] = first + (int)i;
    Job *job = inference_create(model, &(InferenceRequest){.inputs = &ids}, &err);
    assert_ok(job && scheduler_submit(scheduler, job, NULL, NULL, &err), err);
    return job;
}

static void assert_looked_up(Job *job, int first, size_t count)
{
    Error err;
    assert_ok(job_wait(job, &err), err);
    const Tensor *vectors = inference_outputs(job, &err);
    const Shape shape = shape_matrix(count, 2);
    assert_true(shape_equal(&vectors->shape, &shape));
    for (size_t i = 0; i < count; i++)
        assert_true(((float *)vectors->data)[2 * i + 1] == (float)-(first + (int)i));
}

/* Has JOBS requests arrive at once, of which number `bad` asks for an id past the table. Gives the
 * number of runs that they took. */
static int count_runs(size_t max_batch_size, int bad)
{
    SchedulerOptions options = roomy_options();
    options.threads = 2;
    Scheduler *scheduler = start_scheduler(options);
    Checkpoint t5 = checkpoint_open("t5", options.kernels);
    Model *model = make_model(max_batch_size);
    Hold hold;
    hold_lane(&hold, scheduler, t5.model, 2);
    atomic_store(&runs, 0);
    Job *jobs[JOBS];
    for (int i = 0; i < JOBS; i++)
        jobs[i] = submit_ids(scheduler, model, i == bad ? TABLE_ROWS : i, 1 + i % 3);
    release_lane(&hold);

    for (int i = 0; i < JOBS; i++) {
        Error err;
        if (i == bad)
            assert_refused(job_wait(jobs[i], &err), err, ERR_INVALID,
                           "id 50 is out of range for a table of 50 rows");
        else
            assert_looked_up(jobs[i], i, 1 + i % 3);
        job_release(jobs[i]);
    }
    job_release(hold.job);
    scheduler_stop(scheduler);
    model_release(model);
    checkpoint_close(&t5);
    return atomic_load(&runs);
}

static void requests_join_only_where_the_model_allows(void **state)
{
    (void)state;
    assert_int_equal(count_runs(0, -1), JOBS);
    assert_int_equal(count_runs(100, -1), 1);
    assert_in_range(count_runs(10, -1), 8, 10); /* of 79 rows */
}

static void bad_data_fails_only_its_own_request(void **state)
{
    (void)state;
    assert_int_equal(count_runs(0, 7), JOBS);
    assert_int_equal(count_runs(100, 7), 1 + JOBS);
}

/* Multiplies (1, 2) by `count` copies of `factor`, or with none by the model's own 3. */
static Job *submit_scaled(Scheduler *scheduler, Model *model, float factor, size_t count)
{
    Error err;
    Arena arena = {0};
    InferenceRequest request = {0};
    const Tensor x = {DTYPE_F32, shape_matrix(1, 2), (float[]){1, 2}};
    const Tensor scale = {DTYPE_F32, shape_vector(count), (float[]){factor, factor}};
    size_t index = 0;
    assert_ok(inference_reserve_inputs(model, &request, &arena, &err) &&
                  inference_find_input(model, "scale", &index, &err) &&
                  tensor_clone(&x, &request.inputs[0], &err) &&
                  (count == 0 || tensor_clone(&scale, &request.inputs[index], &err)),
              err);
    Job *job = inference_create(model, &request, &err);
    assert_ok(job && scheduler_submit(scheduler, job, NULL, NULL, &err), err);
    arena_free(&arena);
    return job;
}

static void each_request_may_override_an_initializer(void **state)
{
    (void)state;
    Error err;
    const SchedulerOptions options = roomy_options();
    Scheduler *scheduler = start_scheduler(options);
    Checkpoint t5 = checkpoint_open("t5", options.kernels);
    Model *model =
        model_load(case_path("setting").text,
                   &(ModelOptions){.kernels = options.kernels, .max_batch_size = 100}, &err);
    assert_ok(model, err);
    assert_int_equal(signature_count(model, SIDE_INPUT), 1);
    Hold hold;
    hold_lane(&hold, scheduler, t5.model, options.threads);
    Job *jobs[JOBS];
    for (size_t i = 0; i < JOBS; i++)
        jobs[i] = submit_scaled(scheduler, model, (float)(i % 2), i % 3);
    release_lane(&hold);

    for (size_t i = 0; i < JOBS; i++) {
        assert_ok(job_wait(jobs[i], &err), err);
        const float *y = inference_outputs(jobs[i], &err)->data;
        assert_true(y[1] == (i % 3 ? 2 * (float)(i % 2) : 6));
        job_release(jobs[i]);
    }
    job_release(hold.job);
    scheduler_stop(scheduler);
    model_release(model);
    checkpoint_close(&t5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_join_only_where_the_model_allows),
        cmocka_unit_test(bad_data_fails_only_its_own_request),
        cmocka_unit_test(each_request_may_override_an_initializer),
    };
    return cmocka_run_group_tests_name("inference", tests, NULL, NULL);
}
