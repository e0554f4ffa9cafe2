#include "tests/support/onnx_cases.h"

#include <math.h>
#include <stdio.h>

#include "engine/formats/onnx/import.h"
#include "engine/graph/compile.h"
#include "engine/graph/executor.h"
#include "engine/ops/general/numbers.h"
#include "tests/support/tensors.h"
#include "tests/support/testing.h"

Path case_path(const char *name)
{
    Path path;
    snprintf(path.text, sizeof path.text, "tests/fixtures/onnx/cases/%s.onnx", name);
    return path;
}

static void plan_all(Graph *graph)
{
    graph_plan(graph);
    for (Graph *subgraph = graph->subgraphs; subgraph; subgraph = subgraph->next)
        plan_all(subgraph);
}

Graph *case_import(const char *name)
{
    Error err;
    Graph *graph = onnx_import(case_path(name).text, &err);
    assert_ok(graph, err);
    plan_all(graph);
    return graph;
}

static bool elements_agree(const Tensor *got, const Tensor *expected, size_t i)
{
    if (memcmp(tensor_at(got, i), tensor_at(expected, i), dtype_size(got->dtype)) == 0)
        return true;
    if (got->dtype == DTYPE_BYTES) {
        const Bytes a = ((const Bytes *)got->data)[i], b = ((const Bytes *)expected->data)[i];
        return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
    }
    if (!dtype_is_float(got->dtype))
        return false;
    double a;
    double b;
    numbers_convert(kernels_available(0), &a, DTYPE_F64, tensor_at(got, i), got->dtype, 1);
    numbers_convert(kernels_available(0), &b, DTYPE_F64, tensor_at(expected, i), got->dtype, 1);
    const double tolerance = dtype_size(got->dtype) == 2 ? 2e-3 : 1e-5;
    return isfinite(b) ? fabs(a - b) <= tolerance * (fabs(b) + 0.1) : isnan(a) && isnan(b);
}

void assert_tensors_agree(const char *what, const Tensor *got, const Tensor *expected)
{
    assert_tensors_match(what, got, expected, elements_agree);
}

static void check_halves(const Graph *graph, const Kernels *kernels)
{
    Error err;
    Workspace workspace = {.kernels = kernels};
    Execution *execution = execution_create(graph, &workspace, &err);
    assert_ok(execution, err);
    execution_start(execution, NULL, NULL);
    assert_ok(execution_finish(execution, &err), err);
    const size_t half = graph->outputs.count / 2;
    assert_true(half > 0);
    for (size_t i = 0; i < half; i++)
        assert_tensors_agree(graph->values[graph->outputs.ids[i]].name,
                             execution_output(execution, i), execution_output(execution, half + i));
    execution_free(execution);
    assert_int_equal(workspace.pool.in_use, 0);
    pool_trim(&workspace.pool);
}

void case_check(const char *name)
{
    Error err;
    Graph *graph = case_import(name);
    for (size_t i = 0; kernels_available(i); i++)
        check_halves(graph, kernels_available(i));
    assert_ok(graph_compile(graph, kernels_available(0), NULL, &err), err);
    check_halves(graph, kernels_available(0));
    graph_free(graph);
}
