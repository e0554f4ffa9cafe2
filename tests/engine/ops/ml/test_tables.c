/* On the models of tests/fixtures/make_table_cases.py. */
#include "engine/base/sizes.h"
#include "tests/support/fed_cases.h"
#include "tests/support/onnx_cases.h"
#include "tests/support/testing.h"

static void agrees_with_onnx_runtime(void **state)
{
    (void)state;
    fed_check("tables");
}

static void refuses_a_tree_with_a_cycle(void **state)
{
    (void)state;
    Error err;
    FedCase *fed = fed_open("tree_cycle", kernels_available(0));
    assert_false(fed_compile(fed, &err));
    assert_contains(err.message, "a tree has a cycle");
    execution_free(fed->execution);
    graph_free(fed->graph);
    free(fed);
}

/* Runs rows as those of several requests, and gives the last output. */
static const float *run_joined(FedCase *fed, const Tensor *inputs)
{
    Error err;
    assert_ok(fed_compile(fed, &err), err);
    fed->execution = execution_create(fed->graph, &fed->workspace, &err);
    assert_ok(fed->execution, err);
    execution_start(fed->execution, inputs, NULL);
    assert_ok(execution_join(fed->execution, (size_t)inputs->shape.dims[0], &err) &&
                  execution_finish(fed->execution, &err),
              err);
    return execution_output(fed->execution, fed->graph->outputs.count - 1)->data;
}

static void requests_share_a_run_of_a_pipeline(void **state)
{
    (void)state;
    const Shape column = shape_matrix(2, 1);
    const Tensor inputs[] = {{DTYPE_F32, column, (float[]){2.5F, 3}},
                             {DTYPE_I64, column, (int64_t[]){0, 1}},
                             {DTYPE_BYTES, column, (Bytes[]){{"Oslo", 4}, {"Oslo", 4}}}};
    const float expected[] = {0.75F, 0.25F, 0.25F, 0.75F};
    FedCase *fed = fed_open("table_people", kernels_available(0));
    assert_memory_equal(run_joined(fed, inputs), expected, sizeof expected);
    fed_close(fed);
}

/* The model counts "#", which is also its padding, and "the" is its stop word. */
static void a_text_is_counted_as_if_it_were_alone(void **state)
{
    (void)state;
    Bytes texts[] = {{"The", 3}, {"# a b ÉTÉ", 11}, {"x", 1}};
    const float expected[] = {0, 0, 1, 1, 0, 0};
    FedCase *fed = fed_open("table_texts", kernels_available(0));
    assert_memory_equal(run_joined(fed, &(Tensor){DTYPE_BYTES, shape_matrix(3, 1), texts}),
                        expected, sizeof expected);
    fed_close(fed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_onnx_runtime),
        cmocka_unit_test(refuses_a_tree_with_a_cycle),
        cmocka_unit_test(requests_share_a_run_of_a_pipeline),
        cmocka_unit_test(a_text_is_counted_as_if_it_were_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
