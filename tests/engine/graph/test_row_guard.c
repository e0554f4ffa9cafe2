/* Joined runs, on the networks of tests/fixtures/make_row_cases.py. */
#include <math.h>
#include <stdio.h>

#include "engine/formats/onnx/import.h"
#include "engine/graph/compile.h"
#include "engine/graph/executor.h"
#include "engine/graph/row_rules.h"
#include "engine/tensor/rows.h"
#include "tests/support/onnx_cases.h"
#include "tests/support/tensors.h"
#include "tests/support/testing.h"

enum {
    SIZE = 4,
    ROW = SIZE * SIZE,
};

/* The model with just one of its outputs, or NULL past the last. */
static Graph *open_case(const char *model, size_t index)
{
    Error err;
    Graph *graph = onnx_import(case_path(model).text, &err);
    assert_ok(graph, err);
    if (index == graph->outputs.count) {
        graph_free(graph);
        return NULL;
    }
    graph->outputs.ids[0] = graph->outputs.ids[index];
    graph->outputs.count = 1;
    assert_ok(graph_compile(graph, kernels_available(0), NULL, &err), err);
    return graph;
}

static bool run_on(const Graph *graph, const Tensor *inputs, size_t rows, Tensor *out, Error *err)
{
    Workspace workspace = {.kernels = kernels_available(0)};
    Execution *execution = execution_create(graph, &workspace, err);
    require(execution, "out of memory");
    execution_start(execution, inputs, NULL);
    const bool ok = (rows == 1 || execution_join(execution, rows, err)) &&
                    execution_finish(execution, err) &&
                    tensor_clone(execution_output(execution, 0), out, err);
    execution_free(execution);
    pool_trim(&workspace.pool);
    return ok;
}

static bool run(const Graph *graph, size_t first, size_t rows, Tensor *out, Error *err)
{
    float x[SIZE * ROW];
    for (size_t i = 0; i < COUNT_OF(x); i++)
        x[i] = sinf((float)(i * i));
    return run_on(graph, &(Tensor){DTYPE_F32, {3, {rows, SIZE, SIZE}}, x + first * ROW}, rows, out,
                  err);
}

static void check_apart(const Graph *graph, size_t rows)
{
    const char *name = graph_spec(graph, graph->outputs.ids[0]).name;
    Error err;
    Tensor joined, alone;
    require(run(graph, 0, rows, &joined, &err), "%s: %s", name, err.message);
    for (size_t row = 0; row < rows; row++) {
        assert_ok(run(graph, row, 1, &alone, &err), err);
        Tensor part = tensor_with_rows(&joined, 0, 1);
        part.data = (char *)joined.data + row * tensor_bytes(&part);
        assert_tensors_equal(name, &part, &alone);
        free(alone.data);
    }
    free(joined.data);
    assert_false(graph->mixes_rows);
}

static void what_exporters_write_is_shared_and_keeps_its_bits(void **state)
{
    (void)state;
    size_t count = 0;
    for (Graph *graph; (graph = open_case("rows_apart", count)); count++) {
        for (size_t rows = 2; rows <= SIZE; rows++)
            check_apart(graph, rows);
        graph_free(graph);
    }
    assert_true(count > 0);
}

static void what_looks_across_rows_runs_only_alone(void **state)
{
    (void)state;
    size_t count = 0;
    for (Graph *graph; (graph = open_case("rows_mixing", count)); count++) {
        const char *name = graph_spec(graph, graph->outputs.ids[0]).name;
        Error err;
        Tensor out;
        require(run(graph, 0, 1, &out, &err), "%s: %s", name, err.message);
        free(out.data);
        assert_false(graph->mixes_rows);
        require(!run(graph, 0, SIZE, &out, &err), "%s was shared", name);
        assert_contains(err.message, "it may look across rows");
        assert_true(graph->mixes_rows);
        graph_free(graph);
    }
    assert_true(count > 0);
}

/* A node of the operators' own cases, whose first inputs are no longer constant. */
typedef struct {
    Graph *graph;
    Tensor inputs[3];
} Trial;

