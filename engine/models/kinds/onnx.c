/* One ONNX file, which is served as a pipeline of one run step. */
#include "engine/formats/onnx/import.h"

#include "engine/base/memory.h"
#include "engine/graph/census.h"
#include "engine/graph/compile.h"
#include "engine/graph/reshape_ports.h"
#include "engine/graph/row_rules.h"
#include "engine/graph/trial.h"
#include "engine/models/kinds/kinds.h"
#include "engine/models/pipeline/decoder.h"

/* Enough that threads which run small requests side by side rarely have to wait for more. */
enum {
    ROWS_PER_THREAD = 4
};

/* Gives the pipeline an input or output like one of the network's. */
static bool add_port(Graph *graph, ValueList *ports, const Value *port, ValueId *out, Error *err)
{
    *out = graph_add_value(graph, port->name, err);
    if (*out == NO_VALUE)
        return false;
    tensor_describe(&graph->values[*out].tensor, port->tensor.dtype, &port->tensor.shape);
    graph->values[*out].keys = port->keys;
    return value_list_add(ports, *out, err);
}

/* Requests are joined along axis 0, so every input but a setting must leave that free. */
static bool connect(Graph *graph, PipelineStep *step, Error *err)
{
    Graph *network = step->network;
    step->feed_count = network->inputs.count;
    step->yield_count = network->outputs.count;
    step->feeds = arena_alloc(&graph->arena, step->feed_count, sizeof *step->feeds, err);
    step->yields = arena_alloc(&graph->arena, step->yield_count, sizeof *step->yields, err);
    graph->defaults = network->defaults;
    graph->default_count = network->default_count;
    bool ok = step->feeds && step->yields;
    for (size_t i = 0; ok && i < step->feed_count; i++) {
        const TensorSpec spec = graph_spec(network, network->inputs.ids[i]);
        const bool has_default = i >= step->feed_count - network->default_count;
        step->feeds[i] = (Feed){.kind = has_default ? FEED_SETTING : FEED_VALUE, .spec = spec};
        network->values[network->inputs.ids[i]].row_axis = has_default ? NO_AXIS : 0;
        step->joins &= has_default || spec.shape.rank == UNKNOWN_RANK ||
                       (spec.shape.rank > 0 && spec.shape.dims[0] == UNKNOWN_DIM);
        ok = add_port(graph, &graph->inputs, &network->values[network->inputs.ids[i]],
                      &step->feeds[i].value, err);
    }
    for (size_t i = 0; ok && i < step->yield_count; i++) {
        step->yields[i] = (Yield){.kind = YIELD_OUTPUT, .output = i};
        ok = add_port(graph, &graph->outputs, &network->values[network->outputs.ids[i]],
                      &step->yields[i].value, err);
    }
    return ok;
}

bool onnx_model_adopt(Model *model, Graph *network, Error *err)
{
    Pipeline *pipeline = model->self = mem_alloc(1, sizeof *pipeline, err);
    if (!pipeline || !(pipeline->steps = mem_alloc(1, sizeof *pipeline->steps, err))) {
        graph_free(network);
        return false;
    }
    PipelineStep *step = &pipeline->steps[pipeline->step_count++];
    *step = (PipelineStep){
        .network = network, .joins = model->max_batch_size > 0, .most_rows = model->max_batch_size};
    pipeline->graph = graph_create(err);
    if (!pipeline->graph || !connect(pipeline->graph, step, err))
        return false;
    model->bytes = graph_bytes(network);
    model->spread = step->joins ? SPREAD_NEVER : SPREAD_WHEN_QUICK;
    return true;
}

static bool load(Model *model, const char *path, const Packer *packer, Error *err)
{
    Graph *network = onnx_import_with_defaults(path, err);
    if (network && graph_reshape_ports(network, model->reshapes, err) &&
        graph_compile(network, packer->kernels, packer->team, err) &&
        graph_try(network, packer->kernels, err))
        return onnx_model_adopt(model, network, err);
    graph_free(network);
    return false;
}

static bool describe(const Model *model, const char *signature, Buffer *out, Error *err)
{
    (void)signature;
    return graph_census("Operators after folding and fusing", pipeline_of(model)->steps->network,
                        out, err);
}

/* What a run takes can depend on its data, so it reserves nothing and borrows as it goes. */
static void add_needs(const Work *work, WorkNeeds *needs)
{
    const Pipeline *pipeline = pipeline_of(work->model);
    const PipelineWork *given = work->inputs;
    needs->rows = size_max(pipeline_joinable_rows(pipeline, pipeline->steps, given->values), 1);
    needs->cost = given->row_bytes;
}

static size_t lane_rows(const Model *model, size_t threads)
{
    return size_max(model->max_batch_size, ROWS_PER_THREAD * size_max(threads, 2));
}

const ModelKind onnx_kind = {.platform = "onnx_onnxv1",
                             .load = load,
                             .free = pipeline_free,
                             .describe = describe,
                             .pipeline = pipeline_of,
                             .decoder = &pipeline_decoder,
                             .add_needs = add_needs,
                             .lane_rows = lane_rows};
