/* Imports an ONNX model and, if it is accepted, compiles it and runs it within bounds. */
#include "engine/formats/onnx/import.h"
#include "engine/graph/compile.h"
#include "engine/graph/executor.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutate.h"

enum {
    MOST_STEPS = 300,
    POOL_BYTES = 256 * 1024,
};

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return mutate_onnx(data, size, capacity, seed);
}

static void run(const Graph *graph, const Kernels *kernels)
{
    Error err;
    Workspace workspace = {.kernels = kernels, .pool.limit = POOL_BYTES};
    Tensor *inputs = make_inputs(graph);
    Execution *execution = inputs ? execution_create(graph, &workspace, &err) : NULL;
    if (execution) {
        execution_start(execution, inputs, NULL);
        int steps = 0;
        while (steps++ < MOST_STEPS && !execution_is_done(execution) &&
               execution_step(execution, &err))
            continue;
    }
    execution_free(execution);
    promise(workspace.pool.in_use == 0, "a run gives its buffers back");
    pool_trim(&workspace.pool);
    for (size_t i = 0; inputs && i < graph->inputs.count; i++)
        free(inputs[i].data);
    free(inputs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    limit_time();
    const Path path = scratch_path("model.onnx");
    write_file(path.text, data, size);
    const Kernels *kernels = kernels_available(size % 4);
    if (!kernels)
        kernels = kernels_available(0);
    Error err;
    Graph *graph = onnx_import(path.text, &err);
    if (graph && graph_compile(graph, kernels, NULL, &err))
        run(graph, kernels);
    graph_free(graph);
    return 0;
}
