#include "engine/models/transformer/calibrate.h"

#include "engine/graph/executor.h"

typedef struct {
    Transformer *model;
    WeightReader *reader;
    Workspace workspace;
    KvCache cache;
} Calibration;

/* Runs a graph. A last layer is only filled in, as nothing needs its result. */
static bool fill_layers(Calibration *calibration, const Graph *graph, const Tensor *inputs,
                        size_t rows)
{
    WeightReader *reader = calibration->reader;
    Execution *execution = execution_create(graph, &calibration->workspace, reader->err);
    if (!execution)
        return false;
    const Segment segment = {.rows = rows, .wanted = rows, .cache = &calibration->cache};
    const RaggedBatch batch = {&segment, 1};
    execution_start(execution, inputs, &batch);

    bool ok = true;
    for (size_t i = 0; ok && i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (node->op == &op_linear) {
            const Packed *weights = &((const LinearParams *)node->params)->weights;
            const Tensor *x = &execution_slot(execution, node->inputs[0])->tensor;
            ok = reader_fill(reader, weights, x->data, shape_count(&x->shape) / weights->depth);
            if (i + 1 == graph->node_count)
                break;
        }
        ok = ok && execution_step(execution, reader->err);
    }
    execution_free(execution);
    return ok;
}

/* A token table may be the output layer too, which the sample reaches last. So the stack is lent a
 * table of the sample's own vectors, and `ids` become places in that. */
static bool lend_table(Calibration *calibration, Stack *stack, Token *ids, size_t rows)
{
    const SmoothedMatrix *waiting = reader_waiting(calibration->reader, &stack->tokens.table);
    if (!waiting)
        return true;
    Packed table = packed_describe(DTYPE_F32, waiting->packed.depth, rows, 1);
    table.data =
        pool_take(&calibration->workspace.pool, packed_bytes(&table), calibration->reader->err);
    if (!table.data)
        return false;
    for (size_t row = 0; row < rows; row++) {
        view_read_column(&waiting->parts[0], (size_t)ids[row], packed_panel(&table, row));
        view_evict(&waiting->parts[0]);
        ids[row] = (Token)row;
    }
    stack->tokens = (EmbeddingParams){.table = table, .scale = stack->tokens.scale};
    return true;
}

static size_t count_rows(const Stack *stack)
{
    const size_t rows = stack->layout->front == FRONT_AUDIO ? SAMPLE_POSITIONS : SAMPLE_TOKENS;
    return size_min(rows, stack->max_positions);
}

static bool run_stack(Calibration *calibration, const Stack *stack, Tensor input)
{
    const Transformer *model = calibration->model;
    const size_t rows = count_rows(stack);
    Token positions[SAMPLE_POSITIONS];
    Token types[SAMPLE_TOKENS] = {0};
    for (size_t row = 0; row < rows; row++)
        positions[row] = transformer_first_position(model) + (Token)row;
    const Tensor inputs[] = {
        input, {DTYPE_I32, shape_vector(rows), positions}, {DTYPE_I32, shape_vector(rows), types}};

    Graph *graph = NULL;
    const bool ok = transformer_build_whole_pass(model, stack, &graph, calibration->reader->err) &&
                    fill_layers(calibration, graph, inputs, rows);
    graph_free(graph);
    return ok;
}

static bool run_on_tokens(Calibration *calibration, Stack *stack, const Token *sample)
{
    const size_t rows = count_rows(stack);
    Token ids[SAMPLE_TOKENS];
    for (size_t row = 0; row < rows; row++)
        ids[row] = (Token)((size_t)sample[row] % stack->size.vocabulary);

    const EmbeddingParams own = stack->tokens;
    const bool ok = lend_table(calibration, stack, ids, rows) &&
                    run_stack(calibration, stack, (Tensor){DTYPE_I32, shape_vector(rows), ids});
    if (stack->tokens.table.data != own.table.data)
        pool_give(&calibration->workspace.pool, stack->tokens.table.data);
    stack->tokens = own;
    return ok;
}

static bool run_on_sound(Calibration *calibration, const Stack *stack)
{
    Pool *pool = &calibration->workspace.pool;
    const size_t frames = 2 * count_rows(stack);
    const size_t bins = calibration->model->architecture.mel_bins;
    float *features = pool_take(pool, frames * bins * sizeof *features, calibration->reader->err);
    if (!features)
        return false;
    sound_sample_make(features, frames, bins);
    const bool ok =
        run_stack(calibration, stack, (Tensor){DTYPE_F32, shape_matrix(frames, bins), features});
    pool_give(pool, features);
    return ok;
}

static bool open_cache(Calibration *calibration)
{
    const Transformer *model = calibration->model;
    Error *err = calibration->reader->err;
    const KvCapacity capacity = {.shared_tokens =
                                     model->encoder.layout ? count_rows(&model->encoder) : 0,
                                 .beams = 1,
                                 .steps = count_rows(&model->decoder)};
    bool ok = kv_cache_open(&calibration->cache, &model->kv, &capacity,
                            &calibration->workspace.pool, err) &&
              kv_cache_take_shared(&calibration->cache, err);
    for (size_t row = 0; ok && row < capacity.steps; row++)
        ok = kv_cache_extend(&calibration->cache, 1, err);
    return ok;
}

bool transformer_calibrate(Transformer *model, WeightReader *reader, const TokenSample *sample)
{
    Calibration calibration = {
        .model = model,
        .reader = reader,
        .workspace = {.kernels = reader->packer.kernels, .team = reader->packer.team}};
    bool ok = !model->decoder.layout || open_cache(&calibration);
    if (family_listens(model->family))
        ok = ok && run_on_sound(&calibration, &model->encoder);
    else if (model->encoder.layout)
        ok = ok && run_on_tokens(&calibration, &model->encoder, sample->input);
    if (model->decoder.layout) {
        ok = ok && run_on_tokens(&calibration, &model->decoder,
                                 model->encoder.layout ? sample->output : sample->input);
        kv_cache_close(&calibration.cache);
    }
    pool_trim(&calibration.workspace.pool);

    for (size_t i = 0; ok && i < reader->waiting_count; i++)
        ok = reader_fill(reader, &reader->waiting[i].packed, NULL, 0);
    return ok;
}