static Trial open_trial(const char *model, size_t index)
{
    Error err;
    Trial trial = {.graph = onnx_import(case_path(model).text, &err)};
    Graph *graph = trial.graph;
    assert_ok(graph, err);
    const Node *node = &graph->nodes[index];
    graph->outputs.count = 0;
    assert_ok(value_list_add(&graph->outputs, node->outputs[0], &err), err);
    for (size_t i = 0; i < size_min(node->input_count, 1 + index % COUNT_OF(trial.inputs)); i++) {
        Value *value = node->inputs[i] == NO_VALUE ? NULL : &graph->values[node->inputs[i]];
        if (!value || !value->owns_data || value->tensor.dtype == DTYPE_BYTES)
            break;
        trial.inputs[i] = value->tensor;
        value->tensor.data = NULL;
        value->owns_data = false;
        assert_ok(value_list_add(&graph->inputs, node->inputs[i], &err), err);
    }
    assert_ok(graph_compile(graph, kernels_available(0), NULL, &err), err);
    return trial;
}

static Tensor copy_row(const Tensor *tensor, int axis, size_t row)
{
    Error err;
    Tensor part = tensor_with_rows(tensor, axis, 1);
    assert_ok(tensor_allocate(&part, &err), err);
    rows_copy((Rows){&part, axis, 0}, (Rows){tensor, axis, row}, 1);
    return part;
}

static void check_row(const Trial *trial, const Tensor *joined, size_t row)
{
    const Graph *graph = trial->graph;
    const Value *output = &graph->values[graph->outputs.ids[0]];
    Tensor inputs[COUNT_OF(trial->inputs)], alone;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const int axis = graph->values[graph->inputs.ids[i]].row_axis;
        inputs[i] = axis == NO_AXIS ? trial->inputs[i] : copy_row(&trial->inputs[i], axis, row);
    }
    Error err;
    require(run_on(graph, inputs, 1, &alone, &err), "%s: %s", output->name, err.message);
    Tensor part = copy_row(joined, output->row_axis, row);
    assert_tensors_equal(output->name, &part, &alone);
    free(part.data);
    free(alone.data);
    for (size_t i = 0; i < graph->inputs.count; i++)
        free(inputs[i].data == trial->inputs[i].data ? NULL : inputs[i].data);
}

/* Takes one axis for rows, in each input that is as long there. Gives whether that was allowed. */
static bool try_axis(const Trial *trial, int axis)
{
    Graph *graph = trial->graph;
    const size_t rows = tensor_row_count(&trial->inputs[0], axis);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Tensor *input = &trial->inputs[i];
        const bool has_rows = axis < input->shape.rank && tensor_row_count(input, axis) == rows;
        graph->values[graph->inputs.ids[i]].row_axis = has_rows ? axis : NO_AXIS;
    }
    Value *output = &graph->values[graph->outputs.ids[0]];
    for (output->row_axis = 0; output->row_axis < MAX_RANK && rows > 1; output->row_axis++) {
        Error err;
        Tensor joined;
        if (!run_on(graph, trial->inputs, rows, &joined, &err))
            continue;
        check_row(trial, &joined, 0);
        check_row(trial, &joined, rows - 1);
        free(joined.data);
        return true;
    }
    return false;
}

static void any_operator_that_is_shared_on_any_axis_keeps_its_bits(void **state)
{
    (void)state;
    size_t shared = 0;
    for (int i = 0; i < 2 * ONNX_NEWEST_OPSET; i++) {
        char model[32];
        snprintf(model, sizeof model, "%s%d", i % 2 ? "layers" : "opset", 1 + i / 2);
        Graph *all = path_is_file(case_path(model).text) ? case_import(model) : NULL;
        for (size_t index = 0; all && index < all->node_count; index++) {
            Trial trial = open_trial(model, index);
            for (int axis = 0; axis < trial.inputs[0].shape.rank; axis++)
                shared += try_axis(&trial, axis);
            for (size_t j = 0; j < COUNT_OF(trial.inputs); j++)
                free(trial.inputs[j].data);
            graph_free(trial.graph);
        }
        graph_free(all);
    }
    assert_true(shared > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_exporters_write_is_shared_and_keeps_its_bits),
        cmocka_unit_test(what_looks_across_rows_runs_only_alone),
        cmocka_unit_test(any_operator_that_is_shared_on_any_axis_keeps_its_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
