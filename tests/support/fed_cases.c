#include "tests/support/fed_cases.h"

#include "engine/base/memory.h"
#include "engine/formats/onnx/import.h"
#include "engine/graph/compile.h"
#include "tests/support/onnx_cases.h"
#include "tests/support/testing.h"

FedCase *fed_open(const char *name, const Kernels *kernels)
{
    Error err;
    FedCase *fed = mem_alloc(1, sizeof *fed, &err);
    assert_ok(fed, err);
    fed->workspace = (Workspace){.kernels = kernels, .pool.limit = 64 * MEBIBYTE};
    fed->graph = onnx_import(case_path(name).text, &err);
    assert_ok(fed->graph, err);
    return fed;
}

bool fed_compile(FedCase *fed, Error *err)
{
    Graph *graph = fed->graph;
    for (size_t i = 0; i < graph->value_count; i++) {
        Value *value = &graph->values[i];
        if (strncmp(value->name, "fed", strlen("fed")) != 0)
            continue;
        require(graph->inputs.count < MOST_FED && value->owns_data, "cannot feed %s", value->name);
        fed->inputs[graph->inputs.count] = value->tensor;
        value->tensor.data = NULL;
        value->owns_data = false;
        assert_ok(value_list_add(&graph->inputs, (ValueId)i, err), *err);
    }
    return graph_compile(graph, fed->workspace.kernels, NULL, err);
}

bool fed_run(FedCase *fed, Error *err)
{
    execution_free(fed->execution);
    fed->execution = execution_create(fed->graph, &fed->workspace, err);
    assert_ok(fed->execution, *err);
    execution_start(fed->execution, fed->inputs, NULL);
    return execution_finish(fed->execution, err);
}

void fed_close(FedCase *fed)
{
    execution_free(fed->execution);
    assert_int_equal(fed->workspace.pool.in_use, 0);
    pool_trim(&fed->workspace.pool);
    for (size_t i = 0; i < fed->graph->inputs.count; i++)
        free(fed->inputs[i].data);
    graph_free(fed->graph);
    free(fed);
}

void fed_check(const char *name)
{
    for (size_t set = 0; kernels_available(set); set++) {
        Error err;
        FedCase *fed = fed_open(name, kernels_available(set));
        assert_ok(fed_compile(fed, &err) && fed_run(fed, &err), err);
        const size_t half = fed->graph->outputs.count / 2;
        assert_true(half > 0);
        for (size_t i = 0; i < half; i++)
            assert_tensors_agree(graph_spec(fed->graph, fed->graph->outputs.ids[i]).name,
                                 execution_output(fed->execution, i),
                                 execution_output(fed->execution, half + i));
        fed_close(fed);
    }
}

Node *fed_node(const FedCase *fed, const char *op)
{
    size_t i = 0;
    while (i < fed->graph->node_count && strcmp(fed->graph->nodes[i].op->name, op) != 0)
        i++;
    require(i < fed->graph->node_count, "there is no %s", op);
    return &fed->graph->nodes[i];
}

void fed_reshape(Tensor *tensor, DType dtype, Shape shape)
{
    Error err;
    Tensor changed = {dtype, shape, NULL};
    assert_ok(tensor_allocate(&changed, &err), err);
    const size_t old = tensor_bytes(tensor);
    for (size_t i = 0, bytes = tensor_bytes(&changed); i < bytes; i++)
        ((char *)changed.data)[i] = old > 0 ? ((char *)tensor->data)[i % old] : '\0';
    free(tensor->data);
    *tensor = changed;
}
