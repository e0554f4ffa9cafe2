#include "engine/graph/executor.h"
#include "tests/support/onnx_cases.h"
#include "tests/support/testing.h"

static void test_bodies_match_the_reference(void **state)
{
    (void)state;
    case_check("if");
    case_check("loop");
    case_check("scan");
    case_check("sequences");
    case_check("optionals");
}

static void test_a_run_can_end_after_any_step(void **state)
{
    (void)state;
    static const char *const names[] = {"if", "loop", "scan", "sequences"};
    Error err;
    Workspace workspace = {.kernels = kernels_available(0)};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Graph *graph = case_import(names[i]);
        Execution *execution = execution_create(graph, &workspace, &err);
        assert_ok(execution, err);
        size_t steps = 0;
        for (bool is_done = false; !is_done; steps++) {
            execution_start(execution, NULL, NULL);
            for (size_t step = 0; step < steps; step++)
                assert_ok(execution_step(execution, &err), err);
            is_done = execution_is_done(execution);
            execution_end(execution);
            assert_int_equal(workspace.pool.in_use, 0);
        }
        assert_true(steps > graph->node_count + 3);
        execution_free(execution);
        graph_free(graph);
    }
    pool_trim(&workspace.pool);
}

static void test_every_limit_on_memory_is_reported(void **state)
{
    (void)state;
    Error err;
    Graph *graph = case_import("loop");
    Workspace workspace = {.kernels = kernels_available(0)};
    Execution *execution = execution_create(graph, &workspace, &err);
    assert_ok(execution, err);
    for (workspace.pool.limit = 1;; workspace.pool.limit++) {
        execution_start(execution, NULL, NULL);
        assert_int_equal(workspace.pool.in_use, 0);
        if (execution_finish(execution, &err))
            break;
        assert_contains(err.message, "past the memory limit");
    }
    execution_free(execution);
    graph_free(graph);
    pool_trim(&workspace.pool);
}

static void test_an_endless_loop_yields_and_keeps_to_the_limit(void **state)
{
    (void)state;
    Error err;
    Graph *graph = case_import("endless");
    Workspace workspace = {.kernels = kernels_available(0), .pool.limit = 4096};
    Execution *execution = execution_create(graph, &workspace, &err);
    assert_ok(execution, err);

    execution_start(execution, &(Tensor){DTYPE_BOOL, .data = &(uint8_t){0}}, NULL);
    for (size_t step = 0; step < 10000; step++)
        assert_ok(execution_step(execution, &err), err);
    assert_false(execution_is_done(execution));

    execution_start(execution, &(Tensor){DTYPE_BOOL, .data = &(uint8_t){1}}, NULL);
    assert_refused(execution_finish(execution, &err), err, ERR_INVALID, "past the memory limit");

    execution_start(execution, &(Tensor){DTYPE_BOOL, {1, {2}}, (uint8_t[]){1, 1}}, NULL);
    assert_refused(execution_finish(execution, &err), err, ERR_INVALID,
                   "node 'y' (Loop): node 'part' (If): the condition must be one BOOL");
    execution_free(execution);
    assert_int_equal(workspace.pool.in_use, 0);
    graph_free(graph);
    pool_trim(&workspace.pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bodies_match_the_reference),
        cmocka_unit_test(test_a_run_can_end_after_any_step),
        cmocka_unit_test(test_every_limit_on_memory_is_reported),
        cmocka_unit_test(test_an_endless_loop_yields_and_keeps_to_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
